// ReduceSum and its kin: as one another, over other axes, and as MatMul, pooling or elementwise operators.
#include <algorithm>

#include "ops/traits.hpp"
#include "rules/lower/numerics.hpp"
#include "rules/lower/special_values.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

Dims axes_of(const Node& node) {
  const std::optional<Dims> axes = reduced_axes(node);
  require(axes.has_value(), "needs constant axes");
  return *axes;
}

/// The node's result from a tensor that has its elements.
ValueRefs as_result(ValueRef x) { return {reshape(x, x.builder().result().shape())}; }

/// The same axes as the node, with or without keeping them as it does.
ValueRef reduce_alike(const Node& node, std::string_view op, ValueRef x) {
  return reduce(op, x, axes_of(node), node.attr<int64_t>("keepdims") != 0);
}

Expr reduced_count(const Node& node, ValueRef x) {
  Expr count = 1;
  for (const int64_t axis : axes_of(node)) count = count * x.size(axis);
  return count;
}

ValueRef size_as(Builder& b, const Expr& size, Type type) {
  return size.is_number() ? b.scalar(type, size.number()) : cast(reshape(b.sizes(Shape{size}), Shape{}), type);
}

ValueRefs reduction_by_sum(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const auto sum = [&](ValueRef terms) { return reduce_alike(node, "ReduceSum", terms); };
  if (node.is("ReduceL1")) return {sum(unary("Abs", x))};
  if (node.is("ReduceSumSquare")) return {sum(x * x)};
  require(is_float(x.type()), "needs floats");
  if (node.is("ReduceLogSum")) return {unary("Log", sum(x))};
  const double largest = largest_finite(b, x.type());
  const auto peak_of = [&](ValueRef values) { return reduce("ReduceMax", values, axes_of(node), true); };
  if (node.is("ReduceLogSumExp")) {
    // Taking off an infinite peak would give NaN.
    const ValueRef peak = finite_or_zero(peak_of(x));
    return {unary("Log", sum(unary("Exp", x - peak))) + as_result(peak)[0]};
  }
  if (largest > largest_half) return {unary("Sqrt", sum(x * x))};
  // The squares would overflow long before the norm does.
  const ValueRef scale = clip(peak_of(unary("Abs", x)), 0x1p-14, largest), scaled = x / scale;
  return {unary("Sqrt", sum(scaled * scaled)) * as_result(scale)[0]};
}

ValueRefs mean_by_sum(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  // The mean of nothing is 0, as in ONNX Runtime.
  const Expr count = max(reduced_count(node, x), 1);
  if (!is_float(x.type()) || largest_finite(b, x.type()) > largest_half) {
    return {reduce_alike(node, "ReduceSum", x) / size_as(b, count, x.type())};
  }
  // In FP16 the sum could overflow, so the terms are divided first.
  require(count.is_number() && count.number() <= 16384, "FP16 cannot divide by the number of its terms");
  return {reduce_alike(node, "ReduceSum", x * (1.0 / count.number()))};
}

ValueRefs sum_by_mean(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  require(is_float(x.type()) && !x.range().whole, "needs floats that are not counts");
  const Expr count = reduced_count(node, x);
  require(count.low() > 0 && count.high() <= largest_finite(b, x.type()),
          "the number of its terms could be 0 or overflow");
  return {reduce_alike(node, "ReduceMean", x) * size_as(b, count, x.type())};
}

ValueRefs reduce_min_by_max(const Node& node, Builder& b) {
  return {mirrored(reduce_alike(node, node.is("ReduceMin") ? "ReduceMax" : "ReduceMin", mirrored(b.input(0))))};
}

// "Any" is a sum above 0, and "all" is none of the opposite. Also for 0 and 1 held as numbers.
ValueRefs flags_by_sum(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  require(x.range().within({0, 1, true}), "needs values of 0 and 1");
  require(x.type() == Type::boolean || reduced_count(node, x).low() > 0, "it may reduce nothing");
  const Type type = counting_type(b, reduced_count(node, x).high());
  const ValueRef ones = carry(x, type);
  const auto any = [&](ValueRef flags) { return clip(reduce_alike(node, "ReduceSum", flags), 0, 1); };
  return {carry(promise(node.is("ReduceMax") ? any(ones) : 1 - any(1 - ones), {0, 1, true}), x.type())};
}

