#include "passes/legalize/legalize.hpp"

#include <algorithm>
#include <unordered_set>

#include "analysis/shape_flow.hpp"
#include "passes/legalize/interface.hpp"
#include "passes/legalize/memo_key.hpp"
#include "passes/legalize/wiring.hpp"
#include "rewrite/materialization.hpp"
#include "rules/catalogue.hpp"
#include "rules/types/types.hpp"
#include "support/integers.hpp"
#include "support/progress.hpp"

namespace onnxfit {
namespace {

/// A rewrite can make a neighbour illegal, and clean-up can bare a refused chain. Real models settle in a few rounds.
constexpr int most_rounds = 24;

/// For as long as it lives, the readers of what a patch replaces read the patch.
class Preview {
 public:
  explicit Preview(const Patch& patch) {
    for (size_t i = 0; i < patch.replaced.size(); ++i) {
      for (const Use& use : patch.replaced[i]->uses()) redirected_.emplace_back(use, patch.replaced[i]);
      for (const Use& use : std::vector(patch.replaced[i]->uses()) | std::views::reverse)
        use.node->set_input(use.position, patch.graph->outputs()[i]);
    }
    // A draft's nodes do not show among the readers of outer values, so the anchor stands for them, if there are any.
    if (!patch.graph->nodes().empty()) return;
    for (int position = 0; position < std::ssize(patch.anchor->inputs()); ++position) {
      redirected_.emplace_back(Use{patch.anchor, position}, patch.anchor->input(position));
      patch.anchor->set_input(position, nullptr);
    }
  }
  Preview(const Preview&) = delete;
  Preview& operator=(const Preview&) = delete;
  ~Preview() {
    for (const auto& [use, value] : redirected_) use.node->set_input(use.position, value);
  }

 private:
  std::vector<std::pair<Use, Value*>> redirected_;
};

bool reads(const Patch& patch, const Value* value) {
  return std::ranges::any_of(patch.graph->nodes(),
                             [&](const Node& node) { return std::ranges::contains(node.inputs(), value); });
}

/// The uses of `value`, each followed by those of its result if it is a further materialization.
std::vector<Use> uses_through_materializations(const Value& value) {
  std::vector<Use> uses;
  for (const Use& use : value.uses()) {
    uses.push_back(use);
    if (materializes(*use.node)) uses.append_range(uses_through_materializations(*use.node->output()));
  }
  return uses;
}

class Legalizer {
 public:
  Legalizer(Model& model, const Target& target, const LegalizeOptions& options)
      : model_(model),
        target_(target),
        options_(options),
        legality_(target, model.opset),
        search_(legality_, target.costs, all_rules(), options.clean_up.rewrite_options, *options.guesses) {}

  Legalization run() {
    tie_loose_ports(model_, target_, options_.clean_up.rewrite_options);
    give_outputs_their_own_nodes(model_);
    // Each step is tried only when the gentler ones before it have nothing left to do.
    for (int round = 0; round < most_rounds; ++round) {
      const std::vector<Node*> refused = refused_nodes();
      const bool has_changed = lower(refused, false) || lower(refused, true) || change_interface() ||
                               lower_neighbours(refused) ||
                               tie_loose_ports(model_, target_, options_.clean_up.rewrite_options);
      if (!has_changed) break;
      earlier_breaks_.merge(breaks_);
      clean_up();
    }
    collect_blockers();
    return std::move(result_);
  }

 private:
  std::vector<TargetCause> causes(const Node& node) {
    const auto feeds_shape = [&](const Value* output) { return shape_tensors_.contains(output); };
    legality_.set_feeds_shape(std::ranges::any_of(node.outputs(), feeds_shape));
    return legality_.causes(node);
  }

  std::vector<Node*> refused_nodes() {
    shape_tensors_ = shape_tensors(*model_.graph);
    std::vector<Node*> nodes = model_.graph->all_nodes();
    std::erase_if(nodes, [&](const Node* node) { return causes(*node).empty(); });
    return nodes;
  }

