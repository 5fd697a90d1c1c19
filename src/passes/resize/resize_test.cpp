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
  /// All that the refusal says, if there is one.
  std::string refusal(const ResizeOptions& options = {}) {
    try {
      resized(options);
    } catch (const SizeRefusal& refusal) {
      return fmt::format("{}; {}\n{}\n{}", refusal.what(), refusal.next_step(), fmt::join(refusal.choices, "\n"),
                         fmt::join(refusal.arguments, " "));
    }
    return "no refusal";
  }
  Model model;
  DeclaredShapes declared;
};

using Exporter = std::function<std::string(const Dims&)>;

test::AssertionResult resizes(const Exporter& exporter, const Dims& from, const Dims& to,
                              const std::vector<std::string>& readings = {}) {
  Asked asked(exporter(from), to);
  if (const std::string refusal = asked.refusal({.readings = readings}); refusal != "no refusal")
    return testing::AssertionFailure() << refusal;
  return test::computes_the_same(exporter(to), asked.model);
}

/// It asks about node `y`, even unverified, and one of the answers gives what the exporter would have written.
test::AssertionResult asks(const Exporter& exporter, const Dims& from, const Dims& to, const std::string& key = "y") {
  const std::string refusal = Asked(exporter(from), to).refusal({.verify = false});
  for (int number = 1; refusal.contains(fmt::format("--reading {}:{}", key, number)); ++number) {
    if (resizes(exporter, from, to, {fmt::format("{}:{}", key, number)})) return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << refusal;
}

/// `nodes` with `constants`, on an input of shape [1,n]. The exporter hands n to `constants`.
Exporter along_a_row(const std::function<std::vector<std::string>(int64_t n)>& constants, const std::string& nodes) {
  return [=](const Dims& d) { return graph(d, constants(d[1]), nodes); };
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
  EXPECT_TRUE(resizes(windows, {2, 4, 6, 3}, {1, 8, 6, 3}));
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

TEST(Resize, ABatchThatSeparateRunsContradictNeedsConsent) {
  for (const std::string nodes : {"m = ReduceMax(x)  y = Sub(x, m)", "y = Gather(x, zero)"}) {
    const auto exporter = [&](const Dims& d) { return graph(d, {ints("zero", {0})}, nodes); };
    EXPECT_TRUE(Asked(exporter({1, 3}), {4, 3}).refusal({.verify = false}).contains("differ from separate runs"));
  }
  const auto exporter = [](const Dims& d) { return graph(d, {}, "y = Softmax <axis=0> (x)"); };
  EXPECT_TRUE(resizes(exporter, {1, 3}, {4, 3}, {"x[0]:1"}));
  EXPECT_TRUE(resizes(exporter, {2, 3}, {4, 3}));
}

TEST(Resize, SeparateRunsDecideABatch) {
  const auto exporter = [](const Dims& d) {
    return graph(d, {ints("from", {0, 0}), ints("to", {d[0], 2})}, "y = Slice(x, from, to)");
  };
  EXPECT_TRUE(resizes(exporter, {1, 3}, {4, 3}));
  EXPECT_TRUE(resizes(exporter, {2, 3}, {5, 3}));
}

TEST(Resize, ALeadingAxisThatIsNoBatchGetsNoBenefit) {
  const auto exporter = [](const Dims& d) {
    return graph(d, {ints("groups", {2, d[0] / 2, 3}), ints("back", d)},
                 "g = Reshape(x, groups)  s = Softmax <axis=1> (g)  y = Reshape(s, back)");
  };
  EXPECT_TRUE(asks(exporter, {8, 3}, {16, 3}, "g"));
}

TEST(Resize, AsksAboutTheBoundsOfASlice) {
  using Bounds = Dims (*)(int64_t n);
  const Bounds meanings[] = {[](int64_t) { return Dims{2, 6}; },
                             [](int64_t n) { return Dims{2, n - 2}; },
                             [](int64_t n) { return Dims{n / 4, n * 3 / 4}; },
                             [](int64_t n) { return Dims{n / 2 - 2, n / 2 + 2}; },
                             [](int64_t) { return Dims{0, 8}; },
                             [](int64_t n) { return Dims{0, n}; },
                             [](int64_t n) { return Dims{-n / 2, 99}; }};
  for (const Bounds bounds : meanings) {
    const auto constants = [=](int64_t n) {
      return std::vector{ints("from", {bounds(n)[0]}), ints("to", {bounds(n)[1]}), ints("axis", {1})};
    };
    EXPECT_TRUE(asks(along_a_row(constants, "y = Slice(x, from, to, axis)"), {1, 8}, {1, 20}));
  }
}

TEST(Resize, WhatASliceMeetsDecidesItsBounds) {
  const auto constants = [](int64_t n) {
    return std::vector{ints("zero", {0}), ints("one", {1}), ints("last", {n - 1}), ints("end", {999})};
  };
  EXPECT_TRUE(
      resizes(along_a_row(constants, "a = Slice(x, one, end, one)  b = Slice(x, zero, last, one)  y = Sub(a, b)"),
              {1, 8}, {1, 20}));
}

TEST(Resize, AsksAboutEachKindOfNumber) {
  struct Case {
    std::string nodes;
    Dims (*numbers)(int64_t n);
    std::string key = "y";
  };
  const Case cases[] = {
      {"y = Gather <axis=1> (x, c)", [](int64_t n) { return Dims{n - 1}; }},
      {"y = Gather <axis=1> (x, c)", [](int64_t) { return Dims{7}; }},
      {"y = Gather <axis=1> (x, c)", [](int64_t n) { return sequence(0, n); }},
      {"y, i = TopK(x, c)", [](int64_t n) { return Dims{n}; }},
      {"y, i = TopK(x, c)", [](int64_t n) { return Dims{n / 2}; }},
      {"y, z = Split <axis=1> (x, c)", [](int64_t n) { return Dims{n / 2, n / 2}; }},
      {"y, z = Split <axis=1> (x, c)", [](int64_t n) { return Dims{2, n - 2}; }},
      {"y = Pad(x, c)", [](int64_t n) { return Dims{0, 0, 0, 32 - n}; }},
      {"y = Reshape(x, c)", [](int64_t) { return Dims{-1, 8}; }},
      {"y = Reshape(x, c)", [](int64_t n) { return Dims{1, n / 8, 8}; }},
      {R"(y = Resize(x, "", "", c))", [](int64_t n) { return Dims{1, 2 * n}; }},
      {R"(y = Resize(x, "", "", c))", [](int64_t) { return Dims{1, 8}; }},
      {"m = ReduceMax(x)  y = Tile(m, c)", [](int64_t n) { return Dims{1, n}; }},
      {"m = ReduceMax(x)  y = Expand(m, c)", [](int64_t) { return Dims{1, 8}; }},
      {"y = ConstantOfShape(c)", [](int64_t n) { return Dims{1, n}; }, "Return"},
  };
  for (const Case& each : cases) {
    const auto constants = [&](int64_t n) { return std::vector{ints("c", each.numbers(n))}; };
    EXPECT_TRUE(asks(along_a_row(constants, each.nodes), {1, 8}, {1, 24}, each.key)) << each.nodes;
  }
}

TEST(Resize, AsksAboutASizeInArithmetic) {
  const std::pair<std::string, double (*)(double)> cases[] = {
      {"s = ReduceSum(x)  y = Div(s, c)", [](double n) { return n; }},
      {"s = ReduceSum(x)  y = Div(s, c)", [](double) { return 8.0; }},
      {"s = ReduceSum(x)  y = Mul(s, c)", [](double n) { return 1 / (n - 1); }},
      {"s = ReduceL2(x)  y = Div(s, c)", [](double n) { return std::sqrt(n); }},
      {"y = Mul(x, c)", [](double n) { return 1 / n; }}};
  for (const auto& [nodes, formula] : cases) {
    const auto constants = [&](int64_t n) {
      return std::vector{floats("c", {1}, [&](int64_t) { return formula(n); })};
    };
    EXPECT_TRUE(asks(along_a_row(constants, nodes), {1, 8}, {1, 24})) << nodes;
  }
}

TEST(Resize, AsksAboutATableThatTwoFormulasFit) {
  using Formula = double (*)(double i, double n);
  const Formula formulas[] = {[](double i, double) { return i / 8; }, [](double i, double n) { return i / n; },
                              [](double i, double n) { return i + 1 - n; }, [](double i, double) { return i + 1; }};
  for (const Formula formula : formulas) {
    const auto constants = [&](int64_t n) {
      return std::vector{floats("c", {n}, [&](int64_t i) { return formula(i, n); })};
    };
    EXPECT_TRUE(asks(along_a_row(constants, "y = Add(x, c)"), {1, 8}, {1, 24}));
  }
}

TEST(Resize, AsksAboutAPoolThatMayBeAdaptive) {
  for (const int64_t count : {1, 2}) {
    for (const bool adapts : {false, true}) {
      const auto exporter = [=](const Dims& d) {
        return graph(
            d, {}, fmt::format("y = AveragePool <kernel_shape=[{0}], strides=[{0}]> (x)", (adapts ? d[2] : 8) / count));
      };
      EXPECT_TRUE(asks(exporter, {1, 2, 8}, {1, 2, 12}));
    }
  }
}

TEST(Resize, ReadingsThatComputeTheSameAreNoQuestion) {
  const auto constants = [](int64_t n) { return std::vector{ints("cut", {n / 4, 4}), ints("back", {1, n})}; };
  EXPECT_TRUE(
      resizes(along_a_row(constants, "a = Reshape(x, cut)  b = Relu(a)  y = Reshape(b, back)"), {1, 8}, {1, 24}));
}

TEST(Resize, SizesBehindAnUnknownOperatorNeedConsent) {
  const std::string text = R"(<ir_version: 8, opset_import: ["" : 17, "vendor" : 1]>
      g (float[8] x) => (float[] y) <int64[2] s = {2,4}, float[8] t> { t = vendor.Op(x)  y = Reshape(t, s) })";
  EXPECT_TRUE(Asked(text, {16}).refusal().contains("Reshape 'y' may have been made for the old sizes alone"));
}

TEST(Resize, PaddingUpToWholeWindowsFollowsTheLength) {
  const auto constants = [](int64_t n) {
    return std::vector{ints("pads", {0, 0, 0, (4 - n % 4) % 4}), ints("cut", {(n + 3) / 4, 4}), weight("w", {4, 2})};
  };
  const Exporter exporter = along_a_row(constants, "p = Pad(x, pads)  r = Reshape(p, cut)  y = MatMul(r, w)");
  EXPECT_TRUE(resizes(exporter, {1, 10}, {1, 17}));
  EXPECT_TRUE(resizes(exporter, {1, 10}, {1, 18}));
}

std::string branches(const Dims& d, const std::string& first, const Dims& numbers) {
  return fmt::format(R"(g (float[{}] x, bool c) => (float[] y) <{}, {}, {}> {{
      y = If(c) <then_branch = a () => (float[] p) {{ {} }}, else_branch = b () => (float[] q) {{ q = Neg(x) }}> }})",
                     listed(d), ints("n", numbers), ints("zero", {0}), ints("one", {1}), first);
}

