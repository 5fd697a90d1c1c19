// The places where a trace bakes a size in, and the ways in which each can be read.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "passes/resize/sizing.hpp"
#include "rewrite/builder.hpp"

namespace onnxfit::resizing {

/// Turns a size over the moving axes into the one that the saved model has: a number, or one over its open axes.
using Binding = std::function<Expr(const Expr& size)>;
Shape bound(const Shape& sizes, const Binding& bind);

/// A new operand for a node, or a new node.
struct Edit {
  static constexpr int whole_node = -1;
  int operand = whole_node;
  /// Of what `build` makes, over the moving axes.
  Fact fact;
  /// The builder's anchor is the node.
  std::function<ValueRef(Builder& b, const Binding& bind)> build;
  /// For people: what is changed, and from which sizes to which.
  std::string_view what;
  Shape before, after;
  bool is_approximate = false;
};

/// One way to read a node's constants.
struct Option {
  std::vector<Edit> edits;
  Demands demands;
  /// How many numbers differ from the file's at the wanted sizes.
  int changes = 0;
  /// 0 for what an exporter most likely meant. The sum over all nodes counts before `changes` does.
  int oddness = 0;
};
using Options = std::vector<Option>;

/// A node whose inputs have been inferred over the moving axes.
struct Site {
  Node& node;
  /// The same node at the traced sizes.
  const Node& traced;
  const Sizing& sizing;
  /// Whether an operand is made of stored constants alone.
  std::function<bool(size_t operand)> is_fixed;
  bool allow_approximate = false;
  int opset = 0;

  const Fact& fact(size_t operand) const { return node.input(operand)->fact; }
  const Shape& shape(size_t operand) const { return *fact(operand).shape; }
  bool is_known(size_t operand) const { return node.input(operand) != nullptr && sizing.is_known(fact(operand)); }
  /// The elements of an operand, if each is known at both sizes.
  std::optional<Shape> elements(size_t operand) const;
};

/// None for a node that is best left as it is.
Options options_at(const Site& site);

// What options_at() chooses among.
Options reshape_options(const Site& site);
/// For a Gather that takes all of an axis of this size in order, and so only regroups it.
Options regrouping_options(const Site& site, const Expr& size);
Options stretch_options(const Site& site);

/// One candidate for one number.
struct Guess {
  Expr size;
  int oddness = 0;
};
using Guesses = std::vector<Guess>;

/// Calls `visit` with a position in each list, for each way to choose them, or for as many as is reasonable.
void for_each_choice(const std::vector<size_t>& counts, const std::function<void(const std::vector<size_t>&)>& visit);

Edit sizes_edit(const Site& site, int operand, std::string_view what, Shape before, Shape after);

}  // namespace onnxfit::resizing
