#pragma once

#include <string_view>

#include "onnxfit/error.hpp"

namespace onnxfit {

/// A fault in onnxfit itself. Throws std::logic_error.
[[noreturn]] void bug(std::string_view what);

}  // namespace onnxfit
