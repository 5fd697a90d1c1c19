#include "rules/lower/special_values.hpp"

#include <cmath>

#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

constexpr Range bit{0, 1, true, true};

/// Also of weights, which inference does not read.
Range range_of(ValueRef x) {
  Range range = x.is_constant() ? x.constant().range() : x.range();
  if (!range.is_finite() && !x.is_constant() && x.builder().options().takes_values_for_finite) {
    x.builder().assume(Assumption::finite_values);
    range = range.meet({-largest_of(x.type()), largest_of(x.type()), false, true});
  }
  return range;
}

/// Whether a tensor that is finite in the file holds numbers that the device does not: a large constant, or a fill of
/// about the lowest float.
bool is_infinite_on_device(ValueRef x) {
  constexpr double fill = 1e38;
  if (!is_float(x.type())) return false;
  const Range range = x.is_constant() ? range_of(x) : x.range();
  return range.magnitude() > largest_finite(x.builder(), x.type()) &&
         (x.is_constant() || (range.is_finite() && range.magnitude() > fill));
}

/// NaN where `flag` is -1, and 0 where it is 0.
ValueRef nan_where_negative(ValueRef flag) { return unary("Sqrt", flag); }

/// `number` where `chosen` is 1. No factor may be infinite on the device, as 0 times that is NaN.
ValueRef masked_number(ValueRef chosen, double number) {
  if (std::isnan(number)) return nan_where_negative(-chosen);
  if (std::isinf(number)) return (number > 0 ? chosen : -chosen) / (1 - chosen);
  if (std::abs(number) <= largest_finite(chosen.builder(), chosen.type())) return chosen * number;
  // Squares, since compilers multiply constant factors together.
  const int eighth = std::ilogb(number) / 8;
  ValueRef power = chosen * std::ldexp(1, eighth);
  for (int i = 0; i < 3; ++i) power = power * power;
  return power * std::ldexp(number, -8 * eighth);
}

}  // namespace

bool is_finite(ValueRef x) { return !is_float(x.type()) || range_of(x).is_finite(); }

bool may_be_nan(ValueRef x) { return is_float(x.type()) && !range_of(x).has_no_nan; }

ValueRef positive_part(ValueRef x) { return x.builder().op("ThresholdedRelu", {x}, {{"alpha", 0.0F}}); }

ValueRef without_nan(ValueRef x) {
  if (!may_be_nan(x)) return x;
  const Range range = x.range();
  if (range.low >= 0) return positive_part(x);
  return promise(positive_part(x) - positive_part(-x),
                 {range.low, std::max(range.high, 0.0), range.whole, /*has_no_nan=*/true});
}

ValueRef finite_or_zero(ValueRef x) { return is_finite(x) ? x : where(less(unary("Abs", x), infinity), x, 0); }

ValueRef are_numbers(const ValueRefs& operands) {
  ValueRef sum;
  for (const ValueRef& x : operands) {
    if (!may_be_nan(x)) continue;
    const ValueRef magnitude = x.range().low >= 0 ? x : unary("Abs", x);
    sum = sum ? sum + magnitude : magnitude;
  }
  return sum ? promise(clip(positive_part(sum + 1), 0, 1), bit) : sum;
}

// The product is right but for the NaN that 0 makes of an infinity or of NaN. So all NaN go, and the chosen come back.
ValueRef masked(ValueRef chosen, ValueRef value) {
  if (is_float(value.type()) && is_uniform(value)) return masked_number(chosen, value.number());
  const ValueRef product = chosen * value;
  if (is_finite(value) && !is_infinite_on_device(value)) return product;
  const ValueRef kept = positive_part(product) - positive_part(-product), is_number = are_numbers({value});
  return is_number ? kept + nan_where_negative((is_number - 1) * chosen) : kept;
}

// The finite elements are summed, and so are marks for +inf and for -inf. NaN gets both marks, since inf - inf is NaN.
ValueRef without_spreading(ValueRef x, const std::function<ValueRef(ValueRef)>& sum) {
  if (is_finite(x)) return sum(x);
  const Range range = range_of(x);
  const ValueRef zero_or_nan = x.builder().op("Sub", {x, x});
  const ValueRef is_special = promise(1 - positive_part(zero_or_nan + 1), bit);
  const auto infinite_unless = [&](ValueRef opposite) {
    constexpr double least_weight = 0x1p-30;
    const ValueRef weight = sum(promise(unary("Relu", is_special - positive_part(opposite)), bit));
    const ValueRef is_reached = step(weight.range().low >= 0 ? weight : unary("Abs", weight), least_weight);
    return weight / (1 - is_reached);
  };
  const ValueRef finite_or_nan = x + zero_or_nan;
  ValueRef result = sum(positive_part(finite_or_nan) - positive_part(-finite_or_nan));
  if (!range.has_no_nan || range.high == infinity) result = result + infinite_unless(-x);
  if (!range.has_no_nan || range.low == -infinity) result = result - infinite_unless(x);
  return result;
}

// No float is below -inf. But halved, the finite ones leave room for it to move up, and doubling brings it back:
//   -inf  lowest  1   ->   0.75 lowest  0.5 lowest  0.5,   all of which beat the lowest float.
std::optional<Keys> keys_with_room(ValueRef x, bool largest_wins) {
  const Builder& b = x.builder();
  const Type type = x.type();
  const double sign = largest_wins ? -1 : 1, edge = largest_wins ? x.range().low : x.range().high;
  const Range next{edge + sign, edge + sign, true};
  if (x.range().whole && holds_exactly(b, type, next) && next.within(Range::of(Type::i32))) {
    return Keys{x, edge + sign, 1, type};
  }
  if (!is_float(type)) return std::nullopt;
  if (std::abs(edge) < largest_finite(b, type) / 4)
    return Keys{x, edge + sign * std::max(1.0, std::abs(edge)), 1, type};
  const ValueRef wide = bits_of(type) < 32 ? cast(x, Type::f32) : x;
  const double largest = largest_of(wide.type());
  return Keys{clip(wide * 0.5, -0.75 * largest, 0.75 * largest), sign * largest, 2, type};
}

}  // namespace onnxfit
