#include <cmath>

#include "helpers/testing.hpp"
#include "rules/catalogue.hpp"
#include "rules/expectations_test.hpp"

namespace onnxfit {
namespace {

using namespace test;

TEST(BehindIdentity, PutsANodeBetweenTheInputAndItsReader) {
  constexpr auto text = "g (int32[3] x) => (float[3] y) { y = Cast<to = 1>(x) }";
  EXPECT_TRUE(holds(rule_named("behind-identity"), text));
  Model model = model_of(text);
  try_rule(rule_named("behind-identity"), model.graph->nodes().front(), {})->commit();
  EXPECT_EQ(ops_of(model), "Identity Cast");
  EXPECT_FALSE(try_rule(rule_named("behind-identity"), model.graph->nodes().back(), {}));
}

TEST(BehindSum, PutsOneSumBeforeTheNode) {
  const Rule& rule = rule_named("behind-sum");
  EXPECT_TRUE(holds(rule, "g (int32[3] x) => (int32[3] y) { y = Identity(x) }"));
  EXPECT_TRUE(holds(rule, "g (float[3] a, float[2] b) => (float[7] y) { y = Concat<axis = 0>(a, b, b) }"));
  Model model = model_of("g (float[2,3] x) => (float[3,2] y) { y = Transpose(x) }");
  try_rule(rule, model.graph->nodes().front(), {})->commit();
  EXPECT_EQ(ops_of(model), "Clip Add Transpose");
  EXPECT_FALSE(try_rule(rule, model.graph->nodes().back(), {}));
}

TEST(BehindSum, KeepsInfinitiesAndNaN) {
  for_seeds(8, [](Rng& rng) {
    const std::string text =
        fmt::format("g (float[4] x) => (float[4] y) {{ y = {}(x) }}", rng.one_of({"Identity", "Transpose"}));
    const double number = std::ldexp(rng.between(-99, 99), rng.between(-140, 120));
    expect_rules("behind-sum", text, {{{"x", floats({-infinity, infinity, std::nan(""), number})}}});
  });
}

TEST(OutputThroughVector, CopiesOnlyAnOutputWithALayout) {
  const Rule& rule = rule_named("output-through-vector");
  EXPECT_TRUE(holds(rule, "g (float[1,2,3] x) => (bool[1,2,3] y) { y = IsNaN(x) }"));
  EXPECT_TRUE(holds(rule, "g (float[1,4,3] x) => (y, z) { y, z = Split<axis = 1, num_outputs = 2>(x) }"));
  Model model = model_of("g (float[1,2,3] x) => (float[1,3,2] y) { a = Neg(x)  y = Transpose<perm = [0,2,1]>(a) }");
  EXPECT_FALSE(try_rule(rule, model.graph->nodes().front(), {}));
  try_rule(rule, model.graph->nodes().back(), {})->commit();
  EXPECT_EQ(ops_of(model), "Neg Transpose Reshape Max Reshape");
}

TEST(GatherAsEmbedding, IsMadeOnce) {
  const Rule& rule = rule_named("gather-as-embedding");
  constexpr auto text =
      "g (int64[3] i) => (float[3,1] y) <float[2,1] table = {1,2}> { y = Gather<axis = 0>(table, i) }";
  EXPECT_TRUE(holds(rule, text));
  Model model = model_of(text);
  try_rule(rule, model.graph->nodes().front(), {})->commit();
  EXPECT_FALSE(try_rule(rule, model.graph->nodes().front(), {}));
}

TEST(ConcatAsPad, TakesAUniformPartAtEitherEnd) {
  for (const char* parts : {"x, sevens", "sevens, x, x"}) {
    EXPECT_TRUE(
        holds(rule_named("concat-as-pad"),
              fmt::format("g (float[2,3] x) => (y) <float[2,2] sevens = {{7,7,7,7}}> {{ y = Concat<axis = 1>({}) }}",
                          parts)));
  }
}

TEST(ProductWithZeros, IsNaNWhereTheOtherOperandIsNotFinite) {
  for (const char* operands : {"x, zeros", "zeros, x"}) {
    const std::string text =
        fmt::format("g (float[4] x) => (float[2,4] y) <float[2,1] zeros = {{0,0}}> {{ y = Mul({}) }}", operands);
    expect_rules("product-with-zeros-as-sub", text, {{{"x", floats({-infinity, 3e38, std::nan(""), -2})}}});
  }
}

TEST(DividendFromDivisor, KeepsTheQuotientOfAnyConstant) {
  const Rule& rule = rule_named("dividend-from-divisor");
  EXPECT_TRUE(holds(rule, "g (float[2,3] x) => (float[2,3] y) <float c = {-2.5}> { y = Div(c, x) }"));
  EXPECT_TRUE(holds(rule, "g (float[3] x) => (float[1,3] y) <float[1,1] c = {4}> { y = Div(c, x) }"));
  EXPECT_TRUE(holds(rule, "g (float[2,1] x) => (float[2,3] y) <float[3] c = {1,0,-3}> { y = Div(c, x) }"));
}

TEST(DivisionByFlag, GivesTheSameInfinitiesAndNaN) {
  constexpr auto text = R"(g (float[5] x) => (float[5] y) <float one = {1}, float least = {-1}> {
    bounded = Clip(x, least, one)  above = Greater(bounded, least)  flag = Cast<to = 1>(above)
    rest = Sub(one, flag)  y = Div(x, rest) })";
  expect_rules("division-by-flag-as-mul", text, {{{"x", floats({-3, -0.5, 0, 2, -infinity})}}});
}

