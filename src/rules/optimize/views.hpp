// What a group of reshapes, transposes, slices and concats does to one tensor, however it is spelled.
#pragma once

#include <optional>
#include <vector>

#include "rewrite/idioms.hpp"

namespace onnxfit {

/// `count` elements that lie `stride` apart.
struct Run {
  int64_t count, stride;
  bool operator==(const Run&) const = default;
};
using Runs = std::vector<Run>;

/// Elements of `source`, in the order of nested loops. The transpose of a [2,3] has the runs {3,1} and {2,3}.
struct View {
  Value* source;
  int64_t offset = 0;
  Runs runs;
  /// How many nodes on the way from the source copy elements.
  int copies = 0;

  /// The runs that make up each axis of that shape, unless an axis ends within a run.
  std::optional<std::vector<Runs>> by_axis(const Dims& dims) const;
  /// With at most one Slice and one Transpose, of the lowest rank. Declines if that is not enough.
  ValueRef build(Builder& b, const Dims& dims) const;
};

/// Needs a static value. It is its own source if nothing that moves data gives it.
View view_of(Value* value);

/// Where each turn of these loops reads, from 0.
Dims offsets_of(const Runs& runs);

}  // namespace onnxfit
