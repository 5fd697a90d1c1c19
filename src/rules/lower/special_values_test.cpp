// Rules at the edges of a float: infinities, NaN, the lowest float, and the ends of each formula's domain.
#include "rules/expectations_test.hpp"
#include "rules/family_test.hpp"

namespace onnxfit::test {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN(), lowest = std::numeric_limits<float>::lowest();

/// The rule fires, and the result has the very elements of the original. The verifier would let an operator that
/// rounds make anything of an infinity.
void expect_same_elements(std::string_view name, const std::string& text, const NamedTensors& inputs,
                          const RewriteOptions& options = {}) {
  Model model = model_of(text);
  const NamedTensors expected = Session::of(model).run(inputs);
  auto patch = try_rule(rule_named(name), model.graph->nodes().back(), options);
  ASSERT_TRUE(patch) << name << ": " << patch.error().reason;
  patch->commit();
  const NamedTensors actual = Session::of(model).run(inputs);
  for (const auto& [output, tensor] : expected) {
    const std::vector<double> want = tensor.doubles(), got = actual.at(output).doubles();
    const auto is_same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    EXPECT_TRUE(std::ranges::equal(want, got, is_same))
        << fmt::format("{} gives {} for {}", name, fmt::join(got, " "), fmt::join(want, " "));
  }
}

/// Small whole numbers, whose sums are exact, and now and then one of `specials`.
Tensor among_small(Rng& rng, const Dims& dims, std::initializer_list<double> specials = {-infinity, infinity, nan}) {
  std::vector<double> values(element_count(dims));
  for (double& value : values) value = rng.between(0, 3) == 0 ? rng.one_of(specials) : rng.between(-4, 4);
  return Tensor::from_doubles(Type::f32, dims, values);
}

Tensor drawn(Rng& rng, Type type, const Dims& dims, int64_t low, int64_t high) {
  return Tensor::from_ints(type, dims, rng.ints(element_count(dims), low, high));
}

TEST(ThresholdedReluByShrink, KeepsEveryNormalPositiveFloatAndDropsNaN) {
  expect_same_elements(
      "thresholded-relu-by-shrink", "g (float[12] x) => (float[12] y) { y = ThresholdedRelu<alpha = 0.0>(x) }",
      {{"x", floats({nan, -infinity, lowest, -0.1, 0, 1.2e-38, 0.3, 0.5, 0.7, 300, -lowest, infinity})}});
}

TEST(SpecialValues, AComparisonWithoutThresholdedReluSeesTheSmallestFloat) {
  Model model = model_of("g (float[3] x) => (bool[3] y) <float zero = {0}> { y = Greater(x, zero) }");
  try_rule(rule_named("comparison-by-steps"), model.graph->nodes().back(), {}).value().commit();
  for (Node* node : model.graph->all_nodes()) {
    if (node->is("ThresholdedRelu")) try_rule(rule_named("thresholded-relu-by-shrink"), *node, {}).value().commit();
  }
  EXPECT_EQ(Session::of(model).run({{"x", floats({0x1p-149, 0, nan})}}).at("y").ints(), (Dims{1, 0, 0}));
}

TEST(SpecialValues, RanksAreNotCountedByAMean) {
  const Model model = model_of("g (float[96] x) => (float[3] y, int64[3] i) <int64[1] k = {3}> { y, i = TopK(x, k) }");
  try_rule(rule_named("top-k-by-ranks"), model.graph->nodes().back(), {}).value().commit();
  const auto count = std::ranges::find_if(model.graph->nodes(), [](const Node& node) { return node.is("ReduceSum"); });
  EXPECT_FALSE(try_rule(rule_named("sum-by-mean"), *count, {}));
}

TEST(SpecialValues, SinhKeepsItsDigitsNearZero) {
  const Model model = model_of("g (float[1] x) => (float[1] y) { y = Sinh(x) }");
  try_rule(rule_named("hyperbolic-by-exp"), model.graph->nodes().back(), {}).value().commit();
  EXPECT_NEAR(Session::of(model).run({{"x", floats({-1e-20})}}).at("y").double_at(0), -1e-20, 1e-25);
}

TEST(SpecialValues, TheMagnitudeOfZeroIsPositive) {
  const Model model = model_of("g (float[2] x) => (float[2] y) { a = Abs(x)  y = Reciprocal(a) }");
  try_rule(rule_named("abs-by-max"), model.graph->nodes().front(), {}).value().commit();
  EXPECT_EQ(Session::of(model).run({{"x", floats({0.0, -0.0})}}).at("y"), floats({infinity, infinity}));
}

TEST(SpecialValues, ErfReachesOne) {
  expect_same_elements("erf-by-tanh", "g (float[4] x) => (float[4] y) { y = Erf(x) }",
                       {{"x", floats({-3000, -4, 4, infinity})}});
}

TEST(SelectingByMultiplying, SpreadsNoInfinityAndKeepsTheChosen) {
  for_seeds(4, [](Rng& rng) {
    const RewriteOptions options{.half_floats = rng.flip()};
    const Tensor x = among_small(rng, {4, 6}), other = among_small(rng, {4, 6});
    expect_same_elements("where-as-arithmetic",
                         "g (bool[4,6] c, float[4,6] a, float[4,6] b) => (float[4,6] y) { y = Where(c, a, b) }",
                         {{"c", drawn(rng, Type::boolean, {4, 6}, 0, 1)}, {"a", x}, {"b", other}}, options);
    expect_same_elements("gather-by-matmul", "g (float[4,6] x, int64[3] i) => (float[3,6] y) { y = Gather(x, i) }",
                         {{"x", x}, {"i", drawn(rng, Type::i64, {3}, -4, 3)}}, options);
    expect_same_elements("gather-elements-by-masks",
                         "g (float[4,6] x, int64[2,6] i) => (float[2,6] y) { y = GatherElements(x, i) }",
                         {{"x", x}, {"i", drawn(rng, Type::i64, {2, 6}, 0, 3)}}, options);
    expect_same_elements(
        "scatter-nd-by-matmul",
        "g (float[4,6] x, int64[2,1] i, float[2,6] u) => (float[4,6] y) { y = ScatterND(x, i, u) }",
        {{"x", x}, {"i", Tensor::from_ints(Type::i64, {2, 1}, {3, 1})}, {"u", among_small(rng, {2, 6})}}, options);
    expect_same_elements("cumsum-by-matmul", "g (float[4,6] x) => (float[4,6] y) <int64 a = {1}> { y = CumSum(x, a) }",
                         {{"x", x}}, options);
    expect_same_elements("resize-as-matmuls",
                         "g (float[4,6] x) => (float[] y) <float[2] s = {1.5, 0.5}> { y = Resize(x, , s) }", {{"x", x}},
                         options);
  });
}

TEST(SelectingByMultiplying, IsOneProductWhereValuesAreKnownToBeFinite) {
  Model model = model_of(R"(g (int64[3] ids, int64[2] i) => (float[2,2] y)
      <float[2,2] table = {1,2,3,4}, float[2] gain = {1,2}> {
      e = Gather(table, ids)  n = LayerNormalization(e, gain)  h = Gemm(n, table)  s = Softmax(h)  y = Gather(s, i) })");
  try_rule(rule_named("gather-by-matmul"), model.graph->nodes().back(), {}).value().commit();
  EXPECT_EQ(count_ops(model, "MatMul"), 1);
}

TEST(Ranges, RuleOutNaNOnlyWhereNoneCanArise) {
  const auto has_no_nan = [](std::string_view body) {
    const Model model = model_of(fmt::format(
        "g (int8[4] i, float[4] any) => (float[] y) <float two = {{2}}> {{ x = Cast<to=1>(i)  {} }}", body));
    return model.graph->outputs()[0]->fact.range().has_no_nan;
  };
  for (const char* body : {"y = Mul(x, x)", "y = Div(x, two)", "y = Softmax(x)", "a = Abs(x)  y = Sqrt(a)",
                           "y = ThresholdedRelu(any)", "y = Concat<axis=0>(x, x)"}) {
    EXPECT_TRUE(has_no_nan(body)) << body;
  }
  for (const char* body : {"y = Div(x, x)", "y = Sqrt(x)", "y = Asin(x)", "y = Mod<fmod=1>(two, x)", "y = Sigmoid(any)",
                           "e = Exp(x)  y = Sin(e)", "e = Exp(x)  d = Sub(e, e)  y = Tanh(d)"}) {
    EXPECT_FALSE(has_no_nan(body)) << body;
  }
}

TEST(TopK, NamesEachPlaceOnceAmongMaskedScores) {
  for_seeds(4, [](Rng& rng) {
    const auto top = [](int size, int k) {
      return fmt::format("g (float[{}] x) => (float[] v, int64[] i) <int64[1] k = {{{}}}> {{ v, i = TopK(x, k) }}",
                         size, k);
    };
    for (const char* rule : {"top-k-by-maxima", "top-k-by-ranks"}) {
      expect_same_elements(rule, top(12, 12), {{"x", among_small(rng, {12}, {-infinity, lowest, infinity})}});
    }
    expect_same_elements("top-k-in-two", top(300, 290), {{"x", among_small(rng, {300}, {-infinity, lowest})}});
  });
}

TEST(Formulas, HoldAtTheEndsOfTheirDomains) {
  const auto of = [](std::string_view call) {
    return fmt::format("g (float[n] x) => (float[n] y) <float c = {{0.5}}> {{ y = {} }}", call);
  };
  const NamedTensors infinities{{"x", floats({-infinity, lowest, 1, infinity})}};
  for (const RewriteOptions& options : {RewriteOptions(), on_half_floats}) {
    expect_same_elements("extreme-as-clip", of("Max(x, c)"), infinities, options);
    expect_same_elements("clip-as-min-max", of("Clip(x, c)"), infinities, options);
    expect_same_elements("clip-with-plain-bounds", of("Clip(x, , c)"), infinities, options);
    expect_same_elements(
        "floor-by-steps", of("Floor(x)"),
        {{"x", floats({-infinity, -70000.25, -2048.001, -1e-30, 1e-30, 2047.5, 3000.5, 1e30, infinity})}}, options);
    expect_rules("log-by-series", of("Log(x)"), {{{"x", floats(with_edges({-1, -0.0, 1e-30, 1e-8, 65600, 1e30}))}}},
                 options);
    expect_rules("sine-by-polynomial", of("Sin(x)"), {{{"x", floats({-1e7, 123456, 1e6, 16777215})}}}, options);
  }
  expect_rules("lp-norm-as-arithmetic", of("LpNormalization(x)"),
               {{{"x", floats({3e-9, 4e-9})}}, {{"x", floats({0, 0})}}}, on_half_floats);
}

TEST(Mod, NeedsAQuotientThatAFloatHolds) {
  const auto within = [](double limit) {
    return fmt::format(
        R"(g (float[n] x) => (float[n] y) <float low = {{{}}}, float high = {{{}}}, float seven = {{7}}> {{
        c = Clip(x, low, high)  y = Mod <fmod = 1> (c, seven) }})",
        -limit, limit);
  };
  expect_same_elements("float-mod-by-floor", within(1e7), {{"x", floats({-9999999, -7, 6.5, 6999999.5, 1e7})}});
  EXPECT_TRUE(declines(rule_named("float-mod-by-floor"), within(1e8), "quotient"));
  EXPECT_TRUE(declines(rule_named("float-mod-roughly"), within(1e8), "--allow-approximate"));
}

