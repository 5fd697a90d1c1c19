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

TEST(ShapeTensors, EachSizeIsReadOnce) {
  constexpr auto text = R"(
    g (float[n,t] x, float one) => (float[?,?,2] y, float[?,?] z)
    <int64 i0 = {0}, int64 i1 = {1}, int64[1] front = {0}, int64[1] two = {2}, float half = {0.5}, float twice = {2}> {
      a = Relu(x)  s = Shape(a)  n = Gather(s, i0)  s2 = Shape(x)  t = Gather(s2, i1)
      nu = Unsqueeze(n, front)  tu = Unsqueeze(t, front)  wide = Concat <axis=0> (tu, nu, two)  y = Expand(one, wide)
      f = Cast <to=1> (s)  g = Mul(f, half)  h = Mul(g, twice)  back = Cast <to=7> (h)  z = Expand(one, back) })";
  const Model model = test::model_of(text);
  restate_sizes(*model.graph, model.opset);
  EXPECT_EQ(test::ops_of(model), "Shape Gather Gather Concat Expand Expand");
  EXPECT_TRUE(test::computes_the_same(text, model));
}

}  // namespace
}  // namespace onnxfit
