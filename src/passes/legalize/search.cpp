#include "passes/legalize/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "rewrite/materialization.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

/// Repeating what is known costs little, and an unrolled loop needs it for each of its nodes.
constexpr int64_t replays_per_effort = 6;
/// A search for a neighbour of the refused node gets this part of the budget.
constexpr int64_t share_for_goals = 8;

// The weights of a score. A strict order would take a thousand exact nodes over one that rounds differently.
constexpr double rounding_weight = 1.25, stranding_weight = 6, approximation_weight = 1e6;

constexpr int64_t small_table_bytes = int64_t{4} << 20;
/// Filling this much of a table takes about as long as drafting a node.
constexpr int64_t bytes_per_effort = 2048;

int64_t effort_of_nodes(const Patch& patch) { return 1 + std::min<int64_t>(std::ssize(patch.graph->nodes()), 200); }

/// Rearranging the node's own weights is free, or large layers would get no search.
int64_t effort_of_tables(const Patch& patch) { return patch.new_bytes() / bytes_per_effort; }

/// How many more levels are worth trying, now that a lowering is known. The shallowest is often not the cheapest.
int patience(const Node& node, const Lowering& found, const CostModel& costs) {
  const double growth = found.score() / (costs.of(node) + costs.launch());
  return growth < 2 ? 0 : growth < 8 ? 1 : growth < 64 ? 2 : 3;
}

bool reaches_only_outputs(const Value& value) {
  return std::ranges::all_of(value.uses(), [](const Use& use) {
    return use.node->is_terminator() || (materializes(*use.node) && reaches_only_outputs(*use.node->output()));
  });
}

std::string left_over(const TargetCause& cause) { return "its result would be refused too: " + cause.why; }

/// Materializations that lead away from a value and back to it. Between two ports they would become the same copy
/// again.
bool is_round_trip(const Patch& patch) {
  const auto& nodes = patch.graph->nodes();
  const bool is_one_copy = nodes.size() == 1 && !only_holds_a_promise(nodes.front());
  if (!materializes(*patch.anchor) || is_one_copy || patch.replaced.size() != 1) return false;
  const Value *head = behind_materializations(patch.graph->outputs()[0]), *result = patch.replaced[0];
  return head->graph() != patch.graph.get() && (head->is_output() || head->is_input()) &&
         head->fact.type == result->fact.type && head->fact.shape == result->fact.shape && result->is_output();
}

/// Shortens the chain that ends in `materialization`, now that the nodes before it have been lowered.
void collapse(Node& materialization, const RewriteOptions& rewrite_options) {
  const Node* producer = materialization.input(0)->producer();
  const Fact& fact = materialization.output()->fact;
  if (producer == nullptr || !materializes(*producer) || !fact.shape) return;
  try {
    Builder b(materialization, rewrite_options, materialization.made_by);
    b.finish({materialize(b.input(0), fact.type, *fact.shape)}).commit();
  } catch (const Declined&) {
    return;
  }
}

}  // namespace

double Lowering::score() const {
  const Exactness exactness = exactness_of(patch.rules);
  double weight = exactness == Exactness::exact         ? 1
                  : exactness == Exactness::approximate ? approximation_weight
                                                        : rounding_weight;
  if (strands_input) weight *= stranding_weight;
  if (strands_output) weight *= stranding_weight;
  return (work + 1) * weight;
}

Search::Search(LegalityChecker& legality, const CostModel& costs, std::span<const Rule> rules,
               const RewriteOptions& options, Guesses& guesses, int64_t budget)
    : legality_(legality),
      costs_(costs),
      rules_(rules),
      budget_(budget),
      rewrite_options_(options),
      largest_table_(options.constant_bytes),
      winners_(guesses) {}

std::expected<Lowering, SearchFailure> Search::lower(Node& node, std::span<const TargetCause> causes,
                                                     const Goal& goal) {
  // Drafting a large table is slow and it seldom wins, so those come into play only where all else fails.
  rewrite_options_.constant_bytes = std::min(small_table_bytes, largest_table_);
  auto found = search(node, causes, goal);
  if (found || goal || !has_wanted_large_table_ || largest_table_ <= small_table_bytes) return found;
  rewrite_options_.constant_bytes = largest_table_;
  return search(node, causes, goal);
}

std::expected<Lowering, SearchFailure> Search::search(Node& node, std::span<const TargetCause> causes,
                                                      const Goal& goal) {
  ++searches_;
  const auto renew_budget = [&] {
    effort_ = goal ? budget_ / share_for_goals : budget_;
    replay_effort_ = effort_ * replays_per_effort;
  };
  // What is found under a goal holds for no other node.
  Winners own_winners;
  Failure own_failure;
  Winners& winners = goal ? own_winners : winners_[key_of(node, causes, Likeness::rough)];
  if (const int depth = std::exchange(winners.settled_depth, 0); depth > 0) {
    renew_budget();
    if (auto again = replay(node, *winners.at_depth[depth], depth)) {
      winners.settled_depth = depth;
      return std::move(*again);
    }
  }
  renew_budget();
  Failure& failure = goal ? own_failure : failures_[key_of_first_steps(node)];
  if (auto found = deepen(node, {winners, failure}, deepest, goal)) return std::move(*found);
  failure.is_hopeless = true;
  return std::unexpected(SearchFailure{failure.refusals, effort_ <= 0});
}

