#include <fmt/format.h>

#include "ops/parts/history.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

[[noreturn]] void invalid(const Node& node, int opset, std::string_view cause) {
  throw Error(fmt::format("node {} is no valid {} of opset {}: {}", printable(node.label()), node.op, opset, cause),
              "export the model again, and test it with onnx.checker");
}

void validate(const Node& node, const Schema& schema, int opset) {
  for (size_t i = 0; i < std::max<size_t>(node.inputs().size(), schema.fewest_inputs); ++i) {
    const Parameter* parameter = schema.input(i);
    if (parameter == nullptr)
      invalid(node, opset, fmt::format("it has {}", counted(std::ssize(node.inputs()), "input")));
    // Exporters leave out what Resize-11 demands to be there and empty, and runtimes let them.
    if (node.input(i) == nullptr && parameter->arity != Arity::optional &&
        (i == 0 || node.op != "Resize" || opset < 11)) {
      invalid(node, opset, fmt::format("its input '{}' is missing", parameter->name));
    }
  }
  const int64_t outputs = std::ssize(node.outputs());
  if (outputs < std::max(schema.fewest_outputs, 1) || schema.output(outputs - 1) == nullptr) {
    invalid(node, opset, fmt::format("it has {}", counted(outputs, "output")));
  }
  for (const auto& [name, value] : node.attributes) {
    const AttributeSchema* attribute = schema.attribute(name);
    if (attribute == nullptr) invalid(node, opset, fmt::format("it has no attribute '{}'", printable(name)));
    if (!attribute->accepts(value)) invalid(node, opset, fmt::format("its attribute '{}' is of the wrong kind", name));
  }
  for (const AttributeSchema& attribute : schema.attributes) {
    if (attribute.required && !node.attributes.has(attribute.name) && node.subgraph(attribute.name) == nullptr) {
      invalid(node, opset, fmt::format("its attribute '{}' is missing", attribute.name));
    }
  }
}

/// Forms that ended before the oldest opset that onnxfit writes.
void import_ancient(Node& node, const Schema& schema, int opset) {
  if (schema.attribute("broadcast") != nullptr && node.attributes.has("axis")) ops::too_old(node, opset);
  for (const char* name : {"consumed_inputs", "broadcast", "is_test", "output_sequence"}) node.attributes.erase(name);
}

/// The operator of the internal domain that stands for what the node's means in this opset, if there is one.
const OpDefinition* old_meaning_of(const Node& node, int opset) {
  static const auto old_ones =
      all_definitions() | std::views::filter([](const OpDefinition& op) { return op.old_meaning.has_value(); }) |
      std::views::transform([](const OpDefinition& op) { return &op; }) | std::ranges::to<std::vector>();
  for (const OpDefinition* definition : old_ones) {
    const OldMeaning& old = *definition->old_meaning;
    if (node.op == old.op && old.first_opset <= opset && opset <= old.last_opset) return definition;
  }
  return nullptr;
}

/// None for an empty list, which means what a missing one does.
std::optional<Tensor> tensor_of(const Attribute& attribute) {
  if (const auto* list = std::get_if<Dims>(&attribute.value)) {
    const bool is_optional = attribute.name == "axes" || attribute.name == "split";
    return list->empty() && is_optional ? std::nullopt : std::optional(Tensor::list(*list));
  }
  if (const auto* list = std::get_if<std::vector<float>>(&attribute.value)) {
    return Tensor::from_doubles(Type::f32, {std::ssize(*list)}, {list->begin(), list->end()});
  }
  if (const auto* real = std::get_if<float>(&attribute.value)) return Tensor::filled(Type::f32, {}, *real);
  return Tensor::from_ints(Type::i64, attribute.name == "k" ? Dims{1} : Dims{}, {std::get<int64_t>(attribute.value)});
}

void move_attributes_to_inputs(Node& node, const Schema& written, const Schema& newest) {
  for (const AttributeSchema& attribute : written.attributes) {
    const AttributeValue* value = node.attributes.find(attribute.name);
    if (value == nullptr || newest.attribute(attribute.name) != nullptr) continue;
    const auto position = ops::moved_to(newest, attribute.name);
    if (!position) continue;
    if (auto tensor = tensor_of({std::string(attribute.name), *value})) {
      node.set_input(*position, node.graph()->add_constant(std::move(*tensor)));
    } else if (newest.inputs[*position].arity == Arity::single) {
      node.set_input(*position, node.graph()->add_constant(Tensor::list({})));
    }
    node.attributes.erase(attribute.name);
  }
}

}  // namespace

void import_node(Node& node, int opset, Origin& origin) {
  origin.op = node.op;
  origin.opset = opset;
  origin.attributes = node.attributes;
  origin.output_count = static_cast<int>(node.outputs().size());
  origin.input_positions.clear();
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    origin.input_positions.push_back(node.input(i) != nullptr ? static_cast<int>(i) : -1);
  }
  const auto versions = node.domain.empty() ? versions_of(node.op) : std::span<const Schema>();
  if (versions.empty()) return;

  // ONNX Runtime's optimizer writes LayerNormalization into opsets that are older than the operator.
  const Schema& written = *schema_at(node.op, std::max(opset, versions.front().since));
  for (const Attribute& attribute : origin.attributes) {
    if (attribute.name.starts_with("__")) node.attributes.erase(attribute.name);
  }
  validate(node, written, opset);
  if (opset < oldest_opset) import_ancient(node, written, opset);
  if (const auto on_import = definition_of(node).on_import) on_import(node, opset, origin);

  const Schema& newest = *newest_schema(node.op);
  if (&written != &newest) move_attributes_to_inputs(node, written, newest);
  for (const AttributeSchema& attribute : written.attributes) {
    if (attribute.has_default && !node.attributes.has(attribute.name) && newest.attribute(attribute.name) != nullptr) {
      node.attributes.set(attribute.name, *attribute.default_value());
    }
  }
  if (const OpDefinition* old = old_meaning_of(node, opset)) {
    node.domain = internal_domain;
    node.op = old->name.substr(internal_domain.size() + 1);
  }
  normalize(node);
}

OnnxNode as_written(const Node& node, int opset) {
  if (node.origin == nullptr) bug("as_written() of a node that is from no file");
  const Origin& origin = *node.origin;
  OnnxNode onnx_node{.op = origin.op,
                     .domain = definition_of(node).old_meaning ? std::string() : node.domain,
                     .attributes = origin.attributes,
                     .output_count = static_cast<size_t>(origin.output_count)};
  if (const Schema* schema = onnx_node.domain.empty() ? schema_at(origin.op, opset) : nullptr) {
    onnx_node.since = schema->since;
  }
  for (const int position : origin.input_positions) {
    Value* input = position < 0 ? nullptr : node.input(position);
    // Only an empty constant has a name in the file and no place in the internal form.
    if (input == nullptr && position >= 0) input = onnx_node.make_constant(Tensor::filled(Type::f32, {0}, 0));
    onnx_node.inputs.push_back(input);
  }
  return onnx_node;
}

}  // namespace onnxfit
