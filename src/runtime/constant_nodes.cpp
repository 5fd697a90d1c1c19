#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <unordered_set>

#include "io/onnx/onnx_io.hpp"
#include "ops/onnx_node.hpp"
#include "ops/schema.hpp"
#include "runtime/session.hpp"

namespace onnxfit {
namespace {

using Known = std::map<const Value*, Tensor>;
using Nodes = std::span<const Node* const>;

std::vector<Value*> operands_of(const Node& node) {
  std::vector<Value*> operands = node.captures();
  std::ranges::copy_if(node.inputs(), std::back_inserter(operands), [](const Value* input) { return input; });
  return operands;
}

/// Runs as many of a list of nodes as ONNX Runtime will.
class Batch {
 public:
  Batch(const std::vector<const Value*>& wanted, int opset) : wanted_(wanted.begin(), wanted.end()), opset_(opset) {}

  /// One node that fails must not spoil the others, so a list that fails is tried again in halves. `later` nodes are
  /// still to come, and may read these.
  void run(Nodes nodes, Nodes later) {
    if (nodes.empty() || try_together(nodes, later) || nodes.size() == 1) return;
    const size_t half = nodes.size() / 2;
    run(nodes.first(half), Nodes(nodes.data() + half, nodes.size() - half + later.size()));
    run(nodes.subspan(half), later);
  }

  Known answer() const {
    Known tensors;
    for (const Value* value : wanted_) {
      if (const auto found = known_.find(value); found != known_.end()) tensors.insert(*found);
    }
    return tensors;
  }

 private:
  /// Leaves out a node that reads a result which failed.
  void copy_if_ready(const Node& node, Model& model, ValueMap& map) const {
    for (const Value* operand : operands_of(node)) {
      if (map.contains(operand)) continue;
      const auto found = known_.find(operand);
      if (found == known_.end() && !operand->is_constant()) return;
      map[operand] = model.graph->add_constant(found != known_.end() ? found->second : *operand->fact.constant);
    }
    model.graph->add_copy(node, map);
    if (!node.domain.empty() && node.domain != internal_domain) {
      model.other_opsets[node.domain] = node.domain == "ai.onnx.ml" ? 3 : 1;
    }
  }

  bool try_together(Nodes nodes, Nodes later) {
    std::unordered_set<const Value*> needed = wanted_;
    for (const Node* node : later) std::ranges::copy(operands_of(*node), std::inserter(needed, needed.end()));

    Model model;
    ValueMap map;
    std::vector<const Value*> results;
    for (const Node* node : nodes) {
      copy_if_ready(*node, model, map);
      for (const Value* output : node->outputs()) {
        if (!needed.contains(output) || !map.contains(output)) continue;
        model.add_output(fmt::format("result{}", results.size()), map[output]);
        results.push_back(output);
      }
    }
    if (results.empty()) return true;
    model.opset = opset_;
    const auto exported = [&](const Node* node) { return export_node(*node, opset_).has_value(); };
    if (!std::ranges::all_of(model.graph->all_nodes(), exported)) model.opset = newest_opset;
    model.ir_version = std::max(lowest_ir_version(model), 4);
    try {
      const NamedTensors outputs = Session::of(model).run({});
      for (size_t i = 0; i < results.size(); ++i) {
        if (const auto found = outputs.find(model.outputs[i].name); found != outputs.end()) {
          known_[results[i]] = found->second;
        }
      }
      return true;
    } catch (const ReferenceError&) {
      return false;
    }
  }

  std::unordered_set<const Value*> wanted_;
  int opset_;
  Known known_;
};

std::map<const Value*, Tensor> run_constant_nodes(const std::vector<const Node*>& nodes,
                                                  const std::vector<const Value*>& wanted, int opset) {
  Batch batch(wanted, opset);
  batch.run(nodes, {});
  return batch.answer();
}

bool reference_can_run(const Node& node, int opset) {
  constexpr std::string_view known_domains[] = {"", internal_domain, "com.microsoft", "ai.onnx.ml"};
  return std::ranges::contains(known_domains, node.domain) &&
         (export_node(node, opset) || export_node(node, newest_opset));
}

}  // namespace

const Evaluator reference_evaluator{reference_can_run, run_constant_nodes};

}  // namespace onnxfit
