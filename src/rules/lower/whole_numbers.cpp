// Rounding, division with a remainder, and bits.
#include <bit>
#include <cmath>

#include "rules/lower/layers.hpp"
#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

ValueRefs ceil_by_floor(const Node& node, Builder& b) {
  return {-unary(node.is("Ceil") ? "Floor" : "Ceil", -b.input(0))};
}

/// x - Floor(x), for a float past FP16's whole numbers. Adding 3072 to its 4096th part rounds that to a 4096th, and
/// what this changes gives the fraction away. In FP16 every step ends in a whole number, so the fraction is 0.
ValueRef fraction_past_half(ValueRef x) {
  x = clip(x, -0x1p22, 0x1p22);
  // The Abs keeps compilers from cancelling the two constants.
  const ValueRef sum = x * 0x1p-12 + 3072, nearest = (unary("Abs", -sum) - 3072) * 0x1p12;
  const ValueRef error = clip(x - nearest, -1, 1);
  return error + step(-error, 0x1p-14) - unary("Relu", error * 2 - 1);
}

// A binary search: from the lowest possible result, add each power of two that does not overshoot.
// Floats beyond the searched span get back what Clip took from them.
ValueRefs floor_by_steps(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  const Range range = x.range();
  if (range.whole) return {x};
  const double limit = b.options().exact_in(x.type()).high;
  const double high = std::clamp(std::floor(range.high), -limit, limit - 1);
  double low = std::clamp(std::floor(range.low), -limit, high);
  const double span = std::bit_ceil(static_cast<uint64_t>(high - low + 1));
  low = std::min(low, limit - span);
  const bool is_inside = range.low >= -limit && range.high <= limit - 1;
  const ValueRef inside = is_inside ? x : clip(x, -limit, limit - 1);
  // Only just below 0 are floats dense enough to need a long step, so those move to -0.5 first.
  const ValueRef coarse = range.low < 0 ? inside - step(-inside) * clip(inside + 0.5, 0, 0.5) : inside;
  ValueRef found = b.scalar(x.type(), low);
  for (auto power = static_cast<int64_t>(span / 2); power >= 1; power /= 2) {
    const ValueRef candidate = found + power;
    found = promise(candidate - step(candidate - coarse, 0x1p-24) * power, {low, low + span - 1, true});
  }
  found = expand(found, x.shape());
  if (!is_inside) {
    const ValueRef beyond = x - inside;
    found = found + (limit < Range::exact_in(x.type()).high ? beyond - fraction_past_half(beyond) : beyond);
  }
  return {promise(found, {std::floor(range.low), std::floor(range.high), true})};
}

// Halves go to the even neighbour.
ValueRefs round_by_floor(const Node&, Builder& b) {
  const ValueRef x = b.input(0), below = unary("Floor", x), fraction = x - below;
  const ValueRef is_odd = promise(below - unary("Floor", below * 0.5) * 2, {0, 1, true});
  const ValueRef goes_up = greater(fraction, 0.5) | (equal(fraction, 0.5) & greater(is_odd, 0.5));
  return {promise(below + as_number(goes_up, x.type()), b.result().range())};
}

/// 1 or -1, for a value whose sign is not known.
ValueRef direction_of(ValueRef x) { return promise(1 - as_number(less(x, 0), x.type()) * 2, {-1, 1, true}); }

ValueRef magnitude_of(ValueRef x) {
  return x.range().low >= 0 ? x : promise(unary("Abs", x), {0, x.range().magnitude(), x.range().whole});
}

/// `magnitude` with the sign of `x`.
ValueRef signed_like(ValueRef magnitude, ValueRef x) {
  return x.range().low >= 0 ? magnitude : magnitude * direction_of(x);
}

// For targets that round a negative quotient down, where ONNX rounds it towards zero.
ValueRefs integer_div_on_magnitudes(const Node&, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(is_integer(x.type()) && (x.range().low < 0 || y.range().low < 0), "needs integers that may be negative");
  // The lowest integer has no magnitude, so a negative x is first moved up by |y|, and that step counted back.
  const ValueRef divisor = magnitude_of(y);
  if (x.range().low > Range::of(x.type()).low) return {signed_like(signed_like(magnitude_of(x) / divisor, x), y)};
  const ValueRef is_far = as_number(~less(-divisor, x), x.type());
  const ValueRef near = promise(x + is_far * divisor, {x.range().low + 1, std::max(x.range().high, 0.0), true});
  return {promise(signed_like(signed_like(magnitude_of(near) / divisor, near) - is_far, y), b.result().range())};
}

