#include "rewrite/canonicalize.hpp"

#include <fmt/format.h>

#include "helpers/testing.hpp"
#include "rules/canonical/canonical.hpp"

namespace onnxfit::test {
namespace {

CanonicalizeOptions usual_options() {
  return {.rewrite_options = {.evaluator = &reference_evaluator}, .rules = basic_cleanups()};
}

/// Tidies the model, holds it against ONNX Runtime and gives what is left.
std::string left_of(std::string_view text) {
  Model model = model_of(text);
  canonicalize(model, usual_options());
  EXPECT_TRUE(computes_the_same(text, model));
  return ops_of(model);
}

TEST(Canonicalize, FoldsShapeArithmeticAndLeavesSizesOpen) {
  EXPECT_EQ(left_of(R"(g (float[N,T,8] x) => (float[N,T,2,4] y) <int64[2] heads = {2,4}> {
    front = Shape <end = 2> (x)
    shape = Concat <axis = 0> (front, heads)
    y = Reshape(x, shape)
  })"),
            "Reshape");
}

TEST(Canonicalize, FoldsWhatHasNoKernelInOnnxRuntime) {
  EXPECT_EQ(left_of(R"(g (float[2] x) => (float[2] y) <float[2] w = {1,2}> {
    s = Softmax(w)
    t = Neg(s)
    y = Mul(x, t)
  })"),
            "Mul");
}

TEST(Canonicalize, DoesNotFoldPastItsBudget) {
  EXPECT_EQ(left_of(R"(g (float[1] x) => (float[600,600] y) <int64[2] size = {600,600}, float two = {2}> {
    big = Expand(two, size)
    y = Mul(x, big)
  })"),
            "Expand Mul");
}

TEST(Canonicalize, SharesEqualNodesButNotRandomOnes) {
  EXPECT_EQ(left_of("g (float[2] x) => (float[2] y) { a = Exp(x) b = Exp(x) y = Add(a, b) }"), "Exp Add");
  Model model =
      model_of("g (float[2] x) => (float[2] y) { a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }");
  canonicalize(model, usual_options());
  EXPECT_EQ(count_ops(model, "RandomNormalLike"), 2);
}

TEST(Canonicalize, CancelsLosslessCastsOnly) {
  EXPECT_EQ(left_of("g (int32[2] x) => (int32[2] y) { a = Cast <to = 7> (x) b = Cast <to = 6> (a) y = Neg(b) }"),
            "Neg");
  EXPECT_EQ(left_of("g (float[9] x) => (float[9] y) { a = Cast <to = 6> (x) y = Cast <to = 1> (a) }"), "Cast Cast");
  EXPECT_EQ(left_of("g (int32[9] x) => (int32[9] y) { a = Cast <to = 9> (x) y = Cast <to = 6> (a) }"), "Cast Cast");
}

TEST(Canonicalize, KeepsANeutralOperandThatBroadcasts) {
  EXPECT_EQ(left_of("g (float[2] x) => (float[3,2] y) <float[3,1] ones = {1,1,1}> { y = Mul(x, ones) }"), "Mul");
}

TEST(Canonicalize, KeepsAReversalOfTheSameShape) {
  EXPECT_EQ(
      left_of(R"(g (float[4] x) => (float[4] y) <int64[1] last = {-1}, int64[1] past = {-9}, int64[1] axis = {0}> {
    r = Slice(x, last, past, axis, last)
    y = Relu(r)
  })"),
      "Slice Relu");
}

TEST(Canonicalize, TransposesCompose) {
  for_seeds(10, [](Rng& rng) {
    const std::string text =
        fmt::format(R"(g (float[{}] x) => (float[?,?,?,?] y) {{
      a = Transpose <perm = [{}]> (x)
      b = Transpose <perm = [{}]> (a)
      y = Relu(b)
    }})",
                    listed(rng.ints(4, 1, 3)), listed(rng.permutation(4)), listed(rng.permutation(4)));
    EXPECT_FALSE(left_of(text).contains("Transpose Transpose"));
  });
}

