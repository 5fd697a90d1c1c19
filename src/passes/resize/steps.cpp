#include "passes/resize/steps.hpp"

#include <algorithm>

#include "ops/traits.hpp"

namespace onnxfit::resizing {
namespace {

void add_steps(Graph& graph, std::vector<Step>& steps) {
  for (Node& node : graph.nodes()) {
    const size_t start = steps.size();
    steps.push_back({&node});
    if (node.subgraphs().empty()) continue;
    for (const Subgraph& subgraph : node.subgraphs()) add_steps(*subgraph.graph, steps);
    steps[start] = {&node, Step::Kind::enter, steps.size()};
    steps.push_back({&node, Step::Kind::leave});
  }
  steps.push_back({&graph.terminator()});
}

/// The operands of a Loop or Scan that its body saw in their own shape, in every round of the trace.
Dims steady_operands(const Node& traced) {
  const Graph* body = traced.subgraph("body");
  if (body == nullptr || body->inputs().size() != traced.inputs().size()) return {};
  Dims operands = sequence(0, std::ssize(traced.inputs()));
  std::erase_if(operands, [&](int64_t i) {
    const Value* first = traced.input(i);
    return first == nullptr || first->fact.rank() < 1 || first->fact.shape != body->inputs()[i]->fact.shape;
  });
  return operands;
}

/// Null if the node is no If, or if these sizes do not decide its condition.
const Graph* branch_at(const Node& node, const Sizes& sizes) {
  if (!has_trait(node, Trait::branches)) return nullptr;
  const auto condition = contents_of(node.input(0)->fact);
  const auto holds = condition && condition->size() == 1 ? value_at(condition->front(), sizes) : std::nullopt;
  return holds ? node.subgraph(*holds != 0 ? "then_branch" : "else_branch") : nullptr;
}

/// The same for the new sizes. An open axis is tried at a very small and a very large size too.
const Graph* new_branch(const Node& node, const SizeChange& change) {
  const Graph* taken = branch_at(node, change.to);
  for (const auto* axes : {&change.always_open, &change.opened}) {
    for (const std::string& axis : *axes) {
      for (const int64_t size : {1, 1 << 20}) {
        Sizes other = change.to;
        other[axis] = size;
        if (size != change.from.at(axis) && branch_at(node, other) != taken) return nullptr;
      }
    }
  }
  return taken;
}

}  // namespace

std::vector<Step> steps_of(Graph& graph) {
  std::vector<Step> steps;
  add_steps(graph, steps);
  return steps;
}

void infer_step(const Step& step, const Node& traced, Demands* demands) {
  Node& node = *step.node;
  if (node.is_terminator()) return;
  forget(node);
  if (demands != nullptr) infer(node, *demands);
  if (demands == nullptr) infer(node);
  if (step.kind != Step::Kind::enter) return;
  // The body still has the old sizes baked in, so inference has given up on the shapes that it carries.
  for (const int64_t i : steady_operands(traced))
    node.subgraph("body")->inputs()[i]->fact.shape = node.input(i)->fact.shape;
}

bool has_unsteady_state(const Node& node, const Node& traced) {
  return std::ranges::any_of(steady_operands(traced), [&](int64_t i) {
    return node.subgraph("body")->inputs()[i]->fact.shape != node.input(i)->fact.shape;
  });
}

bool must_run(const Graph& subgraph, bool ran_when_traced, const SizeChange& change) {
  const Graph* taken = new_branch(*subgraph.parent(), change);
  return taken != nullptr ? taken == &subgraph : ran_when_traced;
}

const Graph* branch_always_taken(const Node& node, const SizeChange& change) {
  const Graph* taken = new_branch(node, change);
  return taken == branch_at(node, change.from) ? taken : nullptr;
}

}  // namespace onnxfit::resizing
