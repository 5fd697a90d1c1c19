// Two sets of input sizes, and what is known of how each axis came to its size.
#pragma once

#include <vector>

#include "analysis/accepted_sizes.hpp"

namespace onnxfit::resizing {

/// The move from the sizes at which a model was traced to others. Each axis that differs is a symbol.
struct Move {
  Sizes from, to;
  /// Axes that were open all along. They have sample sizes, and no constant can have baked them in.
  std::vector<std::string> always_open;
  /// Leading axes that were traced at 1.
  std::vector<std::string> batches;
};

/// A size, and how it is put together. Products commute, so only this tells rows from columns in `height*width`.
struct Makeup {
  enum class Kind : uint8_t { plain, product, sum };
  Expr size;
  int64_t traced = 0;
  Kind kind = Kind::plain;
  /// Outermost or first first.
  std::vector<Makeup> parts;
};

/// What a walk through the graph has seen so far.
class Sizing {
 public:
  explicit Sizing(Move move) : move_(std::move(move)) {}

  const Move& move() const { return move_; }
  bool is_known(const Expr& size) const { return value_at(size, move_.from) && value_at(size, move_.to); }
  bool is_known(const Fact& fact) const;
  /// These need is_known().
  int64_t traced(const Expr& size) const { return *value_at(size, move_.from); }
  int64_t wanted(const Expr& size) const { return *value_at(size, move_.to); }
  /// It is known, and follows an axis that the user changes.
  bool moves(const Expr& size) const;
  bool holds_batch(const Expr& size) const;

  Makeup makeup(const Expr& size) const;
  /// Of all axes in order, with products taken apart.
  std::vector<Makeup> factors(const Shape& shape) const;

  struct Sighting {
    Expr size;
    /// Counted from the end.
    int64_t axis;
  };
  /// The moving sizes that were this large in the trace, earliest first.
  std::vector<Sighting> sightings(int64_t traced_size) const;

  /// Takes note of an inferred node's results.
  void observe(const Node& node);

  struct Mark {
    size_t makeups, sightings;
  };
  Mark mark() const { return {makeups_.size(), sightings_.size()}; }
  void rewind(Mark mark);

 private:
  void observe_merges(const Shape& from, const Shape& to);
  void observe_join(const Node& concat);

  Move move_;
  std::vector<Makeup> makeups_;
  std::vector<Sighting> sightings_;
};

bool share_a_symbol(const Expr& a, const Expr& b);

}  // namespace onnxfit::resizing
