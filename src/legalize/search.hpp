// Finds the cheapest way to rewrite one refused node so that the target takes all that results.
//
// A rule's patch may hold refused nodes of its own, which are lowered in turn, inside the patch. The search deepens one
// level at a time and remembers the outcome for each situation and depth, so rules that undo each other need no care.
#pragma once

#include <array>
#include <expected>
#include <functional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "legalize/judgement.hpp"
#include "rewrite/rule.hpp"

namespace onnxfit {

struct Lowering {
  Patch patch;
  /// The rule for the node itself, then those for the nodes of its patch.
  std::vector<const Rule*> rules;
  /// The weakest among the rules.
  Exactness exactness = Exactness::exact;
  /// In the units of work_of().
  double work = 0;
  /// It leaves an adapter that the target refuses, in the hope that a neighbour's or the interface cancels it.
  bool strands_input = false, strands_output = false;
};

/// Why one rule was no use.
struct Refusal {
  const Rule* rule;
  std::string reason;
};

class Search {
 public:
  /// An extra condition on the patch of the node itself.
  using Goal = std::function<bool(const Lowering&)>;

  Search(Judgement& judgement, const std::vector<const Rule*>& rules, const Latitude& latitude);

  /// Commits nothing.
  std::expected<Lowering, std::vector<Refusal>> lower(Node& node, std::span<const Violation> violations,
                                                      const Goal& goal = {});

 private:
  static constexpr int deepest = 10;

  struct Outcome {
    bool is_known = false;
    /// Null if there was none within the depth.
    const Rule* winner = nullptr;
  };
  struct Memory {
    std::array<Outcome, deepest + 1> at_depth;
    /// The depth of the best lowering, once it is not worth looking deeper.
    int settled_depth = 0;
    /// Every rule fails however deep the search goes.
    bool is_hopeless = false;
    std::vector<Refusal> refusals;
  };

  Memory& memory_of(const Node& node, std::span<const Violation> violations);
  std::optional<Lowering> solve(Node& node, std::span<const Violation> violations, int depth_limit);
  std::optional<Lowering> deepen(Node& node, Memory& memory, int depth_limit, const Goal& goal);
  std::optional<Lowering> best_within(Node& node, Memory& memory, int depth, const Goal& goal);
  std::optional<Lowering> replay(Node& node, const Rule& rule, int depth);
  std::expected<Lowering, std::string> draft(Node& node, const Rule& rule);
  std::optional<std::string> complete(Lowering& lowering, int depth, double bound);
  bool lower_inside(Lowering& lowering, Node& node, std::span<const Violation> violations, int depth);
  std::optional<std::string> settle_adapters(Lowering& lowering, int depth);
  const std::vector<const Rule*>& rules_for(const Node& node);

  Judgement& judgement_;
  const std::vector<const Rule*>& rules_;
  Latitude latitude_;
  int64_t largest_table_;
  bool has_wanted_large_table_ = false;
  std::unordered_map<std::string, std::vector<const Rule*>> rules_by_op_;
  std::unordered_map<size_t, Memory> memories_;
  /// How often the depth limit has stopped a branch.
  int64_t cuts_ = 0;
  /// How often something turned up that a deeper search could build on: a new situation, or a lowering.
  int64_t prospects_ = 0;
  /// What is left for the node at hand, in drafted nodes: to explore, and to repeat lowerings that are known.
  int64_t effort_ = 0, replay_effort_ = 0;
  /// What nodes have used up that were not lowered.
  int64_t wasted_effort_ = 0;
};

}  // namespace onnxfit
