#include "diagnose/piece.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <unordered_set>

#include "analysis/shape_flow.hpp"
#include "onnx_io/onnx_io.hpp"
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

class Anonymizer {
 public:
  void visit(Graph& graph) {
    graph.name = "graph";
    for (Value* input : graph.inputs()) rename(*input);
    std::vector<const Value*> stored;
    for (const Value& value : graph.constants()) stored.push_back(&value);
    for (const Value* value : stored) replace(*value, graph);
    for (Node& node : graph.nodes()) {
      node.name = fmt::format("n{}", nodes_++);
      if (node.origin) {
        node.origin = std::make_shared<Origin>(Origin{.name = node.name,
                                                      .op = node.origin->op,
                                                      .attributes = node.origin->attributes,
                                                      .input_positions = node.origin->input_positions,
                                                      .output_count = node.origin->output_count});
      }
      for (Value* output : node.outputs()) rename(*output);
      for (const Subgraph& body : node.subgraphs()) visit(*body.graph);
    }
  }

 private:
  void rename(Value& value) {
    if (!value.name.empty()) value.name = fmt::format("t{}", tensors_++);
    if (!value.is_input() || !value.fact.shape) return;
    for (Expr& size : *value.fact.shape) {
      if (!size.is_number())
        size = axes_.try_emplace(size.text(), Expr::symbol(fmt::format("d{}", axes_.size()))).first->second;
    }
  }

  static bool is_weight(const Value& value) {
    const auto gives_shape = [](const Use& use) { return is_shape_operand(*use.node, use.position); };
    const Tensor& tensor = *value.fact.constant;
    const bool is_quantized = is_integer(tensor.type()) && bits_of(tensor.type()) <= 8;
    return (is_float(tensor.type()) || is_quantized) && tensor.count() > largest_setting &&
           std::ranges::none_of(value.uses(), gives_shape);
  }

  /// Positive, so that it may be a variance or a scale.
  Tensor random_like(const Tensor& tensor) {
    if (!is_numeric(tensor.type())) {
      std::vector<std::byte> bytes(tensor.bytes().size());
      for (std::byte& byte : bytes) byte = static_cast<std::byte>(engine_() & 0x37U);
      return {tensor.type(), tensor.dims(), std::move(bytes)};
    }
    std::vector<double> elements(tensor.count());
    for (double& element : elements)
      element = static_cast<double>(1 + engine_() % 100) / (is_float(tensor.type()) ? 128 : 1);
    return Tensor::from_doubles(tensor.type(), tensor.dims(), elements);
  }

  void replace(const Value& value, Graph& graph) {
    Value* neutral = graph.add_constant(is_weight(value) ? random_like(*value.fact.constant) : *value.fact.constant,
                                        fmt::format("c{}", tensors_++));
    for (const Use& use : std::vector(value.uses())) use.node->set_input(use.position, neutral);
  }

  int nodes_ = 0, tensors_ = 0;
  std::map<std::string, Expr> axes_;
  std::mt19937 engine_;
};

Port port_for(const Value& value) {
  return {.name = value.name,
          .declared = {.type = value.fact.type, .container = value.fact.container, .shape = value.fact.shape}};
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

void anonymize(Model& model) {
  Anonymizer().visit(*model.graph);
  model.graph->sweep();
  infer(*model.graph);
  for (size_t i = 0; i < model.inputs.size(); ++i) model.inputs[i] = port_for(*model.graph->inputs()[i]);
  for (size_t i = 0; i < model.outputs.size(); ++i) model.outputs[i] = port_for(*model.graph->outputs()[i]);
  model.metadata.clear();
  model.passed_on.clear();
  model.graph_passed_on.clear();
}

void save_as_written(const Model& model, const Path& path) { save_model(model, path, {.as_written = true}); }

}  // namespace onnxfit
