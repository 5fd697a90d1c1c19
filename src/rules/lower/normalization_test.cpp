#include "rules/expectations_test.hpp"
#include "rules/family_test.hpp"

namespace onnxfit::test {
namespace {

TEST(Normalization, LayerAndRms) {
  Family family{"layer-norm-as-arithmetic", "layer-norm-as-instance-norm", "layer-norm-of-tokens",
                "rms-norm-as-arithmetic"};
  for_seeds(8, [&](Rng& rng) {
    const Dims dims = rng.ints(rng.between(1, 4), 2, 5);
    const int64_t axis = rng.between(0, std::ssize(dims) - 1);
    const Dims row(dims.begin() + axis, dims.end());
    const std::string weights = stored(rng, "s", row) + ", " + stored(rng, "b", row);
    const auto model = [&](std::string_view outputs, std::string_view node) {
      return in_opset(23, fmt::format("g (float[{}] x) => ({}) <{}> {{ {} }}", listed(dims), outputs, weights,
                                      fmt::format(fmt::runtime(node), axis)));
    };
    const RewriteOptions rewrite_options{.half_floats = rng.flip()};
    family.holds_on(model("float[] y", "y = LayerNormalization<axis={}, epsilon=0.01>(x, s, b)"), rewrite_options);
    family.holds_on(model("float[] y, float[] m, float[] d", "y, m, d = LayerNormalization<axis={}>(x, s)"),
                    rewrite_options);
    family.holds_on(model("float[] y", "y = RMSNormalization<axis={}>(x, s)"), rewrite_options);
  });
}

TEST(Normalization, GivesZerosForARowThatAMaskFills) {
  const std::string text = R"(g (bool[2,1,1] is_padding, float[2,3,5] x) => (float[] y)
    <float fill = {-1e9}, float[5] s = {1,2,3,4,5}> {
    masked = Where(is_padding, fill, x)  y = LayerNormalization<axis = 1>(masked, s) })";
  expect_rules("layer-norm-as-arithmetic layer-norm-as-instance-norm", text,
               {{{"is_padding", Tensor::from_ints(Type::boolean, {2, 1, 1}, {1, 0})}, {"x", distinct({2, 3, 5})}}});
}

TEST(Normalization, OverChannels) {
  Family family{"group-norm-as-instance-norm", "instance-norm-as-arithmetic",      "instance-norm-as-layer-norm",
                "instance-norm-at-rank-3",     "instance-norm-at-rank-4",          "batch-norm-as-arithmetic",
                "lp-norm-as-arithmetic",       "mean-variance-norm-as-arithmetic", "instance-norm-of-one-sample"};
  for_seeds(4, [&](Rng& rng) {
    const std::string shape = std::string(rng.flip() ? "n" : "2") + ",6," + listed(rng.ints(rng.between(1, 3), 3, 4));
    const std::string weights =
        stored(rng, "s", {6}) + ", " + stored(rng, "b", {6}) + ", " + stored(rng, "v", {6}, 0.5, 2);
    for (const char* node :
         {"GroupNormalization<num_groups=2>(x, s, b)", "InstanceNormalization(x, s, b)",
          "BatchNormalization(x, s, b, s, v)", "LpNormalization<axis=1, p=1>(x)", "LpNormalization(x)"}) {
      family.holds_on(fmt::format("g (float[{}] x) => (float[] y) <{}> {{ y = {} }}", shape, weights, node),
                      {.half_floats = rng.flip()});
    }
  });
  family.holds_on("g (float[2,3,4,2] x) => (float[] y) { y = MeanVarianceNormalization(x) }");
  family.holds_on(R"(g (float[3,2,4] x) => (float[] y, float[] m, float[] v) <float[2] s = {1, 2}> {
    y, m, v = BatchNormalization<training_mode=1>(x, s, s, s, s) })");
}

