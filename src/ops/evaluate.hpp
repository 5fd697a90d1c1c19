#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// Computes a node whose inputs are all constant and whose output types and static shapes have been inferred. The
/// caller minds the size of the result. None if there is no kernel here for this operator or these types, or if the
/// node would fail at run time (an index out of range, an integer division by zero).
std::optional<std::vector<Tensor>> evaluate(const Node& node);

/// A runtime that computes the nodes for which evaluate() has no kernel.
struct Evaluator {
  /// Whether `run` stands a chance with this node.
  bool (*can_run)(const Node& node, int opset);
  /// Runs `nodes`, which are in order and read only constants and each other. A result that fails is left out.
  std::map<const Value*, Tensor> (*run)(const std::vector<const Node*>& nodes, const std::vector<const Value*>& wanted,
                                        int opset);
};

}  // namespace onnxfit
