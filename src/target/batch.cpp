// Some compilers take the first axis of image-like inputs for a batch, set it to 1, and run the model once a sample.
// That is right only if every node keeps the samples apart along the first axis, and has no batch size written in it.
#include <algorithm>
#include <unordered_set>

#include "ops/traits.hpp"
#include "target/observations.hpp"

namespace onnxfit {
namespace {

using Batched = std::unordered_set<const Value*>;

bool may_have_batch(const Value* input) {
  return input->fact.is_static() && (input->fact.rank() == 4 || input->fact.rank() == 5);
}

Expr first_size(const Value& value) { return value.fact.rank() > 0 ? value.fact.shape->front() : Expr(1); }

/// Reshape to [2,60] stops working when the batch goes from 2 to 1; to [0,60], [-1,60] or a computed shape it does not.
bool names_the_batch(const Node& node) {
  const bool takes_shape = node.is("Reshape") || node.is("Expand");
  const Value* shape = takes_shape ? node.input(1) : node.is("Resize") ? node.input(3) : nullptr;
  if (!shape || !shape->is_stored() || shape->fact.constant->count() != node.output()->fact.rank()) return false;
  return shape->fact.constant->count() > 0 && shape->fact.constant->int_at(0) > 1;
}

bool operands_line_up(const Node& node, const Batched& batched) {
  const bool broadcasts = is_elementwise(node) || (node.is("MatMul") && node.input(1)->fact.rank() > 2);
  const bool pairs_rows = has_trait(node, Trait::joins) || node.is("GatherElements") || node.is("ScatterElements");
  const int64_t rank = node.output()->fact.rank();
  return std::ranges::all_of(node.inputs(), [&](const Value* operand) {
    if (!operand) return true;
    if (pairs_rows) return batched.contains(operand);
    if (!broadcasts) return batched.contains(operand) == (operand == node.input(0));
    if (batched.contains(operand)) return operand->fact.rank() == rank;
    return operand->fact.rank() < rank || first_size(*operand) == 1;
  });
}

bool keeps_samples_apart(const Node& node, const Batched& batched) {
  if (node.outputs().empty() || node.is("GatherND") || node.is("ScatterND")) return false;
  if (const auto axes = named_axes(node); axes && std::ranges::contains(*axes, 0)) {
    const bool spans_all_axes = node.is("Pad") || node.is("Slice") || node.is("Resize");
    if (!spans_all_axes || first_size(*node.output()) != first_size(*node.input(0))) return false;
  }
  if (has_trait(node, Trait::permutes_axes) && node.attr<Dims>("perm", {}).size() > 1 &&
      node.attr<Dims>("perm")[0] != 0)
    return false;
  return !names_the_batch(node) && operands_line_up(node, batched);
}

}  // namespace

bool mixes_batch(const Value& input) {
  const Graph* graph = input.graph();
  if (!graph || !input.is_input() || !may_have_batch(&input) || first_size(input).number() < 2) return false;
  Batched batched;
  for (const Value* other : graph->inputs()) {
    if (!may_have_batch(other)) continue;
    if (first_size(*other) != first_size(input)) return false;
    batched.insert(other);
  }
  const auto is_batched = [&](const Value* value) { return batched.contains(value); };
  for (const Node& node : graph->nodes()) {
    if (has_trait(node, Trait::measures) || std::ranges::none_of(node.inputs(), is_batched)) continue;
    if (!keeps_samples_apart(node, batched)) return true;
    batched.insert(node.outputs().begin(), node.outputs().end());
  }
  return false;
}

}  // namespace onnxfit
