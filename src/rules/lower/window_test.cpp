// Convolutions and pools.
#include "rules/expectations_test.hpp"
#include "rules/family_test.hpp"

namespace onnxfit::test {
namespace {

struct Geometry {
  Dims kernel;
  std::string attributes;
};

/// Pads stay below the kernel, and auto_pad comes with no dilation, as ONNX Runtime demands.
Geometry geometry(Rng& rng, int64_t axes, int64_t widest, bool is_symmetric = false) {
  const Dims kernel = rng.ints(axes, 2, widest);
  std::string attributes = fmt::format("kernel_shape=[{}], strides=[{}]", listed(kernel), listed(rng.ints(axes, 1, 2)));
  if (rng.between(0, 3) == 0)
    return {kernel, attributes + fmt::format(R"(, auto_pad="{}")", rng.one_of({"SAME_UPPER", "SAME_LOWER", "VALID"}))};
  Dims pads;
  for (int64_t i = 0; i < 2 * axes; ++i)
    pads.push_back(is_symmetric && i >= axes ? pads[i - axes] : rng.between(0, kernel[i % axes] / 2));
  if (rng.flip()) attributes += fmt::format(", dilations=[{}]", listed(rng.ints(axes, 1, 2)));
  return {kernel, attributes + fmt::format(", pads=[{}]", listed(pads))};
}

TEST(Conv, InEveryForm) {
  Family family{"conv-with-explicit-pads", "conv-after-padding",       "conv-of-image",
                "conv-plane-by-plane",     "conv-then-bias",           "conv-group-by-group",
                "conv-sample-by-sample",   "conv-without-dilation",    "conv-then-slice",
                "conv-as-matmul",          "conv-transpose-then-crop", "conv-transpose-as-conv",
                "conv-of-stacked-samples"};
  for_seeds(20, [&](Rng& rng) {
    const int64_t axes = rng.between(1, 3);
    const int64_t groups = rng.between(1, 2);
    const auto [kernel, attributes] = geometry(rng, axes, 3);
    const bool is_transposed = rng.flip();
    family.holds_on(
        fmt::format("g (float[{},4,{}] x, float[6] b) => (float[] y) <{}> {{ y = {}<{}, group={}>(x, w{}) }}",
                    rng.between(1, 2), listed(rng.ints(axes, 5, 6)),
                    stored(rng, "w", (is_transposed ? Dims{4, 6 / groups} : Dims{6, 4 / groups}) + kernel),
                    is_transposed ? "ConvTranspose" : "Conv", attributes, groups, rng.one_of({"", ", b"})));
  });
  Rng rng(0);
  for (const char* extent :
       {"output_shape=[10,8]", "output_shape=[8,4]", "output_padding=[2,1]", "output_padding=[1,1], pads=[0,1,2,0]"}) {
    family.holds_on(
        fmt::format("g (float[1,1,3,3] x) => (float[] y) <{}, {}> {{ y = ConvTranspose<strides=[3,2], {}>(x, w, b) }}",
                    stored(rng, "w", {1, 2, 3, 3}), stored(rng, "b", {2}), extent));
  }
}

TEST(Col2Im, AddsUpItsBlocks) {
  Family family{"col2im-as-conv-transpose", "col2im-as-matmuls"};
  family.holds_on(R"(g (float[2,12,12] x) => (float[] y) <int64[2] image = {6, 5}, int64[2] block = {2, 3}> {
    y = Col2Im<strides=[2,1], pads=[1,1,0,0]>(x, image, block) })");
  family.holds_on(R"(g (float[1,4,12] x) => (float[] y) <int64[3] image = {4, 3, 3}, int64[3] block = {2, 1, 2}> {
    y = Col2Im<dilations=[2,1,1]>(x, image, block) })");
}

TEST(Pool, InEveryForm) {
  Family family{
      "pool-with-explicit-pads", "pool-of-image",           "pool-of-one-sample",      "pool-in-two-passes",
      "max-pool-after-padding",  "max-pool-of-max-pool",    "max-pool-tap-by-tap",     "average-pool-after-padding",
      "average-pool-as-conv",    "average-pool-tap-by-tap", "average-pool-as-matmuls", "lp-pool-as-average-pool"};
  for_seeds(40, [&](Rng& rng) {
    const int64_t axes = rng.between(1, 3);
    const std::string op = rng.one_of(
        {"MaxPool<", "MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, ", "LpPool<", "LpPool<p=3, "});
    // ONNX Runtime 1.24 miscounts padding that differs between the ends or the axes, so that is tested in opset 18.
    const bool counts_pads = op.contains("count");
    const std::string attributes = geometry(rng, counts_pads ? 1 : axes, axes == 3 ? 3 : 4, counts_pads).attributes;
    family.holds_on(fmt::format("g (float[2,2,{}] x) => (float[] y) {{ y = {}{}, ceil_mode={:d}>(x) }}",
                                listed(rng.ints(counts_pads ? 1 : axes, 7, 8)), op, attributes,
                                !attributes.contains("auto_pad") && rng.flip()),
                    {.half_floats = rng.flip()});
  });
  family.holds_on(in_opset(18, R"(g (float[1,2,8,8] x) => (float[] y) {
    y = AveragePool<count_include_pad=1, kernel_shape=[4,4], strides=[1,2], pads=[2,0,1,1]>(x) })"));
}

TEST(Pool, KeepsAnExactMeanExact) {
  const NamedTensors sample{{"x", Tensor::from_doubles(Type::f32, {1, 1, 5}, {1.5, -1, -0.5, 7, -6.5})}};
  expect_rules("average-pool-as-conv average-pool-tap-by-tap average-pool-as-matmuls",
               "g (float[1,1,5] x) => (float[1,1,3] y) { m = AveragePool<kernel_shape=[3]>(x)  y = Sign(m) }",
               {sample});
}

TEST(Pool, NamesTheFirstMaximum) {
  Family family{"max-pool-tap-by-tap", "pool-of-image"};
  for_seeds(6, [&](Rng& rng) {
    const int64_t axes = rng.between(1, 3);
    family.holds_on(fmt::format(
        "g (float[2,2,{}] x) => (float[] y, int64[] i) {{ r = Round(x) y, i = MaxPool<{}, storage_order={:d}>(r) }}",
        listed(rng.ints(axes, 5, 6)), geometry(rng, axes, 3).attributes, rng.flip()));
  });
}

TEST(Pool, GlobalAndUnpool) {
  Family family{"global-pool-as-reduction", "global-pool-as-pool", "global-pool-of-image", "lp-pool-as-average-pool",
                "max-unpool-as-scatter"};
  for (const char* op : {"GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"}) {
    for (const char* shape : {"2,3,4", "n,2,3,4"})
      family.holds_on(fmt::format("g (float[{}] x) => (float[] y) {{ y = {}(x) }}", shape, op));
  }
  family.holds_on(R"(g (float[1,2,4,4] x) => (float[] y) {
    m, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
    y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(m, i) })");
}

TEST(AveragePool, LeavesOutItsPaddingAtAnySize) {
  for_seeds(6, [](Rng& rng) {
    const std::string text = fmt::format(
        "g (float[2,3,n] x) => (float[] y) {{ y = AveragePool<kernel_shape = [3], strides = [{}], pads = [{}]>(x) }}",
        rng.between(1, 2), listed(rng.ints(2, 1, 2)));
    EXPECT_TRUE(holds(rule_named("average-pool-over-ones"), text)) << text;
  });
}

}  // namespace
}  // namespace onnxfit::test
