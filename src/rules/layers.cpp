#include "rules/layers.hpp"

#include <cmath>

#include "support/integers.hpp"

namespace onnxfit {
namespace {

/// The largest magnitude that is squared on an FP16 device. It leaves room for rounding.
constexpr double largest_squared = 240;
constexpr double smallest_normal_half = 0x1p-14;

bool is_uniformly(Wire x, double value) { return x.is_constant() && x.constant().uniform() == value; }

/// Whether combining `x` with `other` keeps the shape of `x`.
bool absorbs(Wire x, Wire other) {
  if (!x.fact().shape || other.rank() > x.rank()) return false;
  for (int64_t axis = -other.rank(); axis < 0; ++axis) {
    if (other.size(axis) != 1 && other.size(axis) != x.size(axis)) return false;
  }
  return true;
}

/// The quotient is the same for x and x / m, if epsilon is divided by m * m. So divide by a measure of each row first.
/// No element of a row of n exceeds n times the row's mean magnitude, which is the cheapest measure for short rows.
Normalized after_rescaling(Wire x, const Dims& axes, const Expr& count, double epsilon, bool with_factor) {
  const bool is_short = count.is_number() && count.number() <= 8192;
  const double headroom = is_short ? std::ceil(static_cast<double>(count.number()) / largest_squared) : 1;
  const double root = std::sqrt(epsilon);
  const Wire typical = reduce(is_short ? "ReduceMean" : "ReduceMax", unary("Abs", x), axes, true);
  const Wire measure = typical + std::max(root, smallest_normal_half);
  const Wire scaled = promise(times(x, 1 / headroom) / measure, {-largest_squared, largest_squared});
  const Wire slack = promise(root / headroom / measure, {0, 1});
  const Wire deviation = unary("Sqrt", reduce("ReduceMean", scaled * scaled, axes, true) + slack * slack);
  return {scaled / deviation, with_factor ? 1 / headroom / deviation / measure : Wire()};
}

}  // namespace

Wire reals(Wire like, Dims dims, const std::vector<double>& values) {
  return like.builder().constant(Tensor::from_doubles(like.type(), std::move(dims), values));
}

Wire size_like(Wire like, const Expr& size) {
  Builder& b = like.builder();
  if (size.is_number()) return b.scalar(like.type(), static_cast<double>(size.number()));
  return cast(reshape(b.sizes({size}), {}), like.type());
}

Wire times(Wire x, double factor) { return factor == 1 ? x : x * factor; }
Wire times(Wire x, Wire factor) { return !factor || (is_uniformly(factor, 1) && absorbs(x, factor)) ? x : x * factor; }
Wire plus(Wire x, Wire bias) { return !bias || (is_uniformly(bias, 0) && absorbs(x, bias)) ? x : x + bias; }
Wire per_channel(Wire vector, Wire like) { return vector ? along_axis(vector, 1, like.rank()) : vector; }

Wires chunks(Wire x, int64_t axis, int64_t count) {
  x.builder().afford_nodes(count);
  const Expr length = floor_div(x.size(axis), Expr(count));
  Wires parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(slice(x, axis, length * i, length * (i + 1)));
  return parts;
}

Wire split_heads(Wire x, int64_t heads) {
  require(heads > 0, "needs the number of heads");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, floor_div(x.size(2), Expr(heads))}), {0, 2, 1, 3});
}

Wire merge_heads(Wire x) { return reshape(transpose(x, {0, 2, 1, 3}), {x.size(0), x.size(2), x.size(1) * x.size(3)}); }

bool square_may_overflow(Wire x) {
  return (x.builder().latitude().half_floats || x.type() == Type::f16) && x.range().magnitude() > largest_squared;
}

Normalized by_root_mean_square(Wire x, const Dims& axes, double epsilon, bool with_factor) {
  Expr count = 1;
  for (const int64_t axis : axes) count = count * x.size(axis);
  Normalized result;
  if (square_may_overflow(x)) {
    result = after_rescaling(x, axes, count, epsilon, with_factor);
  } else {
    const Wire deviation = unary("Sqrt", reduce("ReduceMean", x * x, axes, true) + epsilon);
    result = {x / deviation, with_factor ? 1 / deviation : Wire()};
  }
  if (count.is_number()) {
    const double bound = std::sqrt(static_cast<double>(count.number())) * 1.01;
    result.values = promise(result.values, {-bound, bound});
  }
  return result;
}

}  // namespace onnxfit
