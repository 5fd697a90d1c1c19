// Arithmetic on ranges, over the real numbers.
#pragma once

#include "ir/tensor/range.hpp"

namespace onnxfit::shapes {

inline constexpr Range zero{0, 0, true}, zero_or_one{0, 1, true};

inline Range operator-(const Range& x) { return {-x.high, -x.low, x.whole}; }

inline Range operator+(const Range& a, const Range& b) {
  const double low = a.low + b.low, high = a.high + b.high;
  return {std::isnan(low) ? -infinity : low, std::isnan(high) ? infinity : high, a.whole && b.whole};
}

inline Range operator*(const Range& a, const Range& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high, a.whole && b.whole};
}

inline Range absolute(const Range& x) {
  return {x.contains(0) ? 0 : std::min(std::abs(x.low), std::abs(x.high)), x.magnitude(), x.whole};
}

/// Allows for an error of `share` of each bound, which keeps its sign.
inline Range loosened(const Range& x, double share) {
  return {x.low * (x.low > 0 ? std::max(1 - share, 0.0) : 1 + share),
          x.high * (x.high > 0 ? 1 + share : std::max(1 - share, 0.0)), x.whole};
}

/// The most by which one operation in this type rounds, as a share of the result.
inline double rounding_of(Type type) {
  return !is_float(type) ? 0 : type == Type::f16 ? 0x1p-10 : type == Type::bf16 ? 0x1p-7 : 0x1p-23;
}

}  // namespace onnxfit::shapes