TEST(AddendFromOperand, KeepsTheResultWithTheConstantOnEitherSide) {
  for_seeds(12, [](Rng& random) {
    const std::string text =
        fmt::format("g (float[2,{}] x) => (y) <float[1,1,1] c = {{{}}}> {{ y = {}({}) }}", random.between(1, 4),
                    random.between(-3, 3) + 0.5, random.flip() ? "Add" : "Sub", random.flip() ? "x, c" : "c, x");
    EXPECT_TRUE(holds(rule_named("addend-from-operand"), text)) << text;
  });
}

TEST(ConcatOfRuns, KeepsTheOrderAlongEitherLeadingAxis) {
  for_seeds(12, [](Rng& random) {
    const int64_t axis = random.between(0, 1);
    Dims first = random.ints(random.between(2, 4), 1, 3), second = first;
    second[axis] = random.between(1, 4);
    const std::string text = fmt::format("g (float[{}] a, float[{}] b) => (y) {{ y = Concat<axis = {}>(a, b, a) }}",
                                         listed(first), listed(second), axis);
    EXPECT_TRUE(holds(rule_named("concat-of-runs"), text)) << text;
  });
}

TEST(GatherByRow, TakesAVectorOrAScalar) {
  const Rule& rule = rule_named("gather-by-row");
  EXPECT_TRUE(holds(rule, "g (float[2,5,3] x, int64[4] i) => (float[2,4,3] y) { y = Gather<axis = 1>(x, i) }"));
  EXPECT_TRUE(holds(rule, "g (float[5,3] x, int32 i) => (float[3] y) { y = Gather(x, i) }"));
}

TEST(RecurrentWithAllResults, UsesEveryResultWhicheverWereRead) {
  for (const auto& [written, read] : {std::pair("y", "y"), {"s, y", "y"}, {"y, s, c", "y, c"}}) {
    const std::string text = fmt::format(
        R"(g (float[5,2,3] x, float[2,8,3] w, float[2,8,2] r) => ({}) {{
             {} = LSTM<hidden_size = 2, direction = "bidirectional">(x, w, r) }})",
        read, written);
    EXPECT_TRUE(holds(rule_named("recurrent-with-all-results"), text));
    Model model = model_of(text);
    try_rule(rule_named("recurrent-with-all-results"), model.graph->nodes().front(), {})->commit();
    const Node& lstm = model.graph->nodes().front();
    EXPECT_TRUE(lstm.is_used(0) && lstm.is_used(1) && lstm.is_used(2)) << written;
  }
}

TEST(Appearances, AVectorIsDividedAsTwoRows) {
  EXPECT_TRUE(
      holds(rule_named("division-of-two-rows"), "g (float[5] a, float[5] b) => (float[5] y) { y = Div(a, b) }"));
}

TEST(Appearances, ARecurrentLayerReadsACopyOfASharedInput) {
  EXPECT_TRUE(holds(rule_named("recurrent-on-copy"), R"(g (float[n,2,3] x, float[1,2,3] w, float[1,2,2] r) => (y, z) {
    y = RNN<hidden_size = 2>(x, w, r)
    z = RNN<hidden_size = 2, direction = "reverse">(x, w, r) })"));
}

TEST(Appearances, ATransposeGainsAnAxisInEveryOrder) {
  Dims order{0, 1, 2, 3};
  while (std::ranges::next_permutation(order).found) {
    const auto text =
        fmt::format("g (float[n,3,1,5] x) => (y) {{ y = Transpose<perm = [{}]>(x) }}", fmt::join(order, ","));
    EXPECT_TRUE(holds(rule_named("transpose-with-unit-axis"), text)) << text;
  }
}

TEST(GatherByRow, MakesAColumnOfAVector) {
  EXPECT_TRUE(
      holds(rule_named("gather-by-row"), "g (float[5] x, int64[2,3] i) => (float[2,3] y) { y = Gather(x, i) }"));
}

}  // namespace
}  // namespace onnxfit