  bool lower(const std::vector<Node*>& refused, bool materializations) {
    Progress progress("rewriting", refused.size());
    bool has_changed = false;
    for (Node* node : refused) {
      progress.advance();
      if (node->is_erased() || materializes(*node) != materializations) continue;
      const auto found = causes(*node);
      if (found.empty()) continue;
      auto lowering = search_.lower(*node, found);
      if (!lowering) failures_[node] = std::move(lowering.error());
      if (!found.front().matched_nodes.empty()) prefer_a_matched_node(*node, found, lowering);
      if (!lowering) continue;
      commit(*lowering, *node);
      has_changed = true;
    }
    return has_changed;
  }

  /// A chain is broken wherever that adds least. A clean-up sees only the nodes beside it, so it may close a long chain
  /// again. The next round then breaks that in another way.
  void prefer_a_matched_node(Node& node, const std::vector<TargetCause>& found,
                             std::expected<Lowering, SearchFailure>& best) {
    const auto added = [&](const Lowering& lowering) {
      return lowering.score() - target_.costs.of(*lowering.patch.anchor);
    };
    const auto key_of_break = [&](const Lowering& lowering) {
      const std::hash<const void*> hash;
      const size_t place = hash_combine(hash(node.origin.get()), hash(lowering.patch.anchor->origin.get()));
      return hash_combine(place, hash(lowering.patch.rules.front()));
    };
    const auto mends = [&](const Lowering& lowering) {
      if (earlier_breaks_.contains(key_of_break(lowering))) return false;
      const Preview preview(lowering.patch);
      return lowering.patch.anchor != &node && legality_.causes(node).size() < found.size();
    };
    for (Node* matched : found.front().matched_nodes) {
      if (matched == &node || matched->is_terminator()) continue;
      auto other = search_.lower(*matched, {}, mends);
      if (other && (!best || added(*other) < added(*best))) best = std::move(other);
    }
    if (best && best->patch.anchor != &node) breaks_.insert(key_of_break(*best));
  }

  /// A materialization that cannot be lowered still vanishes if its readers, or its producer, change their storage type
  /// too.
  bool lower_neighbours(const std::vector<Node*>& refused) {
    bool has_changed = false;
    const auto attempt = [&](Node& node, const Node& materialization, const Search::Goal& goal) {
      if (node.is_erased() || node.is_terminator() || !causes(node).empty()) return false;
      const size_t pair = hash_combine(memo_key_of(node, {}, false, Likeness::exact),
                                       memo_key_of(materialization, {}, false, Likeness::exact));
      if (fruitless_pairs_.contains(pair)) return false;
      auto lowering = search_.lower(node, {}, goal);
      if (lowering) {
        commit(*lowering, node);
      } else {
        fruitless_pairs_.insert(pair);
      }
      has_changed = has_changed || lowering;
      return lowering.has_value();
    };
    for (Node* materialization : refused) {
      if (materialization->is_erased() || !materializes(*materialization)) continue;
      const Value* materialized = materialization->output();
      bool has_moved_readers = false;
      for (const Use use : uses_through_materializations(*materialized)) {
        if (materialization->is_erased()) break;
        has_moved_readers |= attempt(*use.node, *materialization, [&](const Lowering& lowering) {
          return !lowering.strands_input && !reads(lowering.patch, materialized) &&
                 !reads(lowering.patch, use.node->input(use.position));
        });
      }
      Node* producer = has_moved_readers ? nullptr : materialization->input(0)->producer();
      if (producer == nullptr) continue;
      attempt(*producer, *materialization, [&](const Lowering& lowering) {
        const Fact& made = behind_materializations(lowering.patch.graph->outputs().back())->fact;
        return made.type == materialized->fact.type &&
               (has_trait(*materialization, Trait::converts) || made.shape == materialized->fact.shape);
      });
    }
    return has_changed;
  }

