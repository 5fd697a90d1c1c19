#include "rules/expectations_test.hpp"

namespace onnxfit::test {
namespace {

std::string of_one(std::string_view call, std::string_view type = "float", std::string_view result = "float") {
  return fmt::format("g ({}[n] x) => ({}[n] y) {{ y = {} (x) }}", type, result, call);
}

std::string of_two(std::string_view call, std::string_view type, std::string_view result) {
  return fmt::format("g ({0}[n] a, {0}[n] b) => ({1}[n] y) {{ y = {2} (a, b) }}", type, result, call);
}

std::vector<NamedTensors> sweep(double low, double high) {
  std::vector<double> values;
  for (int i = 0; i <= 2000; ++i) values.push_back(low + (high - low) * i / 2000);
  return {{{"x", floats(values)}}};
}

/// Every pair of the values, as `a` and `b`.
std::vector<NamedTensors> pairs(Type type, const std::vector<double>& left, const std::vector<double>& right) {
  std::vector<double> a, b;
  for (const double first : left) {
    a.insert(a.end(), right.size(), first);
    b.insert(b.end(), right.begin(), right.end());
  }
  return {
      {{"a", Tensor::from_doubles(type, {std::ssize(a)}, a)}, {"b", Tensor::from_doubles(type, {std::ssize(b)}, b)}}};
}

const std::vector<double> awkward_floats = with_edges({-6e4, -1.0000001, -1, -1e-9, 1e-9, 0.5, 1, 1.0000001, 3, 6e4});
const std::vector<double> awkward_ints{-2147483648.0, -16777217, -2049, -7, -1, 0, 1, 2, 7, 2049, 16777217, 2147483647};

TEST(Comparisons, AgreeOnNeighbouringFloats) {
  const auto samples = pairs(Type::f32, awkward_floats, awkward_floats);
  for (const RewriteOptions& rewrite_options : {RewriteOptions(), on_half_floats}) {
    for (const char* op : {"Less", "Greater"}) {
      expect_rules("comparison-swapped comparison-by-steps", of_two(op, "float", "bool"), samples, rewrite_options);
    }
    for (const char* op : {"LessOrEqual", "GreaterOrEqual"}) {
      expect_rules("comparison-swapped comparison-as-two comparison-negated comparison-by-steps",
                   of_two(op, "float", "bool"), samples, rewrite_options);
    }
    expect_rules("equal-by-order comparison-by-steps", of_two("Equal", "float", "bool"), samples, rewrite_options);
  }
}

TEST(Comparisons, AgreeOnIntegersThatFloatsRound) {
  const auto samples = pairs(Type::i32, awkward_ints, awkward_ints);
  for (const char* op : {"Less", "Greater", "LessOrEqual", "GreaterOrEqual"}) {
    expect_rules("comparison-by-max", of_two(op, "int32", "bool"), samples);
    EXPECT_TRUE(declines(rule_named("comparison-by-steps"), of_two(op, "int32", "bool"), "overflow"));
    for (const char* operands : {"x, c", "c, x"}) {
      expect_rules("comparison-by-steps integer-comparison-in-floats",
                   fmt::format("g (int32[n] x) => (bool[n] y) <int32 c = {{7}}> {{ y = {} ({}) }}", op, operands),
                   {{{"x", int32s({-2147483648, -2049, 6, 7, 8, 16777217})}}}, on_half_floats);
    }
  }
  expect_rules("comparison-by-steps integer-comparison-in-floats equal-by-order", of_two("Equal", "int32", "bool"),
               samples, on_half_floats);
}

TEST(Logic, KeepsItsTruthTables) {
  const auto samples = pairs(Type::boolean, {0, 1}, {0, 1});
  expect_rules("logic-as-arithmetic logic-by-comparison", of_two("And", "bool", "bool"), samples);
  expect_rules("logic-as-arithmetic logic-by-comparison logic-by-and-not", of_two("Or", "bool", "bool"), samples);
  expect_rules("logic-as-arithmetic logic-by-comparison logic-by-and-not", of_two("Xor", "bool", "bool"), samples);
  expect_rules("logic-as-arithmetic equal-by-order", of_two("Equal", "bool", "bool"), samples);
  expect_rules("logic-as-arithmetic logic-by-comparison", of_one("Not", "bool", "bool"));
}

TEST(Where, BecomesArithmeticWithAnyFill) {
  expect_rules("where-as-arithmetic",
               "g (bool[2,1] c, float[3] a, float[4,1,1] b) => (float[] y) { y = Where(c, a, b) }");
  expect_rules("where-as-arithmetic", "g (bool[5] c, int64[5] a, int64[5] b) => (int64[] y) { y = Where(c, a, b) }");
  for (const char* fill : {"0", "-1e9", "-3.4e38", "-inf", "inf"}) {
    expect_rules(
        "where-as-arithmetic",
        fmt::format(
            "g (bool[9] c, float[9] x) => (float[9] y) <float f = {{{}}}> {{ w = Where(c, x, f)  y = Tanh(w) }}", fill),
        {}, on_half_floats);
  }
}

TEST(SpecialValues, AreFound) {
  const std::vector<NamedTensors> samples{{{"x", floats({-infinity, -3e38, 0, std::nan(""), 1, infinity})}}};
  expect_rules("is-nan-by-equal", of_one("IsNaN", "float", "bool"), samples);
  for (const char* call : {"IsInf", "IsInf <detect_positive = 0>", "IsInf <detect_negative = 0>"}) {
    expect_rules("is-inf-by-equal", of_one(call, "float", "bool"), samples);
  }
  expect_rules("comparison-by-steps equal-by-order", "g (float[n] x) => (bool[n] y) { y = Equal(x, x) }", samples);
}

TEST(Arithmetic, HasStandIns) {
  expect_rules("neg-as-mul", of_one("Neg"));
  expect_rules("abs-by-max abs-by-relu", of_one("Abs"));
  expect_rules("sign-by-comparisons", of_one("Sign"), sweep(-1, 1));
  expect_rules("sign-by-comparisons", of_one("Sign", "int32", "int32"));
  expect_rules("reciprocal-as-div root-as-pow", of_one("Reciprocal"), sweep(0.1, 9));
  expect_rules("root-as-pow", of_one("Sqrt"), sweep(0, 9));
  expect_rules("sub-as-add", of_two("Sub", "float", "float"));
  expect_rules("div-as-mul", of_two("Div", "float", "float"));
  expect_rules("mul-as-div scalar-as-vector", "g (float[2,3] x) => (float[2,3] y) <float c = {0.3}> { y = Mul(c, x) }");
  EXPECT_TRUE(declines(rule_named("mul-as-div"),
                       "g (float[2] x) => (float[2] y) <float[2] c = {1,0}> { y = Mul(x, c) }", "reciprocal"));
  for (const char* op : {"Sum", "Mean", "Min", "Max"}) {
    expect_rules("variadic-in-pairs",
                 fmt::format("g (float[3] a, float[3] b, float[3] c) => (float[] y) {{ y = {} (a, b, c) }}", op));
    expect_rules("variadic-in-pairs", of_one(op));
  }
}

TEST(Extremes, StayExactBesideLargeValues) {
  const auto samples = pairs(Type::f32, {-1e9, -1, 0.3}, {-1e9, 0.3, 2});
  expect_rules("extreme-by-where", of_two("Max", "float", "float"), samples);
  expect_rules("extreme-by-where min-by-max", of_two("Min", "float", "float"), samples);
  expect_rules("extreme-by-where min-by-max", of_two("Min", "int32", "int32"),
               pairs(Type::i32, awkward_ints, awkward_ints));
  EXPECT_TRUE(declines(rule_named("extreme-by-relu"), of_two("Max", "float", "float"), "whole numbers"));
  for (const char* op : {"Min", "Max"}) {
    expect_rules("extreme-by-relu", of_two(op, "int8", "int8"));
    expect_rules("extreme-as-clip",
                 fmt::format("g (float[9] x) => (float[9] y) <float[1] c = {{0.5}}> {{ y = {} (c, x) }}", op));
  }
}

TEST(Clip, HandlesMissingAndCrossedBounds) {
  for (const char* operands : {"x, low", "x, , high", "x, high, low"}) {
    expect_rules(
        "clip-as-min-max clip-with-plain-bounds",
        fmt::format("g (float[9] x) => (float[9] y) <float low = {{-1}}, float high = {{0.5}}> {{ y = Clip({}) }}",
                    operands));
  }
  expect_rules("integer-clip-in-floats",
               "g (int32[n] x) => (int32[n] y) <int32 a = {0}, int32 b = {49}> { y = Clip(x, a, b) }",
               {{{"x", int32s({-2049, 0, 7, 49, 50, 2147483647})}}}, on_half_floats);
}

TEST(Clip, GivesItsBoundForIntegersThatAreAllPastIt) {
  for (const int shift : {-10, 10}) {
    expect_rules("integer-clip-in-floats",
                 fmt::format("g (float[2,4] x) => (int64[1,4] y) <int64 s = {{{}}}, int64 a = {{0}}, int64 b = {{5}}> "
                             "{{ i = ArgMax(x) m = Add(i, s) y = Clip(m, a, b) }}",
                             shift));
  }
}

TEST(Cast, HasOtherForms) {
  expect_rules("cast-to-bool-by-comparison", of_one("Cast <to = 9>", "float", "bool"), sweep(-1, 1));
  expect_rules("cast-from-bool-by-where cast-through-int32 cast-through-float",
               of_one("Cast <to = 7>", "bool", "int64"));
  expect_rules("cast-after-truncating", of_one("Cast <to = 6>", "float", "int32"), sweep(-5, 5));
  expect_rules("cast-like-as-cast", "g (float[3] x, int32[1] t) => (int32[3] y) { y = CastLike(x, t) }");
  EXPECT_TRUE(
      declines(rule_named("cast-through-float"), of_one("Cast <to = 7>", "int32", "int64"), "change the values"));
}

TEST(Rounding, IsExactAtTheSteps) {
  const std::vector<NamedTensors> samples{
      {{"x", floats({-2.5, -2, -1.5, -0.5, -0.49999997, -1e-9, 0, 0.49999997, 0.5, 0.99999994, 1, 1.5, 2.5})}},
      {{"x", floats({-3e4, -2047.5, 1023.5, 2046.75, 3e4})}}};
  for (const RewriteOptions& rewrite_options : {RewriteOptions(), on_half_floats}) {
    expect_rules("floor-by-steps ceil-by-floor", of_one("Floor"), samples, rewrite_options);
  }
  expect_rules("floor-by-steps", "g (float[n] x) => (float[n] y) { t = Tanh(x)  y = Floor(t) }", sweep(-3, 3));
  expect_rules("ceil-by-floor", of_one("Ceil"), samples);
  expect_rules("round-by-floor", of_one("Round"), samples);
}

TEST(Sign, KeepsNaN) {
  const NamedTensors sample{{"x", Tensor::from_doubles(Type::f32, {3}, {std::nan(""), -infinity, 2})}};
  expect_rules("sign-by-comparisons", "g (float[3] x) => (bool[3] y) { s = Sign(x)  y = Cast<to = 9>(s) }", {sample});
}

TEST(Division, KeepsSigns) {
  const auto samples = pairs(Type::i32, awkward_ints, {-2049, -7, -2, 1, 2, 7, 2147483647});
  expect_rules("integer-div-on-magnitudes", of_two("Div", "int32", "int32"), samples);
  expect_rules("integer-mod-by-div", of_two("Mod", "int32", "int32"), samples);
  expect_rules("integer-mod-by-div", of_two("Mod <fmod = 1>", "int32", "int32"), samples);
  expect_rules("integer-div-in-floats", of_two("Div", "int8", "int8"),
               pairs(Type::i8, {-127, -49, -1, 0, 6, 49, 127}, {-49, -7, -1, 1, 3, 49}), on_half_floats);
  expect_rules("float-mod-roughly float-mod-of-magnitudes", of_two("Mod <fmod = 1>", "float", "float"),
               pairs(Type::f32, {-7.25, -3, 0, 1, 4.3}, {-1.5, 0.75, 2.1, infinity}), {.allow_approximate = true});
}

TEST(Bits, AreComputedWithArithmetic) {
  for (const char* op : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) {
    expect_rules("bitwise-by-digits", of_two(op, "int32", "int32"), pairs(Type::i32, awkward_ints, awkward_ints));
    expect_rules("bitwise-by-digits", of_two(op, "uint8", "uint8"));
  }
  expect_rules("bitwise-not-as-sub", of_one("BitwiseNot", "int32", "int32"));
  for (const char* direction : {"LEFT", "RIGHT"}) {
    expect_rules("shift-as-arithmetic", fmt::format(R"(g (uint32[3] x) => (uint32[3] y) <uint32[3] n = {{0, 2, 31}}> {{
        y = BitShift <direction = "{}"> (x, n) }})",
                                                    direction));
  }
}

