#include "verify/emulate.hpp"

#include <algorithm>
#include <map>

#include "analysis/shape_flow.hpp"
#include "ops/definition.hpp"

namespace onnxfit {
namespace {

std::vector<Node*> random_nodes(const Model& model) {
  std::vector<Node*> nodes = model.graph->all_nodes();
  std::erase_if(nodes, [](const Node* node) { return !has_trait(*node, Trait::draws_at_random); });
  return nodes;
}

void seed(const std::vector<Node*>& nodes, const std::map<std::string, int64_t>& by_name) {
  int64_t unnamed = std::ssize(by_name);
  for (Node* node : nodes) {
    const auto found = by_name.find(node->output()->name);
    const int64_t number = 7919 * (1 + (found != by_name.end() ? found->second : unnamed++));
    if (node->attributes.has("seed")) continue;
    const bool takes_integer = definition_of(*node).schema->attribute("seed")->kind == AttributeKind::integer;
    node->attributes.set("seed", takes_integer ? AttributeValue(number) : static_cast<float>(number));
  }
}

bool is_single_float(const Value& value) {
  return value.fact.type == Type::f32 && value.fact.container == Container::tensor;
}

/// Sizes and scales are worked out by the compiler, not by the device.
std::vector<Use> uses_on_device(const Value& value) {
  std::vector<Use> uses = value.uses();
  std::erase_if(uses,
                [](const Use& use) { return !use.node->is_terminator() && is_shape_operand(*use.node, use.position); });
  return uses;
}

void round_constant(const Value& value, Graph& graph) {
  std::vector<double> elements = value.fact.constant->doubles();
  for (double& element : elements) {
    if (std::isfinite(element)) element = round_to_half(std::clamp(element, -largest_half, largest_half));
  }
  Value* rounded = graph.add_constant(Tensor::from_doubles(Type::f32, value.fact.constant->dims(), elements));
  for (const Use& use : uses_on_device(value)) use.node->set_input(use.position, rounded);
}

void round_computed(Value& value, Graph& graph, Node* before) {
  const std::vector<Use> uses = uses_on_device(value);
  if (uses.empty()) return;
  Value* rounded = &value;
  for (const Type type : {Type::f16, Type::f32}) {
    rounded = graph.add("Cast", {rounded}, 1, {{"to", number_of(type)}}, before).output();
    rounded->fact = {.type = type, .shape = value.fact.shape};
  }
  if (value.producer() != nullptr) std::swap(rounded->name, value.name);
  for (const Use& use : uses) use.node->set_input(use.position, rounded);
}

void emulate_half(Graph& graph, const std::unordered_set<const Value*>& sizes) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) nodes.push_back(&node);
  std::vector<const Value*> stored;
  for (const Value& value : graph.constants()) stored.push_back(&value);
  for (const Value* value : stored) {
    if (is_single_float(*value)) round_constant(*value, graph);
  }
  const auto node_at = [&](size_t position) { return position < nodes.size() ? nodes[position] : nullptr; };
  for (Value* input : graph.inputs()) {
    if (is_single_float(*input)) round_computed(*input, graph, node_at(0));
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Subgraph& body : nodes[i]->subgraphs()) emulate_half(*body.graph, sizes);
    for (Value* output : nodes[i]->outputs()) {
      if (is_single_float(*output) && !sizes.contains(output)) round_computed(*output, graph, node_at(i + 1));
    }
  }
}

}  // namespace

bool seed_alike(Model& original, const std::vector<Model*>& stages) {
  const std::vector<Node*> ours = random_nodes(original);
  std::vector<Node*> theirs;
  for (const Model* stage : stages) theirs.append_range(random_nodes(*stage));
  std::map<std::string, int64_t> by_name;
  for (const Node* node : ours) {
    const auto named_alike = [&](const Node* other) { return other->output()->name == node->output()->name; };
    if (std::ranges::any_of(theirs, named_alike)) by_name.emplace(node->output()->name, by_name.size());
  }
  seed(ours, by_name);
  seed(theirs, by_name);
  return !ours.empty() || !theirs.empty();
}

void emulate_half(Model& model) {
  emulate_half(*model.graph, shape_tensors(*model.graph));
  model.graph->sweep();
}

}  // namespace onnxfit
