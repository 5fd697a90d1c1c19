// Exponentials, logarithms, powers and trigonometry. Polynomials are minimax fits in a variable scaled to -1 .. 1, so
// that no coefficient is too small for FP16; each is within a few roundings of a float.
#include <cmath>
#include <numbers>

#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

using enum Exactness;
using std::numbers::pi;

/// The operand of a rule whose constants have only a float's digits.
ValueRef single_precision_input(Builder& b) {
  require(b.input(0).type() != Type::f64, "needs float, not double");
  return b.input(0);
}

// Takes off the nearest whole number of turns, which for a cosine is offset by a quarter. A turn is split into parts
// whose products with the count are exact, and a large angle first loses whole blocks of turns.
// Then sin(pi u) = u (1 - u^2) P(u^2).
ValueRefs sine_by_polynomial(const Node& node, Builder& b) {
  static constexpr std::array fit{3.1415916, -2.02607307, 0.523692783, -0.0742777839, 0.00586332856};
  constexpr double coarse_turn = 6.28125, fine_turn = 2029 * 0x1p-20, block = 2048;
  ValueRef x = single_precision_input(b), blocks;
  const double phase = node.is("Cos") ? 0.25 : 0;
  if (x.range().magnitude() > 2 * pi * 0x1p15) {
    blocks = unary("Floor", x * (0.5 / pi / block) + 0.5);
    x = clip(x - blocks * (coarse_turn * block) - blocks * (fine_turn * block), -pi * 2 * block, pi * 2 * block);
  }
  ValueRef angle;
  if (x.range().within({-pi - 2 * pi * phase, pi - 2 * pi * phase})) {
    angle = phase == 0 ? x : x + 2 * pi * phase;
  } else {
    const ValueRef rest = blocks ? blocks * ((2 * pi - coarse_turn - fine_turn) * block) : blocks;
    ValueRef turns = unary("Floor", (rest ? x - rest : x) * (0.5 / pi) + (0.5 + phase));
    if (phase != 0) turns = turns - phase;
    angle = x - turns * coarse_turn - turns * (2 * pi - coarse_turn);
    if (rest) angle = angle - rest;
  }
  const ValueRef u = clip(angle * (1 / pi), -1.25, 1.25), square = u * u;
  return {promise(u * (1 - square) * polynomial(square, fit), {-1.001, 1.001})};
}

ValueRefs tan_as_ratio(const Node&, Builder& b) { return {unary("Sin", b.input(0)) / unary("Cos", b.input(0))}; }

/// x as `top / bottom` with both within -1 .. 1, so that their squares cannot overflow.
struct Ratio {
  ValueRef top, bottom, hypotenuse;
};

Ratio bounded_ratio(ValueRef x) {
  const ValueRef top = clip(x, -1, 1), bottom = 1 / maximum(unary("Abs", x), 1);
  return {top, bottom, unary("Sqrt", top * top + bottom * bottom)};
}

// The tangent of half the angle lies within -1 .. 1.
ValueRefs atan_by_polynomial(const Node&, Builder& b) {
  static constexpr std::array fit{0.999999901,  -0.33331992,   0.199697455, -0.140196248,
                                  0.0991474573, -0.0594936516, 0.024258131, -0.004695041};
  const ValueRef x = single_precision_input(b);
  if (x.range().magnitude() <= 1) return {x * polynomial(x * x, fit)};
  const auto [top, bottom, hypotenuse] = bounded_ratio(x);
  const ValueRef half = top / (bottom + hypotenuse);
  return {half * polynomial(half * half, fit) * 2};
}

ValueRefs asin_by_atan(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const ValueRef half = promise(x / (unary("Sqrt", (1 - x) * (1 + x)) + 1), {-1, 1});
  const ValueRef angle = unary("Atan", half) * 2;
  return {node.is("Asin") ? angle : pi / 2 - angle};
}

// Halving inside the exponent keeps the terms from overflowing before the result does. Near 0 their difference would
// lose its digits, so sinh(x) = tanh(x) cosh(x).
ValueRefs hyperbolic_by_exp(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const ValueRef rising = unary("Exp", x - std::numbers::ln2), falling = unary("Exp", -std::numbers::ln2 - x);
  return {node.is("Sinh") ? (rising + falling) * unary("Tanh", x) : rising + falling};
}

ValueRefs inverse_hyperbolic_by_log(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  if (node.is("Atanh")) return {unary("Log", (1 + x) / (1 - x)) * 0.5};
  if (node.is("Acosh")) return {unary("Log", unary("Sqrt", (x + 1) * 0.5) + unary("Sqrt", (x - 1) * 0.5)) * 2};
  const auto [top, bottom, hypotenuse] = bounded_ratio(x);
  return {unary("Sign", x) * (unary("Log", unary("Abs", top) + hypotenuse) - unary("Log", bottom))};
}

