// Exporters work each size out again wherever it is used: Shape, Gather, Unsqueeze and Concat before every Reshape.
// Inference knows what each such chain comes to, so all of them can be written anew around one reading of each size.
#include <algorithm>
#include <unordered_set>

#include "ops/onnx_node.hpp"
#include "ops/traits.hpp"
#include "rewrite/canonicalize.hpp"
#include "rewrite/sizes.hpp"

namespace onnxfit {
namespace {

using NodeSet = std::unordered_set<const Node*>;

bool holds_sizes(const Value* value) { return value->fact.contents.has_value(); }

/// The end of a chain: something other than more of this arithmetic reads it.
bool is_result(const Value& value) {
  return holds_sizes(&value) && std::ranges::any_of(value.uses(), [](Use use) {
           return use.node->is_terminator() || !std::ranges::all_of(use.node->outputs(), holds_sizes);
         });
}

/// Adds the nodes that compute `value`, back to the Shape nodes.
void add_chain(const Value* value, NodeSet& chain) {
  for (std::vector<const Value*> open{value}; !open.empty();) {
    const Node* node = open.back() != nullptr && !open.back()->is_constant() ? open.back()->producer() : nullptr;
    open.pop_back();
    if (node == nullptr || !chain.insert(node).second || has_trait(*node, Trait::measures)) continue;
    open.append_range(node->inputs());
  }
}

class Restater {
 public:
  Restater(Graph& graph, int opset)
      : graph_(graph), opset_(opset), b_(Builder::InPlace{}, graph.terminator(), {}, "restate-sizes"), reader_(b_) {}

  void run() {
    for (Value* input : graph_.inputs()) reader_.offer(input);
    for (Node& node : graph_.nodes()) {
      if (has_trait(node, Trait::measures)) reader_.offer(node.input(0));
      for (Value* output : node.outputs()) {
        if (is_result(*output)) restate(*output);
      }
      for (Value* output : node.outputs()) reader_.offer(output);
    }
    if (after_.size() >= before_.size()) return;
    for (const auto& [old, fresh] : replacements_) old->replace_uses_with(fresh);
  }

 private:
  void restate(Value& value) {
    NodeSet old_chain, new_chain;
    add_chain(&value, old_chain);
    before_.insert_range(old_chain);
    Value* fresh = value.is_output() ? nullptr : written_anew(value);
    add_chain(fresh, new_chain);
    const size_t added = std::ranges::count_if(new_chain, [&](const Node* node) { return !after_.contains(node); });
    // Min and Max take integers only from opset 12 on.
    const auto is_in_opset = [&](const Node* node) { return export_node(*node, opset_).has_value(); };
    const bool is_better = fresh != nullptr && added <= old_chain.size() && std::ranges::all_of(new_chain, is_in_opset);
    after_.insert_range(is_better ? new_chain : old_chain);
    if (is_better) replacements_.emplace_back(&value, fresh);
  }

  Value* written_anew(const Value& value) {
    const auto is_readable = [&](const Expr& size) { return reader_.can_read(size); };
    if (!std::ranges::all_of(*value.fact.contents, is_readable)) return nullptr;
    b_.move_to(*value.producer());
    return reader_.like(value.fact).value();
  }

  Graph& graph_;
  int opset_;
  Builder b_;
  SizeReader reader_;
  NodeSet before_, after_;
  std::vector<std::pair<Value*, Value*>> replacements_;
};

/// Whether there was any arithmetic on sizes.
bool restate_all(Graph& graph, int opset) {
  bool found = std::ranges::any_of(graph.nodes(),
                                   [](const Node& node) { return std::ranges::any_of(node.outputs(), holds_sizes); });
  if (found) Restater(graph, opset).run();
  for (const Node& node : graph.nodes()) {
    for (const Subgraph& subgraph : node.subgraphs()) found |= restate_all(*subgraph.graph, opset);
  }
  return found;
}

}  // namespace

void restate_sizes(Graph& graph, int opset) {
  if (restate_all(graph, opset)) remove_dead_code(graph);
}

}  // namespace onnxfit
