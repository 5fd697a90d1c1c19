// Finds the cheapest way to rewrite one refused node so that the target takes all that results.
// docs/internals/search.md specifies it.
#pragma once

#include <array>
#include <expected>
#include <functional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "passes/legalize/legality.hpp"
#include "passes/legalize/memo_key.hpp"
#include "rewrite/rule.hpp"

namespace onnxfit {

struct Lowering {
  Patch patch;
  /// In the units of work_of().
  double work = 0;
  /// It leaves a materialization that the target refuses, in the hope that a neighbour's or the interface cancels it.
  bool strands_input = false, strands_output = false;

  /// What the search minimises: the work, weighed by all that makes one lowering less welcome than another.
  double score() const;
};

/// Why one rule was no use.
struct Refusal {
  const Rule* rule;
  std::string reason;
  /// The rule applied, and the target refuses what it made.
  bool is_refused_too = false;
};

/// Why a node has no lowering.
struct SearchFailure {
  std::vector<Refusal> refusals;
  /// The search ran out of its budget, and not out of rules.
  bool is_too_large = false;
};

class Search {
 public:
  /// An extra condition on the patch of the node itself.
  using Goal = std::function<bool(const Lowering&)>;

  static constexpr int64_t usual_budget = 30'000;
  static constexpr int deepest = 10;

  /// The rules that have won for nodes that are roughly alike. Each is only a guess, which replay() checks.
  struct Winners {
    std::array<const Rule*, deepest + 1> at_depth{};
    /// The depth of the best lowering, once it is not worth looking deeper.
    int settled_depth = 0;
  };
  /// Being guesses, they may be handed on to a search at another opset, or for another part of the model.
  using Guesses = std::unordered_map<size_t, Winners>;

  /// `budget` bounds the nodes that are drafted for one refused node, and so the time that a hopeless one can take.
  Search(LegalityChecker& legality, const CostModel& costs, std::span<const Rule> rules, const RewriteOptions& options,
         Guesses& guesses, int64_t budget = usual_budget);

  /// Commits nothing.
  std::expected<Lowering, SearchFailure> lower(Node& node, std::span<const TargetCause> causes, const Goal& goal = {});

 private:
  /// What has failed for nodes that are exactly alike.
  struct Failure {
    /// There is no lowering of this depth or less.
    int depth = 0;
    bool is_hopeless = false;
    /// The call of lower() that found this.
    int64_t search = 0;
    std::vector<Refusal> refusals;
  };
  struct Memory {
    Winners& winners;
    Failure& failure;
  };

  std::expected<Lowering, SearchFailure> search(Node& node, std::span<const TargetCause> causes, const Goal& goal);
  size_t key_of(const Node& node, std::span<const TargetCause> causes, Likeness likeness) const;
  size_t key_of_first_steps(Node& node);
  std::optional<Lowering> solve(Node& node, std::span<const TargetCause> causes, int depth_limit);
  std::optional<Lowering> deepen(Node& node, Memory memory, int depth_limit, const Goal& goal);
  std::optional<Lowering> best_within(Node& node, Memory memory, int depth, const Goal& goal);
  std::optional<Lowering> replay(Node& node, const Rule& rule, int depth);
  std::expected<Lowering, Declined> draft(Node& node, const Rule& rule);
  std::optional<std::string> complete(Lowering& lowering, int depth, double bound);
  bool lower_inside(Lowering& lowering, Node& node, std::span<const TargetCause> causes, int depth);
  std::optional<std::string> settle_materializations(Lowering& lowering, int depth);
  const std::vector<const Rule*>& rules_for(const Node& node);

  LegalityChecker& legality_;
  const CostModel& costs_;
  std::span<const Rule> rules_;
  int64_t budget_;
  RewriteOptions rewrite_options_;
  int64_t largest_table_;
  bool has_wanted_large_table_ = false;
  std::unordered_map<std::string, std::vector<const Rule*>> rules_by_op_;
  Guesses& winners_;
  std::unordered_map<size_t, Failure> failures_;
  int64_t searches_ = 0;
  /// How often the depth limit has stopped a branch.
  int64_t cuts_ = 0;
  /// How often something turned up that a deeper search could build on: a new memo key, or a lowering.
  int64_t prospects_ = 0;
  /// What is left for the node at hand, in drafted nodes: to explore, and to repeat lowerings that are known.
  int64_t effort_ = 0, replay_effort_ = 0;
};

}  // namespace onnxfit
