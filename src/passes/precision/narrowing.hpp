#pragma once

#include "target/target.hpp"

namespace onnxfit {

/// Bounds the int64 inputs to int32, if the target refuses a node or a port that has such a tensor. Whether it did.
bool assume_inputs_fit_int32(Model& model, const Target& target);

}  // namespace onnxfit
