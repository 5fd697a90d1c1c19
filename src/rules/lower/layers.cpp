#include "rules/lower/layers.hpp"

#include <cmath>

#include "support/integers.hpp"

namespace onnxfit {
namespace {

/// The largest magnitude that is squared on an FP16 device. It leaves room for rounding.
constexpr double largest_squared = 240;
constexpr double smallest_normal_half = 0x1p-14;

bool is_uniformly(ValueRef x, double value) { return x.is_constant() && x.constant().uniform() == value; }

/// Whether combining `x` with `other` keeps the shape of `x`.
bool absorbs(ValueRef x, ValueRef other) {
  if (!x.fact().shape || other.rank() > x.rank()) return false;
  for (int64_t axis = -other.rank(); axis < 0; ++axis) {
    if (other.size(axis) != 1 && other.size(axis) != x.size(axis)) return false;
  }
  return true;
}

}  // namespace

ValueRef reals(ValueRef like, Dims dims, const std::vector<double>& values) {
  return like.builder().constant(Tensor::from_doubles(like.type(), std::move(dims), values));
}

ValueRef size_like(ValueRef like, const Expr& size) {
  Builder& b = like.builder();
  if (size.is_number()) return b.scalar(like.type(), static_cast<double>(size.number()));
  return cast(reshape(b.sizes({size}), {}), like.type());
}

ValueRef times(ValueRef x, ValueRef factor) {
  return !factor || (is_uniformly(factor, 1) && absorbs(x, factor)) ? x : x * factor;
}
ValueRef plus(ValueRef x, ValueRef bias) { return !bias || (is_uniformly(bias, 0) && absorbs(x, bias)) ? x : x + bias; }
ValueRef per_channel(ValueRef vector, ValueRef like) { return vector ? along_axis(vector, 1, like.rank()) : vector; }

ValueRefs chunks(ValueRef x, int64_t axis, int64_t count) {
  x.builder().afford_nodes(count);
  const Expr length = floor_div(x.size(axis), Expr(count));
  ValueRefs parts;
  for (int64_t i = 0; i < count; ++i) parts.push_back(slice(x, axis, length * i, length * (i + 1)));
  return parts;
}

ValueRef split_heads(ValueRef x, int64_t heads) {
  require(heads > 0, "needs the number of heads");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, floor_div(x.size(2), Expr(heads))}), {0, 2, 1, 3});
}

ValueRef merge_heads(ValueRef x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

bool square_may_overflow(ValueRef x) {
  return (x.builder().options().half_floats || x.type() == Type::f16) && x.range().magnitude() > largest_squared;
}

Expr count_along(ValueRef x, const Dims& axes) {
  Expr count = 1;
  for (const int64_t axis : axes) count = count * x.size(axis);
  return count;
}

// Where the squares may overflow, each row is first divided by a measure m of its size, since
//   sqrt(mean(x^2) + e) = m sqrt(mean((x/m)^2) + (sqrt(e)/m)^2).
// No element of a row of n exceeds n times the row's mean magnitude, which is the cheapest measure for short rows.
ValueRef root_mean_square(ValueRef x, const Dims& axes, double epsilon) {
  if (!square_may_overflow(x)) return unary("Sqrt", reduce("ReduceMean", x * x, axes, true) + epsilon);
  const Expr count = count_along(x, axes);
  const bool is_short = count.is_number() && count.number() <= 8192;
  const double headroom =
      is_short ? std::max(std::ceil(static_cast<double>(count.number()) / largest_squared), 1.0) : 1;
  const double root = std::sqrt(epsilon);
  const ValueRef typical = reduce(is_short ? "ReduceMean" : "ReduceMax", unary("Abs", x), axes, true);
  const ValueRef measure = typical + std::max(root, smallest_normal_half);
  const ValueRef scaled = promise(x * (1 / headroom) / measure, {-largest_squared, largest_squared});
  const ValueRef slack = promise(root / headroom / measure, {0, 1});
  return unary("Sqrt", reduce("ReduceMean", scaled * scaled, axes, true) + slack * slack) * headroom * measure;
}

}  // namespace onnxfit
