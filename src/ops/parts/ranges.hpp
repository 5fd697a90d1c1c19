// Arithmetic on ranges, over the real numbers.
#pragma once

#include "ops/parts/inference.hpp"

namespace onnxfit::ops {

/// More than a runtime's polynomial for exp, tanh or erf is off by.
inline constexpr double approximation = 1e-5;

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

inline Range smaller(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::min(a.high, b.high), a.whole && b.whole};
}
inline Range larger(const Range& a, const Range& b) { return -smaller(-a, -b); }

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

/// A sum of `count` terms, each in `term`.
inline Range sum_of(const Inference& c, const Range& term, const Range& count) {
  const Range total = term * count;
  if (!is_float(c.type(0)) || total.within(Range::exact_in(c.type(0)))) return total;
  // Terms of both signs may cancel, so the error is a share of the largest sum and not of the result.
  const double error = total.magnitude() * std::min(count.high * rounding_of(c.type(0)), 1e3);
  return {term.low >= 0 ? std::max(total.low - error, 0.0) : total.low - error,
          term.high <= 0 ? std::min(total.high + error, 0.0) : total.high + error, total.whole};
}

/// An average lies among its terms, but for rounding.
inline Range mean_of(const Inference& c, Range term) {
  if (!is_float(c.type(0))) return term.magnitude() < 0x1p31 ? term.join(zero) : Range{};
  term.whole = false;
  // The sum behind it may overflow.
  if (term.low < -0x1p100) term.low = -infinity;
  if (term.high > 0x1p100) term.high = infinity;
  return loosened(term, 0.02);
}

/// A layer that adds input 2, if any, to sums of `count` products of input 0 and input 1.
inline Range layer_of(const Inference& c, const Expr& count, double factor = 1, double bias_factor = 1) {
  const Range sums = sum_of(c, (c.range(0) * c.range(1)).join(zero), range_of(count));
  const double most = sums.magnitude() * std::max(std::abs(factor), 1.0) +
                      (c.has(2) ? c.range(2).magnitude() * std::abs(bias_factor) : 0);
  return is_float(c.type(0)) ? loosened({-most, most}, approximation) : Range{};
}

// Rules that several families share.
inline void same_range(Inference& c) { c.set_range(c.range(0)); }
inline void same_range_or_zero(Inference& c) { c.set_range(c.range(0).join(zero)); }
inline void average_range(Inference& c) { c.set_range(mean_of(c, c.range(0)).join(zero)); }
inline void zero_or_one_range(Inference& c) { c.set_range(zero_or_one); }
inline void probability_range(Inference& c) { c.set_range({0, 1}); }

template <Range (*choose)(const Range&, const Range&)>
void extreme_range(Inference& c) {
  Range result = c.range(0);
  for (size_t i = 1; i < c.input_count(); ++i) result = choose(result, c.range(i));
  c.set_range(result);
}

}  // namespace onnxfit::ops