TEST(Normalization, LocalResponse) {
  EXPECT_TRUE(holds(rule_named("lrn-as-pool"),
                    "g (float[2,5,3,2] x) => (float[] y) { y = LRN<size=3, alpha=0.3, beta=0.6, bias=2.0>(x) }"));
}

TEST(Softmax, InEveryPosition) {
  Family family{"softmax-on-last-axis",   "softmax-on-matrix", "softmax-on-channels",   "softmax-as-arithmetic",
                "log-softmax-as-softmax", "hardmax-as-argmax", "flat-softmax-on-matrix"};
  for_seeds(16, [&](Rng& rng) {
    const Dims dims = rng.ints(rng.between(1, 4), 1, 4);
    family.holds_on(
        in_opset(rng.one_of({11, 13, 13}), fmt::format("g (float[{}] x) => (float[] y) {{ y = {}<axis={}>(x) }}",
                                                       listed(dims), rng.one_of({"Softmax", "LogSoftmax", "Hardmax"}),
                                                       rng.between(-std::ssize(dims), std::ssize(dims) - 1))));
  });
}

TEST(Gelu, AsItsFormula) {
  EXPECT_TRUE(holds(rule_named("gelu-as-formula"), "g (float[2] x) => (float[] y) { y = Gelu(x) }",
                    {{{"x", Tensor::from_doubles(Type::f32, {2}, {3e38, -3e38})}}}));
  for (const bool half : {false, true}) {
    for (const char* form : {"none", "tanh"}) {
      EXPECT_TRUE(holds(rule_named("gelu-as-formula"),
                        fmt::format(R"(g (float[40] x) => (float[] y) {{ y = Gelu<approximate="{}">(x) }})", form), {},
                        {.half_floats = half}));
    }
  }
}

TEST(Fusion, FindsGeluWhereverTheHalfIs) {
  for (const char* tail : {"p = Mul(x, s) y = Mul(p, half)", "p = Mul(half, x) y = Mul(s, p)",
                           "p = Mul(s, half) y = Mul(x, p)", "y = Mul(x, s)"}) {
    EXPECT_TRUE(holds(
        rule_named("gelu-from-erf"),
        fmt::format(
            R"(g (float[2,9] x) => (float[] y) <float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}> {{
      d = Div(x, root) e = Erf(d) s = Add(e, one) {} }})",
            tail)));
  }
  EXPECT_TRUE(declines(rule_named("gelu-from-erf"),
                       "g (float[9] x) => (float[] y) <float one = {1}> { e = Erf(x) s = Add(e, one) y = Mul(x, s) }",
                       ""));
}

TEST(Fusion, FindsNormsAndActivations) {
  Family family{"norm-from-arithmetic", "hard-swish-from-hard-sigmoid", "mish-from-softplus"};
  for (const char* body :
       {"m = ReduceMean(x, last) c = Sub(x, m) q = Pow(c, two) v = ReduceMean(q, last) s = Add(v, e) r = Sqrt(s) y = "
        "Div(c, r)",
        "q = Mul(x, x) v = ReduceMean(q, last) s = Add(e, v) r = Sqrt(s) i = Reciprocal(r) y = Mul(i, x)",
        "h = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, h)", "s = Softplus(x) t = Tanh(s) y = Mul(t, x)"}) {
    family.holds_on(fmt::format(
        "g (float[2,3,8] x) => (float[] y) <int64[1] last = {{-1}}, float two = {{2}}, float e = {{0.01}}> {{ {} }}",
        body));
  }
}

TEST(FunctionBody, StandsInForAnOperatorWithNoRule) {
  EXPECT_TRUE(holds(rule_named("function-body"), R"(g (float[3,4] x) => (float[] y) <int64[3] labels = {0, 3, 1}> {
    y = SoftmaxCrossEntropyLoss(x, labels) })"));
  EXPECT_FALSE(std::ranges::contains(rule_named("function-body").ops, "LayerNormalization"));
}

}  // namespace
}  // namespace onnxfit::test
