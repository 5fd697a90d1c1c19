// Basic arithmetic on floats and integers, as other arithmetic.
#include <cmath>

#include "rules/lower/numerics.hpp"
#include "rules/lower/special_values.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

ValueRefs neg_as_mul(const Node&, Builder& b) { return {b.input(0) * -1}; }

ValueRefs sub_as_add(const Node&, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(is_float(x.type()) || is_signed(x.type()), "needs a signed type");
  return {y * -1 + x};
}

ValueRefs abs_by_max(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  if (x.range().low >= 0) return {x};
  // The Neg of 0 is -0, whose reciprocal is -inf.
  return {promise(maximum(0 - x, x), b.result().range())};
}

ValueRefs abs_by_relu(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  return {promise(unary("Relu", x) + unary("Relu", -x), b.result().range())};
}

ValueRefs sign_by_comparisons(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  if (is_integer(x.type())) return {x.range().low < 0 ? clip(x, -1, 1) : minimum(x, 1)};
  const ValueRef sign = as_number(greater(x, 0), x.type()) - as_number(less(x, 0), x.type());
  return {may_be_nan(x) ? sign + clip(x, -1, 1) * 0 : sign};
}

ValueRefs reciprocal_as_div(const Node&, Builder& b) { return {1 / b.input(0)}; }

ValueRefs root_as_pow(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  if (node.is("Reciprocal")) return {binary("Pow", x, -1)};
  // The root of -inf is NaN, but its power is inf.
  return {binary("Pow", x.range().low == -infinity ? maximum(x, -1) : x, 0.5)};
}

/// The reciprocal of a constant, if no element of it loses digits on the device.
ValueRef reciprocal_of_constant(ValueRef constant) {
  require(is_float(constant.type()), "needs floats");
  const double limit = largest_finite(constant.builder(), constant.type()) / 4;
  for (const double value : constant.constant().doubles()) {
    require(std::abs(value) <= limit && std::abs(value) >= 1 / limit, "a constant has no reciprocal on the device");
  }
  return 1 / constant;
}

ValueRefs div_as_mul(const Node&, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  if (y.is_constant()) return {x * reciprocal_of_constant(y)};
  require(is_float(x.type()), "needs floats");
  only_if(!is_uniform(x) || x.number() != 1);
  require(!b.options().half_floats || y.range().low >= 1 / largest_half, "the reciprocal could overflow FP16");
  return {x * unary("Reciprocal", y)};
}

ValueRefs mul_as_div(const Node&, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(!b.result().range().whole, "whole numbers must stay exact");
  return {y.is_constant() ? x / reciprocal_of_constant(y) : y / reciprocal_of_constant(x)};
}

// Neighbours are paired, so that a long list gives a shallow tree.
ValueRef combine_in_pairs(std::string_view op, std::span<const ValueRef> operands) {
  if (operands.size() == 1) return operands[0];
  const size_t half = (operands.size() + 1) / 2;
  const ValueRef left = combine_in_pairs(op, operands.first(half));
  return binary(op, left, combine_in_pairs(op, operands.subspan(half)));
}

ValueRefs variadic_in_pairs(const Node& node, Builder& b) {
  ValueRefs operands = b.all_inputs();
  if (node.is("Min") || node.is("Max")) {
    only_if(operands.size() != 2);
    return {combine_in_pairs(node.op, operands)};
  }
  // Dividing first keeps the sum within the range of the operands.
  if (node.is("Mean") && operands.size() > 1) {
    for (ValueRef& operand : operands) operand = operand * (1.0 / operands.size());
  }
  return {combine_in_pairs("Add", operands)};
}

std::array<ValueRef, 2> two_operands(const Node& node, Builder& b) {
  require(node.inputs().size() == 2, "needs two operands");
  return b.inputs<2>();
}