TEST(Functions, HoldOverTheirDomains) {
  struct Case {
    const char *rules, *op;
    double low, high;
  };
  for (const auto& [rules, op, low, high] :
       std::initializer_list<Case>{{"sine-by-polynomial", "Sin", -7, 7},
                                   {"sine-by-polynomial", "Cos", -7, 7},
                                   {"sine-by-polynomial", "Sin", -2e4, 2e4},
                                   {"sine-by-polynomial", "Cos", -2e4, 2e4},
                                   {"tan-as-ratio", "Tan", -1.5, 1.5},
                                   {"atan-by-polynomial", "Atan", -3, 3},
                                   {"atan-by-polynomial", "Atan", -1e30, 1e30},
                                   {"asin-by-atan", "Asin", -1, 1},
                                   {"asin-by-atan", "Acos", -1, 1},
                                   {"hyperbolic-by-exp", "Sinh", -5, 5},
                                   {"hyperbolic-by-exp", "Cosh", -5, 5},
                                   {"inverse-hyperbolic-by-log", "Asinh", -3, 3},
                                   {"inverse-hyperbolic-by-log", "Asinh", -1e30, 1e30},
                                   {"inverse-hyperbolic-by-log", "Acosh", 1, 50},
                                   {"inverse-hyperbolic-by-log", "Atanh", -0.999, 0.999},
                                   {"tanh-by-sigmoid", "Tanh", -30, 30},
                                   {"sigmoid-by-tanh", "Sigmoid", -30, 30},
                                   {"erf-by-tanh", "Erf", -6, 6},
                                   {"exp-by-sigmoids", "Exp", -200, 0},
                                   {"exp-by-sigmoids", "Exp", -2, 11},
                                   {"exp-by-sigmoids", "Exp", 60, 70},
                                   {"exp-by-sigmoids", "Exp", 87, 88.5},
                                   {"log-by-series", "Log", 0, 20},
                                   {"log-by-series", "Log", 1e-12, 1e-9},
                                   {"log-by-series", "Log", 1, 6e4}}) {
    expect_rules(rules, of_one(op), sweep(low, high));
    expect_rules(rules, of_one(op), sweep(low, high), on_half_floats);
  }
  expect_rules("exp-by-sigmoids",
               "g (float[64] x) => (float[64] y) <float top = {11}> { c = Clip(x, , top) y = Exp(c) }", {},
               on_half_floats);
  expect_rules("log-by-series", of_one("Log"), sweep(1e-36, 1e36));
}

