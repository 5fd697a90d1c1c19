#include "passes/optimize/optimize.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ops/traits.hpp"
#include "passes/legalize/legalize.hpp"
#include "passes/optimize/transposes.hpp"
#include "rewrite/materialization.hpp"
#include "rules/catalogue.hpp"
#include "rules/fuse/fusions.hpp"
#include "rules/optimize/optimizations.hpp"

namespace onnxfit {
namespace {

using Price = std::function<double(Node& node)>;

/// A cost model is rough, so a rewrite has to save this share of what it replaces.
constexpr double margin = 0.1;
/// What is hard to lower is no gain, and not worth the time to find out.
constexpr int64_t search_budget = 2000;

/// The nodes of the user's file whose last bit may tip a threshold, a sort or a Floor further on.
std::unordered_set<const Origin*> before_steps(const Graph& graph) {
  std::unordered_set<const Value*> decisive;
  std::unordered_set<const Origin*> origins;
  const auto is_real = [](const Value* value) { return value != nullptr && is_float(value->fact.type); };
  for (const Node* node : graph.all_nodes() | std::views::reverse) {
    if (has_trait(*node, Trait::measures)) continue;
    const bool is_step =
        (has_trait(*node, Trait::has_steps) && !has_trait(*node, Trait::resamples | Trait::converts)) ||
        !std::ranges::all_of(node->outputs(), is_real) || !node->subgraphs().empty();
    if (!is_step && std::ranges::none_of(node->outputs(), [&](const Value* y) { return decisive.contains(y); }))
      continue;
    origins.insert(node->origin.get());
    decisive.insert_range(node->inputs());
    decisive.insert_range(node->captures());
  }
  return origins;
}

/// The nodes that nothing reads once the patch is committed.
std::vector<Node*> nodes_replaced_by(const Patch& patch) {
  std::unordered_set<const Value*> still_read(std::from_range, patch.graph->outputs());
  for (const Node& node : patch.graph->nodes()) still_read.insert_range(node.inputs());
  std::unordered_map<const Value*, size_t> lost_uses;
  const auto is_dead = [&](const Value* value) {
    return lost_uses[value] == value->uses().size() && !still_read.contains(value);
  };
  std::vector<Node*> gone{patch.anchor};
  for (size_t next = 0; next < gone.size(); ++next) {
    for (const Value* input : gone[next]->inputs()) {
      if (input == nullptr || input->producer() == nullptr) continue;
      ++lost_uses[input];
      if (std::ranges::all_of(input->producer()->outputs(), is_dead)) gone.push_back(input->producer());
    }
  }
  return gone;
}

bool fits_half(const Patch& patch) {
  return std::ranges::all_of(patch.graph->constants(), [](const Value& constant) {
    return !is_float(constant.fact.type) || constant.fact.constant->range().magnitude() <= largest_of(Type::f16);
  });
}

double price_of(std::span<Node* const> nodes, const Price& price) {
  double sum = 0;
  for (Node* node : nodes) sum += price(*node);
  return sum;
}

/// Whether the patch is a gain, if its own nodes cost `drafted`.
bool pays(const Patch& patch, double drafted, const Price& price, const CostModel& costs) {
  const double before = price_of(nodes_replaced_by(patch), price);
  return before < infinity &&
         drafted + costs.stored_byte * static_cast<double>(patch.new_bytes()) < before * (1 - margin);
}

/// Those that keep the bits come first.
Rules sorted(Rules rules) {
  rules.append_range(optimization_rules());
  rules.append_range(layout_fusions());
  std::ranges::stable_partition(rules, [](const Rule& rule) { return rule.exactness == Exactness::exact; });
  return rules;
}

Rules fusions_and_other_forms() {
  Rules rules = formula_fusions();
  rules.append_range(chain_fusions());
  // Every compiler folds a scaling into the Conv beside it, so the other fusions of layers would only copy weights.
  std::ranges::copy_if(layer_fusions(), std::back_inserter(rules), [](const Rule& rule) {
    return rule.name == "scale-into-normalization" || rule.name == "pad-into-window";
  });
  for (const char* name : {"scatter-as-slices", "scatter-as-gather"}) rules.push_back(rule_named(name));
  return rules;
}

CanonicalizeOptions with_rules(CanonicalizeOptions options, const Rules& rules, const Model& model,
                               const Target& target, const std::function<bool(const Patch&)>& is_gain) {
  // Only a compiler's own figures are a reason to round differently, since it may well fuse the original.
  const auto rounds = [](const Rule& rule) { return rule.exactness != Exactness::exact; };
  options.optimizations = {rules.begin(),
                           target.costs.is_measured() ? rules.end() : std::ranges::find_if(rules, rounds)};
  options.accepts = [=, &rules, &target, sensitive = before_steps(*model.graph)](const Patch& patch) {
    const Rule& rule = *patch.rules.front();
    if (!std::ranges::contains(rules, rule.name, &Rule::name)) return true;
    if (rounds(rule) && sensitive.contains(patch.anchor->origin.get())) return false;
    return is_gain(patch) && (!target.half_floats || fits_half(patch));
  };
  return options;
}

}  // namespace

void optimize(Model& model, const Target& target, const CanonicalizeOptions& clean_up) {
  static const Rules rules = sorted(fusions_and_other_forms());
  LegalityChecker legality(target, model.opset);
  RewriteOptions on_trial = clean_up.rewrite_options;
  on_trial.log = nullptr;
  Search::Guesses guesses;
  Search search(legality, target.costs, all_rules(), on_trial, guesses, search_budget);
  const Price price = [&](Node& node) {
    const auto causes = materializes(node) ? std::vector<TargetCause>() : legality.causes(node);
    if (causes.empty()) return target.costs.of(node);
    const auto lowering = search.lower(node, causes);
    return lowering ? lowering->work : infinity;
  };
  const auto drafted = [&](const Patch& patch) {
    const LegalityChecker::Trying trying(legality, patch);
    return price_of(patch.graph->all_nodes(), price);
  };
  if (remove_transposes(*model.graph, clean_up.rewrite_options)) canonicalize(model, clean_up);
  canonicalize(model, with_rules(clean_up, rules, model, target,
                                 [&](const Patch& patch) { return pays(patch, drafted(patch), price, target.costs); }));
}

CanonicalizeOptions with_optimizations(CanonicalizeOptions clean_up, const Model& model, const Target& target) {
  static const Rules rules = sorted({});
  return with_rules(std::move(clean_up), rules, model, target, [&costs = target.costs](const Patch& patch) {
    return pays(patch, costs.of(*patch.graph), [&](const Node& node) { return costs.of(node); }, costs);
  });
}

}  // namespace onnxfit
