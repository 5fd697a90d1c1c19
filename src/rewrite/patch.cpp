#include "rewrite/patch.hpp"

#include <algorithm>

namespace onnxfit {
namespace {

/// Symbols in the old shape are the ones that later nodes' facts mention, so they stay wherever the new size is no
/// number.
void inherit_shape(Fact& fact, const Fact& old) {
  if (!old.shape) return;
  if (!fact.shape) fact.shape = old.shape;
  for (size_t axis = 0; axis < std::min(fact.shape->size(), old.shape->size()); ++axis) {
    Expr& size = (*fact.shape)[axis];
    const Expr& old_size = (*old.shape)[axis];
    if (!size.is_number() && !old_size.depends_on(Source::analysis)) size = old_size;
  }
}

void inherit(Value& value, const Value& old, bool is_new) {
  // What holds inside a branch need not hold outside it.
  if (value.is_constant() || (!is_new && value.graph() != old.graph())) return;
  value.fact.bounds = value.fact.bounds.meet(old.fact.bounds);
  if (!is_new) return;
  inherit_shape(value.fact, old.fact);
  if (!value.fact.contents) value.fact.contents = old.fact.contents;
  if (value.name.empty()) value.name = old.name;
  // The same numbers lie behind a materialization, so they keep their bounds when it cancels.
  const Value* materialized = &value;
  while (materialized->producer() != nullptr && materialized->producer()->is_materialization) {
    Value* source = materialized->producer()->input(0);
    if (source->graph() != value.graph()) break;
    source->fact.bounds = source->fact.bounds.meet(value.fact.range());
    materialized = source;
  }
}

void add_new(std::vector<const Rule*>& known, const std::vector<const Rule*>& more) {
  for (const Rule* rule : more) {
    if (!std::ranges::contains(known, rule)) known.push_back(rule);
  }
}

}  // namespace

std::string_view text_of(Assumption assumption) {
  switch (assumption) {
    case Assumption::finite_inputs: return "inputs are finite";
    case Assumption::indices_not_negative: return "inputs that are indices are not negative";
    case Assumption::finite_values: return "no value inside the model is infinite or NaN";
    default: return "integer inputs fit int32";
  }
}

int64_t Patch::new_bytes() const {
  int64_t bytes = 0;
  for (const Value& constant : graph->constants()) {
    if (!constant.uses().empty()) bytes += std::ssize(constant.fact.constant->bytes());
  }
  for (const Value* input : anchor->inputs()) {
    if (input != nullptr && input->is_constant()) bytes -= std::ssize(input->fact.constant->bytes());
  }
  return std::max<int64_t>(bytes, 0);
}

void Patch::include(const Patch& inner) {
  add_new(rules, inner.rules);
  assumptions.insert_range(inner.assumptions);
}

std::vector<Node*> Patch::commit() {
  if (log != nullptr && !anchor->graph()->is_draft()) {
    add_new(log->rules[anchor->origin.get()], rules);
    log->assumptions.insert_range(assumptions);
  }
  std::vector<Node*> added;
  for (Node& node : graph->nodes()) added.push_back(&node);
  const std::vector<Value*> results(graph->outputs().begin(), graph->outputs().end());
  for (size_t i = 0; i < results.size(); ++i) inherit(*results[i], *replaced[i], results[i]->graph() == graph.get());

  graph->terminator().set_inputs({});
  anchor->graph()->absorb(*graph, *anchor);
  for (size_t i = 0; i < results.size(); ++i) replaced[i]->replace_uses_with(results[i]);
  Node* last = added.empty() ? (results.empty() ? nullptr : results.front()->producer()) : added.back();
  std::unordered_map<std::string_view, Node*> by_op;
  for (Node* node : added) by_op[node->op] = node;
  for (Node* gone : erase_if_unused(*anchor)) {
    const auto alike = by_op.find(gone->op);
    Node* heir = alike != by_op.end() ? alike->second : last;
    if (heir != nullptr && heir->graph()->is_draft() == gone->graph()->is_draft()) heir->succeed(*gone);
  }
  return added;
}

std::vector<Node*> erase_if_unused(Node& node) {
  // A draft's uses of outer values are not listed, so outer nodes only seem unused from there.
  const Graph* draft = node.graph()->is_draft() ? node.graph() : nullptr;
  std::vector<Node*> doomed = {&node}, erased;
  while (!doomed.empty()) {
    Node* next = doomed.back();
    doomed.pop_back();
    if (next->is_erased() || next->is_used() || next->is_terminator()) continue;
    if (draft != nullptr && next->graph() != draft) continue;
    const auto consider = [&](std::span<Value* const> values) {
      for (const Value* value : values) {
        if (value != nullptr && value->producer() != nullptr) doomed.push_back(value->producer());
      }
    };
    consider(next->inputs());
    consider(next->captures());
    next->graph()->erase(*next);
    erased.push_back(next);
  }
  return erased;
}

}  // namespace onnxfit
