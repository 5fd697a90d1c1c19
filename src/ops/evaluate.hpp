#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// Computes a node whose inputs are all constant and whose output types and static shapes have been inferred. The
/// caller minds the size of the result. None if there is no kernel here for this operator or these types, or if the
/// node would fail at run time (an index out of range, an integer division by zero).
std::optional<std::vector<Tensor>> evaluate(const Node& node);

}  // namespace onnxfit