bool is_separable(const Node& node) {
  return node.is("ReduceSum") || node.is("ReduceMax") || node.is("ReduceMin") || node.is("ReduceProd") ||
         (node.is("ReduceMean") && is_float(node.input(0)->fact.type));
}

ValueRefs reduction_with_plain_axes(const Node& node, Builder& b) {
  const Dims axes = axes_of(node);
  if (axes.empty() && is_separable(node)) return {b.input(0)};
  require(!axes.empty(), "it reduces no axis");
  const bool is_plain = b.input(1) && b.input(1).ints() == axes && node.attr<int64_t>("noop_with_empty_axes") == 0;
  only_if(!is_plain || node.attr<int64_t>("keepdims") == 0);
  return as_result(reduce(node.op, b.input(0), axes, true));
}

ValueRefs reduction_axis_by_axis(const Node& node, Builder& b) {
  const Dims axes = axes_of(node);
  require(is_separable(node) && axes.size() > 1, "needs several axes that can be reduced in turn");
  ValueRef x = b.input(0);
  for (const int64_t axis : axes) x = reduce(node.op, x, {axis}, true);
  return as_result(x);
}

/// The data as [outer, reduced, inner]. It is transposed only if the reduced axes are not neighbours.
ValueRef gathered_axes(const Node& node, ValueRef x) {
  const Dims axes = axes_of(node);
  require(!axes.empty(), "it reduces no axis");
  const Shape& shape = x.shape();
  if (axes.back() - axes.front() + 1 == std::ssize(axes)) {
    return reshape(x, Shape{shape.part(0, axes.front()).count(), reduced_count(node, x),
                            shape.part(axes.back() + 1, x.rank()).count()});
  }
  Dims order = sequence(0, x.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return !std::ranges::contains(axes, axis); });
  return reshape(transpose(x, order), Shape{x.builder().result().shape().count(), reduced_count(node, x), 1});
}

/// The data as a matrix whose `axis` is the one to reduce.
ValueRef as_matrix(const Node& node, ValueRef x, int64_t axis) {
  ValueRef cube = gathered_axes(node, x);
  const Expr count = cube.size(1), rest = cube.size(0) * cube.size(2);
  if (cube.size(axis == 0 ? 0 : 2) != 1) cube = move_axis(cube, 1, axis == 0 ? 0 : 2);
  return reshape(cube, axis == 0 ? Shape{count, rest} : Shape{rest, count});
}

template <int64_t Axis>
ValueRefs reduction_of_matrix(const Node& node, Builder& b) {
  only_if(b.input(0).rank() != 2 || axes_of(node) != Dims{Axis});
  return as_result(reduce(node.op, as_matrix(node, b.input(0), Axis), {Axis}, true));
}

ValueRefs sum_by_matmul(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  require(is_float(x.type()), "needs floats");
  const ValueRef cube = gathered_axes(node, x);
  const int64_t count = cube.dim(1);
  const double weight = node.is("ReduceMean") ? 1.0 / count : 1;
  require(count > 0 && weight >= 4 / largest_finite(b, x.type()), "the device's floats cannot weigh that many terms");
  if (cube.size(2) != 1) return as_result(matmul(b.full(x.type(), Shape{1, count}, weight), cube));
  return as_result(matmul(squeeze(cube, {2}), b.full(x.type(), Shape{count, 1}, weight)));
}

