#include "driver/diagnose/piece.hpp"

#include <algorithm>

#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "verify/inputs.hpp"

namespace onnxfit {
namespace {

/// Its size follows from the model's input sizes, as far as inference can tell.
bool is_sized(const Fact& fact) {
  return fact.type != Type::unknown && fact.shape && !fact.shape->depends_on(Source::data) &&
         !fact.shape->depends_on(Source::analysis);
}

Observed observe_unsized(const Model& model) {
  std::vector<const Value*> unsized = computed_tensors(*model.graph);
  std::erase_if(unsized, [](const Value* value) { return is_sized(value->fact); });
  try {
    const auto inputs = accepted_inputs(model, Session::of(model));
    return inputs.empty() ? Observed() : observe(model, unsized, inputs[0]);
  } catch (const ReferenceError&) {
    return {};
  }
}

}  // namespace

Fact PieceCutter::input_fact(const Value& value) {
  Fact fact{.type = value.fact.type, .shape = value.fact.shape};
  if (value.is_input() || is_sized(fact)) {
    // "2*height" is no name for an axis.
    for (Expr& size : fact.shape ? std::span(*fact.shape) : std::span<Expr>()) {
      if (!size.is_number()) size = Expr::symbol(size.text());
    }
    return fact;
  }
  if (!unsized_) unsized_ = observe_unsized(model_);
  const auto seen = unsized_->find(&value);
  if (seen == unsized_->end()) return {};
  Dims dims = seen->second.dims();
  std::ranges::replace(dims, 0, 1);
  return Fact::of(seen->second.type(), dims);
}

std::optional<Model> PieceCutter::cut(const std::vector<const Node*>& nodes) {
  Model piece{.opset = model_.opset, .other_opsets = model_.other_opsets, .ir_version = model_.ir_version};
  ValueMap map;
  for (const Node* node : nodes) {
    std::vector<Value*> operands = node->captures();
    operands.insert(operands.begin(), node->inputs().begin(), node->inputs().end());
    for (const Value* operand : operands) {
      if (operand == nullptr || map.contains(operand)) continue;
      if (operand->is_constant()) {
        map[operand] = piece.graph->add_constant(*operand->fact.constant, operand->name);
        continue;
      }
      const Fact fact = input_fact(*operand);
      if (fact.type == Type::unknown || operand->fact.container != Container::tensor) return std::nullopt;
      map[operand] = piece.add_input(operand->name, fact);
    }
    piece.graph->add_copy(*node, map);
  }
  try {
    infer(*piece.graph);
  } catch (const ShapeError&) {
    return std::nullopt;
  }
  for (const Node* node : nodes) {
    for (const Value* output : node->outputs()) {
      const bool is_loose_end = map[output]->uses().empty() && !output->uses().empty();
      if (is_loose_end || output->is_output()) piece.add_output(output->name, map[output]);
    }
  }
  return piece.outputs.empty() ? std::nullopt : std::optional(std::move(piece));
}

void declare_ports_as_inferred(Model& model) {
  const auto declare = [](Port& port, const Fact& fact) {
    port = {.name = port.name, .declared = {.type = fact.type, .container = fact.container, .shape = fact.shape}};
  };
  for (size_t i = 0; i < model.inputs.size(); ++i) declare(model.inputs[i], model.graph->inputs()[i]->fact);
  for (size_t i = 0; i < model.outputs.size(); ++i) declare(model.outputs[i], model.graph->outputs()[i]->fact);
}

void save_as_written(const Model& model, const Path& path) { save_model(model, path, {.as_written = true}); }

}  // namespace onnxfit
