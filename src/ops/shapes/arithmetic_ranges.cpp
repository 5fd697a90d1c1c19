// Bounds on the results of elementwise operators.
#include <algorithm>

#include "ops/shapes/families.hpp"
#include "ops/shapes/ranges.hpp"

namespace onnxfit::shapes {
namespace {

/// More than a runtime's polynomial for exp, tanh or erf is off by.
constexpr double approximation = 1e-5;
/// ONNX Runtime's tanh reaches 1.0000001.
constexpr double past_one = 1 + 0x1p-21;

Range quotient(const Inference& c, const Range& a, const Range& b) {
  const bool truncates = !is_float(c.type(0));
  if (b.contains(0)) {
    const double most = truncates ? a.magnitude() : infinity;
    return {a.low >= 0 && b.low >= 0 && truncates ? 0 : -most, most};
  }
  const auto over = [](double x, double y) {
    return std::isinf(y) && !std::isinf(x) ? 0 : std::isinf(y) ? x * y : x / y;
  };
  const auto [low, high] =
      std::minmax({over(a.low, b.low), over(a.low, b.high), over(a.high, b.low), over(a.high, b.high)});
  if (truncates) return {std::trunc(low), std::trunc(high), true};
  return std::isinf(b.magnitude()) ? Range{low, high}.join(zero) : Range{low, high};
}

void multiply(Inference& c) {
  const Range a = c.range(0);
  c.set_range(c.node.input(0) == c.node.input(1) ? absolute(a) * absolute(a) : a * c.range(1));
}

void sum(Inference& c) {
  Range total = c.range(0);
  for (size_t i = 1; i < c.input_count(); ++i) {
    total = total + c.range(i);
    const bool rounds = i + 1 < c.input_count() && !total.within(Range::exact_in(c.type(0)));
    if (rounds) total = loosened(total, rounding_of(c.type(0)));
  }
  c.set_range(total);
}

void modulo(Inference& c) {
  const Range a = c.range(0), b = c.range(1);
  const bool whole = a.whole && b.whole;
  const double most = std::max(b.magnitude() - (whole ? 1 : 0), 0.0);
  const Range& signs = c.attr("fmod", 0) != 0 ? a : b;
  Range result{signs.low < 0 ? -most : 0, signs.high > 0 ? most : 0, whole};
  if (c.attr("fmod", 0) != 0 || (a.low >= 0 && b.low >= 0)) result = result.meet(a.join(zero));
  c.set_range(result);
}

void power(Inference& c) {
  const Range base = c.range(0), exponent = c.range(1);
  const bool is_even = exponent.low == exponent.high && std::fmod(exponent.low, 2) == 0;
  const Range x = is_even ? absolute(base) : base;
  // The sign of a zero counts under a negative exponent.
  if (x.low < 0 || (x.low == 0 && exponent.low < 0)) return;
  const auto [low, high] = std::minmax({std::pow(x.low, exponent.low), std::pow(x.low, exponent.high),
                                        std::pow(x.high, exponent.low), std::pow(x.high, exponent.high)});
  const Range result = loosened({low, high}, approximation);
  c.set_range(is_float(c.type(0)) ? result : Range{std::floor(result.low), result.high});
}

Range smaller(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::min(a.high, b.high), a.whole && b.whole};
}
Range larger(const Range& a, const Range& b) { return -smaller(-a, -b); }

template <Range (*choose)(const Range&, const Range&)>
void extreme(Inference& c) {
  Range result = c.range(0);
  for (size_t i = 1; i < c.input_count(); ++i) result = choose(result, c.range(i));
  c.set_range(result);
}

void clip(Inference& c) {
  Range x = c.range(0);
  if (c.has(1) && c.range(1).high > x.low) x = larger(x, c.range(1));
  if (c.has(2) && c.range(2).low < x.high) x = smaller(x, c.range(2));
  c.set_range(x);
}

/// Only integers can be shown to compare true: a NaN is within every range, and compares false.
void comparison(Inference& c) {
  Range a = c.range(0), b = c.range(1);
  const std::string& op = c.node.op;
  if (op.starts_with("Greater")) std::swap(a, b);
  if (!is_numeric(c.type(0)) || (!is_float(c.type(0)) && std::min(a.magnitude(), b.magnitude()) >= 0x1p53)) return;
  const bool strict = op == "Less" || op == "Greater";
  const bool never = op == "Equal" ? a.high < b.low || b.high < a.low : strict ? a.low >= b.high : a.low > b.high;
  const bool always = op != "Equal" && !is_float(c.type(0)) && (strict ? a.high < b.low : a.high <= b.low);
  if (never || always) c.set_range(always ? Range{1, 1, true} : zero);
}

/// The range of `chosen` where `condition` has this value, if that compares it with something: x < 0 ? x + n : x.
Range given_that(const Inference& c, size_t chosen, bool holds) {
  const Node* test = c.node.input(0)->producer();
  const Range plain = c.range(chosen);
  if (test == nullptr || !(test->is("Less") || test->is("Greater")) || !is_integer(test->input(0)->fact.type))
    return plain;
  const Value* tested = test->input(0);
  const Range limit = test->input(1)->fact.range();
  Range narrowed = tested->fact.range();
  if (test->is("Less") == holds) {
    narrowed.high = std::min(narrowed.high, limit.high - (holds ? 1 : 0));
  } else {
    narrowed.low = std::max(narrowed.low, limit.low + (holds ? 1 : 0));
  }
  if (narrowed.low > narrowed.high || limit.magnitude() >= 0x1p53) return plain;
  if (c.node.input(chosen) == tested) return narrowed;
  const Node* add = c.node.input(chosen)->produced_by("Add");
  if (add == nullptr || add->input(0) != tested) return plain;
  const Range shifted = narrowed + add->input(1)->fact.range();
  return shifted.within(Range::of(tested->fact.type)) ? shifted : plain;
}

void where(Inference& c) {
  const Range condition = c.range(0), yes = given_that(c, 1, true), no = given_that(c, 2, false);
  c.set_range(condition.low == 1 ? yes : condition.high == 0 ? no : yes.join(no));
}

void cast(Inference& c) {
  if (c.results.empty() || !is_numeric(c.type(0))) return;
  const Range x = c.range(0);
  const Type type = c.results[0].type;
  if (type == Type::boolean) {
    if (!x.contains(0)) c.set_range({1, 1, true});
  } else {
    c.set_range(is_float(type) ? x : Range{std::trunc(x.low), std::trunc(x.high), true});
  }
}

template <double (*round)(double)>
void rounded(Inference& c) {
  c.set_range({round(c.range(0).low), round(c.range(0).high), true});
}

/// A function that never falls, and whose values lie between `low` and `high`.
void rising(Inference& c, double (*function)(double), double low, double high) {
  const Range x = c.range(0), near = loosened({function(x.low), function(x.high)}, approximation);
  const Range result{std::isnan(near.low) ? low : near.low - 1e-6, std::isnan(near.high) ? high : near.high + 1e-6};
  c.set_range(result.meet({low, high}));
}

/// x times something between 0 and 1, and never below `low`.
void gated(Inference& c, double low) {
  const Range x = c.range(0);
  c.set_range({x.low >= 0 ? 0 : low, std::max(x.high, 0.0) * (1 + approximation)});
}

void leaky(Inference& c, const Range& slope) {
  const Range x = c.range(0);
  c.set_range(larger(x, zero).join(smaller(x, zero) * slope));
}

void dequantize(Inference& c) {
  if (!is_integer(c.type(0))) return;
  const Range offset = c.has(2) ? c.range(2) : zero;
  c.set_range(loosened((c.range(0) + -offset) * c.range(1), rounding_of(c.type(1))));
}

void bitwise(Inference& c) {
  const Range a = c.range(0), b = c.range(1);
  if (c.node.op == "BitwiseAnd" && (a.low >= 0 || b.low >= 0)) {
    c.set_range({0, std::min(a.low >= 0 ? a.high : infinity, b.low >= 0 ? b.high : infinity), true});
  } else if (a.low >= 0 && b.low >= 0) {
    c.set_range({0, a.high + b.high, true});
  }
}

void bit_shift(Inference& c) {
  const double factor = c.text_attr("direction", "") == "LEFT" ? std::exp2(c.range(1).high) : 1;
  if (c.range(0).low >= 0) c.set_range({0, c.range(0).high * factor, true});
}

double sign_of(double x) { return x > 0 ? 1 : x < 0 ? -1 : 0; }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

Steps arithmetic_range_steps() {
  return {
      {"Add Sum", sum},
      {"Sub", [](Inference& c) { c.set_range(c.range(0) + -c.range(1)); }},
      {"Mul", multiply},
      {"Div", [](Inference& c) { c.set_range(quotient(c, c.range(0), c.range(1))); }},
      {"Reciprocal", [](Inference& c) { c.set_range(loosened(quotient(c, {1, 1}, c.range(0)), approximation)); }},
      {"Mod", modulo},
      {"Pow", power},
      {"Neg", [](Inference& c) { c.set_range(-c.range(0)); }},
      {"Abs", [](Inference& c) { c.set_range(absolute(c.range(0))); }},
      {"Min And", extreme<smaller>},
      {"Max Or", extreme<larger>},
      {"Not", [](Inference& c) { c.set_range(Range{1, 1, true} + -c.range(0)); }},
      {"Clip", clip},
      {"Relu", [](Inference& c) { c.set_range(larger(c.range(0), zero)); }},
      {"Equal Less LessOrEqual Greater GreaterOrEqual", comparison},
      {"Where", where},
      {"Cast CastLike", cast},
      {"Floor", rounded<std::floor>},
      {"Ceil", rounded<std::ceil>},
      {"Round", rounded<std::nearbyint>},
      {"Sign", rounded<sign_of>},
      {"Exp", [](Inference& c) { rising(c, std::exp, 0, infinity); }},
      {"Log", [](Inference& c) { rising(c, std::log, -infinity, infinity); }},
      {"Sqrt", [](Inference& c) { rising(c, std::sqrt, 0, infinity); }},
      {"Sigmoid", [](Inference& c) { rising(c, sigmoid, 0, 1); }},
      {"Tanh", [](Inference& c) { rising(c, std::tanh, -past_one, past_one); }},
      {"Erf", [](Inference& c) { rising(c, std::erf, -past_one, past_one); }},
      {"Atan", [](Inference& c) { rising(c, std::atan, -1.571, 1.571); }},
      {"Sin Cos Softsign", [](Inference& c) { c.set_range({-1, 1}); }},
      {"Asin", [](Inference& c) { c.set_range({-1.571, 1.571}); }},
      {"Acos", [](Inference& c) { c.set_range({0, 3.142}); }},
      {"Softplus", [](Inference& c) { c.set_range({0, std::max(c.range(0).high, 0.0) + 1}); }},
      {"HardSigmoid Softmax onnxfit.FlatSoftmax", [](Inference& c) { c.set_range({0, 1}); }},
      {"Gelu HardSwish Mish", [](Inference& c) { gated(c, -0.38); }},
      {"ThresholdedRelu", [](Inference& c) { c.set_range(c.range(0).join(zero)); }},
      {"LeakyRelu",
       [](Inference& c) { leaky(c, {c.node.attr<float>("alpha", 0.01F), c.node.attr<float>("alpha", 0.01F)}); }},
      {"PRelu", [](Inference& c) { leaky(c, c.range(1)); }},
      {"DequantizeLinear", dequantize},
      {"BitwiseAnd BitwiseOr BitwiseXor", bitwise},
      {"BitShift", bit_shift},
  };
}

}  // namespace onnxfit::shapes
