#include "passes/simplify/simplify.hpp"

#include <fmt/format.h>

#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit::test {
namespace {

/// The model comes out as these operators, is valid in its own opset, and computes the same.
AssertionResult becomes(std::string_view ops, const std::string& text, const Simplification& options = {}) {
  Model model = model_of(text);
  simplify_model(model, options);
  if (ops_of(model) != ops) return ::testing::AssertionFailure() << "became " << ops_of(model) << ":\n" << text;
  if (const auto complaint = checker_complaint(encode_model(model))) return ::testing::AssertionFailure() << *complaint;
  return computes_the_same(text, model);
}

std::string weight(Rng& rng, std::string_view name, const Dims& dims, double low = -1, double high = 1) {
  return fmt::format("float[{}] {} = {{{}}}", listed(dims), name, listed(rng.reals(element_count(dims), low, high)));
}

/// A model from x to y.
std::string graph(int opset, std::string_view input, int64_t output_rank, const std::vector<std::string>& weights,
                  std::string_view nodes) {
  return fmt::format(R"(<ir_version: 10, opset_import: ["": {}]> g (float[{}] x) => (float[{}] y) <{}> {{ {} }})",
                     opset, input, fmt::join(std::vector(output_rank, '?'), ","), fmt::join(weights, ", "), nodes);
}

TEST(Simplify, KeepsATestForAnEmptyAxis) {
  EXPECT_TRUE(
      becomes("Size Equal", "g (float[n] x) => (bool y) <int64 zero = {0}> { n = Size(x)  y = Equal(n, zero) }"));
}

TEST(Simplify, MergesUnsqueezesThatNoStoredShapeCanSay) {
  EXPECT_TRUE(becomes("Unsqueeze", R"(g (float[n,t] x) => (float[n,1,1,t] y) <int64[1] one = {1}> {
    u = Unsqueeze(x, one)  y = Unsqueeze(u, one) })"));
}

TEST(Simplify, KeepsApartAxesThatOnlyShareAName) {
  Model model = model_of("g (float[n] a, float[n] b) => (int64 y) { i = Size(a)  j = Size(b)  y = Sub(i, j) }");
  simplify_model(model);
  const NamedTensors inputs{{"a", Tensor::filled(Type::f32, {5}, 0)}, {"b", Tensor::filled(Type::f32, {2}, 0)}};
  EXPECT_EQ(Session::of(model).run(inputs).at("y").int_at(0), 3);
}

TEST(Simplify, DoesNotCopyASeed) {
  Model model = model_of(R"(g (float[4] x) => (float[2,4] y) <int64 trips = {2}, bool go = {1}> {
    y = Loop(trips, go) <body = step (int64 i, bool c) => (bool again, float[4] row) {
      again = Identity(c)  row = RandomUniformLike<seed = 3.0>(x) }> })");
  simplify_model(model);
  EXPECT_EQ(ops_of(model), "Loop");
}

TEST(Simplify, ScalesAndShiftsAroundConvolutions) {
  for_seeds(12, [](Rng& rng) {
    const int64_t groups = rng.between(1, 3), in = groups * rng.between(1, 2), out = groups * rng.between(1, 3);
    const std::string op = rng.one_of({"Conv", "ConvTranspose"});
    const Dims filters = op == "Conv" ? Dims{out, in / groups, 3, 2} : Dims{in, out / groups, 3, 2};
    const auto nodes = fmt::format(
        "a = Mul(early, x) c = {}<group = {}, pads = [1,0,1,1]>(a, w{}) n = BatchNormalization(c, g, h, mean, "
        "variance) "
        "d = Div(n, k) y = Sub({})",
        op, groups, rng.flip() ? ", bias" : "", rng.flip() ? "t, d" : "d, t");
    EXPECT_TRUE(becomes(op, graph(13, fmt::format("n,{},4,4", in), 4,
                                  {weight(rng, "early", {in, 1, 1}), weight(rng, "w", filters),
                                   weight(rng, "bias", {out}), weight(rng, "g", {out}), weight(rng, "h", {out}),
                                   weight(rng, "mean", {out}), weight(rng, "variance", {out}, 0.5, 2),
                                   weight(rng, "k", {1}, 1, 2), weight(rng, "t", {1, out, 1, 1})},
                                  nodes)));
  });
}

