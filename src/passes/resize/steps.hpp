// The order in which resizing visits a graph's nodes, through its subgraphs.
#pragma once

#include <vector>

#include "passes/resize/tracker.hpp"

namespace onnxfit::resizing {

/// A node with subgraphs is entered, then their nodes are visited, and then it is left. Each graph ends with its
/// terminator. The copies of a graph have the same steps, so a position among them names a node in all copies.
struct Step {
  enum class Kind : uint8_t { visit, enter, leave };
  Node* node;
  Kind kind = Kind::visit;
  /// On entering, the position of the step that leaves.
  size_t end = 0;
};
std::vector<Step> steps_of(Graph& graph);

/// Infers the step's node afresh. `traced` is its copy at the traced sizes. Without `demands`, an unmet one throws.
void infer_step(const Step& step, const Node& traced, Demands* demands = nullptr);

/// Whether a loop carries a value that kept its shape from round to round in the trace, and no longer does.
bool has_unsteady_state(const Node& node, const Node& traced);

/// Whether a subgraph has to run at the new sizes. Exporters keep branches for other sizes than those that come.
bool must_run(const Graph& subgraph, bool ran_when_traced, const SizeChange& change);
/// The branch of an If that is taken at the traced sizes and at the new ones alike, if the sizes decide that.
const Graph* branch_always_taken(const Node& node, const SizeChange& change);

}  // namespace onnxfit::resizing
