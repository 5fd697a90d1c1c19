#include <fmt/format.h>

#include <algorithm>
#include <expected>

#include "io/onnx/onnx_io.hpp"
#include "io/onnx/plugin/plugin.hpp"
#include "ops/definition.hpp"
#include "ops/onnx_node.hpp"
#include "support/error.hpp"
#include "support/platform/installation.hpp"

namespace onnxfit {
namespace {

std::expected<std::string, std::string> ask(const char* service_name, std::string_view request) {
  auto* service = reinterpret_cast<OnnxfitService*>(plugin_function(ONNXFIT_PLUGIN, service_name));
  std::string answer;
  const auto keep = [](void* to, const char* bytes, size_t size) {
    static_cast<std::string*>(to)->assign(bytes, size);
  };
  if (service(request.data(), request.size(), keep, &answer)) return answer;
  return std::unexpected(answer);
}

/// The newest opset in which the node is spelled as an operator that has a body.
std::optional<int> opset_with_body(const Node& node) {
  const OpDefinition& definition = definition_of(node);
  if (definition.schema == nullptr || !definition.schema->has_function_body) return std::nullopt;
  const int opset = definition.old_meaning ? definition.old_meaning->last_opset : newest_opset;
  return definition.old_meaning || export_node(node, opset) ? std::optional(opset) : std::nullopt;
}

/// The node alone, with an input of the model for each of its own.
Model model_of(const Node& node, int opset) {
  Model model;
  model.opset = opset;
  std::vector<Value*> inputs;
  for (const Value* input : node.inputs()) {
    Fact fact{.type = Type::f32};
    if (input != nullptr) fact = {.type = input->fact.type, .shape = input->fact.shape};
    Value* stand_in = model.add_input(fmt::format("input{}", inputs.size()), fact);
    inputs.push_back(input != nullptr ? stand_in : nullptr);
  }
  const Node& copy = model.graph->add(node.full_name(), inputs, node.outputs().size(), node.attributes);
  for (Value* output : copy.outputs()) model.add_output(fmt::format("output{}", output->position()), output);
  return model;
}

bool is_typed_tensor(const Value* input) {
  return input == nullptr || (input->fact.container == Container::tensor && input->fact.type != Type::unknown);
}

}  // namespace

std::string encode_text(std::string_view text) {
  auto encoded = ask("onnxfit_parse_text", text);
  if (!encoded) throw Error(fmt::format("the model's text does not parse: {}", encoded.error()));
  return std::move(*encoded);
}

std::string decode_as_text(std::string_view encoded) {
  auto text = ask("onnxfit_print_text", encoded);
  if (!text) throw Error(fmt::format("the model cannot be written as text: {}", text.error()));
  return std::move(*text);
}

std::optional<std::string> checker_complaint(std::string_view encoded) {
  const auto verdict = ask("onnxfit_check_model", encoded);
  return verdict ? std::nullopt : std::optional(verdict.error());
}

std::unique_ptr<Graph> function_body(const Node& node) {
  const auto opset = opset_with_body(node);
  if (!opset || !node.subgraphs().empty() || !std::ranges::all_of(node.inputs(), is_typed_tensor)) return nullptr;
  auto defined = ask("onnxfit_define_node", encode_model(model_of(node, *opset)));
  if (!defined) return nullptr;

  std::unique_ptr<Graph> body;
  try {
    body = decode_model(std::move(*defined)).graph;
  } catch (const Error&) {
    return nullptr;  // ONNX's body does not cover this form of the node
  }
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (node.input(i) != nullptr) body->inputs()[i]->fact.shape = node.input(i)->fact.shape;
  }
  for (Node* part : body->all_nodes()) {
    part->origin = nullptr;
    part->name.clear();
    for (Value* output : part->outputs()) output->name.clear();
  }
  return body;
}

}  // namespace onnxfit