size_t Search::key_of(const Node& node, std::span<const TargetCause> causes, Likeness likeness) const {
  const size_t options = hash_combine(rewrite_options_.constant_bytes, rewrite_options_.inner_bits);
  return hash_combine(memo_key_of(node, causes, legality_.feeds_shape(), likeness), options);
}

/// Rules and constraints may look any distance from a node of the model, so no key of the node alone says that it will
/// fail as another did. That all its rules draft the same nodes, which are refused for the same causes, does.
size_t Search::key_of_first_steps(Node& node) {
  size_t key = 0;
  for (const Rule* rule : rules_for(node)) {
    const auto lowering = draft(node, *rule);
    key = hash_combine(key, std::hash<std::string_view>()(rule->name));
    if (!lowering) {
      key = hash_combine(key, std::hash<std::string>()(lowering.error().reason));
      continue;
    }
    const LegalityChecker::Trying trying(legality_, lowering->patch);
    for (const Node& drafted : lowering->patch.graph->nodes())
      key = hash_combine(key, key_of(drafted, legality_.causes(drafted), Likeness::exact));
  }
  return hash_combine(key, rewrite_options_.constant_bytes);
}

std::optional<Lowering> Search::solve(Node& node, std::span<const TargetCause> causes, int depth_limit) {
  const Memory memory{winners_[key_of(node, causes, Likeness::rough)],
                      failures_[key_of(node, causes, Likeness::exact)]};
  return deepen(node, memory, depth_limit, {});
}

std::optional<Lowering> Search::deepen(Node& node, Memory memory, int depth_limit, const Goal& goal) {
  auto& [winners, failure] = memory;
  if (failure.is_hopeless) return std::nullopt;
  if (const int depth = winners.settled_depth; depth > failure.depth && depth <= depth_limit) {
    if (auto again = replay(node, *winners.at_depth[depth], depth)) return again;
    if (replay_effort_ <= 0) return std::nullopt;
    winners = {};  // the nodes were not alike enough
  }
  std::optional<Lowering> best;
  int best_depth = 0;
  for (int depth = failure.depth + 1; depth <= depth_limit; ++depth) {
    const int64_t cuts_before = cuts_;
    const int64_t prospects_before = prospects_;
    const bool is_replay = winners.at_depth[depth] != nullptr;
    auto found = best_within(node, memory, depth, goal);
    if (found && (!best || found->score() < best->score())) {
      best = std::move(found);
      best_depth = depth;
    }
    // For the node itself, a level that turns up no prospect shows that only cycles of rules are left.
    const bool is_exhausted =
        !is_replay && (cuts_ == cuts_before || (depth_limit == deepest && prospects_ == prospects_before));
    if (best && (is_exhausted || effort_ <= 0 || depth >= best_depth + patience(node, *best, costs_))) {
      winners.at_depth[best_depth] = best->patch.rules.front();
      winners.settled_depth = best_depth;
      return best;
    }
    if (is_exhausted) {
      failure.is_hopeless = true;
      return std::nullopt;
    }
    if (effort_ <= 0) break;
  }
  ++cuts_;
  // An earlier search's failure hides the prospects that this one would have met on its way there.
  const bool has_winner = std::ranges::any_of(winners.at_depth, [](const Rule* rule) { return rule != nullptr; });
  if (!best && (failure.search != searches_ || has_winner)) ++prospects_;
  return best;
}

std::optional<Lowering> Search::replay(Node& node, const Rule& rule, int depth) {
  if (replay_effort_ <= 0) {
    effort_ = 0;
    ++cuts_;
    return std::nullopt;
  }
  auto lowering = draft(node, rule);
  if (lowering)
    replay_effort_ -= effort_of_nodes(lowering->patch) + replays_per_effort / 2 * effort_of_tables(lowering->patch);
  if (!lowering || complete(*lowering, depth, infinity)) return std::nullopt;
  return std::move(*lowering);
}

