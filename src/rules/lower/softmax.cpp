// Softmax, LogSoftmax and Hardmax, and Gelu.
#include <numbers>

#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

int64_t axis_of(const Node& node, ValueRef x) { return x.axis(node.attr<int64_t>("axis")); }
ValueRef along(const Node& node, ValueRef x, int64_t axis) { return x.builder().op(node.op, {x}, {{"axis", axis}}); }

// Before opset 13 these operators saw a matrix: x[2,3,4] on axis 1 has 2 rows of 12.
ValueRefs flat_softmax_on_matrix(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t axis = axis_of(node, x);
  const ValueRef matrix = reshape(x, {x.shape().part(0, axis).count(), x.shape().part(axis, x.rank()).count()});
  const std::string op = node.op.substr(std::string_view("Flat").size());
  return {reshape(b.op(op, {matrix}, {{"axis", 1}}), x.shape())};
}

ValueRefs softmax_on_last_axis(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t axis = axis_of(node, x);
  only_if(axis != x.rank() - 1);
  return {move_axis(along(node, move_axis(x, axis, -1), -1), -1, axis)};
}

ValueRefs softmax_on_matrix(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t axis = axis_of(node, x);
  only_if(x.rank() != 2 || axis != 1);
  const ValueRef moved = move_axis(x, axis, -1);
  const ValueRef matrix = reshape(moved, {moved.shape().part(0, x.rank() - 1).count(), x.size(axis)});
  return {move_axis(reshape(along(node, matrix, 1), moved.shape()), -1, axis)};
}

ValueRefs softmax_on_channels(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t axis = axis_of(node, x);
  only_if(x.rank() != 4 || axis != 1);
  const Shape image{x.shape().part(0, axis).count(), x.size(axis), x.shape().part(axis + 1, x.rank()).count(), 1};
  return {reshape(along(node, reshape(x, image), 1), x.shape())};
}

ValueRefs softmax_as_arithmetic(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const Dims axes{axis_of(node, x)};
  const Expr count = x.size(axes[0]);
  require(!b.options().half_floats || count.high() <= largest_half, "its sum may overflow FP16");
  const ValueRef shifted = promise(x - reduce("ReduceMax", x, axes, true), {-infinity, 0});
  const ValueRef powers = unary("Exp", shifted);
  const ValueRef sum = promise(reduce("ReduceSum", powers, axes, true), {1, static_cast<double>(count.high())});
  return {node.op == "Softmax" ? powers / sum : shifted - unary("Log", sum)};
}

// The largest probability is at least 1/n, so its logarithm is accurate; the others differ from it as x does.
ValueRefs log_softmax_as_softmax(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const Dims axes{axis_of(node, x)};
  const ValueRef likeliest = reduce("ReduceMax", b.op("Softmax", {x}, {{"axis", axes[0]}}), axes, true);
  const Range range{0.99 / static_cast<double>(x.size(axes[0]).high()), 1};
  return {x - reduce("ReduceMax", x, axes, true) + unary("Log", promise(likeliest, range))};
}

ValueRefs hardmax_as_argmax(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t axis = axis_of(node, x);
  // ArgMax needs an element, and an added one that is last and lowest wins only if there is no other.
  const ValueRef rivals = x.size(axis).low() > 0 ? x : pad_axis(x, axis, 0, 1, -infinity);
  const ValueRef first = b.op("ArgMax", {rivals}, {{"axis", axis}});
  return {cast(equal(first, along_axis(b.iota(Type::i64, x.size(axis)), axis, x.rank())), x.type())};
}

/// factor * sqrt(2 / pi) * (x + 0.044715 x^3). What it goes into is flat long before the cube overflows FP16.
ValueRef gelu_cubic(ValueRef x, double factor) {
  const bool is_half = x.builder().options().half_floats || x.type() == Type::f16;
  if (is_half && x.range().magnitude() > 10) x = clip(x, -10, 10);
  const double slope = factor * std::sqrt(2 / std::numbers::pi);
  return x * (x * x * (0.044715 * slope) + slope);
}

// Compilers recognise these orders as a Gelu. The half comes before x, since twice x may overflow.
ValueRefs gelu_as_formula(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  if (node.attr<std::string>("approximate") == "tanh") return {x * (unary("Tanh", gelu_cubic(x, 1)) * 0.5 + 0.5)};
  return {x * ((unary("Erf", x / std::numbers::sqrt2) + 1) * 0.5)};
}

// (1 + tanh(u)) / 2 = sigmoid(2 u)
ValueRefs gelu_by_sigmoid(const Node& node, Builder& b) {
  only_if(node.attr<std::string>("approximate") == "tanh");
  return {b.input(0) * unary("Sigmoid", gelu_cubic(b.input(0), 2))};
}

}  // namespace

Rules softmax_rules() {
  using enum Exactness;
  const std::vector<std::string_view> family{"Softmax", "LogSoftmax", "Hardmax"};
  return {
      {"flat-softmax-on-matrix",
       {"onnxfit.FlatSoftmax", "onnxfit.FlatLogSoftmax", "onnxfit.FlatHardmax"},
       rounding,
       "one on the rows of a matrix",
       flat_softmax_on_matrix},
      {"softmax-on-last-axis", family, rounding, "one on the last axis, between Transposes", softmax_on_last_axis},
      {"softmax-on-matrix", family, rounding, "one on the rows of a matrix", softmax_on_matrix},
      {"softmax-on-channels", family, rounding, "one on the channels of an image", softmax_on_channels},
      {"softmax-as-arithmetic",
       {"Softmax", "LogSoftmax"},
       rounding,
       "ReduceMax, Exp and ReduceSum",
       softmax_as_arithmetic},
      {"log-softmax-as-softmax",
       {"LogSoftmax"},
       rounding,
       "a Softmax, and the Log of its largest value",
       log_softmax_as_softmax},
      {"hardmax-as-argmax", {"Hardmax"}, exact, "an ArgMax compared with each position", hardmax_as_argmax},
      {"gelu-as-formula", {"Gelu"}, rounding, "its formula, with Erf or Tanh", gelu_as_formula},
      {"gelu-by-sigmoid", {"Gelu"}, rounding, "its formula, with Sigmoid in place of Tanh", gelu_by_sigmoid},
  };
}

}  // namespace onnxfit