TEST(Attention, HidesLaterKeysFromARowWhoseOwnAreMasked) {
  Model model = model_of(in_opset(23, R"(g (float[1,1,2,1] x, float[2,2] mask) => (float[1,1,2,1] y) {
      y = Attention <is_causal = 1> (x, x, x, mask) })"));
  try_rule(rule_named("attention-as-matmuls"), model.graph->nodes().back(), {}).value().commit();
  const NamedTensors inputs{{"x", distinct({1, 1, 2, 1})}, {"mask", floats({lowest, 0, lowest, 0}).reshaped({2, 2})}};
  EXPECT_EQ(Session::of(model).run(inputs).at("y").doubles(), (std::vector<double>{1, 2}));
}

TEST(Hardmax, TakesAnEmptyAxis) {
  expect_same_elements("hardmax-as-argmax", "g (float[n,2] x) => (float[n,2] y) { y = Hardmax <axis = 0> (x) }",
                       {{"x", Tensor::filled(Type::f32, {0, 2}, 0)}});
}

TEST(Recurrent, IgnoresWhatAShortSequenceIsPaddedWith) {
  expect_rules("recurrent-unrolled", R"(g (float[2,1,1] x, int32[1] n) => (float[] y, float[] h)
      <float[1,1,1] w = {0.5}> { y, h = RNN <hidden_size = 1> (x, w, w, , n) })",
               {{{"x", floats({1, nan}).reshaped({2, 1, 1})}, {"n", int32s({1})}}});
}

}  // namespace
}  // namespace onnxfit::test
