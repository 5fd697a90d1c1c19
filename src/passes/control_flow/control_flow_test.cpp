#include "passes/pad/fixture_test.hpp"

namespace onnxfit::test {
namespace {

Tensor truth(bool value) { return Tensor::filled(Type::boolean, {}, value ? 1 : 0); }

TEST(If, AConditionOnShapesIsSettled) {
  constexpr std::string_view text = R"(g (float[1,n] x) => (float[n] y) <int64[1] one = {1}, int64[1] at0 = {0}> {
    size = Shape<end=1>(x)
    single = Equal(size, one)
    y = If(single) <then_branch = a () => (float[n] s) { s = Squeeze(x, at0) },
                    else_branch = b () => (float[1,n] t) { t = Identity(x) }>
  })";
  EXPECT_TRUE(made_static(text).report.sources.empty());
  EXPECT_TRUE(becomes_static(text));
}

/// What PyTorch makes of x.squeeze(-1), and then `rest`, which makes y from `column`.
std::string squeezing_if_it_can(std::string_view rest) {
  return fmt::format(
      R"(g (float[1,2,n] x) => (float[] y) <int64[1] one = {{1}}, int64[1] last = {{-1}}, float[1,2,1] w = {{2,3}}> {{
    size = Shape<start=2>(x)
    single = Equal(size, one)
    squeezed = If(single) <then_branch = a () => (float[] s) {{ s = Squeeze(x, last) }},
                           else_branch = b () => (float[] t) {{ t = Identity(x) }}>
    column = Unsqueeze(squeezed, last)
    {}
  }})",
      rest);
}

TEST(If, ABranchWhoseRankLaterNodesRefuseIsNotTaken) {
  const std::vector<NamedTensors> samples{{{"x", Tensor::from_ints(Type::f32, {1, 2, 1}, {5, 7})}}};
  EXPECT_TRUE(becomes_static(squeezing_if_it_can("y = Conv(column, w)"), samples));
  EXPECT_EQ(count_ops(made_static(squeezing_if_it_can("y = Relu(column)")).model, "If"), 1);
}

TEST(If, TheBranchNotTakenCannotFail) {
  constexpr std::string_view text = R"(g (int64[3] x, int64 i, bool go) => (int64 y) {
    y = If(go) <then_branch = a () => (int64 s) { picked = Gather(x, i)  s = Div(picked, i) },
                else_branch = b () => (int64 t) { t = Neg(i) }>
  })";
  const auto sample = [](int64_t i, bool go) {
    return NamedTensors{
        {"x", Tensor::list({5, 6, 8})}, {"i", Tensor::from_ints(Type::i64, {}, {i})}, {"go", truth(go)}};
  };
  EXPECT_TRUE(becomes_static(text, {sample(2, true), sample(-1, true), sample(0, false), sample(99, false)}));
}

TEST(If, BranchesMayDifferInSize) {
  constexpr std::string_view text = R"(g (float[2,3] x, bool[2] mask, bool go, bool again) => (float[a,b] y) {
    y = If(go) <then_branch = a () => (float[3,2] s) { s = Transpose(x) },
                else_branch = b () => (float[c,3] t) {
      t = If(again) <then_branch = c () => (float[d,3] u) { u = Compress<axis=0>(x, mask) },
                     else_branch = d () => (float[4,3] v) { v = Concat<axis=0>(x, x) }>
    }>
  })";
  std::vector<NamedTensors> samples;
  for (int64_t bits = 0; bits < 16; ++bits) {
    samples.push_back({{"x", Tensor::from_ints(Type::f32, {2, 3}, {1, 2, 3, 4, 5, 6})},
                       {"mask", Tensor::from_ints(Type::boolean, {2}, {bits & 1, bits >> 1 & 1})},
                       {"go", truth((bits & 4) != 0)},
                       {"again", truth((bits & 8) != 0)}});
  }
  EXPECT_TRUE(becomes_static(text, samples));
}

TEST(If, StaysWhereABranchIsNotValidForEverySize) {
  EXPECT_TRUE(reason_for_staying(R"(g (float[n] x, float[m] z, bool go) => (float[n] y) {
    y = If(go) <then_branch = a () => (float[n] s) { sum = Add(x, z)  top = ReduceMax(sum)  s = Mul(x, top) },
                else_branch = b () => (float[n] t) { t = Neg(x) }>
  })")
                  .contains("pin the inputs"));
  EXPECT_TRUE(reason_for_staying(R"(g (float[3] x, bool go) => (float y) <int64 far = {7}, int64 near = {1}> {
    y = If(go) <then_branch = a () => (float s) { s = Gather(x, far) }, else_branch = b () => (float t) { t = Gather(x, near) }>
  })")
                  .contains("past the end"));
}

TEST(Loop, AConstantTripCountIsUnrolledWithItsSequence) {
  EXPECT_TRUE(becomes_static(
      R"(g (float[4,2] x) => (float[4,2] y, float[4,2] sums) <int64 trips = {4}, bool go = {1}, float[2] zeros = {0,0}> {
    empty = SequenceEmpty()
    total, all, sums = Loop(trips, go, zeros, empty) <body = b (int64 i, bool c, float[2] sum, seq(float[2]) list)
        => (bool again, float[2] next, seq(float[2]) longer, float[2] shown) {
      row = Gather(x, i)
      next = Add(sum, row)
      shown = Neg(next)
      longer = SequenceInsert(list, next)
      again = Identity(c)
    }>
    y = ConcatFromSequence<axis=0, new_axis=1>(all)
  })"));
}

