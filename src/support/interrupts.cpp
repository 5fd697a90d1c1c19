#include "support/interrupts.hpp"

namespace onnxfit {

std::unique_lock<std::mutex> hold_off_interrupts() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace onnxfit
