#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// Operators that do nothing, and pairs that cancel or merge.
const Rules& basic_cleanups();

}  // namespace onnxfit
