// A function that writes a model for given sizes stands for an exporter. Resizing one of its models must give another.
#include "passes/resize/resize.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"

namespace onnxfit {
namespace {

using test::listed;

std::string ints(std::string_view name, const Dims& values) {
  return fmt::format("int64[{}] {} = {{{}}}", values.size(), name, listed(values));
}

std::string floats(std::string_view name, const Dims& dims, const std::function<double(int64_t)>& element) {
  std::vector<double> values;
  for (int64_t i = 0; i < element_count(dims); ++i) values.push_back(element(i));
  return fmt::format("float[{}] {} = {{{}}}", listed(dims), name, listed(values));
}

std::string weight(std::string_view name, const Dims& dims) {
  return floats(name, dims, [](int64_t i) { return std::sin(static_cast<double>(i * i + 1)); });
}

std::string graph(const Dims& input, const std::vector<std::string>& constants, std::string_view nodes) {
  return fmt::format("g (float[{}] x) => (float[] y) <{}> {{ {} }}", listed(input), fmt::join(constants, ", "), nodes);
}

struct Asked {
  Asked(const std::string& text, const Shape& shape)
      : model(parse_model(test::full_text(text))), declared(declared_shapes(model)) {
    model.graph->inputs()[0]->fact.shape = shape;
  }
  Resizing resized(const ResizeOptions& options = {}) { return resize(model, declared, options); }
  std::string refusal() {
    try {
      resized();
    } catch (const SizeRefusal& refusal) {
      return fmt::format("{}; {}", refusal.what(), refusal.next_step());
    }
    return "no refusal";
  }
  Model model;
  DeclaredShapes declared;
};

using Exporter = std::function<std::string(const Dims&)>;

test::AssertionResult resizes(const Exporter& exporter, const Dims& from, const Dims& to) {
  Asked asked(exporter(from), to);
  asked.resized();
  return test::computes_the_same(exporter(to), asked.model);
}

std::string windows(const Dims& d) {
  const int64_t n = d[0], h = d[1], w = d[2];
  return graph(d,
               {ints("cut", {n, h / 2, 2, w / 2, 2, 3}), ints("rows", {n * h * w / 4, 4, 3}),
                ints("back", {n, h / 2, w / 2, 2, 2, 3}), ints("whole", d), weight("bias", {4, 3})},
               R"(a = Reshape(x, cut)  b = Transpose <perm=[0,1,3,2,4,5]> (a)  c = Reshape(b, rows)  d = Add(c, bias)
                  e = Softmax <axis=1> (d)  f = Reshape(e, back)  g = Transpose <perm=[0,1,3,2,4,5]> (f)  y = Reshape(g, whole))");
}

TEST(Resize, TellsRowsFromColumnsOfASquareTrace) {
  EXPECT_TRUE(resizes(windows, {1, 4, 4, 3}, {1, 6, 10, 3}));
  EXPECT_TRUE(resizes(windows, {1, 6, 6, 3}, {3, 12, 4, 3}));
  EXPECT_TRUE(resizes(windows, {2, 2, 4, 3}, {1, 8, 6, 3}));
}

TEST(Resize, OpensAxes) {
  Asked asked(windows({1, 4, 6, 3}), {Expr::symbol("N"), Expr::symbol("H"), 6, 3});
  EXPECT_TRUE(std::ranges::contains(asked.resized().notes, "H takes multiples of 2"));
  EXPECT_TRUE(test::computes_the_same(windows({5, 10, 6, 3}), asked.model));
}

std::string tokens(const Dims& d) {
  return graph(
      d,
      {weight("token", {1, 1, 2}), weight("table", {1, 7, 2}), ints("flat", {d[0], 2, d[2] * d[3]}),
       ints("out", {d[0], -1})},
      R"(a = Reshape(x, flat)  b = Transpose <perm=[0,2,1]> (a)  c = Concat <axis=1> (token, b)  d = Add(c, table)  y = Reshape(d, out))");
}

TEST(Resize, ANewBatchIsCheckedAgainstSingleRuns) {
  Asked asked(tokens({1, 2, 2, 3}), {4, 2, 2, 3});
  EXPECT_TRUE(std::ranges::contains(asked.resized().checked, "a batch of 4 equals separate runs at 1"));
  EXPECT_EQ(asked.model.graph->outputs()[0]->fact.text(), "float[4,14]");
}

TEST(Resize, ABatchThatSingleRunsContradictIsRefused) {
  const std::string text = graph({1, 3}, {weight("w", {3})}, "m = ReduceMax(x)  a = Sub(x, m)  y = Mul(a, w)");
  EXPECT_TRUE(Asked(text, {4, 3}).refusal().contains("against separate runs"));
}

TEST(Resize, HeadsThatShareAnAxisWithTheBatchStayApart) {
  const auto exporter = [](const Dims& d) {
    return graph(
        d,
        {ints("first", {5, d[0], 4}), ints("heads", {5, d[0] * 2, 2}), ints("rows", {5 * d[0], 4}),
         weight("w", {4, 4})},
        R"(t = Transpose <perm=[1,0,2]> (x)  h = Reshape(t, heads)  q = Transpose <perm=[1,0,2]> (h)  k = Transpose <perm=[1,2,0]> (h)
                    s = MatMul(q, k)  p = Softmax(s)  v = MatMul(p, q)  u = Transpose <perm=[1,0,2]> (v)  r = Reshape(u, rows)
                    o = Gemm(r, w)  b = Reshape(o, first)  y = Transpose <perm=[1,0,2]> (b))");
  };
  EXPECT_TRUE(resizes(exporter, {1, 5, 4}, {3, 5, 4}));
}

TEST(Resize, AWeightIsBlamedAndNotTheFirstReshape) {
  Asked asked(tokens({1, 2, 2, 3}), {1, 2, 2, 8});
  const SizeVerdict verdict = judge_sizes(asked.model, asked.declared);
  ASSERT_EQ(verdict.verdict, "refused");
  EXPECT_EQ(verdict.limits[0].culprit(), "Add 'd' with weight 'table' float[1,7,2]");
  EXPECT_EQ(verdict.limits[0].problem, "gets 17 tokens where it needs 7");
  EXPECT_EQ(verdict.nearest, std::vector<std::string>{"x:1,2,2,3"});
  EXPECT_TRUE(asked.refusal().contains("--allow-approximate"));
  EXPECT_TRUE(std::ranges::contains(asked.resized({.allow_approximate = true}).notes,
                                    "a learned table was interpolated, so the results are approximate"));
  EXPECT_EQ(asked.model.graph->outputs()[0]->fact.text(), "float[1,34]");
}

TEST(Resize, TheSurveyTellsBakedSizesFromWeights) {
  const ShapesResult result = survey_sizes(parse_model(test::full_text(tokens({1, 2, 2, 3}))));
  EXPECT_EQ(result.axes[0].as_is, "1");
  EXPECT_EQ(result.axes[0].limit->kind, "baked");
  EXPECT_EQ(result.axes[0].repaired, "any size");
  EXPECT_EQ(result.axes[3].as_is, "3");
  EXPECT_EQ(result.axes[3].limit->kind, "weight");
  ASSERT_EQ(result.couplings.size(), 1);
  EXPECT_EQ(result.couplings[0].condition, "x[2]*x[3] + 1 = 7");
}

TEST(Resize, ATieNamesTheFlagThatSettlesIt) {
  Asked asked(graph({6}, {ints("s", {2, 3})}, "y = Reshape(x, s)"), {12});
  EXPECT_TRUE(asked.refusal().contains("--reading y:1 for [4,3] or --reading y:2 for [2,6]")) << asked.refusal();
  asked.resized({.readings = {"y:2"}});
  EXPECT_EQ(asked.model.graph->outputs()[0]->fact.text(), "float[2,6]");
}

TEST(Resize, AnchorGridsOfSeveralLevelsAreMadeAgain) {
  const auto exporter = [](const Dims& d) {
    const int64_t w = d[3], fine = d[2] * w, all = fine + fine / 4;
    const auto anchor = [=](int64_t i) {
      const bool is_fine = i % all < fine;
      const int64_t cell = is_fine ? i % all : i % all - fine, width = is_fine ? w : w / 2;
      return static_cast<double>(i < all ? cell % width : cell / width) + 0.5;
    };
    return graph(d,
                 {ints("flat", {1, 2, -1}), floats("anchors", {1, 2, all}, anchor),
                  floats("strides", {all}, [=](int64_t i) { return i < fine ? 8 : 16; })},
                 R"(p = MaxPool <kernel_shape=[2,2], strides=[2,2]> (x)  a = Reshape(x, flat)  b = Reshape(p, flat)
                    c = Concat <axis=2> (a, b)  d = Add(anchors, c)  y = Mul(d, strides))");
  };
  EXPECT_TRUE(resizes(exporter, {1, 2, 6, 6}, {1, 2, 4, 10}));
}

TEST(Resize, GridsFromMinusOneToOneGetFiner) {
  const auto exporter = [](const Dims& d) {
    const auto n = static_cast<double>(d[0]);
    return graph(d,
                 {floats("corners", d, [=](int64_t i) { return 2 * i / (n - 1) - 1; }),
                  floats("centres", d, [=](int64_t i) { return (i + 0.5) / n; })},
                 "a = Add(x, corners)  y = Mul(a, centres)");
  };
  EXPECT_TRUE(resizes(exporter, {5}, {8}));
}

TEST(Resize, ALengthReachesMasksTablesAndTheLastToken) {
  const auto exporter = [](const Dims& d) {
    const int64_t t = d[0];
    return graph(
        d,
        {weight("table", {12, 2}), ints("zero", {0}), ints("end", {t}), ints("last", {t - 1}),
         floats("mask", {t, t}, [=](int64_t i) { return i % t > i / t ? -1e4 : 0; })},
        R"(p = Slice(table, zero, end, zero)  a = Add(x, p)  k = Transpose(a)  s = MatMul(a, k)  m = Add(s, mask)
                    w = Softmax(m)  v = MatMul(w, a)  l = Gather(v, last)  y = Add(v, l))");
  };
  EXPECT_TRUE(resizes(exporter, {5, 2}, {9, 2}));
  EXPECT_TRUE(Asked(exporter({5, 2}), {13, 2}).refusal().contains("13 positions where it needs at most 12"));
}

TEST(Resize, PoolsResizesAndCropsFollowTheImage) {
  const auto exporter = [](const Dims& d) {
    const int64_t h = d[2], w = d[3];
    return graph(
        d,
        {ints("full", d), ints("pads", {0, 0, 0, 0, 0, 0, 2, 2}), ints("zeros", {0, 0}), ints("ends", {h, w}),
         ints("axes", {2, 3})},
        fmt::format(
            R"(g = AveragePool <kernel_shape=[{0},{1}]> (x)  e = Expand(g, full)  p = MaxPool <kernel_shape=[2,2], strides=[2,2]> (x)
                                u = Resize(p, "", "", full)  q = Pad(x, pads)  c = Slice(q, zeros, ends, axes)  y = Concat <axis=1> (e, u, c))",
            h, w));
  };
  EXPECT_TRUE(resizes(exporter, {1, 2, 8, 8}, {2, 2, 6, 13}));
}

TEST(Resize, ASliceAssignmentGetsNewIndices) {
  const auto exporter = [](const Dims& d) {
    Dims rows;
    for (int64_t i = 0; i < d[0] * d[1]; ++i) rows.append_range(Dims{i / d[1], i % d[1], 0});
    return graph(
        d, {fmt::format("int64[{},{},1,3] at = {{{}}}", d[0], d[1], listed(rows)), ints("a", {1}), ints("b", {2})},
        "v = Slice(x, a, b, b)  y = ScatterND(x, at, v)");
  };
  EXPECT_TRUE(resizes(exporter, {1, 3, 2}, {2, 5, 2}));
}

TEST(Resize, ARecurrentStateFollowsTheBatch) {
  const auto exporter = [](const Dims& d) {
    return graph(d,
                 {weight("w", {1, 6, 3}), weight("r", {1, 6, 2}), floats("h", {1, d[0], 2}, [](int64_t) { return 0; })},
                 R"(t = Transpose <perm=[1,0,2]> (x)  y = GRU <hidden_size=2> (t, w, r, "", "", h))");
  };
  EXPECT_TRUE(resizes(exporter, {1, 4, 3}, {3, 6, 3}));
}

TEST(Resize, AnAxisThatIsOpenInNameOnlyIsRepairedToo) {
  Asked asked("g (float[n,2,3] x) => (float[] y) <int64[2] s = {1,6}> { y = Reshape(x, s) }", {4, 2, 3});
  ASSERT_TRUE(needs_resizing(asked.model, asked.declared));
  asked.resized();
  EXPECT_EQ(asked.model.graph->outputs()[0]->fact.text(), "float[4,6]");
}

TEST(Resize, AGatherOfEverythingIsReadAsAReshape) {
  const auto exporter = [](const Dims& d) {
    return graph(d,
                 {ints("flat", {-1}), fmt::format("int64[{},3,1] all = {{{}}}", d[0], listed(sequence(0, d[0] * 3)))},
                 "f = Reshape(x, flat)  y = Gather(f, all)");
  };
  EXPECT_TRUE(resizes(exporter, {1, 3}, {4, 3}));
}

TEST(Resize, ATableOfPositionsIsNotLeftBehindInSilence) {
  EXPECT_TRUE(Asked(graph({4}, {ints("shuffle", {2, 0, 3, 1})}, "y = Gather(x, shuffle)"), {8})
                  .refusal()
                  .contains("'shuffle'"));
}

}  // namespace
}  // namespace onnxfit
