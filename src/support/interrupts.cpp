#include "support/interrupts.hpp"

namespace onnxfit {

std::unique_lock<std::recursive_mutex> hold_off_interrupts() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace onnxfit
