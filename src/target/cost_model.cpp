#include "target/cost_model.hpp"

#include "ops/traits.hpp"
#include "rewrite/materialization.hpp"

namespace onnxfit {

double CostModel::of(const Node& node) const {
  if (only_holds_a_promise(node)) return 0;
  return materializes(node) ? materialization_launch + materialization_share * work_of(node) : launch + work_of(node);
}

double CostModel::of(const Graph& graph) const {
  double cost = 0;
  for (const Node& node : graph.nodes()) cost += of(node);
  return cost;
}

double CostModel::of(const Patch& patch) const {
  return stored_byte * static_cast<double>(patch.new_bytes()) + of(*patch.graph);
}

}  // namespace onnxfit
