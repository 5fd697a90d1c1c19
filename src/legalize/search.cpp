#include "legalize/search.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "legalize/cost.hpp"
#include "legalize/situation.hpp"
#include "represent/represent.hpp"
#include "rewrite/adapters.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

/// Bounds the time that one hopeless node can take.
constexpr int64_t effort_per_node = 30'000;
/// Repeating what is known costs little, and an unrolled loop needs it for each of its nodes.
constexpr int64_t replays_per_effort = 6;
/// After this much has been spent in vain, the model will not fit, and the rest of it gets a quicker look.
constexpr int64_t most_wasted_effort = 4 * effort_per_node;

constexpr int64_t small_table_bytes = int64_t{4} << 20;
/// Filling this much of a table takes about as long as drafting a node.
constexpr int64_t bytes_per_effort = 2048;

int64_t effort_of_nodes(const Patch& patch) { return 1 + std::min<int64_t>(std::ssize(patch.graph->nodes()), 200); }

/// Rearranging the node's own weights is free, or large layers would get no search.
int64_t effort_of_tables(const Patch& patch) { return new_bytes_of(patch) / bytes_per_effort; }

/// How many more levels are worth trying, now that a lowering is known. The shallowest is often not the cheapest.
int patience(const Node& node, const Lowering& found) {
  const double growth = score_of(found) / (cost_of(node) + 250);
  return growth < 2 ? 0 : growth < 8 ? 1 : growth < 64 ? 2 : 3;
}

bool only_holds_a_promise(const Node& node) { return node.is_adapter && node.is("Identity"); }

bool reaches_only_outputs(const Value& value) {
  return std::ranges::all_of(value.uses(), [](const Use& use) {
    return use.node->is_terminator() || (adapts(*use.node) && reaches_only_outputs(*use.node->output()));
  });
}

std::string left_over(const Violation& violation) { return "leaves what the target refuses too: " + violation.why; }

/// Adapters that lead away from a value and back to it. Between two ports they would become the same copy again.
bool is_round_trip(const Patch& patch) {
  const auto& nodes = patch.graph->nodes();
  const bool is_one_copy = nodes.size() == 1 && !only_holds_a_promise(nodes.front());
  if (!adapts(*patch.anchor) || is_one_copy || patch.replaced.size() != 1) return false;
  const Value *head = behind_adapters(patch.graph->outputs()[0]), *result = patch.replaced[0];
  return head->graph() != patch.graph.get() && (head->is_output() || head->is_input()) &&
         head->fact.type == result->fact.type && head->fact.shape == result->fact.shape && result->is_output();
}

/// Shortens the chain that ends in `adapter`, now that the nodes before it have been lowered.
void collapse(Node& adapter, const Latitude& latitude) {
  const Node* producer = adapter.input(0)->producer();
  const Fact& fact = adapter.output()->fact;
  if (producer == nullptr || !adapts(*producer) || !fact.shape) return;
  try {
    Builder b(adapter, latitude, adapter.made_by);
    b.finish({adapt(b.input(0), fact.type, *fact.shape)}).commit();
  } catch (const Declined&) {
    return;
  }
}

}  // namespace

Search::Search(Judgement& judgement, const std::vector<const Rule*>& rules, const Latitude& latitude)
    : judgement_(judgement), rules_(rules), latitude_(latitude), largest_table_(latitude.constant_bytes) {}

