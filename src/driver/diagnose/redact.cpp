#include "driver/diagnose/redact.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <unordered_set>

#include "analysis/shape_flow.hpp"
#include "driver/diagnose/piece.hpp"
#include "ops/infer.hpp"
#include "ops/schema.hpp"

namespace onnxfit {
namespace {

/// The lists of ONNX's own operators that configure them. Those of other operators may be a whole model.
bool is_setting(std::string_view attribute) { return attribute.starts_with("activation") || attribute == "scales"; }

/// Longer than the name of a mode, or a path, or code.
bool is_private(const std::string& text) { return text.size() > 40 || text.find_first_of("/\\\n ") != text.npos; }

class Redactor {
 public:
  Redactor(const Graph& graph, Redaction redaction) : redaction_(redaction), shape_tensors_(shape_tensors(graph)) {}

  void visit(Graph& graph) {
    if (redaction_.names) graph.name = "graph";
    for (Value* input : graph.inputs()) visit(*input);
    std::vector<const Value*> stored;
    for (const Value& value : graph.constants()) stored.push_back(&value);
    for (const Value* value : stored) replace(*value, graph);
    for (Node& node : graph.nodes()) visit(node);
  }

 private:
  void visit(Node& node) {
    if (redaction_.names) node.name = fmt::format("n{}", nodes_++);
    const bool is_standard = node.domain == internal_domain || (node.domain.empty() && !versions_of(node.op).empty());
    node.attributes = redacted(node.attributes, is_standard);
    node.fused.clear();
    if (node.origin) {
      node.origin = std::make_shared<Origin>(Origin{.name = node.name,
                                                    .op = node.origin->op,
                                                    .opset = node.origin->opset,
                                                    .attributes = redacted(node.origin->attributes, is_standard),
                                                    .input_positions = node.origin->input_positions,
                                                    .output_count = node.origin->output_count});
    }
    for (Value* output : node.outputs()) visit(*output);
    for (const Subgraph& body : node.subgraphs()) visit(*body.graph);
  }

  void visit(Value& value) {
    value.notes.clear();
    if (!redaction_.names) return;
    if (!value.name.empty()) value.name = fmt::format("t{}", tensors_++);
    for (Expr& size : value.fact.shape ? std::span(*value.fact.shape) : std::span<Expr>()) {
      if (!size.is_number())
        size = axes_.try_emplace(size.text(), Expr::symbol(fmt::format("d{}", axes_.size()))).first->second;
    }
  }

  void replace(const Value& value, Graph& graph) {
    const Tensor& tensor = *value.fact.constant;
    Value* plain = graph.add_constant(redaction_.weights && is_weight(value) ? random_like(tensor) : tensor,
                                      redaction_.names ? fmt::format("c{}", tensors_++) : value.name);
    for (const Use& use : std::vector(value.uses())) use.node->set_input(use.position, plain);
  }

  bool is_weight(const Value& value) const {
    const Tensor& tensor = *value.fact.constant;
    const auto steers = [&](const Use& use) {
      const auto gives_shape = [&](const Value* output) { return shape_tensors_.contains(output); };
      const bool is_list_of_sizes = tensor.rank() <= 1 && tensor.count() <= 16;
      return is_shape_operand(*use.node, use.position) || role_of(*use.node, use.position) == OperandRole::indices ||
             (is_list_of_sizes && std::ranges::any_of(use.node->outputs(), gives_shape));
    };
    // Even a single number is a weight where a layer has learnt it.
    const auto is_learnt = [](const Use& use) { return has_trait(*use.node, Trait::has_weights); };
    return (is_table(tensor) || std::ranges::any_of(value.uses(), is_learnt)) &&
           std::ranges::none_of(value.uses(), steers);
  }

  /// Zeros give nothing away, and a compiler may need them as zero points.
  static bool is_table(const Tensor& tensor) {
    return tensor.type() == Type::string ||
           (tensor.count() > 1 && std::ranges::any_of(tensor.bytes(), [](std::byte b) { return b != std::byte(); }));
  }

  Attributes redacted(const Attributes& attributes, bool is_standard) {
    if (!redaction_.weights) return attributes;
    Attributes kept;
    for (auto [name, value] : attributes) {
      const bool is_foreign = !is_standard || name.starts_with("__");
      if (is_foreign && std::holds_alternative<EncodedAttribute>(value)) continue;
      if (auto* text = std::get_if<std::string>(&value); text && is_foreign && is_private(*text)) *text = random_word();
      if (is_foreign || !is_setting(name)) randomize(value);
      kept.set(name, std::move(value));
    }
    return kept;
  }

  void randomize(AttributeValue& value) {
    if (auto* tensor = std::get_if<Tensor>(&value); tensor && is_table(*tensor)) *tensor = random_like(*tensor);
    if (auto* words = std::get_if<std::vector<std::string>>(&value))
      std::ranges::generate(*words, [&] { return random_word(); });
    if (auto* reals = std::get_if<std::vector<float>>(&value))
      std::ranges::generate(*reals, [&] { return static_cast<float>(random_number()) / 128; });
  }

  /// Positive, so that it may be a variance, a scale or a divisor.
  int64_t random_number() { return 1 + static_cast<int64_t>(engine_() % 100); }
  std::string random_word() { return fmt::format("w{}", engine_()); }

  Tensor random_like(const Tensor& tensor) {
    if (tensor.type() == Type::string) {
      std::vector<std::string> words(tensor.count());
      std::ranges::generate(words, [&] { return random_word(); });
      return Tensor::from_strings(tensor.dims(), words);
    }
    if (!is_numeric(tensor.type())) {
      std::vector<std::byte> bytes(tensor.bytes().size());
      for (std::byte& byte : bytes) byte = static_cast<std::byte>(engine_() & 0x37U);  // finite in every float type
      return {tensor.type(), tensor.dims(), std::move(bytes)};
    }
    const double past_largest = std::min(Range::of(tensor.type()).high, 100.0) + 1;
    std::vector<double> elements(tensor.count());
    for (double& element : elements) {
      const auto number = static_cast<double>(random_number());
      element = is_float(tensor.type()) ? number / 128 : std::fmod(number, past_largest);
    }
    return Tensor::from_doubles(tensor.type(), tensor.dims(), elements);
  }

  Redaction redaction_;
  std::unordered_set<const Value*> shape_tensors_;
  int nodes_ = 0, tensors_ = 0;
  std::map<std::string, Expr> axes_;
  std::mt19937 engine_;
};

}  // namespace

void redact(Model& model, Redaction redaction) {
  Redactor(*model.graph, redaction).visit(*model.graph);
  model.graph->sweep();
  forget(*model.graph);
  infer(*model.graph);
  for (size_t i = 0; i < model.inputs.size(); ++i) model.inputs[i].name = model.graph->inputs()[i]->name;
  for (size_t i = 0; i < model.outputs.size(); ++i) model.outputs[i].name = model.graph->outputs()[i]->name;
  declare_ports_as_inferred(model);
  model.metadata.clear();
  model.passed_on.clear();
  model.graph_passed_on.clear();
}

}  // namespace onnxfit
