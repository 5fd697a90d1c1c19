#include "passes/precision/narrowing.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/infer.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

bool is_int64(const Value* value) { return value != nullptr && value->fact.type == Type::i64 && !value->is_constant(); }

/// Whether the elements of `value` reach a test for NaN or for infinity, other than through a layer.
bool is_tested(const Value* value, std::unordered_set<const Value*>& seen) {
  if (!seen.insert(value).second) return false;
  return std::ranges::any_of(value->uses(), [&](const Use& use) {
    const Node& user = *use.node;
    const auto is_infinite = [](const Value* x) { return x->is_constant() && !x->fact.range().is_finite(); };
    const bool compares = is_elementwise(user) && user.output()->fact.type == Type::boolean;
    if (compares && !has_trait(user, Trait::converts)) {
      return user.inputs().size() == 1 || user.input(0) == user.input(1) ||
             std::ranges::any_of(user.inputs(), is_infinite);
    }
    const auto is_tested_later = [&](const Value* result) {
      return is_float(result->fact.type) && is_tested(result, seen);
    };
    return (is_elementwise(user) || only_moves(user)) && std::ranges::any_of(user.outputs(), is_tested_later);
  });
}

bool is_refused_input(const Value& input, const Target& target) {
  return std::ranges::any_of(target.input_causes(input),
                             [](const TargetCause& cause) { return cause.code != Code::open_shape; });
}

/// Asks about the input itself, since a cause may depend on its readers.
size_t count_causes_as(Type type, Value& input, const Target& target) {
  std::swap(input.fact.type, type);
  const size_t count = target.input_causes(input).size();
  std::swap(input.fact.type, type);
  return count;
}

/// Whether the target takes such an input where a node computes on it, as a guard against negative indices would.
bool takes_arithmetic_on(const Value& index, const Target& target) {
  Graph scratch;
  Value* input = scratch.add_input(index.name, index.fact);
  scratch.add("Add", {input, input});
  return count_causes_as(Type::i32, *input, target) <= count_causes_as(Type::f32, *input, target);
}

}  // namespace

bool assume_inputs_fit_int32(Model& model, const Target& target) {
  const Range int32 = Range::of(Type::i32);
  const auto is_unbounded = [&](const Value* input) { return is_int64(input) && !input->fact.range().within(int32); };
  std::vector<Value*> inputs = model.graph->inputs();
  std::erase_if(inputs, std::not_fn(is_unbounded));
  const auto is_refused = [&](const Node* node) {
    return std::ranges::any_of(node->inputs(), is_unbounded) && !target.causes(*node, {.opset = model.opset}).empty();
  };
  const auto has_refused_type = [&](const Value* input) { return is_refused_input(*input, target); };
  if (inputs.empty()) return false;
  if (std::ranges::none_of(inputs, has_refused_type) && std::ranges::none_of(model.graph->all_nodes(), is_refused))
    return false;
  for (Value* input : inputs) input->fact.bounds = input->fact.range().meet(int32);
  return true;
}

bool is_open_index(const Value& input) {
  const auto is_lookup = [](const Use& use) { return use.position == 1 && has_trait(*use.node, Trait::takes_slices); };
  const double lowest = input.fact.range().low;
  return lowest < 0 && lowest == Range::of(input.fact.type).low && !input.uses().empty() &&
         std::ranges::all_of(input.uses(), is_lookup);
}

bool assume_indices_not_negative(Model& model, const Target& target) {
  std::vector<Value*> indices = model.graph->inputs();
  std::erase_if(indices, [](const Value* input) { return !is_open_index(*input); });
  const auto cannot_be_guarded = [&](const Value* index) {
    const auto is_at_risk = [&](const Use& use) {
      return !target.data_dependent_causes(*use.node, {.opset = model.opset}).empty();
    };
    return std::ranges::any_of(index->uses(), is_at_risk) && !takes_arithmetic_on(*index, target);
  };
  if (std::ranges::none_of(indices, cannot_be_guarded)) return false;
  for (Value* index : indices) index->fact.bounds = index->fact.range().meet({.low = 0});
  return true;
}

bool assume_inputs_fit_float(Model& model, const Target& target) {
  const Range exact = Range::exact_in(Type::f32);
  bool has_changed = false;
  for (Value* input : model.graph->inputs()) {
    // An FP16 device holds too few whole numbers for that to go without the user's word.
    if (target.half_floats || !is_integer(input->fact.type) || input->fact.range().within(exact)) continue;
    const size_t as_float = count_causes_as(Type::f32, *input, target);
    if (count_causes_as(Type::i32, *input, target) <= as_float ||
        count_causes_as(Type::i64, *input, target) <= as_float)
      continue;
    input->fact.bounds = input->fact.range().meet(exact);
    has_changed = true;
  }
  return has_changed;
}

bool assume_finite_inputs(Model& model) {
  bool has_changed = false;
  for (Value* input : model.graph->inputs()) {
    Fact& fact = input->fact;
    std::unordered_set<const Value*> seen;
    if (!is_float(fact.type) || fact.container != Container::tensor || fact.range().is_finite()) continue;
    if (is_tested(input, seen)) continue;
    const double largest = std::min(largest_of(fact.type), largest_of(Type::f32));
    fact.bounds = fact.bounds.meet({.low = -largest, .high = largest, .has_no_nan = true});
    has_changed = true;
  }
  if (has_changed) infer(*model.graph);
  return has_changed;
}

void bound_weights(Model& model) {
  constexpr int64_t most_bytes_read = int64_t{1} << 30;
  if (!std::ranges::all_of(model.graph->inputs(), [](const Value* x) { return x->fact.range().magnitude() < 0x1p100; }))
    return;
  int64_t bytes = 0;
  for (const Value& stored : model.graph->constants()) bytes += std::ssize(stored.fact.constant->bytes());
  if (bytes > most_bytes_read) return;
  for (const Node* node : model.graph->all_nodes()) {
    for (Value* operand : node->inputs()) {
      if (operand != nullptr && operand->is_stored() && !operand->fact.range().has_no_nan)
        operand->fact.bounds = operand->fact.constant->range();
    }
  }
  infer(*model.graph);
}

}  // namespace onnxfit