std::expected<Lowering, std::vector<Refusal>> Search::lower(Node& node, std::span<const Violation> violations,
                                                            const Goal& goal) {
  const auto is_quick = [&] { return goal || wasted_effort_ > most_wasted_effort; };
  std::vector<Refusal> refusals;
  // Drafting a large table is slow and it seldom wins, so those come into play only where all else fails.
  for (const int64_t table_bytes : {std::min(small_table_bytes, largest_table_), largest_table_}) {
    if (table_bytes > small_table_bytes && is_quick()) break;
    latitude_.constant_bytes = table_bytes;
    const int64_t allowance = is_quick() ? effort_per_node / 8 : effort_per_node;
    effort_ = allowance;
    replay_effort_ = allowance * replays_per_effort;
    Memory own;  // what was found under a goal holds for no other node
    Memory& memory = goal ? own : memory_of(node, violations);
    if (auto found = deepen(node, memory, deepest, goal)) return std::move(*found);
    if (!goal) wasted_effort_ += allowance - effort_;
    memory.is_hopeless = true;
    refusals = memory.refusals;
    if (!has_wanted_large_table_) break;
  }
  return std::unexpected(std::move(refusals));
}

Search::Memory& Search::memory_of(const Node& node, std::span<const Violation> violations) {
  return memories_[hash_combine(situation_of(node, violations, judgement_.feeds_shape()), latitude_.constant_bytes)];
}

std::optional<Lowering> Search::solve(Node& node, std::span<const Violation> violations, int depth_limit) {
  return deepen(node, memory_of(node, violations), depth_limit, {});
}

std::optional<Lowering> Search::deepen(Node& node, Memory& memory, int depth_limit, const Goal& goal) {
  if (memory.is_hopeless) return std::nullopt;
  if (const int depth = memory.settled_depth; depth > 0 && depth <= depth_limit) {
    if (auto again = replay(node, *memory.at_depth[depth].winner, depth)) return again;
    if (replay_effort_ <= 0) return std::nullopt;
    memory = {};  // the situation was not quite the same
  }
  std::optional<Lowering> best;
  int best_depth = 0;
  for (int depth = 1; depth <= depth_limit; ++depth) {
    const int64_t cuts_before = cuts_;
    const int64_t prospects_before = prospects_;
    const bool was_known = memory.at_depth[depth].is_known;
    auto found = best_within(node, memory, depth, goal);
    if (found && (!best || score_of(*found) < score_of(*best))) {
      best = std::move(found);
      best_depth = depth;
    }
    // For the node itself, a level that turns up no prospect shows that only cycles of rules are left.
    const bool is_exhausted =
        !was_known && (cuts_ == cuts_before || (depth_limit == deepest && prospects_ == prospects_before));
    if (best && (is_exhausted || effort_ <= 0 || depth >= best_depth + patience(node, *best))) {
      memory.at_depth[best_depth] = {true, best->rules.front()};
      memory.settled_depth = best_depth;
      return best;
    }
    if (is_exhausted) {
      memory.is_hopeless = true;
      return std::nullopt;
    }
    if (effort_ <= 0) break;
  }
  ++cuts_;
  const auto has_winner = [](const Outcome& outcome) { return outcome.winner != nullptr; };
  if (!best && (!memory.at_depth[1].is_known || std::ranges::any_of(memory.at_depth, has_winner))) ++prospects_;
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

std::optional<Lowering> Search::best_within(Node& node, Memory& memory, int depth, const Goal& goal) {
  if (const Outcome known = memory.at_depth[depth]; known.is_known) {
    return known.winner != nullptr ? replay(node, *known.winner, depth) : std::nullopt;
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
    } else if (!lowering.error().empty()) {
      refusals.push_back({rule, std::move(lowering.error())});
    }
  }
  // Lowering its nodes seldom makes a patch cheaper, so the draft's own score bounds the final one.
  std::ranges::stable_sort(candidates, {}, score_of);
  std::optional<Lowering> best;
  for (Lowering& candidate : candidates) {
    const double bound = best ? score_of(*best) : infinity;
    if (score_of(candidate) >= bound) break;
    if (auto failure = complete(candidate, depth, bound)) {
      refusals.push_back({candidate.rules.front(), std::move(*failure)});
    } else if (score_of(candidate) < bound && (!goal || goal(candidate))) {
      best = std::move(candidate);
    }
  }
  if (best || depth == 1) ++prospects_;
  if (best || effort_ > 0) memory.at_depth[depth] = {true, best ? best->rules.front() : nullptr};
  if (!best && !node.graph()->is_draft()) memory.refusals = std::move(refusals);
  return best;
}

