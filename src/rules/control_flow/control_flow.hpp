#pragma once

#include "rewrite/canonicalize.hpp"

namespace onnxfit {

/// Always an improvement: an If with a known condition, and sequences of known length and optionals as plain tensors.
const Rules& control_flow_cleanups();

/// Loops of a few known trips.
const Rules& loop_cleanups();

}  // namespace onnxfit