TEST(Resize, EveryBranchIsRepairedOrAskedAbout) {
  const auto folds = [](const Dims& d) { return branches(d, "p = Reshape(x, n)", {d[0] * 2, 4}); };
  EXPECT_TRUE(resizes(folds, {1, 8}, {3, 8}));
  const auto crops = [](const Dims& d) { return branches(d, "p = Slice(x, zero, n, one)", {d[1]}); };
  EXPECT_TRUE(asks(crops, {1, 8}, {1, 12}, "p"));
  const auto mixes = [](const Dims& d) { return branches(d, "p = Softmax <axis=0> (x)", {0}); };
  EXPECT_TRUE(Asked(mixes({1, 8}), {3, 8}).refusal().contains("Softmax 'p' computes across the entries"));
}

TEST(Resize, ALoopHasItsBodyRepairedAndItsCountAskedAbout) {
  const auto looping = [](const Dims& d, int64_t rounds) {
    return graph(d, {fmt::format("int64 rounds = {{{}}}", rounds), ints("column", {d[1], 1}), ints("row", d)},
                 R"(y = Loop(rounds, "", x) <body = b (int64 i, bool go, float[] s) => (bool on, float[] t) {
                      on = Identity(go)  c = Reshape(s, column)  m = Softmax <axis=0> (c)  r = Reshape(m, row)  t = Add(r, s) }>)");
  };
  EXPECT_TRUE(resizes([&](const Dims& d) { return looping(d, 3); }, {1, 8}, {1, 12}));
  EXPECT_TRUE(asks([&](const Dims& d) { return looping(d, d[1]); }, {1, 8}, {1, 12}));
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
  const std::string refusal = asked.refusal();
  EXPECT_TRUE(refusal.contains("--reading y:1   shape [2,3] -> [4,3]")) << refusal;
  EXPECT_TRUE(refusal.contains("--reading y:2   shape [2,3] -> [2,6]")) << refusal;
  EXPECT_THROW(asked.resized({.readings = {"y:3"}}), Error);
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
  EXPECT_TRUE(resizes(exporter, {7}, {10}));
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
  EXPECT_TRUE(asks(exporter, {5, 2}, {9, 2}, "l"));
  EXPECT_TRUE(Asked(exporter({5, 2}), {13, 2}).refusal().contains("13 positions where it needs at most 12"));
}

TEST(Resize, PoolsResizesAndCropsFollowTheImage) {
  const auto exporter = [](const Dims& d) {
    const int64_t h = d[2], w = d[3];
    return graph(
        d,
        {ints("full", d), ints("pads", {0, 0, 1, 1, 0, 0, 1, 1}), ints("zeros", {0, 0}), ints("ends", {h, w}),
         ints("axes", {2, 3})},
        fmt::format(
            R"(g = AveragePool <kernel_shape=[{0},{1}]> (x)  e = Expand(g, full)  p = MaxPool <kernel_shape=[2,2], strides=[2,2]> (x)
                                u = Resize(p, "", "", full)  q = Pad(x, pads)  c = Slice(q, zeros, ends, axes)  y = Concat <axis=1> (x, e, u, c))",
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
                  .contains("Gather 'y' may have been made for the old sizes alone"));
}

}  // namespace
}  // namespace onnxfit
