#include "helpers/testing.hpp"
#include "rewrite/sizes.hpp"
#include "rules/catalogue.hpp"

namespace onnxfit {
namespace {

TEST(ShapeTensors, AScatterOfSizesBecomesAConcat) {
  EXPECT_TRUE(test::holds(rule_named("restate-sizes"), R"(
    g (float[1,2,h,w] x, float[1,1,32,32] grid) => (float[1,1,?,?] y)
    <int64[2,1] axes = {2,3}, int64[4] starts = {0,0,0,0}> {
      have = Shape(grid)  want = Shape(x)  sizes = GatherND(want, axes)  ends = ScatterND(have, axes, sizes)
      y = Slice(grid, starts, ends) })"));
}

TEST(ShapeTensors, DivisionKeepsItsRoundingBelowZero) {
  EXPECT_TRUE(test::holds(rule_named("restate-sizes"), R"(
    g (float[h,w] x) => (int64[2] q, int64[2] r) <int64[2] six = {6,6}, int64[2] four = {4,-4}> {
      s = Shape(x)  d = Sub(s, six)  q = Div(d, four)  r = Mod(d, four) })"));
}

TEST(ShapeTensors, AReshapeNeedsNoAllowzeroOnEmptyAxes) {
  constexpr auto text = R"(g (float[a,b,c] x) => (float[?,2,?,?] y) <int64[1] two = {2}> {
    wide = Concat <axis=0> (x, x)  a = Shape <end=1> (x)  b = Shape <start=1, end=2> (x)  c = Shape <start=2> (x)
    sizes = Concat <axis=0> (a, two, c, b)  y = Reshape <allowzero=1> (wide, sizes) })";
  std::vector<NamedTensors> samples;
  for (int empty = 0; empty < 8; ++empty) {
    const Dims dims{(empty & 1) != 0 ? 0 : 2, (empty & 2) != 0 ? 0 : 3, (empty & 4) != 0 ? 0 : 5};
    samples.push_back({{"x", Tensor::from_ints(Type::f32, dims, sequence(0, element_count(dims)))}});
  }
  EXPECT_TRUE(test::holds(rule_named("reshape-without-allowzero"), text, samples));
}

TEST(ShapeTensors, AReshapeOfUnitAxesIsAnUnsqueeze) {
  EXPECT_TRUE(
      test::holds(rule_named("reshape-by-unit-axes"), R"(g (float[a,b] x) => (float[1,a,b] y) <int64[1] one = {1}> {
    s = Shape(x)  sizes = Concat <axis=0> (one, s)  y = Reshape <allowzero=1> (x, sizes) })"));
}

TEST(ShapeTensors, EachSizeIsReadOnce) {
  constexpr auto text = R"(
    g (float[n,t] x, float one) => (float[?,?,2] y, float[?,?] z)
    <int64 i0 = {0}, int64 i1 = {1}, int64[1] front = {0}, int64[1] two = {2}, double half = {0.5}, double twice = {2}> {
      a = Relu(x)  s = Shape(a)  n = Gather(s, i0)  s2 = Shape(x)  t = Gather(s2, i1)
      nu = Unsqueeze(n, front)  tu = Unsqueeze(t, front)  wide = Concat <axis=0> (tu, nu, two)  y = Expand(one, wide)
      f = Cast <to=11> (s)  g = Mul(f, half)  h = Mul(g, twice)  back = Cast <to=7> (h)  z = Expand(one, back) })";
  const Model model = test::model_of(text);
  restate_sizes(*model.graph, model.opset);
  EXPECT_EQ(test::ops_of(model), "Shape Gather Gather Concat Expand Expand");
  EXPECT_TRUE(test::computes_the_same(text, model));
}

}  // namespace
}  // namespace onnxfit
