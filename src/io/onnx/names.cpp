#include "io/onnx/names.hpp"

#include <fmt/format.h>

#include "io/onnx/records.hpp"

namespace onnxfit::proto {

SavedNames::SavedNames(const Model& model) {
  const size_t nodes = model.graph->nodes().size(), constants = model.graph->constants().size();
  next_suffix_.reserve(2 * nodes + constants);
  values_.reserve(nodes + constants);
  grant_ports(model);
  grant_wishes(*model.graph);
}

void SavedNames::grant_ports(const Model& model) {
  const Graph& graph = *model.graph;
  if (model.inputs.size() != graph.inputs().size() || model.outputs.size() != graph.outputs().size()) {
    bug("the model's ports are out of step with its graph");
  }
  std::unordered_map<std::string_view, const Value*> ports;
  const auto reserve = [&](const Port& port, const Value* value) {
    if (ports.emplace(port.name, value).first->second != value) {
      throw Error(fmt::format("two inputs or outputs of the model would be named {}", in_quotes(port.name)),
                  "give the output a name of its own, with an Identity node");
    }
    claim(port.name);
    if (!value->is_stored()) values_.emplace(value, port.name);
  };
  for (size_t i = 0; i < model.inputs.size(); ++i) reserve(model.inputs[i], graph.inputs()[i]);
  for (size_t i = 0; i < model.outputs.size(); ++i) reserve(model.outputs[i], graph.outputs()[i]);
}

void SavedNames::grant(const Value& value, std::string_view wish) {
  if (!wish.empty() && !values_.contains(&value) && claim(wish)) values_.emplace(&value, wish);
}

void SavedNames::grant_wishes(const Graph& graph) {
  for (const Value* input : graph.inputs()) grant(*input, input->name);
  for (const Node& node : graph.nodes()) {
    for (const Value* output : node.outputs()) grant(*output, output->name);
  }
  for (const Value& constant : graph.constants()) {
    if (!constant.uses().empty()) grant(constant, constant.name);
  }
  for (const Node& node : graph.nodes()) {
    for (const Subgraph& subgraph : node.subgraphs()) grant_wishes(*subgraph.graph);
  }
}

std::string_view SavedNames::unique(std::string_view wish) {
  std::string& name = made_up_.emplace_back(wish);
  if (const auto taken = next_suffix_.find(wish); taken != next_suffix_.end()) {
    while (next_suffix_.contains(name)) name = fmt::format("{}_{}", wish, taken->second++);
  }
  claim(name);
  return name;
}

std::string_view SavedNames::of(const Value& value) {
  std::string_view& name = values_[&value];
  if (!name.empty()) return name;
  if (!value.name.empty()) return name = unique(value.name);
  const Node* producer = value.producer();
  if (producer == nullptr) return name = unique(value.is_constant() ? "constant" : "input");
  return name = unique(
             fmt::format("{}_output_{}", producer->name.empty() ? producer->op : producer->name, value.position()));
}

std::string_view SavedNames::of(const Node& node) {
  if (!node.name.empty()) return claim(node.name) ? node.name : unique(node.name);
  const bool is_rewritten = !node.made_by.empty() && node.origin != nullptr;
  return unique(is_rewritten ? fmt::format("{}/{}", node.origin->name, node.op) : node.op);
}

}  // namespace onnxfit::proto