ValueRefs tanh_by_sigmoid(const Node&, Builder& b) {
  return {promise(unary("Sigmoid", clip(b.input(0), -20, 20) * 2) * 2 - 1, {-1, 1})};
}

ValueRefs sigmoid_by_tanh(const Node&, Builder& b) { return {unary("Tanh", b.input(0) * 0.5) * 0.5 + 0.5}; }

// erf(4 u) = tanh(u P(u^2)), and is 1 to a float's precision from 4 on.
ValueRefs erf_by_tanh(const Node&, Builder& b) {
  static constexpr std::array fit{4.51351882, 6.57699084,  -0.188810269, -10.2517662,
                                  23.5174427, -25.1052385, 10.666982};
  const ValueRef u = clip(single_precision_input(b), -4, 4) * 0.25;
  return {unary("Tanh", u * polynomial(u * u, fit))};
}

ValueRef whole_power(ValueRef x, int64_t exponent) {
  if (exponent == 1) return x;
  const ValueRef half = whole_power(x, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * x;
}

// exp(x) = sigmoid(x) / sigmoid(-x). A sigmoid's tail has few right digits, so x is halved first and the result
// squared; but each squaring doubles the rounding error, of which FP16 has much. So there, what lies beyond FP16's
// range is a factor of its own, (1 + tanh) / (1 - tanh), which is exactly 1 for every result that the device can hold.
ValueRefs exp_by_sigmoids(const Node&, Builder& b) {
  const ValueRef given = single_precision_input(b);
  const bool is_half = largest_finite(b, given.type()) == largest_half;
  const ValueRef x = is_half && given.range().high > 12 ? clip(given, -24, 12) : given;
  int64_t parts = 1;
  while (parts < (is_half ? 4 : 32) && x.range().magnitude() > 3.0 * parts) parts *= 2;
  const ValueRef part = parts == 1 ? x : x * (1.0 / parts);
  ValueRef power = whole_power(unary("Sigmoid", part) / unary("Sigmoid", -part), parts);
  if (x != given) {
    const ValueRef beyond = unary("Tanh", (given - x) * (0.5 / 32));
    power = power * whole_power((1 + beyond) / (1 - beyond), 32);
  }
  return {promise(power, {0, infinity})};
}

// Takes square roots, which are to bring x into 1/2 .. 2. There, with y = (x - 1) / (x + 1),
// log(x) = 2 (y + y^3 / 3 + y^5 / 5 + ...).
ValueRef log_after_roots(ValueRef x, int roots) {
  static constexpr std::array series{2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13};
  for (int i = 0; i < roots; ++i) x = unary("Sqrt", x);
  const ValueRef near = clip(x, 0.25, 4), y = (near - 1) / (near + 1);
  ValueRef sum = y * polynomial(y * y, series) * std::ldexp(1, roots);
  // Only 0 and infinity are not near 1 by now.
  if (x.range().high == infinity) sum = sum + unary("Relu", x - 4);
  if (x.range().low <= 0) sum = sum - unary("Relu", 1 / (x * x) - 16);  // the square, for -0
  return sum;
}

// Each root doubles the rounding error, so what FP16 holds is first scaled by powers of two into 1/16 .. 16. What lies
// beyond that is a factor of its own, which on an FP16 device adds nothing.
ValueRefs log_by_series(const Node&, Builder& b) {
  const ValueRef given = single_precision_input(b);
  ValueRef x = clip(given, 0x1p-24, largest_half);
  const Range range = x.range();
  ValueRefs terms;
  if (x != given) {
    const ValueRef beyond = given / x;
    terms.push_back(log_after_roots(beyond, 7) * step(unary("Abs", beyond - 1) - 0x1p-9, 0x1p-24));
  }
  for (const int exponent : {14, 8, 4}) {
    const double factor = std::ldexp(1, exponent);
    for (const bool is_large : {true, false}) {
      if (is_large ? range.high <= factor : range.low >= 1 / factor) continue;
      const ValueRef is_out = is_large ? step(x - factor, 0x1p-24) : step(1 / factor - x, 0x1p-25 / factor);
      x = x * (is_out * (is_large ? 1 / factor : factor) + (1 - is_out));
      terms.push_back(is_out * (std::numbers::ln2 * (is_large ? exponent : -exponent)));
    }
  }
  ValueRef sum = range.within({0.5, 2}) ? log_after_roots(x, 0) : log_after_roots(promise(x, {1.0 / 16, 16}), 2);
  for (const ValueRef& term : terms) sum = sum + term;
  return {sum};
}

ValueRefs pow_in_one_type(const Node&, Builder& b) {
  const auto [base, exponent] = b.inputs<2>();
  require(is_float(base.type()) && exponent.type() != base.type(),
          "needs a float base and an exponent of another type");
  return {binary("Pow", base, cast(exponent, base.type()))};
}

ValueRefs pow_by_products(const Node&, Builder& b) {
  ValueRef x = b.input(0);
  double exponent = b.input(1).number();
  require(std::abs(exponent) <= 64 && exponent * 4 == std::round(exponent * 4), "needs a small exponent, in quarters");
  require(is_float(x.type()) || (exponent >= 0 && exponent == std::round(exponent)),
          "needs a natural exponent for integers");
  if (exponent == 0) return {b.full(x.type(), b.result().shape(), 1)};
  while (exponent != std::round(exponent)) {
    x = unary("Sqrt", x);
    // The root of -0 is -0, whose reciprocal is -inf.
    if (exponent < 0 && x.range().contains(0)) x = unary("Abs", x);
    exponent *= 2;
  }
  return {expand(whole_power(exponent < 0 ? 1 / x : x, std::abs(exponent)), b.result().shape())};
}

// exp(y log x). A negative base is allowed under a whole exponent, whose parity gives the sign.
ValueRefs pow_by_exp_log(const Node&, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(is_float(x.type()) && y.type() == x.type(), "needs floats of one type");
  const bool may_be_zero = y.is_constant() ? std::ranges::contains(y.constant().doubles(), 0) : y.range().contains(0);
  const auto power = [&](ValueRef base) {
    const ValueRef logarithm = unary("Log", base), product = y * logarithm;
    // Anything to the power 0 is 1.
    return unary("Exp", may_be_zero && !logarithm.range().is_finite() ? where(equal(y, 0), 0, product) : product);
  };
  if (x.range().low >= 0) return {power(x)};
  const ValueRef is_whole = equal(y, unary("Floor", y)), is_odd = is_whole & greater(y, unary("Floor", y * 0.5) * 2);
  const ValueRef is_negative = less(x, 0);
  const auto flip = [&](ValueRef flag) { return 1 - as_number(flag & is_negative, x.type()) * 2; };
  return {power(x * flip(is_whole)) * flip(is_odd)};
}

// Square and multiply, over the binary digits of the exponent.
ValueRefs integer_pow_by_squaring(const Node&, Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require(is_integer(x.type()) && is_integer(y.type()), "needs integers");
  require(y.range().within({0, 63, true}), "needs an exponent known to be from 0 to 63");
  ValueRef rest = carry(y, x.type()), square = x, product;
  for (auto most = static_cast<int64_t>(y.range().high); !product || most > 0; most /= 2) {
    const ValueRef half = rest / 2, factor = (square - 1) * promise(rest - half * 2, {0, 1, true}) + 1;
    product = product ? product * factor : factor;
    rest = half;
    square = square * square;
  }
  return {product};
}

}  // namespace