TEST(Simplify, LeavesWhatAConvolutionCannotTake) {
  Rng rng(1);
  const std::vector weights{weight(rng, "w", {2, 2, 1, 1}), weight(rng, "row", {2}), weight(rng, "t", {2, 1, 1}, 1, 2)};
  const auto with = [&](std::string_view nodes) { return graph(13, "1,2,2,2", 4, weights, nodes); };
  EXPECT_TRUE(becomes("Conv Mul", with("c = Conv(x, w) y = Mul(c, row)")));
  EXPECT_TRUE(becomes("Conv Div", with("c = Conv(x, w) y = Div(t, c)")));
  EXPECT_TRUE(becomes("Conv Mul Add", with("c = Conv(x, w) d = Mul(c, t) y = Add(c, d)")));
  EXPECT_TRUE(becomes("Add Conv", with("a = Add(x, t) y = Conv<pads = [1,1,1,1]>(a, w)")));
}

TEST(Simplify, PaddingIntoWindows) {
  Rng rng(2);
  const auto with = [&](std::string_view pads, std::string_view nodes) {
    return graph(13, "1,2,5,5", 4, {weight(rng, "w", {2, 2, 3, 3}), fmt::format("int64[8] p = {{{}}}", pads)}, nodes);
  };
  constexpr auto spatial = "0,0,1,0,0,0,2,1";
  EXPECT_TRUE(becomes("Conv", with(spatial, "a = Pad(x, p) y = Conv<pads = [0,1,0,0], strides = [2,1]>(a, w)")));
  EXPECT_TRUE(becomes("AveragePool", with(spatial, "a = Pad(x, p) y = AveragePool<kernel_shape = [3,3]>(a)")));
  EXPECT_TRUE(becomes("Relu MaxPool", with(spatial, "r = Relu(x) a = Pad(r, p) y = MaxPool<kernel_shape = [3,3]>(a)")));

  EXPECT_TRUE(becomes("Pad MaxPool", with(spatial, "a = Pad(x, p) y = MaxPool<kernel_shape = [3,3]>(a)")));
  EXPECT_TRUE(becomes("Pad AveragePool", with(spatial, "a = Pad(x, p) y = AveragePool<kernel_shape = [2,2]>(a)")));
  EXPECT_TRUE(becomes("Pad AveragePool",
                      with(spatial, "a = Pad(x, p) y = AveragePool<kernel_shape = [4,4], pads = [1,1,1,1]>(a)")));
  EXPECT_TRUE(becomes("Pad Conv", with(spatial, R"(a = Pad<mode = "edge">(x, p) y = Conv(a, w))")));
  EXPECT_TRUE(becomes("Pad Conv", with("0,0,-1,0,0,0,2,1", "a = Pad(x, p) y = Conv(a, w)")));
}

TEST(Simplify, Matrices) {
  Rng rng(3);
  const std::vector weights{weight(rng, "w", {3, 4}), weight(rng, "v", {4, 3}), weight(rng, "c", {4}),
                            weight(rng, "s", {4}), weight(rng, "wide", {5, 4})};
  EXPECT_TRUE(
      becomes("Gemm", graph(9, "3,n", 2, weights, "t = Transpose(x) m = MatMul(t, w) a = Add(c, m) y = Mul(a, s)")));
  EXPECT_TRUE(
      becomes("Gemm", graph(13, "n,3", 2, weights,
                            "m = Gemm<transB = 1, alpha = 2.0, beta = 3.0>(x, v, c) a = Mul(m, s) y = Add(a, c)")));
  EXPECT_TRUE(becomes("MatMul Add", graph(13, "2,n,3", 3, weights, "m = MatMul(x, w) a = Add(m, c) y = Mul(a, s)")));
  EXPECT_TRUE(becomes("MatMul Add", graph(13, "1,3", 2, weights, "m = MatMul(x, w) y = Add(m, wide)")));
}

