// Changes to a model that let two runs be compared fairly.
#pragma once

#include "ir/model.hpp"

namespace onnxfit {

/// Gives each random operator without a seed one, the same on both sides where its result has the same name or,
/// failing that, the same place among the others. False if neither has a random operator.
bool seed_alike(Model& original, const std::vector<Model*>& stages);

/// Rounds every float tensor of an inferred model to FP16, as a device that stores them so would. Arithmetic inside a
/// node stays in float, like such a device's accumulators. Stored constants saturate; computed values overflow.
void emulate_half(Model& model);

}  // namespace onnxfit
