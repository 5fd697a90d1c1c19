#include "rewrite/canonicalize.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/annotations.hpp"
#include "ir/quantization.hpp"
#include "ops/infer.hpp"
#include "ops/members.hpp"
#include "ops/traits.hpp"
#include "rewrite/cse.hpp"
#include "rewrite/fold.hpp"
#include "rewrite/materialization.hpp"

namespace onnxfit {
namespace {

/// Each round lets the next see further, as when a folded If settles a shape. Real models take two to four.
constexpr int most_rounds = 32;

/// A graph's output has to be the result of a node of its own, so some nodes that do nothing must stay.
bool may_stand_for(const Value& replacement, const Value& old) {
  if (!old.is_output() || (replacement.graph() != nullptr && replacement.graph()->is_draft())) return true;
  return replacement.producer() != nullptr && replacement.graph() == old.graph() && !replacement.is_output();
}

/// Constant nodes that have no kernel here, gathered for one run of the evaluator.
class PendingFolds {
 public:
  PendingFolds(const Evaluator* evaluator, int opset) : evaluator_(evaluator), opset_(opset) {}

  void consider(Node& node, int64_t budget) {
    const auto is_known = [&](const Value* input) {
      return input == nullptr || input->is_constant() || members_.contains(input->producer());
    };
    if (!node.subgraphs().empty() || !std::ranges::all_of(node.inputs(), is_known)) return;
    if (hopeless_.contains(&node) || is_unpredictable(node) || evaluator_ == nullptr ||
        !evaluator_->can_run(node, opset_))
      return;
    // The size of a selection is known only once it has run, but is in step with that of the inputs.
    if (!is_worth_folding(node, budget) && !is_selection(node)) return;
    nodes_.push_back(&node);
    members_.insert(&node);
  }

  /// Whether any was folded.
  bool run() {
    std::erase_if(nodes_, [](const Node* node) { return node->is_erased(); });
    std::vector<const Value*> wanted;
    for (const Node* node : nodes_) {
      std::ranges::copy_if(node->outputs(), std::back_inserter(wanted), [&](const Value* output) {
        return std::ranges::any_of(output->uses(), [&](Use use) { return !members_.contains(use.node); });
      });
    }
    const auto results = wanted.empty() ? std::map<const Value*, Tensor>()
                                        : evaluator_->run({nodes_.begin(), nodes_.end()}, wanted, opset_);
    for (Node* node : nodes_) {
      hopeless_.insert(node);
      for (Value* output : node->outputs()) {
        const auto found = results.find(output);
        if (found != results.end()) output->replace_uses_with(node->graph()->add_constant(found->second, output->name));
      }
    }
    nodes_.clear();
    members_.clear();
    return !results.empty();
  }

 private:
  const Evaluator* evaluator_;
  int opset_;
  std::vector<Node*> nodes_;
  std::unordered_set<const Node*> members_, hopeless_;
};

class Canonicalizer {
 public:
  Canonicalizer(int opset, const CanonicalizeOptions& options)
      : options_(options), pending_(options.rewrite_options.evaluator, opset) {
    for (const Rule& cleanup : std::array{options.rules, options.optimizations} | std::views::join) {
      for (const std::string_view op : cleanup.ops) cleanups_[op].push_back(&cleanup);
    }
  }

  /// Whether another round may find more.
  bool round(Graph& graph) {
    is_unsettled_ = false;
    visit(graph);
    const bool has_folded = pending_.run();
    remove_dead_code(graph);
    return has_folded || is_unsettled_;
  }

 private:
  struct Pools {
    ConstantPool constants;
    NodePool nodes;
    MemberPool members;
  };

  void visit(Graph& graph) {
    Pools pools{ConstantPool(graph), {}, {}};
    std::vector<Node*> nodes;
    nodes.reserve(graph.nodes().size());
    for (Node& node : graph.nodes()) nodes.push_back(&node);
    for (Node* node : nodes) visit(*node, pools, 0);
  }

  void visit(Node& node, Pools& pools, int depth) {
    if (node.is_erased() || !node.is_used()) return;
    infer(node);
    const bool may_fold = !keep_quantized(node) && options_.fold;
    if (may_fold && store_results(node, pools.constants)) return;
    if (has_trait(node, Trait::on_sequences) && forward_member(node, pools.members)) return;
    if (has_trait(node, Trait::converts) && node.inputs().size() == 1 && !node.is_materialization) {
      const Type type = node.output()->fact.type;
      node.is_materialization = fits_in(node.input(0)->fact, type, Range::exact_in(type));
    }
    if (depth < most_rounds && clean(node, pools, depth)) return;
    for (const Subgraph& subgraph : node.subgraphs()) visit(*subgraph.graph);
    if (share(node, pools.nodes)) return;
    if (may_fold) pending_.consider(node, budget_for(node));
  }