TEST(Simplify, Siblings) {
  Rng rng(4);
  const std::vector weights{weight(rng, "wq", {3, 2}), weight(rng, "wk", {3, 2}), weight(rng, "wv", {3, 1}),
                            weight(rng, "bq", {2}), weight(rng, "bv", {1})};
  EXPECT_TRUE(becomes("MatMul Add Split Mul Sub", graph(13, "2,n,3", 3, weights, R"(
      q = MatMul(x, wq) qb = Add(bq, q) k = MatMul(x, wk) s = Mul(qb, k) v = MatMul(x, wv) vb = Add(v, bv) y = Sub(s, vb))")));

  const auto halves = [](int second_start) {
    return graph(13, "n,4", 2,
                 {"int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}",
                  fmt::format("int64[1] from = {{{}}}, int64[1] to = {{{}}}", second_start, second_start + 2)},
                 "b = Slice(x, from, to, one) a = Slice(x, zero, two, one) y = Sub(a, b)");
  };
  EXPECT_TRUE(becomes("Split Sub", halves(2)));
  EXPECT_TRUE(becomes("Slice Slice Sub", halves(1)));
}

const std::vector<std::string> numbers{
    "float zero = {0}, float half = {0.5}, float one = {1}, float two = {2}, float three = {3}, float six = {6}",
    "float root = {1.4142135}, float slope = {0.7978846}, float cubic = {0.044715}, float tiny = {1e-5}",
    "int64[1] last = {-1}, int64[1] middle = {1}, float[3] g = {1.5, -2, 0.3}, float[3] h = {0.1, 0.2, 0.7}"};

TEST(Simplify, FormulasWhereTheOpsetHasThem) {
  const auto at = [](int opset, std::string_view nodes) { return graph(opset, "n,2,3", 3, numbers, nodes); };
  constexpr auto gelu = "a = Div(x, root) e = Erf(a) s = Add(e, one) m = Mul(x, s) y = Mul(m, half)";
  EXPECT_TRUE(becomes("Gelu", at(20, gelu)));
  EXPECT_TRUE(becomes("Div Erf Add Mul Mul", at(19, gelu)));
  EXPECT_TRUE(becomes("Div Erf Add Mul Mul",
                      at(20, "a = Div(x, two) e = Erf(a) s = Add(e, one) m = Mul(x, s) y = Mul(m, half)")));
  EXPECT_TRUE(becomes("Gelu", at(20, R"(p = Pow(x, three) c = Mul(cubic, p) s = Add(x, c) u = Mul(s, slope) t = Tanh(u)
                                        v = Add(one, t) m = Mul(half, x) y = Mul(m, v))")));
  constexpr auto hard_swish = "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)";
  EXPECT_TRUE(becomes("HardSwish", at(14, hard_swish)));
  EXPECT_TRUE(becomes("HardSigmoid Mul", at(13, hard_swish)));
  EXPECT_TRUE(becomes("Mish", at(18, "s = Softplus(x) t = Tanh(s) y = Mul(t, x)")));

  constexpr auto layer_norm = R"(m = ReduceMean(x, {}) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last)
                                 e = Add(v, tiny) r = Sqrt(e) q = Div(d, r) s = Mul(q, g) y = Add(s, h))";
  EXPECT_TRUE(becomes("LayerNormalization", at(18, fmt::format(layer_norm, "last"))));
  EXPECT_TRUE(becomes("ReduceMean Sub RMSNormalization Add", at(23, fmt::format(layer_norm, "middle"))));
  EXPECT_TRUE(becomes("RMSNormalization", at(23, R"(p = Mul(x, x) v = ReduceMean(p, last) e = Add(v, tiny) r = Sqrt(e)
                                                    i = Reciprocal(r) q = Mul(x, i) y = Mul(g, q))")));
}

TEST(Simplify, Chains) {
  const auto of = [](int64_t rank, std::string_view nodes) { return graph(18, "n,2,3", rank, numbers, nodes); };
  EXPECT_TRUE(becomes("Mul", of(3, "a = Mul(half, x) y = Div(a, three)")));
  EXPECT_TRUE(becomes("Mul Div Floor", of(3, "a = Mul(x, slope) b = Div(a, three) y = Floor(b)")));
  EXPECT_TRUE(becomes("Clip", of(3, "a = Relu(x) b = Relu(a) y = Min(half, b)")));
  EXPECT_TRUE(becomes("ReduceSum", of(3, "a = ReduceSum<keepdims = 0>(x, middle) y = Unsqueeze(a, middle)")));
  EXPECT_TRUE(becomes("ReduceMax", of(2, "a = ReduceMax(x, last) y = Squeeze(a, last)")));
  EXPECT_TRUE(
      becomes("ReduceMean", of(1, "a = ReduceMean<keepdims = 0>(x, middle) y = ReduceMean<keepdims = 0>(a, middle)")));
  EXPECT_TRUE(
      becomes("Relu", of(3, "a, b = Split<axis = 2, num_outputs = 2>(x) c = Concat<axis = -1>(a, b) y = Relu(c)")));
  EXPECT_TRUE(becomes(
      "Slice",
      of(3, "end = Constant<value_ints = [9]>() a = Slice(x, middle, end, middle) y = Slice(a, middle, last, last)")));
  EXPECT_TRUE(
      becomes("Cast Add Cast", of(3, "i = Cast<to = 7>(x) a = Add(i, middle) b = Add(middle, a) y = Cast<to = 1>(b)")));
}

TEST(Simplify, LayoutsAcrossElementwiseOperators) {
  for_seeds(10, [](Rng& rng) {
    Dims there = rng.permutation(3);
    if (std::ranges::is_sorted(there)) there = {2, 0, 1};
    const Dims sizes{2, 3, 4};
    const auto nodes = fmt::format(
        "a = Transpose<perm = [{}]>(x) b = Add(a, c) s = Sigmoid(b) m = Mul(b, s) "
        "y = Transpose<perm = [{}]>(m)",
        listed(there), listed(inverse_of(there)));
    EXPECT_TRUE(becomes("Add Sigmoid Mul", graph(13, listed(sizes), 3, {weight(rng, "c", {sizes[there[2]]})}, nodes)));
  });
  EXPECT_TRUE(becomes("Tanh", graph(13, "n,2,3", 3, {"int64[1] flat = {-1}, int64[3] back = {-1,2,3}"},
                                    "a = Reshape(x, flat) b = Tanh(a) y = Reshape(b, back)")));
}

TEST(Simplify, InsideSubgraphs) {
  constexpr auto text = R"(g (float[2,2] x, bool c) => (float[2,2] y) <float[2,2] w = {1,2,3,4}, float[2] b = {5,6}> {
      y = If(c) <then_branch = t () => (float[2,2] p) { m = MatMul(x, w) i = Identity(m) p = Add(i, b) },
                 else_branch = e () => (float[2,2] q) { r = Relu(x) q = Relu(r) }> })";
  Model model = model_of(text);
  simplify_model(model);
  EXPECT_EQ(count_ops(model, "Gemm"), 1);
  EXPECT_EQ(model.graph->all_nodes().size(), 3);
  EXPECT_TRUE(computes_the_same(text, model));
}

TEST(Simplify, ShortLoops) {
  const auto loop = [](int trips, std::string_view goes_on) {
    return fmt::format(
        R"(g (float[2] x) => (float[2] y, float[?,2] all) <int64 n = {{{}}}, bool yes = {{1}}, int64 zero = {{0}}> {{
        y, all = Loop(n, yes, x) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t, float[2] u) {{
          d = {} t = Sin(s) u = Neg(t) }}> }})",
        trips, goes_on);
  };
  EXPECT_TRUE(becomes("Sin Neg Sin Neg Reshape Reshape Concat", loop(2, "Identity(c)")));
  EXPECT_TRUE(becomes("Loop", loop(100, "Identity(c)")));
  EXPECT_TRUE(becomes("Loop", loop(3, "Less(i, zero)")));
}

