#pragma once

#include <vector>

#include "onnxfit/cause.hpp"
#include "runtime/session.hpp"

namespace onnxfit {

/// What computing this inferred model in FP16 may ruin: one warning for each kind of harm. Value ranges give some;
/// `samples`, which are run in ONNX Runtime, give the rest.
std::vector<Warning> half_hazards(const Model& model, const std::vector<NamedTensors>& samples);

}  // namespace onnxfit
