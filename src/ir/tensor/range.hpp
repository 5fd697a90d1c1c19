#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/tensor/type.hpp"

namespace onnxfit {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double largest_half = 65504;

/// Bounds on every element of a tensor that is not NaN.
struct Range {
  double low = -infinity, high = infinity;
  /// Every element is a whole number, whatever its type.
  bool whole = false;
  bool has_no_nan = false;

  /// All that the type can hold.
  static Range of(Type type);
  /// The whole numbers that the type holds without a gap: -2048 to 2048 for float16.
  static Range exact_in(Type type);

  double magnitude() const { return std::max(std::abs(low), std::abs(high)); }
  bool contains(double value) const { return low <= value && value <= high; }
  /// No element is an infinity or NaN.
  bool is_finite() const { return has_no_nan && magnitude() < infinity; }
  /// Of the elements that are not NaN.
  bool within(const Range& other) const { return other.low <= low && high <= other.high && (whole || !other.whole); }
  /// What two facts about one tensor say together.
  Range meet(const Range& other) const {
    return {std::max(low, other.low), std::min(high, other.high), whole || other.whole, has_no_nan || other.has_no_nan};
  }
  /// What holds for elements drawn from either.
  Range join(const Range& other) const {
    return {std::min(low, other.low), std::max(high, other.high), whole && other.whole, has_no_nan && other.has_no_nan};
  }
  bool operator==(const Range&) const = default;
};

}  // namespace onnxfit
