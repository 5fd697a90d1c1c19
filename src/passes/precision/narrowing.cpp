#include "passes/precision/narrowing.hpp"

#include <algorithm>

namespace onnxfit {
namespace {

bool is_int64(const Value* value) { return value != nullptr && value->fact.type == Type::i64 && !value->is_constant(); }

}  // namespace

bool assume_inputs_fit_int32(Model& model, const Target& target) {
  const Range int32 = Range::of(Type::i32);
  const auto is_unbounded = [&](const Value* input) { return is_int64(input) && !input->fact.range().within(int32); };
  std::vector<Value*> inputs = model.graph->inputs();
  std::erase_if(inputs, std::not_fn(is_unbounded));
  const auto is_refused = [&](const Node* node) {
    return std::ranges::any_of(node->inputs(), is_unbounded) && !target.causes(*node, {.opset = model.opset}).empty();
  };
  const auto has_refused_type = [&](const Value* input) {
    return std::ranges::any_of(target.input_causes(*input),
                               [](const TargetCause& v) { return v.code != Code::open_shape; });
  };
  if (inputs.empty()) return false;
  if (std::ranges::none_of(inputs, has_refused_type) && std::ranges::none_of(model.graph->all_nodes(), is_refused))
    return false;
  for (Value* input : inputs) input->fact.bounds = input->fact.range().meet(int32);
  return true;
}

}  // namespace onnxfit
