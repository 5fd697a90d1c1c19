#pragma once

#include "ir/model.hpp"

namespace onnxfit {

/// The model as any other sound implementation might compute it. Jitter nodes put noise on all that is rounded, and
/// turn NaN into numbers wherever ONNX does not say what becomes of it. `slack` multiplies the noise.
Model with_rounding_noise(const Model& model, double slack);

}  // namespace onnxfit
