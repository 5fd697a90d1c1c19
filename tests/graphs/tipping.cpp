#include "graphs/tipping.hpp"

#include <algorithm>

#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "runtime/interface.hpp"
#include "verify/observe.hpp"
#include "verify/oracle.hpp"

namespace onnxfit::fuzz {
namespace {

Value* tensor_named(const Model& model, const std::string& name) {
  for (const Node& node : model.graph->nodes()) {
    if (const auto found = std::ranges::find(node.outputs(), name, &Value::name); found != node.outputs().end())
      return *found;
  }
  return nullptr;
}

bool explains(const Model& original, const Value& tensor, const Tensor& rounded, const NamedTensors& inputs,
              const NamedTensors& actual) {
  const Tensor own = observe(original, {&tensor}, inputs).at(&tensor);
  if (own.count() != rounded.count() || own == rounded.reshaped(own.dims())) return false;
  const auto agree = [&](const Model& model, const NamedTensors& expected, const NamedTensors& found) {
    return Oracle(model).judge(inputs, expected, found).outcome != Trial::Outcome::differed;
  };
  Model head = original.clone(), rest = original.clone();
  if (!tensor.is_output()) head.add_output(tensor.name, tensor_named(head, tensor.name));
  tensor_named(rest, tensor.name)->replace_uses_with(rest.graph->add_constant(rounded.reshaped(own.dims())));
  return agree(head, {{tensor.name, own}}, {{tensor.name, rounded.reshaped(own.dims())}}) &&
         agree(rest, Session::of(rest).run(inputs), actual);
}

}  // namespace

bool is_tipped_by_rounding(const Model& original, const Model& candidate, const NamedTensors& inputs,
                           const NamedTensors& actual) {
  infer_what_can_be(*candidate.graph);
  const NamedTensors feed = feed_for(inputs, candidate.inputs).value();
  return std::ranges::any_of(original.graph->nodes(), [&](const Node& node) {
    const Value* twin = tensor_named(candidate, node.output()->name);
    const bool may_round = numerics_of(node) >= Numerics::arithmetic && node.output()->fact.type == Type::f32;
    return may_round && twin != nullptr &&
           explains(original, *node.output(), observe(candidate, {twin}, feed).at(twin), inputs, actual);
  });
}

}  // namespace onnxfit::fuzz
