// What an operator does with each axis of its operands, in the manner of an Einsum equation:
//
//   MatMul     [m,k] [k,n] -> [m,n]     k mixes, and zeros have no effect on it
//   ReduceMax  [a,b] -> [a]             b mixes, and the lowest value has no effect on it
//   Softmax    [a,b] -> [a,b]           b mixes, and minus infinity has no effect on it
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// A value that leaves the results for the other positions of its axis as they would be without it.
enum class Neutral : uint8_t {
  any,  ///< The positions do not mix.
  zero,
  one,
  lowest,     ///< Any value that is no greater than the rest.
  highest,    ///< Any value that is no less than the rest.
  vanishing,  ///< So far below the rest that its exponential is zero.
};

struct AxisRole {
  static constexpr int unknown = -1;
  /// Axes with one label run in step, or have size 1 and are broadcast. With none, the position in the axis matters.
  int label = unknown;
  Neutral neutral = Neutral::any;
  /// A window slides along it: neutral values may be added at the end alone, and the result has a length of its own.
  bool slides = false;

  bool is_known() const { return label != unknown; }
  bool is_independent() const { return is_known() && neutral == Neutral::any; }
};

struct AxisRoles {
  /// For each operand, each axis. Empty for an operand that is left out or whose rank is unknown.
  std::vector<std::vector<AxisRole>> inputs;
  /// The label of each axis of each result.
  std::vector<std::vector<int>> outputs;

  /// The axis of that result which has the label.
  std::optional<int64_t> output_axis(size_t output, int label) const;
};

/// Needs an inferred node. Every role is unknown for an operator that is not described.
AxisRoles axis_roles(const Node& node);

}  // namespace onnxfit
