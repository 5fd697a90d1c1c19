#include "rewrite/fold.hpp"

#include <algorithm>

#include "ops/evaluate.hpp"
#include "ops/traits.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

std::optional<int64_t> bytes_of(std::span<Value* const> values) {
  std::optional<int64_t> total = 0;
  for (const Value* value : values) {
    if (value == nullptr) continue;
    const Fact& fact = value->fact;
    if (!total || !fact.is_static() || fact.type == Type::unknown || fact.container != Container::tensor) {
      return std::nullopt;
    }
    total = checked_add(*total, byte_count(fact.type, element_count(fact.shape->dims())));
  }
  return total;
}

bool is_empty(const Fact& fact) {
  return fact.container == Container::tensor && fact.type != Type::unknown && fact.shape &&
         std::ranges::contains(*fact.shape, Expr(0)) && fact.is_static();
}

}  // namespace

bool has_constant_inputs(const Node& node) {
  return node.subgraphs().empty() && std::ranges::all_of(node.inputs(), [](const Value* input) {
           return input == nullptr || input->is_constant();
         });
}

std::optional<int64_t> result_bytes(const Node& node) { return bytes_of(node.outputs()); }

bool is_worth_folding(const Node& node, int64_t budget) {
  const auto bytes = result_bytes(node);
  return bytes && (*bytes <= budget || *bytes <= bytes_of(node.inputs()).value_or(0));
}

std::optional<std::vector<Tensor>> fold(const Node& node, int64_t budget) {
  const auto is_known = [](const Value* output) { return output->is_constant() || is_empty(output->fact); };
  if (std::ranges::all_of(node.outputs(), is_known)) {
    std::vector<Tensor> known;
    for (const Value* output : node.outputs()) {
      const Fact& fact = output->fact;
      known.push_back(fact.constant ? *fact.constant : Tensor(fact.type, fact.shape->dims(), {}));
    }
    return known;
  }
  if (!has_constant_inputs(node) || is_unpredictable(node) || !is_worth_folding(node, budget)) return std::nullopt;
  return evaluate(node);
}

void pass_on_weight_notes(const Node& node, Value& folded) {
  if (!has_trait(node, Trait::reshapes | Trait::permutes_axes | Trait::converts)) return;
  for (const auto& notes : node.input(0)->notes) {
    if (!notes->stored.empty())
      folded.notes.push_back(std::make_shared<const TensorNotes>(notes->name, Notes(), notes->stored));
  }
}

}  // namespace onnxfit
