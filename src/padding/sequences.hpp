#pragma once

#include "rewrite/tidy.hpp"

namespace onnxfit {

/// Each reader of a sequence of known length, or of an optional, reads the tensors that went into it instead.
Cleanups sequence_cleanups();

}  // namespace onnxfit
