#include "rules/expectations_test.hpp"

namespace onnxfit::test {
namespace {

/// `call` reads x and the constant vectors, which are named a, b, c and d.
std::string model(std::string_view dims, std::string_view call, const std::vector<Dims>& constants = {}) {
  std::string stored;
  for (char name = 'a'; const Dims& values : constants) {
    stored += fmt::format("{}int64[{}] {} = {{{}}}", stored.empty() ? "" : ", ", values.size(), name++, listed(values));
  }
  return fmt::format("g (float[{}] x) => (float[] y) <{}> {{ y = {} }}", dims, stored, call);
}

TEST(Slice, HasEveryForm) {
  for_seeds(16, [](Rng& rng) {
    const Dims steps{rng.one_of({1, 2, 3, -1, -2}), rng.one_of({1, 2, -1, -3})};
    Dims starts, ends;
    for (const int64_t step : steps) {
      starts.push_back(step > 0 ? rng.one_of({1, 2, -5}) : rng.one_of({-1, 5, 99}));
      ends.push_back(step > 0 ? rng.one_of({-1, 6, 99}) : rng.one_of({0, -6, -99}));
    }
    expect_rules("slice-axis-by-axis slice-as-gather",
                 model("7,2,8", "Slice(x, a, b, c, d)", {starts, ends, {-1, 0}, steps}));
    expect_rules(
        "strided-slice-by-reshape",
        model("2,9,3", "Slice(x, a, b, c, d)", {{rng.between(0, 3)}, {rng.between(8, 9)}, {1}, {rng.between(2, 4)}}));
  });
}

TEST(SplitAndConcat, HavePlainerForms) {
  expect_rules("split-as-slices split-with-sizes",
               "g (float[n,8] x) => (float[] p, float[] r) { p, q, r = Split <axis = 1, num_outputs = 3> (x) }");
  expect_rules("concat-of-fewer",
               "g (float[2] a, float[3] b) => (float[] y) { y = Concat <axis = 0> (a, b, b, a, b) }");
  expect_rules("concat-of-fewer",
               "g (float[2] a) => (float[] y) <float[0] e = {}> { y = Concat <axis = 0> (a, e, a) }");
}

TEST(Pad, HasEveryFormInEveryMode) {
  for (const std::string mode : {"constant", "edge", "reflect", "wrap"}) {
    for_seeds(4, [&](Rng& rng) {
      const std::string text = model("5,2,6", "Pad <mode = \"" + mode + "\"> (x, a, , b)",
                                     {rng.ints(4, mode == "wrap" ? 0 : -1, 2), {-1, 0}});
      expect_rules("pad-made-plain pad-as-concat", text);
      if (mode != "constant") expect_rules("pad-as-gather", text);
    });
  }
  expect_rules("pad-as-concat",
               "g (float[n,2] x, float v) => (float[] y) <int64[4] p = {1,0,2,3}> { y = Pad(x, p, v) }");
  expect_rules("pad-made-plain", "g (float[n,2] x) => (float[] y) <int64[4] p = {1,0,-1,0}> { y = Pad(x, p) }",
               {{{"x", Tensor::filled(Type::f32, {0, 2}, 0)}}});
  expect_rules("center-crop-pad-as-pad", model("8,2,3", "CenterCropPad <axes = [0, -1]> (x, a)", {{5, 6}}));
}

TEST(ReverseSequence, IsAGather) {
  expect_rules("reverse-sequence-as-gather", model("4,3,2", "ReverseSequence(x, a)", {{4, 1, 3}}));
  expect_rules("reverse-sequence-as-gather",
               model("3,4", "ReverseSequence <time_axis = 1, batch_axis = 0> (x, a)", {{2, 1, 4}}));
}

TEST(Reshapes, BecomeOnePlainReshape) {
  expect_rules("as-plain-reshape", model("n,1,3", "Squeeze(x, a)", {{1}}));
  expect_rules("as-plain-reshape", model("2,3", "Unsqueeze(x, a)", {{-1, 0}}));
  expect_rules("as-plain-reshape", model("2,3,4", "Flatten <axis = 2> (x)"));
  expect_rules("as-plain-reshape", model("2,3,4", "Reshape(x, a)", {{0, -1}}));
  expect_rules("reshape-as-squeeze", model("1,1", "Reshape(x, a)", {{}}));
  expect_rules("reshape-as-gather", model("2,n", "Reshape(x, a)", {{3, 2}}),
               {{{"x", Tensor::from_ints(Type::f32, {2, 3}, {1, 2, 3, 4, 5, 6})}}});
  expect_rules("identity-as-arithmetic identity-as-reshape", model("2,3", "Identity(x)"));
}

TEST(Transpose, TakesStepsOfLowRank) {
  for_seeds(16, [](Rng& rng) {
    expect_rules("transpose-in-steps",
                 model(listed(rng.ints(6, 1, 3)), "Transpose <perm = [" + listed(rng.permutation(6)) + "]> (x)"));
  });
  expect_rules("depth-to-space-by-transpose", model("2,12,2,3", "DepthToSpace <blocksize = 2> (x)"));
  expect_rules("depth-to-space-by-transpose", model("2,12,h,w", "DepthToSpace <blocksize = 2, mode = \"CRD\"> (x)"));
  expect_rules("space-to-depth-by-transpose", model("2,3,4,6", "SpaceToDepth <blocksize = 2> (x)"));
}

TEST(Repeats, AreOneAnother) {
  expect_rules("expand-as-tile expand-as-mul expand-with-full-shape", model("3,1", "Expand(x, a)", {{2, 1, 4}}));
  expect_rules("tile-as-concat tile-as-expand", model("n,3,2", "Tile(x, a)", {{2, 1, 19}}));
}

TEST(Generators, BecomeComparisons) {
  for (const char* operands : {"(x)", "<upper = 0> (x, k)", "(x, k)"}) {
    expect_rules("trilu-by-mask",
                 fmt::format("g (float[2,n,4] x) => (float[] y) <int64 k = {{-1}}> {{ y = Trilu {} }}", operands));
  }
  expect_rules("eye-like-by-mask", model("n,4", "EyeLike <k = 1> (x)"));
  for (const char* values : {"0,1", "-2,3"}) {
    expect_rules("one-hot-by-equal",
                 fmt::format(R"(g (int64[2,3] x) => (float[] y) <int64 d = {{4}}, float[2] v = {{{}}}> {{
        y = OneHot <axis = 1> (x, d, v) }})",
                             values),
                 {{{"x", Tensor::list({0, 3, -1, -4, 4, -5}).reshaped({2, 3})}}});
  }
  expect_rules("fill-as-expand shape-part-by-slice",
               "g (float[2,n,3] x) => (float[] y) { s = Shape <start = -2> (x)  y = ConstantOfShape(s) }");
  expect_rules("size-by-shape", "g (float[2,n] x) => (int64 y) { y = Size(x) }");
  expect_rules("range-by-iota", R"(g (float[n] x) => (int64[] y) <int64 four = {4}, int64 two = {2}> {
      a = Size(x)  b = Add(a, four)  y = Range(a, b, two) })");
}

