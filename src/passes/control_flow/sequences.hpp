#pragma once

#include "rewrite/canonicalize.hpp"

namespace onnxfit {

/// Each reader of a sequence of known length, or of an optional, reads the tensors that went into it instead.
Rules sequence_cleanups();

}  // namespace onnxfit
