// A site is a node whose constants may repeat a traced size. A reading says which of them do, and of which size.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/definition.hpp"
#include "passes/resize/tracker.hpp"
#include "rewrite/builder.hpp"

namespace onnxfit::resizing {

/// A new operand for a node.
struct Edit {
  int operand = 0;
  /// What the search takes the operand to be, over the changing axes.
  Fact fact;
  /// The builder's anchor is the node.
  std::function<ValueRef(Builder& b, const Binding& bind)> build;
  /// What is changed, and from which sizes to which. Where the two are equal, the edit is not made.
  std::string what;
  Shape before, after;
  bool is_approximate = false;
  /// `build` makes the node's result, and not the operand.
  bool replaces_node = false;

  bool is_needed(const Binding& bind) const { return bound(after, bind) != before; }
};

/// One way to read a node's constants. Without edits, it takes them as written.
struct Reading {
  std::vector<Edit> edits;
  Demands demands;
  /// Above 0 for a fallback, which counts only where no ordinary reading of the graph runs.
  int penalty = 0;
  /// That it runs is too little evidence: the user has to choose it, even if it is the only one.
  bool needs_consent = false;
};
using Readings = std::vector<Reading>;

struct Site {
  /// Its inputs are inferred over the changing axes.
  Node& node;
  /// The same node at the traced sizes.
  const Node& traced;
  const SizeTracker& sizes;
  /// Whether an operand is made of stored constants alone.
  std::function<bool(size_t operand)> is_fixed;
  bool allow_approximate = false;
  int opset = 0;

  const Fact& fact(size_t operand) const { return node.input(operand)->fact; }
  const Shape& shape(size_t operand) const { return *fact(operand).shape; }
  bool is_known(size_t operand) const { return node.input(operand) != nullptr && sizes.is_known(fact(operand)); }
  bool has_only_fixed_operands() const;
  /// The elements of an operand, if each is known at both sizes.
  std::optional<Shape> elements(size_t operand) const;
  /// Separate runs will show whether the batch was read rightly here. They may not reach a subgraph.
  bool runs_decide() const { return sizes.change().runs_decide_batch && node.graph()->parent() == nullptr; }
  /// The size moves with the batch alone, and runs_decide().
  bool is_batch(const Expr& size) const;
  /// The earlier sizes that were this large in the trace. If `related` moves, only those that move with it.
  std::vector<Expr> sizes_traced_as(int64_t number, const Expr& related = 0) const;
};

/// How an operator resizes: an interface on its definition.
struct Resizable {
  static Implementations<Resizable> implementations();

  /// None if the node is to stay as written.
  Readings (*readings)(const Site& site) = nullptr;
  /// The operand that says how large the result is, if it has to suit the shape of operand 0.
  int size_operand = -1;
  /// The operand that holds positions from -1 to 1 in operand 0.
  int grid_operand = -1;
  /// For an operator whose result has an axis that is composed of its operands' axes.
  void (SizeTracker::*track)(const Node& node) = nullptr;
};
/// Elementwise operators share one, and an operator that has none stays as written.
const Resizable& resizable(const Node& node);

/// The readings of a node, fallbacks last. None if it is to stay as written.
Readings readings_at(const Site& site);

// Building blocks of readings.

/// What some of a node's numbers may stand for.
struct Candidate {
  Shape numbers;
  int penalty = 0;
  bool needs_consent = false;
};
using Candidates = std::vector<Candidate>;

inline constexpr size_t most_combinations = 256;
/// The ways to pick one item from each list, up to `most_combinations`.
template <class Item>
std::vector<std::vector<Item>> combinations(const std::vector<std::vector<Item>>& lists) {
  std::vector<std::vector<Item>> all(1);
  for (const std::vector<Item>& list : lists) {
    std::vector<std::vector<Item>> longer;
    for (const std::vector<Item>& start : all) {
      for (size_t i = 0; i < list.size() && longer.size() < most_combinations; ++i)
        longer.emplace_back(start).push_back(list[i]);
    }
    all = std::move(longer);
  }
  return all;
}

/// Picks one candidate from each list, in every way that differs at the wanted sizes. The numbers of a pick are dealt
/// out in turn to the `operands`, each given by its position and what it is called.
Readings readings_from(const Site& site, std::vector<Candidates> lists,
                       const std::vector<std::pair<int, std::string_view>>& operands);
/// For one operand whose numbers are read one by one. `read` is asked about those that are constant.
Readings readings_of_each(const Site& site, int operand, std::string_view what,
                          const std::function<Candidates(int64_t index, int64_t number)>& read);
Edit sizes_edit(const Site& site, int operand, std::string_view what, Shape before, Shape after);

/// Whether a position is so near the start of an axis that it is taken as written: x[:, 1:], or a shift by 3 of 56.
bool is_near_start(int64_t position, int64_t traced_size);
/// The same share of `size` as `part` was in the trace.
Expr in_proportion(const Site& site, const Expr& size, int64_t part);
/// The axes of operand 0 along which an inferred node computes across entries.
Dims combined_axes(const Node& node);
/// The uses of a value, and of what the next few nodes make of it element by element or by moving elements.
std::vector<Use> uses_downstream(const Value& value);

}  // namespace onnxfit::resizing