TEST(LongAxes, AreHalved) {
  expect_rules("elementwise-in-halves", "g (float[2,4099] a, float[2,1] b) => (float[] y) { y = Add(a, b) }");
  expect_rules("lines-in-halves", "g (float[3,4099] x) => (int64[4099] y) { y = ArgMax <axis = 0, keepdims = 0> (x) }");
  expect_rules("lines-in-halves", model("4099,3", "Softmax(x)"));
  expect_rules("reduction-in-halves", model("2,4099", "ReduceMean(x, a)", {{1}}));
  expect_rules("reduction-in-halves", model("2,4099", "ReduceMax <keepdims = 0> (x, a)", {{0}}));
  expect_rules("reduction-in-halves", model("2,4099", "ReduceSum(x)"));
  expect_rules("gather-in-halves", "g (float[2,5] x, int64[1,4099] i) => (float[] y) { y = Gather <axis = 1> (x, i) }");
  expect_rules("slice-in-halves", model("2,4200", "Slice(x, a, b, c)", {{-4150}, {-3}, {1}}));
}

TEST(EmptyTensors, NeedNoComputing) {
  expect_rules("without-empty-tensors",
               "g (float[2,0] x) => (float[2,1] y) <int64[1] a = {1}> { y = ReduceSum(x, a) }");
  expect_rules("without-empty-tensors",
               "g (float[3] x) => (float[3] y) <int64[0,1] i = {}, float[0] u = {}> { y = ScatterND(x, i, u) }");
}

}  // namespace
}  // namespace onnxfit::test