TEST(Simplify, KeepsTheFormulaOfGeluWhole) {
  Rng rng(5);
  std::vector weights = numbers;
  weights.push_back(weight(rng, "w", {2, 2, 1}));
  EXPECT_TRUE(becomes("Div Erf Add Mul Mul Conv", graph(13, "1,2,3", 3, weights, R"(
      a = Div(x, root) e = Erf(a) s = Add(e, one) m = Mul(x, s) n = Mul(m, half) y = Conv(n, w))")));
}

TEST(Simplify, SkipsWhatItIsToldTo) {
  EXPECT_TRUE(
      becomes("Relu Relu", graph(13, "2", 1, numbers, "a = Relu(x) y = Relu(a)"), {.skipped = {"drop-repeat"}}));
  EXPECT_TRUE(becomes("Neg Add", graph(13, "3", 1, numbers, "a = Neg(g) y = Add(x, a)"), {.fold = false}));
}

TEST(Simplify, ASmallFileStaysSmall) {
  Model model = model_of(R"(g (float[9000,1] x) => (float[9000,9000] y) <int64[2] size = {9000,9000}> {
      k = ConstantOfShape<value = float[1] {0.5}>(size) y = Mul(x, k) })");
  simplify_model(model);
  EXPECT_LT(encode_model(model).size(), 1000);
}

TEST(Simplify, ReadsOfAnEditedSequenceTakeTheirTensors) {
  EXPECT_TRUE(becomes("Abs Neg Concat Concat Sub", graph(17, "2", 1, {"int64 zero = {0}", "int64 back = {-2}"}, R"(
      a = Abs(x)  n = Neg(x)  t = Tanh(x)
      s0 = SequenceConstruct(t, a)  s1 = SequenceInsert(s0, n, zero)  s2 = SequenceErase(s1, back)
      s3 = SequenceInsert(s2, x)  all = ConcatFromSequence <axis = 0> (s3)
      one = SequenceAt(s3, back)  thrice = Concat <axis = 0> (one, one, one)  y = Sub(all, thrice))")));
}

TEST(Simplify, ABranchThatCannotRunOnTheseSizesGoes) {
  Model model = model_of(R"(g (bool c, float[6] x) => (float[?,?] y) <int64[2] two = {-1,2}, int64[2] four = {-1,4}> {
      y = If(c) <then_branch = a () => (float[?,4] t) { t = Reshape(x, four) },
                 else_branch = b () => (float[?,2] e) { e = Reshape(x, two) }> })");
  simplify_model(model, {});
  EXPECT_TRUE(
      computes_the_same("g (bool c, float[6] x) => (float[3,2] y) <int64[2] s = {3,2}> { y = Reshape(x, s) }", model));
}

}  // namespace
}  // namespace onnxfit::test