// A device may divide by multiplying with a rounded reciprocal, so the quotient is checked against its remainder.
ValueRefs integer_div_in_floats(const Node&, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(is_integer(x.type()), "needs integers");
  const double most = x.range().magnitude();
  require(holds_exactly(b, Type::f32, {0, most + y.range().magnitude(), true}),
          "the device's floats would round these integers");
  const ValueRef left = carry(x, Type::f32), right = carry(y, Type::f32);
  const ValueRef dividend = magnitude_of(left),
                 divisor = promise(magnitude_of(right), {1, y.range().magnitude(), true});
  const ValueRef guess = unary("Floor", dividend / divisor), rest = dividend - guess * divisor;
  const ValueRef quotient = promise(guess + clip(rest - divisor + 1, 0, 1) + clip(rest, -1, 0), {0, most, true});
  return {carry(promise(signed_like(signed_like(quotient, left), right), b.result().range()), x.type())};
}

// Division truncates, so x - (x / y) y has the sign of x. Without fmod the result has that of y, which adding y gives.
ValueRefs integer_mod_by_div(const Node& node, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(is_integer(x.type()), "needs integers");
  const Range up_to_x = x.range().join({0, 0, true});
  const double most = y.range().magnitude() - 1;
  const Range around_zero{-most, most, true};
  const ValueRef quotient = promise(x / y, {-up_to_x.magnitude(), up_to_x.magnitude(), true});
  const ValueRef rest = promise(x - promise(quotient * y, up_to_x), up_to_x.meet(around_zero));
  if (node.attr<int64_t>("fmod") != 0 || (x.range().low >= 0 && y.range().low >= 0)) return {rest};
  const ValueRef is_opposite =
      y.range().low >= 0 ? less(rest, 0) : (less(rest, 0) & greater(y, 0)) | (greater(rest, 0) & less(y, 0));
  return {promise(rest + as_number(is_opposite, x.type()) * y, y.range().join({0, 0, true}).meet(around_zero))};
}

/// The largest quotient whose product with `divisor` is exact, or off by less than a thousandth of the divisor.
double largest_quotient(ValueRef divisor) {
  const double digits = Range::exact_in(divisor.type()).high, always = digits / 4096;
  if (!is_uniform(divisor) || !std::isnormal(divisor.number())) return always;
  int exponent = 0;
  const auto mantissa = static_cast<uint64_t>(std::frexp(std::abs(divisor.number()), &exponent) * digits);
  return std::max(always, digits / static_cast<double>(mantissa >> std::countr_zero(mantissa)) - 1);
}

// Where the quotient was rounded up to a whole number, the remainder comes out just below 0.
ValueRefs float_mod_roughly(const Node&, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(is_float(x.type()), "needs floats");
  const ValueRef dividend = magnitude_of(x), divisor = clip(magnitude_of(y), 0, largest_of(y.type()));
  const ValueRef rest = dividend - unary("Floor", dividend / divisor) * divisor;
  return {signed_like(rest + as_number(less(rest, 0), x.type()) * divisor, x)};
}

ValueRefs float_mod_by_floor(const Node& node, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(is_float(x.type()), "needs floats");
  require(x.range().magnitude() / magnitude_of(y).range().low <= largest_quotient(y),
          "its quotient may be too large for a float to give the remainder");
  return float_mod_roughly(node, b);
}

// For a target whose Mod gives the sign of the divisor.
ValueRefs float_mod_of_magnitudes(const Node& node, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  only_if(is_float(x.type()) && std::min(x.range().low, y.range().low) < 0);
  return {signed_like(b.repeat(node, {magnitude_of(x), magnitude_of(y)})[0], x)};
}

// As one casts out nines: each digit of x in base 1024 counts with the remainder of its place value. Their sum has the
// remainder of x, is exact, and is small.   2,000,000.5 = 1 * 1024^2 + 929 * 1024 + 128.5   ->   1 + 929 + 128.5
// mod 1.5
ValueRefs float_mod_by_digits(const Node& node, Builder& b) {
  constexpr double base = 1024;
  constexpr int64_t digits = 13;
  const auto [x, y] = b.inputs<2>();
  only_if(x.type() == Type::f32 && is_scalar_beside(y, x) && std::isnormal(y.number()));
  const double divisor = std::abs(y.number()), largest_sum = base + digits * base * divisor;
  only_if(x.range().magnitude() > 2 * largest_sum);
  // Every term is a multiple of this, and a float holds 2^24 of them.
  const double step = std::exp2(std::ceil(std::log2(largest_sum)) - 24);
  require(step <= 1 && std::fmod(divisor, step) == 0, "its divisor has too many digits");
  std::vector<double> shifts, remainders;
  for (int place = 1; place < digits; ++place) {
    shifts.push_back(std::pow(base, -place));
    remainders.push_back(std::fmod(std::pow(base, place), divisor));
  }
  const auto lowest_digit = [&](ValueRef number) { return number - unary("Floor", number * (1 / base)) * base; };
  const ValueRef magnitude = magnitude_of(x), column = reshape(magnitude, {x.shape().count(), 1});
  const ValueRef upper = lowest_digit(unary("Floor", column * reals(x, {1, digits - 1}, shifts)));
  const ValueRef sum = reshape(reduce("ReduceSum", upper * reals(x, {1, digits - 1}, remainders), {1}), x.shape());
  const ValueRef small = promise(sum + lowest_digit(magnitude), {0, largest_sum});
  return {signed_like(b.repeat(node, {small, y})[0], x)};
}

