#include "analysis/shape_flow.hpp"

namespace onnxfit {

std::unordered_set<const Value*> shape_tensors(const Graph& graph) {
  std::unordered_set<const Value*> found;
  std::vector<const Value*> open;
  const auto reach = [&](const Value* value) {
    if (value != nullptr && !value->is_stored() && found.insert(value).second) open.push_back(value);
  };
  for (const Node* node : graph.all_nodes()) {
    for (size_t position = 0; position < node->inputs().size(); ++position) {
      if (is_shape_operand(*node, position)) reach(node->input(position));
    }
  }
  while (!open.empty()) {
    const Node* producer = open.back()->producer();
    open.pop_back();
    if (producer == nullptr || has_trait(*producer, Trait::measures)) continue;
    for (const Value* input : producer->inputs()) reach(input);
  }
  return found;
}

}  // namespace onnxfit