Rules function_rules() {
  return {
      {"sine-by-polynomial", {"Sin", "Cos"}, rounding, "a reduction to one turn and a polynomial", sine_by_polynomial},
      {"tan-as-ratio", {"Tan"}, rounding, "Sin over Cos", tan_as_ratio},
      {"atan-by-polynomial", {"Atan"}, rounding, "a polynomial in the tangent of half the angle", atan_by_polynomial},
      {"asin-by-atan", {"Asin", "Acos"}, rounding, "Sqrt and Atan", asin_by_atan},
      {"hyperbolic-by-exp", {"Sinh", "Cosh"}, rounding, "two Exps, and for Sinh a Tanh", hyperbolic_by_exp},
      {"inverse-hyperbolic-by-log",
       {"Asinh", "Acosh", "Atanh"},
       rounding,
       "its formula with Log",
       inverse_hyperbolic_by_log},
      {"tanh-by-sigmoid", {"Tanh"}, rounding, "a scaled Sigmoid", tanh_by_sigmoid},
      {"sigmoid-by-tanh", {"Sigmoid"}, rounding, "a scaled Tanh", sigmoid_by_tanh},
      {"erf-by-tanh", {"Erf"}, rounding, "Tanh of a polynomial", erf_by_tanh},
      {"exp-by-sigmoids", {"Exp"}, rounding, "a ratio of two Sigmoids", exp_by_sigmoids},
      {"log-by-series", {"Log"}, rounding, "scaling by powers of two and a series", log_by_series},
      {"pow-in-one-type", {"Pow"}, rounding, "Pow with the exponent cast to the base's type", pow_in_one_type},
      {"pow-by-products", {"Pow"}, rounding, "Mul, and Sqrt or Div if the exponent needs them", pow_by_products},
      {"pow-by-exp-log", {"Pow"}, rounding, "Exp of a multiple of Log", pow_by_exp_log},
      {"integer-pow-by-squaring", {"Pow"}, exact, "repeated squaring", integer_pow_by_squaring},
  };
}

}  // namespace onnxfit