  /// Quantized weights are a format, not a computation left undone, so nothing that is made of them counts as constant.
  /// Whether the node's results are such.
  bool keep_quantized(Node& node) {
    if (has_trait(node, Trait::measures)) return false;
    if (std::ranges::any_of(node.outputs(), [](const Value* result) { return has_levels(*result); })) return true;
    const auto is_quantized = [&](const Value* value) {
      return dequantized_.contains(value) || (quantization_of(value) != nullptr && value->is_stored());
    };
    const auto dequantizes = [&](const Node* inner) {
      return has_trait(*inner, Trait::dequantizes) || std::ranges::any_of(inner->inputs(), is_quantized);
    };
    const auto dequantizes_inside = [&](const Subgraph& body) {
      return std::ranges::any_of(body.graph->all_nodes(), dequantizes);
    };
    if (!dequantizes(&node) && std::ranges::none_of(node.subgraphs(), dequantizes_inside)) return false;
    for (Value* output : node.outputs()) {
      if (output->is_constant()) dequantized_.insert(output);
      output->fact.constant.reset();
    }
    return true;
  }

  bool forward_member(Node& node, MemberPool& pool) {
    Value* member = pool.member_read_by(node);
    if (member == nullptr || !cleanups_.contains(node.op) || !may_stand_for(*member, *node.output())) return false;
    node.output()->replace_uses_with(member);
    if (member->producer() != nullptr) member->producer()->succeed(node);
    is_unsettled_ = true;
    erase_if_unused(node);
    return true;
  }

  int64_t budget_for(const Node& node) const {
    const bool holds_indices = !is_float(node.output()->fact.type);
    return std::max(options_.rewrite_options.fold_bytes, holds_indices ? options_.fold_index_bytes : 0);
  }

  bool store_results(Node& node, ConstantPool& constants) const {
    const auto results = fold(node, budget_for(node));
    if (!results) return false;
    pass_on_weight_notes(node, *node.output());
    for (Value* output : node.outputs()) {
      if (!output->uses().empty())
        output->replace_uses_with(constants.store((*results)[output->position()], output->name));
    }
    erase_if_unused(node);
    return true;
  }

  bool clean(Node& node, Pools& pools, int depth) {
    const auto found = node.domain.empty() ? cleanups_.find(node.op) : cleanups_.find(node.full_name());
    if (found == cleanups_.end()) return false;
    for (const Rule* cleanup : found->second) {
      auto patch = draft(*cleanup, node);
      if (!patch) continue;
      // Consumers that were visited already, or that were passed over for having two uses, are due another look.
      is_unsettled_ = true;
      const bool is_in_order = patch->anchor == &node;
      for (Node* added : patch->commit()) {
        if (added->is_erased()) continue;
        for (size_t i = 0; i < added->inputs().size(); ++i) {
          Value* input = added->input(i);
          if (input != nullptr && input->is_stored() && input->graph() == node.graph()) {
            added->set_input(i, pools.constants.share(input));
          }
        }
        if (is_in_order) visit(*added, pools, depth + 1);
      }
      return true;
    }
    return false;
  }

  std::optional<Patch> draft(const Rule& cleanup, Node& node) const {
    auto patch = try_rule(cleanup, node, options_.rewrite_options);
    if (!patch) return std::nullopt;
    const bool only_forwards = patch->graph->nodes().empty() && node.subgraphs().empty() && node.outputs().size() == 1;
    for (size_t i = 0; only_forwards && i < patch->replaced.size(); ++i) {
      const Value* forwarded = patch->graph->outputs()[i];
      if (std::ranges::contains(node.inputs(), forwarded) && !may_stand_for(*forwarded, *patch->replaced[i]))
        return std::nullopt;
    }
    return !options_.accepts || options_.accepts(*patch) ? std::optional(std::move(*patch)) : std::nullopt;
  }

  bool share(Node& node, NodePool& pool) {
    Node* twin = pool.earlier_twin(node);
    if (twin == nullptr) return false;
    for (const Value* output : node.outputs()) {
      if (output->is_output() && !may_stand_for(*twin->output(output->position()), *output)) return false;
    }
    for (Value* output : node.outputs()) {
      Value* kept = twin->output(output->position());
      kept->fact.bounds = kept->fact.bounds.meet(output->fact.bounds);
      output->replace_uses_with(kept);
    }
    twin->is_materialization |= node.is_materialization;
    twin->succeed(node);
    erase_if_unused(node);
    return true;
  }

  const CanonicalizeOptions& options_;
  std::unordered_map<std::string_view, std::vector<const Rule*>> cleanups_;
  PendingFolds pending_;
  std::unordered_set<const Value*> dequantized_;
  bool is_unsettled_ = false;
};

}  // namespace

void canonicalize(Model& model, const CanonicalizeOptions& options) {
  Canonicalizer canonicalizer(model.opset, options);
  remove_dead_code(*model.graph);
  for (int round = 0; round < most_rounds && canonicalizer.round(*model.graph);) ++round;
  model.graph->sweep();
}

void remove_dead_code(Graph& graph) {
  for (Node* node : graph.all_nodes() | std::views::reverse) {
    if (!node->is_erased() && !node->is_used()) erase_if_unused(*node);
  }
}

}  // namespace onnxfit
