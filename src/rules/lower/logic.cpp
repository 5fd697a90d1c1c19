// Comparisons, logic and Where: as one another, and as arithmetic on 0 and 1.
#include <cmath>

#include "rules/lower/numerics.hpp"
#include "rules/lower/special_values.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

/// Every ordering comparison is `low < high` or `low <= high`.
struct Ordering {
  ValueRef low, high;
  bool is_strict;
};

Ordering ordering_of(const Node& node, Builder& b) {
  const auto [first, second] = b.inputs<2>();
  const bool is_strict = !node.op.ends_with("OrEqual");
  return node.op.starts_with("Less") ? Ordering{first, second, is_strict} : Ordering{second, first, is_strict};
}

/// Takes the operator that has its operands the other way round.
ValueRefs comparison_swapped(const Node& node, Builder& b) {
  const std::string suffix = node.op.ends_with("OrEqual") ? "OrEqual" : "";
  return {binary((node.op.starts_with("Less") ? "Greater" : "Less") + suffix, b.input(1), b.input(0))};
}

ValueRefs comparison_as_two(const Node& node, Builder& b) {
  const auto [low, high, is_strict] = ordering_of(node, b);
  return {less(low, high) | equal(low, high)};
}

/// `truth`, but false where `x` or `y` is NaN.
ValueRef unless_nan(ValueRef truth, ValueRef x, ValueRef y) {
  for (const ValueRef operand : {x, y}) {
    if (may_be_nan(operand)) truth = truth & greater(unary("Abs", operand), -1);
  }
  return truth;
}

// a <= b is not (b < a), unless one is NaN.
ValueRefs comparison_negated(const Node& node, Builder& b) {
  const auto [low, high, is_strict] = ordering_of(node, b);
  return {unless_nan(~less(high, low), low, high)};
}

// No difference is formed, so nothing overflows.
ValueRefs comparison_by_max(const Node& node, Builder& b) {
  const auto [low, high, is_strict] = ordering_of(node, b);
  require(is_integer(low.type()), "needs integers");
  const ValueRef larger = maximum(low, high);
  return {is_strict ? ~equal(larger, low) : equal(larger, high)};
}

ValueRefs equal_by_order(const Node&, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  if (x.type() == Type::boolean) return {~binary("Xor", x, y)};
  return {unless_nan(as_flag(1 - as_number(less(x, y)) - as_number(less(y, x))), x, y)};
}

/// A float that is above 0, below 0 or 0 as `x - y` is, and for integers is whole.
ValueRef signed_gap(ValueRef x, ValueRef y, bool may_wrap) {
  Builder& b = x.builder();
  if (is_float(x.type())) {
    if (is_scalar_beside(y, x) && y.number() == 0) return x;
    return x - y;
  }
  require(is_integer(x.type()), "needs numbers");
  const Range left = x.range(), right = y.range();
  const Range gap{left.low - right.high, left.high - right.low, true};
  if (holds_exactly(b, Type::f32, left.join(right).join(gap))) return carry(x, Type::f32) - carry(y, Type::f32);

  // One side is small, so the other matters only up to just outside its range.
  const auto is_small = [&](const Range& range) {
    return holds_exactly(b, Type::f32, {range.low - 1, range.high + 1, true}) &&
           holds_exactly(b, Type::f32, {0, range.high - range.low + 1, true});
  };
  if (is_small(right)) return clamped_as_float(x, right.low - 1, right.high + 1) - carry(y, Type::f32);
  if (is_small(left)) return carry(x, Type::f32) - clamped_as_float(y, left.low - 1, left.high + 1);
  require(may_wrap || gap.within(Range::of(x.type())), "the difference of its operands could overflow");
  return clamped_as_float(x - y, -1, 1);
}

/// A bound on how close unequal floats can be, which is their spacing where one of them is known to stay away from 0.
double least_gap(const Range& x, const Range& y) { return std::max({x.low, -x.high, y.low, -y.high, 0.0}) * 0x1p-25; }

// The gap between two equal infinities is NaN, which like any NaN counts as no gap.
ValueRefs comparison_by_steps(const Node& node, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  const auto is_positive = [least = least_gap(x.range(), y.range())](ValueRef gap) {
    return step(may_be_nan(gap) ? positive_part(gap) : gap, std::max(least, gap.range().low));
  };
  ValueRef fails;
  if (node.is("Equal")) {
    const ValueRef gap = signed_gap(x, y, true);
    fails = is_positive(unary("Abs", gap.range().whole ? promise(clip(gap, -1, 1), {-1, 1, true}) : gap));
  } else {
    const auto [low, high, is_strict] = ordering_of(node, b);
    if (is_strict) return {as_flag(is_positive(signed_gap(high, low, false)))};
    fails = is_positive(signed_gap(low, high, false));
  }
  const ValueRef is_ordered = are_numbers({x, y});
  return {as_flag(is_ordered ? is_ordered - fails : 1 - fails)};
}