// A bound that is left out is the largest finite number, so one that is to let an infinity pass has to be infinite.
ValueRefs extreme_as_clip(const Node& node, Builder& b) {
  auto [x, bound] = two_operands(node, b);
  if (!is_scalar_beside(bound, x)) std::swap(x, bound);
  require(is_scalar_beside(bound, x), "needs one operand to be a constant number");
  const ValueRef scalar = reshape(bound, Shape{});
  const double end = node.is("Max") ? x.range().high : x.range().low;
  const ValueRef open = std::isinf(end) ? b.scalar(x.type(), end) : ValueRef();
  return {node.is("Max") ? b.op("Clip", {x, scalar, open}) : b.op("Clip", {x, open, scalar})};
}

ValueRefs extreme_by_where(const Node& node, Builder& b) {
  const auto [x, y] = two_operands(node, b);
  return {promise(where(node.is("Max") ? less(y, x) : less(x, y), x, y), b.result().range())};
}

// Only for whole numbers: in floats, y + (x - y) is not x, and is nothing like it where y is a large fill value.
ValueRefs extreme_by_relu(const Node& node, Builder& b) {
  const auto [x, y] = two_operands(node, b);
  const Range both = x.range().join(y.range());
  require(holds_exactly(b, Type::f32, both.join({0, both.high - both.low, true})), "needs small whole numbers");
  const ValueRef left = carry(x, Type::f32), right = carry(y, Type::f32), excess = unary("Relu", left - right);
  return {carry(promise(node.is("Max") ? right + excess : left - excess, b.result().range().meet(both)), x.type())};
}

ValueRefs min_by_max(const Node& node, Builder& b) {
  const auto [x, y] = two_operands(node, b);
  return {mirrored(maximum(mirrored(x), mirrored(y)))};
}

ValueRefs clip_as_min_max(const Node&, Builder& b) {
  auto [x, low, high] = b.inputs<3>();
  // Compilers put Max and Min together again, and then object to crossed bounds. The upper one wins anyway.
  if (low && high && is_uniform(low) && is_uniform(high) && low.number() >= high.number())
    return {maximum(minimum(x, high), high)};
  const auto bounded = [&](std::string_view op, ValueRef bound, double open) {
    if (bound) return is_scalar_beside(bound, x) && bound.number() == open ? x : binary(op, x, bound);
    return b.input(0).range().contains(open) ? binary(op, x, std::copysign(largest_of(x.type()), open)) : x;
  };
  x = bounded("Max", low, -infinity);
  return {bounded("Min", high, infinity)};
}

/// What a Clip makes of the two ends of `given`. Where its bounds cross, the upper one wins.
Range clip_bounds(Builder& b, const Range& given) {
  const auto [x, low, high] = b.inputs<3>();
  const auto clipped = [&](double end) {
    return std::min(std::max(end, low ? low.number() : -infinity), high ? high.number() : infinity);
  };
  return {clipped(given.low), clipped(given.high), given.whole};
}

ValueRefs clip_with_plain_bounds(const Node&, Builder& b) {
  const auto [x, low, high] = b.inputs<3>();
  require(is_float(x.type()), "needs floats");
  if (!low && !high && x.range().magnitude() < infinity) return {x};
  const Range bounds = clip_bounds(b, {});
  if (bounds.low == bounds.high) return {clip(x, -1, 1) * 0 + bounds.high};
  only_if(!low || !high);
  // A bound that is left out means the largest finite number.
  const bool is_small = x.range().magnitude() <= largest_finite(b, x.type());
  const double largest = is_small ? largest_finite(b, x.type()) : largest_of(x.type());
  return {b.op("Clip", {x, low ? low : b.scalar(x.type(), std::min(-largest, bounds.high)),
                        high ? high : b.scalar(x.type(), std::max(largest, bounds.low))})};
}

ValueRefs integer_clip_in_floats(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  require(is_integer(x.type()), "needs integers");
  const Range bounds = clip_bounds(b, x.range());
  return {carry(clamped_as_float(x, bounds.low, bounds.high), x.type())};
}

ValueRefs cast_like_as_cast(const Node& node, Builder& b) {
  return {b.op("Cast", {b.input(0)}, node.attributes.with({{"to", number_of(b.input(1).type())}}))};
}

ValueRefs cast_to_bool_by_comparison(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  require(b.result().type() == Type::boolean && x.type() != Type::boolean && is_numeric(x.type()),
          "needs a cast of numbers to bool");
  return {x.range().low >= 0 && x.range().has_no_nan ? greater(x, 0) : ~equal(x, 0)};
}

