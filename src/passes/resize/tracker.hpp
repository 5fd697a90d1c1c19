// Follows the sizes of a graph as expressions over the input axes that change.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "analysis/accepted_sizes.hpp"

namespace onnxfit::resizing {

/// The sizes at which a model was traced, and those that it is to get. Each axis that differs is a symbol.
struct SizeChange {
  Sizes from, to;
  /// Axes that the file leaves open. They have sample sizes here, and no constant can have baked them in.
  std::vector<std::string> always_open;
  /// Axes that the file fixes and the result leaves open. They have a sample size in `to`.
  std::vector<std::string> opened;
  /// The axis whose entries are taken to be independent, if there is one.
  std::string batch;
  /// Separate runs of the original will confirm how the batch was read, so the user need not be asked about it.
  bool runs_decide_batch = false;
  /// The graph runs at the new sizes with no constant changed.
  bool runs_as_written = false;

  /// The axes whose size may be baked in, and is to change.
  std::vector<std::string> moving() const;
};

/// Turns a size over the changing axes into one of a concrete model: a number, or an expression over its open axes.
using Binding = std::function<Expr(const Expr& size)>;
Binding binding_to(const Sizes& sizes);
Shape bound(const Shape& sizes, const Binding& bind);
/// Binds the shapes of the model's inputs, and forgets what was inferred.
void bind_inputs(Model& model, const Binding& bind);

bool share_a_symbol(const Expr& a, const Expr& b);

/// How an axis was merged or concatenated from others. Only this tells rows from columns in `height*width`.
struct Composition {
  enum class Kind : uint8_t { plain, product, sum };
  Expr size;
  int64_t traced = 0;
  Kind kind = Kind::plain;
  /// In the order of memory.
  std::vector<Composition> parts;
};

/// What a walk through the graph has learnt of its sizes so far.
class SizeTracker {
 public:
  explicit SizeTracker(SizeChange change) : change_(std::move(change)) {}

  const SizeChange& change() const { return change_; }
  bool is_known(const Expr& size) const { return value_at(size, change_.from) && value_at(size, change_.to); }
  bool is_known(const Fact& fact) const;
  /// These two need is_known().
  int64_t traced(const Expr& size) const { return *value_at(size, change_.from); }
  int64_t wanted(const Expr& size) const { return *value_at(size, change_.to); }
  /// It is known, and follows an axis that the user changes.
  bool moves(const Expr& size) const;
  bool holds_batch(const Expr& size) const;

  Composition composition(const Expr& size) const;
  /// Those of all axes in order, with products taken apart.
  std::vector<Composition> factors(const Shape& shape) const;

  /// The moving sizes of the tensors so far, earliest first.
  std::span<const Expr> seen() const { return seen_; }

  void track_sizes(std::span<Value* const> values);
  // These take note of how an inferred node composes an axis.
  void track_merge(const Node& reshape);
  void track_join(const Node& concat);

  /// For a search that backtracks.
  struct Mark {
    size_t compositions, seen;
  };
  Mark mark() const { return {compositions_.size(), seen_.size()}; }
  void rewind(Mark mark);

 private:
  SizeChange change_;
  std::vector<Composition> compositions_;
  std::vector<Expr> seen_;
};

}  // namespace onnxfit::resizing
