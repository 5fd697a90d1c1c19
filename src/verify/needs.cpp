#include "verify/needs.hpp"

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// The input of a Loop's or Scan's body that receives this operand.
const Value* body_input(const Node& node, size_t position) {
  const Graph* body = node.subgraph("body");
  if (body == nullptr || position >= body->inputs().size()) return nullptr;
  return position < 2 && has_trait(node, Trait::ends_by_condition) ? nullptr : body->inputs()[position];
}

class Finder {
 public:
  std::unordered_map<const Value*, Needs> found;

  void visit(const Graph& graph) {
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      for (const Subgraph& body : node->subgraphs()) visit(*body.graph);
      for (size_t position = 0; position < node->inputs().size(); ++position) {
        if (node->input(position) != nullptr && !node->input(position)->is_constant()) visit(*node, position);
      }
    }
  }

 private:
  void visit(const Node& node, size_t position) {
    const Value* operand = node.input(position);
    add(operand, needs_of_operand(node, position));
    if (const Value* inner = body_input(node, position); found.contains(inner)) add(operand, Needs(found[inner]));
    for (const Value* output : node.outputs()) {
      if (found.contains(output)) add(operand, needs_before(node, position, *output, found[output]));
    }
  }

  void add(const Value* value, const Needs& more) {
    if (more == Needs{}) return;
    Needs& needs = found[value];
    needs.all.add(more.all);
    for (const auto& [column, need] : more.columns) needs.columns[column].add(need);
  }
};

}  // namespace

std::unordered_map<const Value*, Needs> find_needs(const Graph& graph) {
  Finder finder;
  finder.visit(graph);
  return std::move(finder.found);
}

}  // namespace onnxfit