ValueRefs cast_from_bool_by_where(const Node&, Builder& b) {
  const Type type = b.result().type();
  require(b.input(0).type() == Type::boolean && type != Type::boolean && is_numeric(type),
          "needs a cast of bools to numbers");
  return {where(b.input(0), b.scalar(type, 1), 0)};
}

// For a target that rounds, or that keeps integers in floats.
ValueRefs cast_after_truncating(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  const Type type = b.result().type();
  require(is_float(x.type()) && is_integer(type) && !x.range().whole, "needs a cast of fractions to integers");
  const ValueRef whole = truncate(x);
  return {holds_exactly(b, x.type(), whole.range()) ? carry(whole, type) : cast(whole, type)};
}

template <Type Middle>
ValueRefs cast_through(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  const Type type = b.result().type();
  require(x.type() != Middle && type != Middle && is_numeric(x.type()) && is_numeric(type), "there is no type between");
  if (holds_exactly(b, Middle, x.range()) || (Middle == Type::f32 && is_float(x.type()) && bits_of(x.type()) < 32)) {
    return {cast(cast(x, Middle), type)};
  }
  require(is_integer(Middle) && is_float(x.type()) && is_integer(type) && b.result().range().within(Range::of(Middle)),
          "the type between would change the values");
  return {cast(promise(cast(x, Middle), b.result().range()), type)};
}

}  // namespace

Rules arithmetic_rules() {
  const std::vector<std::string_view> extremes{"Min", "Max"};
  return {
      {"neg-as-mul", {"Neg"}, exact, "Mul by -1", neg_as_mul},
      {"sub-as-add", {"Sub"}, exact, "Mul by -1 and Add", sub_as_add},
      {"abs-by-max", {"Abs"}, exact, "Max of the value and its negative", abs_by_max},
      {"abs-by-relu", {"Abs"}, exact, "a sum of two Relus", abs_by_relu},
      {"sign-by-comparisons", {"Sign"}, exact, "comparisons with 0", sign_by_comparisons},
      {"reciprocal-as-div", {"Reciprocal"}, exact, "1 divided by the value", reciprocal_as_div},
      {"root-as-pow", {"Sqrt", "Reciprocal"}, rounding, "Pow with a constant exponent", root_as_pow},
      {"div-as-mul", {"Div"}, rounding, "Mul by the reciprocal", div_as_mul},
      {"mul-as-div", {"Mul"}, rounding, "Div by the constant's reciprocal", mul_as_div},
      {"variadic-in-pairs", {"Sum", "Mean", "Min", "Max"}, rounding, "operators of two operands", variadic_in_pairs},
      {"extreme-as-clip", extremes, exact, "Clip with one bound", extreme_as_clip},
      {"extreme-by-where", extremes, exact, "a comparison and Where", extreme_by_where},
      {"extreme-by-relu", extremes, exact, "Relu of the difference", extreme_by_relu},
      {"min-by-max", {"Min"}, exact, "Max of the negatives", min_by_max},
      {"clip-as-min-max", {"Clip"}, exact, "Max and Min", clip_as_min_max},
      {"clip-with-plain-bounds", {"Clip"}, exact, "Clip with two bounds, in order", clip_with_plain_bounds},
      {"integer-clip-in-floats", {"Clip"}, exact, "Clip on floats", integer_clip_in_floats},
      {"cast-like-as-cast", {"CastLike"}, exact, "Cast", cast_like_as_cast},
      {"cast-to-bool-by-comparison", {"Cast"}, exact, "a comparison with 0", cast_to_bool_by_comparison},
      {"cast-from-bool-by-where", {"Cast"}, exact, "Where between 1 and 0", cast_from_bool_by_where},
      {"cast-after-truncating", {"Cast"}, exact, "Floor, then a cast of whole numbers", cast_after_truncating},
      {"cast-through-int32", {"Cast"}, exact, "two casts, through int32", cast_through<Type::i32>},
      {"cast-through-float", {"Cast"}, exact, "two casts, through float", cast_through<Type::f32>},
  };
}

}  // namespace onnxfit
