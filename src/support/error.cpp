#include "support/error.hpp"

namespace onnxfit {

void bug(std::string_view what) { throw std::logic_error(std::string(what)); }

}  // namespace onnxfit