// Pools of a few elements at a time, since accelerators limit a kernel's size. A maximum does not mind if the last
// window overlaps the one before; a mean needs windows that divide the axis.
ValueRefs reduction_by_pooling(const Node& node, Builder& b) {
  require(is_float(b.input(0).type()), "needs floats");
  const bool is_max = node.is("ReduceMax");
  require(!is_max || b.input(0).range().low > -infinity || is_finite(b.input(0)),
          "its operand may hold -inf, of which a pool may make the lowest float");
  // Of a pool's axes only the batch may be empty.
  const ValueRef rows = gathered_axes(node, b.input(0));
  ValueRef image = unsqueeze(rows, {rows.size(0).low() > 0 ? 0 : 1});
  require(image.size(3).low() > 0, "the axes after those that it reduces may be empty");
  require(image.dim(2) > 0, "it reduces nothing");
  while (image.dim(2) > 1) {
    const int64_t count = image.dim(2);
    int64_t window = std::min<int64_t>(count, 7);
    while (count % window != 0) --window;
    if (window == 1) {
      require(is_max, "its length has a large prime factor");
      window = 4;
      image = concat({image, slice(image, 2, 0, window - count % window)}, 2);
    }
    image = b.op(is_max ? "MaxPool" : "AveragePool", {image},
                 {{"kernel_shape", Dims{window, 1}}, {"strides", Dims{window, 1}}});
  }
  return as_result(promise(image, is_max ? b.input(0).range() : Range{}));
}

// Folds the second half onto the first until one element is left.
ValueRefs reduction_by_halving(const Node& node, Builder& b) {
  const bool is_extreme = node.is("ReduceMax") || node.is("ReduceMin");
  const std::string op = is_extreme ? node.op.substr(6) : node.is("ReduceSum") ? "Add" : "Mul";
  ValueRef x = b.input(0);
  require(x.type() != Type::boolean, "needs numbers");
  for (const int64_t axis : axes_of(node)) {
    require(x.dim(axis) > 0, "it reduces nothing");
    while (x.dim(axis) > 1) {
      const int64_t size = x.dim(axis), half = is_extreme ? (size + 1) / 2 : size / 2;
      const ValueRef folded = binary(op, slice(x, axis, 0, half), slice(x, axis, size - half, size));
      x = 2 * half < size ? concat({folded, slice(x, axis, half, half + 1)}, axis) : folded;
    }
  }
  return as_result(x);
}

}  // namespace

Rules reduction_rules() {
  const std::vector<std::string_view> compound{"ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum",
                                               "ReduceLogSumExp"};
  const std::vector<std::string_view> basic{"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"};
  std::vector<std::string_view> all = basic;
  all.insert(all.end(), compound.begin(), compound.end());
  return {
      {"reduction-by-sum", compound, rounding, "its formula with ReduceSum", reduction_by_sum},
      {"mean-by-sum", {"ReduceMean"}, rounding, "ReduceSum and a division", mean_by_sum},
      {"sum-by-mean", {"ReduceSum"}, rounding, "ReduceMean and Mul", sum_by_mean},
      {"reduce-min-by-max",
       {"ReduceMin", "ReduceMax"},
       exact,
       "the opposite extreme of the negatives",
       reduce_min_by_max},
      {"flags-by-sum", {"ReduceMin", "ReduceMax"}, exact, "a count, clipped to 1", flags_by_sum},
      {"reduction-with-plain-axes", all, exact, "the same with its axes listed and kept", reduction_with_plain_axes},
      {"reduction-axis-by-axis", basic, rounding, "one reduction for each axis", reduction_axis_by_axis},
      {"reduction-of-columns", basic, rounding, "the same over the first axis of a matrix", reduction_of_matrix<0>},
      {"reduction-of-rows", basic, rounding, "the same over the last axis of a matrix", reduction_of_matrix<1>},
      {"sum-by-matmul", {"ReduceSum", "ReduceMean"}, rounding, "MatMul with a constant vector", sum_by_matmul},
      {"reduction-by-pooling", {"ReduceMax", "ReduceMean"}, rounding, "a few small pools", reduction_by_pooling},
      {"reduction-by-halving",
       {"ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd"},
       rounding,
       "rounds of Slices, combined elementwise",
       reduction_by_halving},
  };
}

}  // namespace onnxfit