/// Doubles x while it is under 100, and while `also`, which makes `more` from the counter, holds.
std::string doubling(std::string_view trips, std::string_view also) {
  return fmt::format(
      R"(g (float x, bool go) => (float y, float[n] steps) <int64 five = {{5}}, float limit = {{100}}, bool yes = {{1}}> {{
    y, steps = Loop({}, go, x) <body = b (int64 i, bool c, float now) => (bool again, float next, float shown) {{
      next = Add(now, now)
      shown = Identity(now)
      under = Less(next, limit)
      {}
      again = And(under, more)
    }}>
  }})",
      trips, also);
}

TEST(Loop, MayEndEarly) {
  std::vector<NamedTensors> samples;
  for (const double x : {0.5, 7.0, 30.0, 500.0})
    samples.push_back({{"x", Tensor::filled(Type::f32, {}, x)}, {"go", truth(x != 30)}});
  EXPECT_TRUE(becomes_static(doubling("five", "more = Identity(yes)"), samples));
  EXPECT_TRUE(becomes_static(doubling("\"\"", "more = Less(i, five)"), samples));
  const std::string endless = doubling("\"\"", "more = Identity(yes)");
  EXPECT_TRUE(reason_for_staying(endless).contains("--max-rows"));
  EXPECT_TRUE(becomes_static(endless, samples, {}, {.max_rows = 8}));
}

TEST(Loop, MayGrowItsStateAndEndEarly) {
  std::vector<NamedTensors> samples;
  for (const double x : {0.5, 7.0, 30.0, 500.0}) samples.push_back({{"x", Tensor::filled(Type::f32, {1, 1}, x)}});
  EXPECT_TRUE(becomes_static(
      R"(g (float[1,1] x) => (float[1,n] y, float mean) <int64 five = {5}, float limit = {50}, bool go = {1}> {
    y = Loop(five, go, x) <body = b (int64 i, bool c, float[1,?] before) => (bool again, float[1,?] after) {
      sum = ReduceSum(before)
      after = Concat<axis=1>(before, sum)
      top = ReduceMax<keepdims=0>(after)
      again = Less(top, limit)
    }>
    mean = ReduceMean<keepdims=0>(y)
  })",
      samples));
}

TEST(Loop, StaysWhereItIsOverTheBudget) {
  EXPECT_TRUE(reason_for_staying(doubling("five", "more = Identity(yes)"), {.rewrite_options = {.patch_nodes = 8}})
                  .contains("over 8 nodes"));
}

TEST(Loop, ThatOnlyCountsIsARange) {
  constexpr std::string_view text =
      R"(g (float[n] x) => (int64 y, int64[n] steps) <int64 from = {3}, int64 two = {2}, bool go = {1}> {
    trips = Size(x)
    y, steps = Loop(trips, go, from) <body = b (int64 i, bool c, int64 at) => (bool again, int64 next, int64 shown) {
      again = Identity(c)
      next = Add(at, two)
      shown = Add(next, i)
    }>
  })";
  EXPECT_EQ(count_ops(made_static(text).model, "Range"), 1);
  EXPECT_TRUE(becomes_static(text));
}

TEST(Scan, IsUnrolledAlongAnyAxisInEitherDirection) {
  for_seeds(6, [](Rng& rng) {
    EXPECT_TRUE(
        becomes_static(fmt::format(R"(g (float[3] first, float[3,3] x) => (float[3] last, float[3,3] y) {{
      last, y = Scan(first, x) <num_scan_inputs=1, scan_input_axes=[{}], scan_input_directions=[{}], scan_output_axes=[{}],
                                scan_output_directions=[{}], body = b (float[3] sum, float[3] item) => (float[3] next, float[3] shown) {{
        next = Sub(item, sum)
        shown = Mul(next, item)
      }}>
    }})",
                                   rng.between(-1, 1), rng.between(0, 1), rng.between(-1, 1), rng.between(0, 1))));
  });
}

TEST(Scan, OfOpset8RunsForEachItem) {
  EXPECT_TRUE(becomes_static(R"(<ir_version: 4, opset_import: ["" : 8]>
    g (float[2,2] first, float[2,3,2] x) => (float[2,2] last, float[2,3,2] y) {
      last, y = Scan("", first, x) <num_scan_inputs=1, body = b (float[2] sum, float[2] item) => (float[2] next, float[2] shown) {
        next = Add(item, sum)
        shown = Identity(next)
      }>
    })"));
}

TEST(Sequences, OfKnownLengthBecomeTensors) {
  constexpr std::string_view text =
      R"(g (float[n,5] x, float[n,1] z) => (float[n,?] y, float[n,1] last, float[n,1] same)
    <int64 two = {2}, int64 one = {1}, int64 back = {-1}> {
    parts = SplitToSequence<axis=1>(x, two)
    more = SequenceInsert(parts, z, one)
    fewer = SequenceErase(more, two)
    mapped = SequenceMap(fewer, z) <body = b (float[n,?] part, float[n,1] scale) => (float[n,?] scaled) { scaled = Mul(part, scale) }>
    y = ConcatFromSequence<axis=-1>(mapped)
    last = SequenceAt(more, back)
    wrapped = Optional(z)
    same = OptionalGetElement(wrapped)
  })";
  const std::string ops = ops_of(made_static(text).model);
  EXPECT_FALSE(ops.contains("Sequence") || ops.contains("Optional")) << ops;
  EXPECT_TRUE(becomes_static(text));
}

}  // namespace
}  // namespace onnxfit::test
