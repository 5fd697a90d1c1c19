#pragma once

#include <unordered_set>

#include "ir/graph.hpp"

namespace onnxfit {

/// Whether the values of this operand decide the shape of a result: Reshape's shape, Slice's ends, TopK's K.
bool is_shape_operand(const Node& node, size_t position);

/// The computed values that reach a shape operand, other than through Shape or Size.
std::unordered_set<const Value*> shape_tensors(const Graph& graph);

}  // namespace onnxfit
