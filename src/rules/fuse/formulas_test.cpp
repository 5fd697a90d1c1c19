#include "helpers/testing.hpp"
#include "rewrite/match.hpp"
#include "rules/catalogue.hpp"
#include "rules/fuse/fusions.hpp"

namespace onnxfit::test {
namespace {

using namespace match;

const Node& last_of(const Model& model) { return model.graph->nodes().back(); }

TEST(Match, UndoesAWrongChoiceOfOrder) {
  const Model model = model_of("g (float[2] a, float[2] b) => (float[2] y) { s = Add(a, b) y = Sub(s, b) }");
  Value *first = nullptr, *second = nullptr;
  ASSERT_TRUE(matches(last_of(model), op("Sub", any_order("Add", first, second), first)));
  EXPECT_EQ(first->name, "b");
  EXPECT_EQ(second->name, "a");
}

TEST(Match, LeavesCapturesEmptyIfItFails) {
  const Model model = model_of("g (float[2] a, float[2] b) => (float[2] y) { y = Add(a, b) }");
  Value* x = nullptr;
  EXPECT_FALSE(matches(last_of(model), any_order("Add", x, x)));
  EXPECT_EQ(x, nullptr);
}

TEST(Match, TakesNoInnerValueThatOthersRead) {
  const Model model = model_of("g (float[2] a) => (float[2] e, float[2] y) { e = Exp(a) y = Neg(e) }");
  EXPECT_FALSE(matches(last_of(model), op("Neg", op("Exp"))));
  EXPECT_TRUE(matches(model.graph->nodes().front(), op("Exp")));
}

TEST(Match, SeesAProductInAnyGrouping) {
  const Model model = model_of(R"(g (float[2] a, float[2] b) => (float[2] y) <float two = {2}, float six = {6}> {
    e = Exp(b) h = Div(a, two) p = Mul(e, h) y = Mul(six, p) })");
  Value* x = nullptr;
  EXPECT_FALSE(matches(last_of(model), product(6.0, x, op("Exp"))));
  ASSERT_TRUE(matches(last_of(model), product(3.0, x, op("Exp"))));
  EXPECT_EQ(x->name, "a");
}

TEST(Gelu, IsFoundFromEitherEndHoweverItIsGrouped) {
  const Rule& from_last = *std::ranges::find(formula_fusions(), "fuse-gelu", &Rule::name);
  for (const char* product :
       {"p = Mul(x, gate) y = Mul(p, half)", "p = Mul(half, x) y = Mul(gate, p)", "p = Div(gate, two) y = Mul(x, p)"}) {
    const std::string text = fmt::format(R"(g (float[9] x) => (float[9] y)
      <float root = {{1.4142135}}, float one = {{1}}, float two = {{2}}, float half = {{0.5}}> {{
        scaled = Div(x, root) curve = Erf(scaled) gate = Add(one, curve) {} }})",
                                         product);
    EXPECT_TRUE(holds(from_last, text));
    EXPECT_TRUE(holds(rule_named("gelu-from-erf"), text));
  }
}

TEST(MergeFactors, KeepsAnOverflowThatTheSecondStepWouldHide) {
  const Rule& rule = *std::ranges::find(chain_fusions(), "merge-factors", &Rule::name);
  const auto text = [](double first) {
    return fmt::format(
        "g (float[2,2] x) => (float[2,2] y) <float a = {{{}}}, float b = {{8}}> {{ p = Mul(x, a) y = Div(p, b) }}",
        first);
  };
  EXPECT_TRUE(holds(rule, text(0.5)));
  EXPECT_TRUE(declines(rule, text(4), ""));
}

TEST(MergeFactors, KeepsTheRoundingThatALaterFloorWouldShow) {
  EXPECT_TRUE(declines(*std::ranges::find(chain_fusions(), "merge-factors", &Rule::name),
                       R"(g (float[1,4] x) => (float[4,1] y) <float down = {0.020408163}, float up = {49}> {
    small = Mul(x, down) large = Mul(small, up) moved = Transpose(large) less = Neg(moved) y = Floor(less) })",
                       ""));
}

TEST(ScaleIntoMatMul, LeavesHalfWeightsThatItWouldRoundToZero) {
  // 5145 and 28898 are the bits of 0.001 and 10,000.
  EXPECT_TRUE(declines(*std::ranges::find(layer_fusions(), "scale-into-matmul", &Rule::name),
                       R"(g (float16[1,2] x) => (float16[1,1] y) <float16[2,1] w = {5145, 5145}, float16 n = {28898}> {
    p = MatMul(x, w) y = Div(p, n) })",
                       "too small for float16"));
}

}  // namespace
}  // namespace onnxfit::test