  bool change_interface() {
    return adapt_interface(model_, target_, options_.clean_up.rewrite_options, options_.padded_outputs,
                           [&](const Node& node) { return !causes(node).empty(); });
  }

  void commit(Lowering& lowering, const Node& refused) {
    Rewrite& rewrite = result_.rewrites[refused.origin.get()];
    for (const Rule* rule : lowering.patch.rules) {
      if (!std::ranges::contains(rewrite.rules, rule)) rewrite.rules.push_back(rule);
    }
    rewrite.exactness = std::max(rewrite.exactness, exactness_of(lowering.patch.rules));
    rewrite.added_work += lowering.work - target_.costs.of(*lowering.patch.anchor);
    rewrite.assumptions.insert_range(lowering.patch.assumptions);
    lowering.patch.commit();
  }

  /// A clean-up may not undo a lowering: what it makes has to be legal, and its readers have to stay so.
  bool adds_no_cause(const Patch& patch) {
    const bool is_refused_anyway = !causes(*patch.anchor).empty();
    if (patch.anchor->is_materialization && (is_refused_anyway || has_trait(*patch.anchor, Trait::forwards)))
      return true;
    const LegalityChecker::Trying trying(legality_, patch);
    const auto is_legal = [&](const Node& node) {
      return only_holds_a_promise(node) || legality_.causes(node).empty();
    };
    if (!is_refused_anyway && !std::ranges::all_of(patch.graph->nodes(), is_legal)) return false;
    std::vector<const Node*> legal_readers;
    for (const Value* replaced : patch.replaced) {
      for (const Use& use : replaced->uses()) {
        if (!use.node->is_terminator() && is_legal(*use.node)) legal_readers.push_back(use.node);
      }
    }
    const Preview preview(patch);
    return std::ranges::all_of(legal_readers, [&](const Node* reader) { return is_legal(*reader); });
  }

  void clean_up() {
    failures_.clear();
    shape_tensors_.clear();
    CanonicalizeOptions guarded = options_.clean_up;
    guarded.accepts = [this](const Patch& patch) {
      return (!options_.clean_up.accepts || options_.clean_up.accepts(patch)) && adds_no_cause(patch);
    };
    canonicalize(model_, guarded);
    give_outputs_their_own_nodes(model_);
  }

  void collect_blockers() {
    for (const Node* node : refused_nodes()) {
      for (TargetCause& cause : causes(*node)) {
        result_.blockers.push_back({std::move(cause), node, failures_[node]});
      }
    }
    const auto add = [&](std::vector<TargetCause> found) {
      for (TargetCause& cause : found) result_.blockers.push_back({std::move(cause)});
    };
    for (const Value* input : model_.graph->inputs()) add(target_.input_causes(*input));
    for (size_t i = 0; i < model_.outputs.size(); ++i) {
      Value* output = model_.graph->outputs()[i];
      if (!output->is_input()) output->name = model_.outputs[i].name;
      add(target_.output_causes(*output));
    }
  }

  Model& model_;
  const Target& target_;
  const LegalizeOptions& options_;
  LegalityChecker legality_;
  Search search_;
  std::unordered_set<const Value*> shape_tensors_;
  std::unordered_map<const Node*, SearchFailure> failures_;
  /// The memo keys of a refused materialization and a neighbour that could not take it in.
  std::unordered_set<size_t> fruitless_pairs_;
  /// Where and by which rule chains were broken, in this round and before it.
  std::unordered_set<size_t> breaks_, earlier_breaks_;
  Legalization result_;
};

}  // namespace

const Rules& all_rules() {
  static const Rules all = [] {
    Rules rules = operator_rules();
    rules.append_range(storage_type_rules());
    rules.append_range(rank_rules());
    return rules;
  }();
  return all;
}

Legalization legalize(Model& model, const Target& target, const LegalizeOptions& options) {
  return Legalizer(model, target, options).run();
}

}  // namespace onnxfit
