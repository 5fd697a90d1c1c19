#include "passes/optimize/optimize.hpp"

#include <fmt/format.h>

#include "helpers/testing.hpp"
#include "rules/canonical/canonical.hpp"

namespace onnxfit::test {
namespace {

/// The operators that are left, for a target that takes all of ONNX but for what `more` says.
std::string optimized(const std::string& text, const std::string& more = "") {
  Model model = model_of(text);
  const CanonicalizeOptions clean_up{.rewrite_options = {.evaluator = &reference_evaluator}, .rules = basic_cleanups()};
  canonicalize(model, clean_up);
  optimize(model, parse_target("extends = 'opset-21'\n" + more, "test"), clean_up);
  EXPECT_TRUE(computes_the_same(text, model));
  return ops_of(model);
}

TEST(Optimize, CancelsTransposesAcrossResiduals) {
  EXPECT_EQ(optimized(R"(g (float[1,2,3,4] x) => (float[] y, float[] z) <float[2] bias = {1,2}, int64[1] last = {3}> {
    a = Transpose<perm = [0,2,3,1]>(x)  b = Add(a, bias)  c = Transpose<perm = [0,3,1,2]>(b)
    d = MaxPool<kernel_shape = [1,1]>(c)  e = Transpose<perm = [0,2,3,1]>(d)
    f = Add(b, e)  m = ReduceMax(f, last)  j = Concat<axis = 3>(f, m)
    y = Transpose<perm = [0,3,1,2]>(j)  s = Softmax<axis = 1>(f)  z = Transpose<perm = [0,3,1,2]>(s) })"),
            "Add MaxPool Add ReduceMax Concat Softmax");
}

TEST(Optimize, LeavesATransposeWhereMovingItWouldMakeTwo) {
  EXPECT_EQ(
      optimized("g (float[2,3] x, float[3,2] z) => (float[] y) { t = Transpose<perm = [1,0]>(x)  y = Add(t, z) }"),
      "Transpose Add");
}

TEST(Optimize, KeepsResultsInAnyOrderOfAxes) {
  for_seeds(12, [](Rng& rng) {
    const char* middle =
        rng.one_of({"Slice(t, one, many, one)", "Slice(t, one, many)", "ReduceSum(t, one)", "ReduceMean(t)",
                    "Clip(t, low)", "Mul(t, row)", "LogSoftmax(t)", "Concat<axis = -2>(t, t)"});
    const std::string ops =
        optimized(fmt::format("g (float[2,3,4] x) => (float[] y) <int64[1] one = {{1}}, int64[1] many = {{9}}, float "
                              "low = {{0}}, float[2] row = {{2,3}}> {{"
                              "t = Transpose<perm = [1,2,0]>(x)  m = {}  y = Transpose<perm = [2,0,1]>(m) }}",
                              middle));
    EXPECT_FALSE(ops.contains("Transpose")) << middle;
  });
}

TEST(Optimize, GoesByTheTargetsCosts) {
  const std::string text = R"(g (float[4,64] x, float[4,8] u) => (float[] y)
      <int64[4,8,2] i = {0,0,0,1,0,2,0,3,0,4,0,5,0,6,0,7, 1,0,1,1,1,2,1,3,1,4,1,5,1,6,1,7,
                         2,0,2,1,2,2,2,3,2,4,2,5,2,6,2,7, 3,0,3,1,3,2,3,3,3,4,3,5,3,6,3,7}> { y = ScatterND(x, i, u) })";
  EXPECT_EQ(optimized(text, "cost.operators.ScatterND.launch = 1"), "ScatterND");
  EXPECT_EQ(optimized(text, "cost.operators.ScatterND.launch = 9000"), "Slice Concat");
  EXPECT_EQ(optimized(text,
                      "cost.operators.ScatterND.launch = 9000\noperators.takes = ['ScatterND']\noperators.drop = "
                      "['Concat', 'Pad']"),
            "ScatterND");
}

TEST(Optimize, RoundsDifferentlyOnlyByMeasuredCostsAndNeverBeforeAStep) {
  const auto ending_in = [](const char* last) {
    return fmt::format(
        "g (float[64,2] q, float[2,64] k) => (y) <float s = {{0.3}}> {{ m = MatMul(q, k)  p = Mul(m, s)  y = {}(p) }}",
        last);
  };
  const std::string measured = "cost.operators.Relu.launch = 1";
  EXPECT_EQ(optimized(ending_in("Relu"), measured), "Mul MatMul Relu");
  EXPECT_EQ(optimized(ending_in("Relu")), "MatMul Mul Relu");
  EXPECT_EQ(optimized(ending_in("ArgMax"), measured), "MatMul Mul ArgMax");
}

TEST(Optimize, ReadsPastWritesToOtherColumns) {
  EXPECT_EQ(optimized(R"(g (float[2,4] x, float[2,1] u, float[2,1] v) => (float[] y, float[] z)
      <int64[2,1,2] i = {0,0,1,0}, int64[2,1,2] j = {0,-2,1,-2}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}> {
    a = ScatterND(x, i, u)  r = Slice(a, one, two, one)  p = Mul(r, v)  y = ScatterND(a, j, p)  s = Slice(y, two, three, one)  z = Neg(s) })",
                      "cost.operators.ScatterND.launch = 1"),
            "Slice Mul Concat ScatterND Neg");
}

}  // namespace
}  // namespace onnxfit::test