std::expected<Lowering, std::string> Search::draft(Node& node, const Rule& rule) {
  auto patch = try_rule(rule, node, latitude_);
  if (!patch) {
    has_wanted_large_table_ |= patch.error().starts_with(too_large_a_constant);
    return std::unexpected(std::move(patch.error()));
  }
  if (is_round_trip(*patch)) return std::unexpected("");
  const double work = cost_of(*patch);
  return Lowering{.patch = std::move(*patch), .rules = {&rule}, .exactness = rule.exactness, .work = work};
}

/// Lowers the refused nodes of the patch. Says why, if it cannot.
std::optional<std::string> Search::complete(Lowering& lowering, int depth, double bound) {
  const Judgement::Trying trying(judgement_, lowering.patch);
  for (Node* node : lowering.patch.graph->all_nodes()) {
    if (node->is_erased() || adapts(*node) || node->graph() != lowering.patch.graph.get()) continue;
    const auto violations = judgement_.violations(*node);
    if (violations.empty()) continue;
    // Whatever would lower it at the new rank can lower it at the old, and then change the rank of each part.
    if (changes_only_rank(*lowering.rules.front())) return left_over(violations.front());
    if (!lower_inside(lowering, *node, violations, depth)) return left_over(violations.front());
    if (score_of(lowering) >= 2 * bound) return "costs more than another";
  }
  if (auto failure = settle_adapters(lowering, depth)) return failure;
  lowering.work = cost_of(lowering.patch);
  return std::nullopt;
}

bool Search::lower_inside(Lowering& lowering, Node& node, std::span<const Violation> violations, int depth) {
  auto inner = solve(node, violations, depth - 1);
  if (!inner) return false;
  lowering.work += inner->work - cost_of(node);
  lowering.exactness = std::max(lowering.exactness, inner->exactness);
  lowering.patch.assumptions.merge(inner->patch.assumptions);
  for (const Rule* rule : inner->rules) {
    if (!std::ranges::contains(lowering.rules, rule)) lowering.rules.push_back(rule);
  }
  inner->patch.commit();
  return true;
}

// A refused adapter at the edge of a patch may yet cancel against its neighbour, so it only counts against the score.
// One in the middle will stay, and has to be lowered like any node.
std::optional<std::string> Search::settle_adapters(Lowering& lowering, int depth) {
  Graph& graph = *lowering.patch.graph;
  if (lowering.rules.size() > 1) {
    for (Node* node : graph.all_nodes()) {
      if (!node->is_erased() && node->graph() == &graph && adapts(*node)) collapse(*node, latitude_);
    }
  }
  const bool must_be_whole = adapts(*lowering.patch.anchor);
  for (Node* node : graph.all_nodes()) {
    if (node->is_erased() || node->graph() != &graph || !adapts(*node) || only_holds_a_promise(*node)) continue;
    const auto violations = judgement_.violations(*node);
    if (violations.empty()) continue;
    if (!must_be_whole && reaches_only_outputs(*node->output())) {
      lowering.strands_output = true;
    } else if (!must_be_whole && behind_adapters(node->output())->graph() != &graph) {
      lowering.strands_input = true;
    } else if (!lower_inside(lowering, *node, violations, depth)) {
      return left_over(violations.front());
    }
  }
  return std::nullopt;
}

const std::vector<const Rule*>& Search::rules_for(const Node& node) {
  const auto [entry, is_new] = rules_by_op_.try_emplace(node.full_name());
  if (is_new) {
    std::ranges::copy_if(rules_, std::back_inserter(entry->second), [&](const Rule* rule) {
      return rule->ops.empty() || std::ranges::contains(rule->ops, entry->first);
    });
  }
  return entry->second;
}

}  // namespace onnxfit