ValueRefs bitwise_not_as_sub(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  return {b.constant(Tensor::from_ints(x.type(), {}, {-1})) - x};
}

ValueRef powers_of_two(Builder& b, Type type, int64_t count) {
  Dims powers;
  for (int64_t i = 0; i < count; ++i) powers.push_back(static_cast<int64_t>(uint64_t{1} << i));
  return b.constant(Tensor::from_ints(type, {count}, powers));
}

// The bits are laid along a new last axis. A negative x is -1 - m for some m >= 0, and has the opposite bits of m.
ValueRefs bitwise_by_digits(const Node& node, Builder& b) {
  const Range both = b.input(0).range().join(b.input(1).range());
  const Type type = b.input(0).type();
  require(both.within(Range::of(Type::i32)), "needs values that fit int32");
  const int64_t count = std::max<int>(1, std::bit_width(static_cast<uint64_t>(std::max(both.high, -1 - both.low))));
  const Range bit{0, 1, true}, magnitudes{0, std::ldexp(1, count) - 1, true};
  const ValueRef powers = powers_of_two(b, Type::i32, count);
  const auto combine = [&](std::string_view op, ValueRef p, ValueRef q) {
    return promise(op == "BitwiseAnd" ? p * q : op == "BitwiseOr" ? p + q - p * q : (p - q) * (p - q), bit);
  };
  ValueRefs signs, digits;
  for (const ValueRef& operand : b.all_inputs()) {
    const ValueRef x = carry(operand, Type::i32);
    const ValueRef shifted = unsqueeze(both.low < 0 ? promise(maximum(x, mirrored(x)), magnitudes) : x, {-1}) / powers;
    digits.push_back(promise(shifted - promise(shifted / 2 * 2, magnitudes), bit));
    if (both.low >= 0) continue;
    signs.push_back(as_number(less(x, 0), Type::i32));
    digits.back() = combine("BitwiseXor", digits.back(), unsqueeze(signs.back(), {-1}));
  }
  const ValueRef sum = promise(reduce("ReduceSum", combine(node.op, digits[0], digits[1]) * powers, {-1}), magnitudes);
  return {carry(signs.empty() ? sum : sum + combine(node.op, signs[0], signs[1]) * -std::ldexp(1, count), type)};
}

ValueRefs shift_as_arithmetic(const Node& node, Builder& b) {
  const auto [x, amount] = b.inputs<2>();
  require(amount.range().high < bits_of(x.type()), "the shift could be as wide as the type");
  const ValueRef factor = gather(powers_of_two(b, x.type(), bits_of(x.type())), cast(amount, Type::i32));
  return {node.attr<std::string>("direction") == "LEFT" ? x * factor : x / factor};
}

}  // namespace

Rules whole_number_rules() {
  return {
      {"ceil-by-floor", {"Ceil", "Floor"}, exact, "the other of Floor and Ceil, on the negative", ceil_by_floor},
      {"floor-by-steps", {"Floor"}, rounding, "a binary search made of Sub, Mul and Clip", floor_by_steps},
      {"round-by-floor", {"Round"}, exact, "Floor, and a step that sends halves to even", round_by_floor},
      {"integer-div-on-magnitudes",
       {"Div"},
       exact,
       "Div of the magnitudes, with the sign put back",
       integer_div_on_magnitudes},
      {"integer-div-in-floats",
       {"Div"},
       exact,
       "Div and Floor on floats, corrected by the remainder",
       integer_div_in_floats},
      {"integer-mod-by-div", {"Mod"}, exact, "Div, Mul and Sub", integer_mod_by_div},
      {"float-mod-by-floor", {"Mod"}, conditional, "Div, Floor, Mul and Sub", float_mod_by_floor},
      {"float-mod-of-magnitudes",
       {"Mod"},
       exact,
       "the Mod of the magnitudes, with the sign of the dividend",
       float_mod_of_magnitudes},
      {"float-mod-by-digits", {"Mod"}, conditional, "the Mod of a weighted sum of its digits", float_mod_by_digits},
      {"float-mod-roughly",
       {"Mod"},
       approximate,
       "Div, Floor, Mul and Sub, wrong for large quotients",
       float_mod_roughly},
      {"bitwise-not-as-sub", {"BitwiseNot"}, exact, "Sub from a word of ones", bitwise_not_as_sub},
      {"bitwise-by-digits",
       {"BitwiseAnd", "BitwiseOr", "BitwiseXor"},
       exact,
       "arithmetic on binary digits",
       bitwise_by_digits},
      {"shift-as-arithmetic", {"BitShift"}, exact, "Mul or Div by a power of two", shift_as_arithmetic},
  };
}

}  // namespace onnxfit