std::optional<Lowering> Search::best_within(Node& node, Memory memory, int depth, const Goal& goal) {
  auto& [winners, failure] = memory;
  if (const Rule* winner = winners.at_depth[depth]; winner != nullptr && !goal) {
    if (auto again = replay(node, *winner, depth)) return again;
  }
  if (effort_ <= 0) {
    ++cuts_;
    return std::nullopt;
  }
  std::vector<Lowering> candidates;
  std::vector<Refusal> refusals;
  for (const Rule* rule : rules_for(node)) {
    if (auto lowering = draft(node, *rule)) {
      effort_ -= effort_of_nodes(lowering->patch) + effort_of_tables(lowering->patch);
      candidates.push_back(std::move(*lowering));
    } else if (lowering.error().kind != Declined::Kind::other_form) {
      refusals.push_back({rule, std::move(lowering.error().reason)});
    }
  }
  // Lowering its nodes seldom makes a patch cheaper, so the draft's own score bounds the final one.
  std::ranges::stable_sort(candidates, {}, &Lowering::score);
  std::optional<Lowering> best;
  for (Lowering& candidate : candidates) {
    const double bound = best ? best->score() : infinity;
    if (candidate.score() >= bound) break;
    // One long patch may not use up the repeats that the next one needs.
    if (!node.graph()->is_draft()) replay_effort_ = std::max(replay_effort_, effort_ * replays_per_effort);
    if (auto failure = complete(candidate, depth, bound)) {
      refusals.push_back({candidate.patch.rules.front(), std::move(*failure), true});
    } else if (candidate.score() < bound && (!goal || goal(candidate))) {
      best = std::move(candidate);
    }
  }
  if (best || depth == 1) ++prospects_;
  if (best) {
    winners.at_depth[depth] = best->patch.rules.front();
    return best;
  }
  // A level that the budget has cut short shows nothing.
  if (effort_ > 0 && failure.depth == depth - 1) {
    failure.depth = depth;
    failure.search = searches_;
  }
  if (!node.graph()->is_draft()) failure.refusals = std::move(refusals);
  return best;
}

std::expected<Lowering, Declined> Search::draft(Node& node, const Rule& rule) {
  auto patch = try_rule(rule, node, rewrite_options_);
  if (!patch) {
    has_wanted_large_table_ |= patch.error().kind == Declined::Kind::table_too_large;
    return std::unexpected(std::move(patch.error()));
  }
  if (is_round_trip(*patch)) return std::unexpected(Declined{.kind = Declined::Kind::other_form});
  const double work = costs_.of(*patch);
  return Lowering{.patch = std::move(*patch), .work = work};
}

/// Lowers the refused nodes of the patch. Says why, if it cannot.
std::optional<std::string> Search::complete(Lowering& lowering, int depth, double bound) {
  const LegalityChecker::Trying trying(legality_, lowering.patch);
  for (Node* node : lowering.patch.graph->all_nodes()) {
    if (node->is_erased() || materializes(*node) || node->graph() != lowering.patch.graph.get()) continue;
    const auto causes = legality_.causes(*node);
    if (causes.empty()) continue;
    // Whatever would lower it at the new rank can lower it at the old, and then change the rank of each part.
    if (lowering.patch.rules.front()->changes_only_rank) return left_over(causes.front());
    if (!lower_inside(lowering, *node, causes, depth)) return left_over(causes.front());
    if (lowering.score() >= 2 * bound) return "costs more than another rewrite";
  }
  if (auto failure = settle_materializations(lowering, depth)) return failure;
  lowering.work = costs_.of(lowering.patch);
  return std::nullopt;
}

bool Search::lower_inside(Lowering& lowering, Node& node, std::span<const TargetCause> causes, int depth) {
  auto inner = solve(node, causes, depth - 1);
  if (!inner) return false;
  lowering.work += inner->work - costs_.of(node);
  lowering.patch.include(inner->patch);
  inner->patch.commit();
  return true;
}

// A refused materialization at the edge of a patch may yet cancel against its neighbour, so it only counts against the
// score. One in the middle will stay, and has to be lowered like any node.
std::optional<std::string> Search::settle_materializations(Lowering& lowering, int depth) {
  Graph& graph = *lowering.patch.graph;
  if (lowering.patch.rules.size() > 1) {
    for (Node* node : graph.all_nodes()) {
      if (!node->is_erased() && node->graph() == &graph && materializes(*node)) collapse(*node, rewrite_options_);
    }
  }
  const bool must_be_whole = materializes(*lowering.patch.anchor);
  for (Node* node : graph.all_nodes()) {
    if (node->is_erased() || node->graph() != &graph || !materializes(*node) || only_holds_a_promise(*node)) continue;
    const auto causes = legality_.causes(*node);
    if (causes.empty()) continue;
    if (!must_be_whole && reaches_only_outputs(*node->output())) {
      lowering.strands_output = true;
    } else if (!must_be_whole && behind_materializations(node->output())->graph() != &graph) {
      lowering.strands_input = true;
    } else if (!lower_inside(lowering, *node, causes, depth)) {
      return left_over(causes.front());
    }
  }
  return std::nullopt;
}

const std::vector<const Rule*>& Search::rules_for(const Node& node) {
  const auto [entry, is_new] = rules_by_op_.try_emplace(node.full_name());
  if (is_new) {
    for (const Rule& rule : rules_) {
      if (rule.ops.empty() || std::ranges::contains(rule.ops, entry->first)) entry->second.push_back(&rule);
    }
  }
  return entry->second;
}

}  // namespace onnxfit
