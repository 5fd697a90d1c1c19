// Folding past the budget, for a node that the target refuses as long as it, or an operand, is computed at run time.
#include <algorithm>

#include "ops/infer.hpp"
#include "ops/onnx_node.hpp"
#include "ops/traits.hpp"
#include "rewrite/fold.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

/// Whether nothing but constants lies behind the value, looking no further than `budget` nodes.
bool is_computable(const Value* value, int& budget) {
  if (value == nullptr || value->is_constant()) return true;
  const Node* node = value->producer();
  if (node == nullptr || --budget < 0 || !node->subgraphs().empty()) return false;
  return std::ranges::all_of(node->inputs(), [&](const Value* input) { return is_computable(input, budget); }) &&
         !is_unpredictable(*node);
}

bool is_computable(const Value* value) {
  int budget = 64;
  return is_computable(value, budget);
}

ValueRefs computed(const Node& node, Builder& b);

ValueRef computed(Value* value, Builder& b) {
  return value == nullptr || value->is_constant() ? b.ref(value) : computed(*value->producer(), b)[value->position()];
}

ValueRefs computed(const Node& node, Builder& b) {
  ValueRefs operands;
  for (Value* input : node.inputs()) operands.push_back(computed(input, b));
  ValueRefs results = b.repeat(node, operands);
  if (results[0].is_constant()) return results;

  const Node& copy = *results[0].value()->producer();
  b.afford_constant(Type::u8, result_bytes(copy).value_or(0));
  if (const auto folded = fold(copy, b.options().constant_bytes)) {
    std::ranges::transform(*folded, results.begin(), [&](const Tensor& tensor) { return b.constant(tensor); });
    return results;
  }
  const Evaluator* evaluator = b.options().evaluator;
  for (const int opset : {23, 17, 11}) {
    if (evaluator == nullptr || !evaluator->can_run(copy, opset)) continue;
    const auto ran = evaluator->run({&copy}, {copy.outputs().begin(), copy.outputs().end()}, opset);
    if (ran.size() != results.size()) break;
    for (ValueRef& result : results) result = b.constant(ran.at(result.value()));
    return results;
  }
  decline("has constant operands, but ONNX Runtime cannot compute it");
}

ValueRefs store_result(const Node& node, Builder& b) {
  return is_computable(node.output()) ? computed(node, b) : ValueRefs();
}

ValueRefs store_operands(const Node& node, Builder& b) {
  const auto is_left_undone = [](const Value* input) {
    return input != nullptr && !input->is_constant() && is_computable(input);
  };
  if (std::ranges::none_of(node.inputs(), is_left_undone)) return {};
  ValueRefs operands;
  for (Value* input : node.inputs()) operands.push_back(is_left_undone(input) ? computed(input, b) : b.ref(input));
  return b.repeat(node, operands);
}

}  // namespace

Rules constant_rules() {
  return {
      {"store-result", {}, Exactness::exact, "a stored constant", store_result},
      {"store-operands", {}, Exactness::exact, "the same operator, with its constant operands stored", store_operands},
  };
}

}  // namespace onnxfit