ValueRefs integer_comparison_in_floats(const Node& node, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(is_integer(x.type()), "needs integers");
  return {binary(node.op, signed_gap(x, y, node.is("Equal")), 0)};
}

ValueRef logic_on_numbers(const Node& node, Builder& b, Type type) {
  const ValueRef p = as_number(b.input(0), type);
  if (node.is("Not")) return 1 - p;
  const ValueRef q = as_number(b.input(1), type);
  if (node.is("And")) return p * q;
  if (node.is("Or")) return p + q - p * q;
  const ValueRef gap = p - q;
  return node.is("Xor") ? gap * gap : 1 - gap * gap;
}

ValueRefs logic_as_arithmetic(const Node& node, Builder& b) {
  require(b.input(0).type() == Type::boolean, "needs bools");
  return {as_flag(logic_on_numbers(node, b, Type::f32))};
}

ValueRefs logic_by_comparison(const Node& node, Builder& b) {
  return {greater(logic_on_numbers(node, b, Type::f32), 0.5)};
}

ValueRefs logic_by_and_not(const Node& node, Builder& b) {
  const auto [p, q] = b.inputs<2>();
  const ValueRef either = ~(~p & ~q);
  return {node.is("Or") ? either : either & ~(p & q)};
}

// c a + (1 - c) b has the very bits of the chosen operand, which b + c (a - b) does not.
ValueRefs where_as_arithmetic(const Node&, Builder& b) {
  const auto [condition, yes, no] = b.inputs<3>();
  if (yes.type() == Type::boolean) return {(condition & yes) | (~condition & no)};
  const auto is_zero = [](ValueRef x) { return is_uniform(x) && x.number() == 0; };
  const ValueRef chosen = as_number(condition, yes.type());
  const ValueRef sum = is_zero(no)    ? masked(chosen, yes)
                       : is_zero(yes) ? masked(1 - chosen, no)
                                      : masked(chosen, yes) + masked(1 - chosen, no);
  return {expand(promise(sum, yes.range().join(no.range())), b.result().shape())};
}

ValueRefs is_nan_by_equal(const Node&, Builder& b) { return {~equal(b.input(0), b.input(0))}; }

ValueRefs is_inf_by_equal(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const bool above = node.attr<int64_t>("detect_positive") != 0, below = node.attr<int64_t>("detect_negative") != 0;
  if (!above && !below) return {b.full(Type::boolean, x.shape(), 0)};
  return {equal(above && below ? unary("Abs", x) : x, above ? infinity : -infinity)};
}

}  // namespace

Rules logic_rules() {
  const std::vector<std::string_view> orderings{"Less", "Greater", "LessOrEqual", "GreaterOrEqual"};
  const std::vector<std::string_view> comparisons{"Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"};
  const std::vector<std::string_view> inclusive{"LessOrEqual", "GreaterOrEqual"};
  return {
      {"comparison-swapped", orderings, exact, "the opposite comparison, operands swapped", comparison_swapped},
      {"comparison-as-two", inclusive, exact, "Less or Equal", comparison_as_two},
      {"comparison-negated", inclusive, exact, "Not of the strict comparison", comparison_negated},
      {"comparison-by-max", orderings, exact, "Max and Equal", comparison_by_max},
      {"comparison-by-steps", comparisons, exact, "a difference, sharpened to 0 or 1 by Mul and Clip",
       comparison_by_steps},
      {"integer-comparison-in-floats", comparisons, exact, "a comparison of floats", integer_comparison_in_floats},
      {"equal-by-order", {"Equal"}, exact, "neither less nor greater", equal_by_order},
      {"logic-as-arithmetic",
       {"And", "Or", "Xor", "Not", "Equal"},
       exact,
       "arithmetic on 0 and 1",
       logic_as_arithmetic},
      {"logic-by-comparison",
       {"And", "Or", "Xor", "Not"},
       exact,
       "arithmetic on 0 and 1, then Greater",
       logic_by_comparison},
      {"logic-by-and-not", {"Or", "Xor"}, exact, "And and Not", logic_by_and_not},
      {"where-as-arithmetic", {"Where"}, exact, "a sum of the operands times 0 or 1", where_as_arithmetic},
      {"is-nan-by-equal", {"IsNaN"}, exact, "a test that the value equals itself", is_nan_by_equal},
      {"is-inf-by-equal", {"IsInf"}, exact, "a comparison with infinity", is_inf_by_equal},
  };
}

}  // namespace onnxfit