TEST(Canonicalize, ASliceOfAConcatIsRightForAnyBounds) {
  for_seeds(25, [](Rng& rng) {
    const int64_t begin = rng.between(-9, 8);
    const std::string text = fmt::format(
        R"(g (float[3] a, float[1] b, float[4] c) => (float[?] y) <int64[1] from = {{{}}}, int64[1] to = {{{}}}> {{
      whole = Concat <axis = 0> (a, b, c)
      part = Slice(whole, from, to)
      y = Relu(part)
    }})",
        begin, begin + rng.between(1, 6));
    EXPECT_LE(std::ranges::count(left_of(text), ' '), 2);
  });
}

/// Twelve of `step`, in which {0} is its number, {1} the next, and {2} one of -2 to 2.
std::string unrolled(std::string_view ports, std::string_view step) {
  std::string nodes;
  for (int t = 0; t < 12; ++t) nodes += fmt::format(fmt::runtime(step), t, t + 1, t * 2 % 5 - 2) + "\n";
  return fmt::format("g {} {{ {} }}", ports, nodes);
}

TEST(Canonicalize, AChainOfWritesBecomesOne) {
  const auto left = [](std::string_view step) {
    const std::string text =
        unrolled("(float[12,2] s0, float[1,2] h0) => (float[12,2] s12)", "h{1} = Tanh(h{0}) " + std::string(step));
    Model model = model_of(text);
    canonicalize(model, usual_options());
    EXPECT_TRUE(computes_the_same(text, model));
    return count_ops(model, "ScatterND") + count_ops(model, "ScatterElements");
  };
  EXPECT_EQ(left("i{0} = Constant <value = int64[1,1] {{{0}}}> () s{1} = ScatterND(s{0}, i{0}, h{1})"), 0);
  EXPECT_EQ(left("i{0} = Constant <value = int64[1,1] {{{2}}}> () s{1} = ScatterND(s{0}, i{0}, h{1})"), 1);
  EXPECT_EQ(left("i{0} = Constant <value = int64[1,1] {{{2}}}> () "
                 "s{1} = ScatterND <reduction = \"add\"> (s{0}, i{0}, h{1})"),
            1);
  EXPECT_EQ(left("i{0} = Constant <value = int64[1,2] {{{0},{0}}}> () s{1} = ScatterElements(s{0}, i{0}, h{1})"), 1);
  EXPECT_EQ(left("i{0} = Constant <value = int64[1,2] {{{2},{0}}}> () s{1} = ScatterElements(s{0}, i{0}, h{1})"), 12);
}

TEST(Canonicalize, AReadAmongWritesTakesWhatWasWritten) {
  for (const std::string row : {"{0}", "{2}"}) {
    const std::string text =
        unrolled("(float[2,12] s0, float[2] h0) => (float[2] h12)",
                 "i{0} = Constant <value = int64[2,2] {{0,{0},1,{0}}}> () s{1} = ScatterND(s{0}, i{0}, h{0}) "
                 "at{0} = Constant <value = int64 {{" +
                     row + "}}> () r{0} = Gather <axis = 1> (s{1}, at{0}) h{1} = Add(r{0}, h{0})");
    Model model = model_of(text);
    canonicalize(model, usual_options());
    EXPECT_TRUE(computes_the_same(text, model));
    EXPECT_LE(count_ops(model, "ScatterND"), row == "{0}" ? 0 : 1) << row;
  }
}

TEST(Canonicalize, AChainOfConcatsBecomesOne) {
  EXPECT_EQ(left_of(unrolled("(float[1] s0, float[2] h) => (float[25] s12)", "s{1} = Concat <axis = 0> (h, s{0})")),
            "Concat");
}

TEST(Canonicalize, WhatIsMadeOfQuantizedWeightsStaysSo) {
  EXPECT_EQ(left_of(R"(g (float[1,2] x) => (float[1,2] y) <int8[4] q = {1,2,3,4}, float s = {0.5}, int64[2] d = {2,2}> {
    flat = DequantizeLinear(q, s)   square = Reshape(flat, d)   w = Transpose(square)   y = MatMul(x, w) })"),
            "DequantizeLinear Reshape Transpose MatMul");
}

}  // namespace
}  // namespace onnxfit::test
