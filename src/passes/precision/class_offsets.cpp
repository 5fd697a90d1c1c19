#include "passes/precision/class_offsets.hpp"

#include <algorithm>

#include "ops/traits.hpp"
#include "rewrite/materialization.hpp"

namespace onnxfit {
namespace {

bool is_class_offset(const Node& node) {
  const auto is_class = [](const Value* value) {
    const Range range = value->is_constant() ? value->fact.constant->range() : value->fact.range();
    return range.whole && value->fact.shape && value->fact.shape->count() != 1;
  };
  return node.is("Mul") && is_float(node.output()->fact.type) && std::ranges::any_of(node.inputs(), is_class) &&
         node.output()->fact.range().magnitude() > Range::exact_in(Type::f16).high;
}

/// Walks back over the Add and whatever only moves rows. On success `path` holds the nodes, the product first.
bool leads_to_offset(const Value* value, bool is_past_sum, int steps, std::vector<const Node*>& path) {
  const Node* node = value->producer();
  if (node == nullptr || steps == 0 || !is_float(value->fact.type)) return false;
  const bool moves_rows = materializes(*node) || only_moves(*node);
  const auto goes_on = [&](const Value* input) {
    return input != nullptr && leads_to_offset(input, is_past_sum || node->is("Add"), steps - 1, path);
  };
  const bool is_found = (is_past_sum && is_class_offset(*node)) || ((moves_rows || (!is_past_sum && node->is("Add"))) &&
                                                                    std::ranges::any_of(node->inputs(), goes_on));
  if (is_found) path.push_back(node);
  return is_found;
}

}  // namespace

std::vector<std::vector<const Node*>> far_moved_boxes(const Graph& graph) {
  constexpr int most_steps = 10;
  std::vector<std::vector<const Node*>> paths;
  for (const Node& node : graph.nodes()) {
    std::vector<const Node*> path;
    if (!node.is("onnxfit.BoundedNms") || !leads_to_offset(node.input(0), false, most_steps, path)) continue;
    path.push_back(&node);
    paths.push_back(std::move(path));
  }
  return paths;
}

TargetCause class_offsets_cause() {
  return {.code = Code::wrong_result,
          .id = "fp16-class-offsets",
          .why = "NonMaxSuppression: its boxes are moved apart by class, past what FP16 holds to a pixel",
          .effect = Effect::wrong,
          .evidence = Evidence::source};
}

}  // namespace onnxfit
