#pragma once

#include <unordered_set>

#include "ops/traits.hpp"

namespace onnxfit {

/// The computed values that reach a shape operand, other than through Shape or Size.
std::unordered_set<const Value*> shape_tensors(const Graph& graph);

}  // namespace onnxfit
