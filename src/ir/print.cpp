#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ir/graph.hpp"

namespace onnxfit {
namespace {

class Printer {
 public:
  std::string graph(const Graph& graph, const std::string& indent) {
    std::vector<std::string> inputs;
    for (const Value* input : graph.inputs()) inputs.push_back(definition(*input));
    std::string text = fmt::format("({}) {{\n", fmt::join(inputs, ", "));
    for (const Node& node : graph.nodes()) text += line(node, indent + "  ");
    return text + fmt::format("{}  return {}\n{}}}", indent, operands(graph.outputs()), indent);
  }

 private:
  std::string line(const Node& node, const std::string& indent) {
    std::vector<std::string> results, attributes;
    for (const Value* output : node.outputs()) results.push_back(definition(*output));
    for (const auto& [name, value] : node.attributes) attributes.push_back(name + "=" + text_of(value));
    for (const auto& [name, body] : node.subgraphs()) attributes.push_back(name + "=" + graph(*body, indent));
    return fmt::format("{}{} = {}{}({}){}\n", indent, fmt::join(results, ", "), node.full_name(),
                       attributes.empty() ? "" : fmt::format("<{}>", fmt::join(attributes, ", ")),
                       operands(node.inputs()), node.made_by.empty() ? "" : fmt::format("  # {}", node.made_by));
  }

  std::string definition(const Value& value) {
    const Range& bounds = value.fact.bounds;
    const std::string range = bounds == Range() ? "" : fmt::format("{{{:g}..{:g}}}", bounds.low, bounds.high);
    return fmt::format("{}{} {}", value.fact.text(), range, reference(&value));
  }

  std::string operands(std::span<Value* const> values) {
    std::vector<std::string> names;
    for (const Value* value : values) names.push_back(reference(value));
    return fmt::format("{}", fmt::join(names, ", "));
  }

  std::string reference(const Value* value) {
    if (value == nullptr) return "_";
    if (value->is_stored()) return text_of(*value->fact.constant);
    if (!value->name.empty()) return value->name;
    return fmt::format("%{}", numbers_.try_emplace(value, numbers_.size()).first->second);
  }

  std::unordered_map<const Value*, size_t> numbers_;
};

}  // namespace

std::string text_of(const Graph& graph) { return Printer().graph(graph, "") + "\n"; }

}  // namespace onnxfit