TEST(Pow, TakesNegativeBasesAndZero) {
  for (const double exponent : {0.0, 1.0, 2.0, 3.0, 7.0, -1.0, -2.0, 0.5, -0.5, 1.5, 0.75}) {
    expect_rules("pow-by-products pow-by-exp-log",
                 fmt::format("g (float[n] x) => (float[n] y) <float e = {{{}}}> {{ y = Pow(x, e) }}", exponent),
                 sweep(exponent == std::round(exponent) ? -2.001 : 0.01, 2));
  }
  expect_rules("pow-by-exp-log", of_two("Pow", "float", "float"), pairs(Type::f32, {-2, -0.5, 0, 1, 3}, {0, 1, 2, 3}));
  expect_rules("pow-in-one-type", "g (float[4] x) => (float[4] y) <int64[4] e = {0,1,2,3}> { y = Pow(x, e) }");
  expect_rules("integer-pow-by-squaring", "g (int32[4] x) => (int32[4] y) <int32[4] e = {0,1,2,5}> { y = Pow(x, e) }",
               {{{"x", int32s({0, -9, 7, -3})}}});
}

TEST(Activations, MatchTheirFormulas) {
  for (const auto& [rules, call] : std::initializer_list<std::pair<const char*, const char*>>{
           {"relu-as-max", "Relu"},
           {"leaky-relu-by-relu", "LeakyRelu <alpha = 0.3>"},
           {"elu-by-exp", "Elu <alpha = 2.0>"},
           {"elu-by-exp scaled-elu", "Selu"},
           {"elu-by-exp scaled-elu", "Celu <alpha = 2.0>"},
           {"hard-sigmoid-by-clip", "HardSigmoid"},
           {"hard-swish-by-clip", "HardSwish"},
           {"mish-by-sigmoid", "Mish"},
           {"softplus-by-sigmoid", "Softplus"},
           {"softsign-by-abs", "Softsign"},
           {"thresholded-relu-by-where", "ThresholdedRelu"},
           {"thresholded-relu-by-shrink", "ThresholdedRelu <alpha = 0.0>"},
           {"shrink-by-where", "Shrink <bias = 0.25>"}}) {
    expect_rules(rules, of_one(call), sweep(-4, 4));
    expect_rules(rules, of_one(call), sweep(-200, 200));
  }
  expect_rules("leaky-relu-by-relu prelu-as-leaky-relu",
               "g (float[4,2] x) => (float[] y) <float[2] s = {0.2,0.2}> { y = PRelu(x, s) }");
  expect_rules("swish-by-sigmoid", R"(<ir_version: 10, opset_import: ["" : 24]>)" + of_one("Swish <alpha = 1.5>"));
}

TEST(Activations, KeepSubnormalsThroughShrink) {
  expect_rules("thresholded-relu-by-shrink",
               R"(g (float[n] x) => (bool[] kept, bool[] same) {
                 y = ThresholdedRelu<alpha = 0.0>(x)  kept = Cast<to = 9>(y)  same = Equal(x, y) })",
               {{{"x", floats(with_edges({0x1p-149, 0x3p-130, 0x1p-126, 0.5, 7.9, 8, -0x1p-149}))}}});
}

TEST(Broadcasting, IsMadeExplicit) {
  expect_rules("broadcast-ranks broadcast-first broadcast-all",
               "g (float[n,3,1] a, float[4] b) => (float[] y) { y = Div(a, b) }");
  expect_rules("broadcast-ranks broadcast-first broadcast-all",
               "g (bool[3] c, float[2,1] a, float b) => (float[] y) { y = Where(c, a, b) }");
  expect_rules("operands-swapped", "g (float[3] a, float[2,3] b) => (float[] y) { y = Add(a, b) }");
}

}  // namespace
}  // namespace onnxfit::test
