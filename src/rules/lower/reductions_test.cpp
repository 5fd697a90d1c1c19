#include "rules/expectations_test.hpp"

namespace onnxfit::test {
namespace {

std::string random_reduction(Rng& rng, std::string_view op, int64_t axis_count) {
  const Dims dims = rng.ints(rng.between(3, 4), 1, 5);
  Dims axes = rng.permutation(std::ssize(dims));
  axes.resize(axis_count);
  axes[0] -= std::ssize(dims);
  return fmt::format("g (float[{}] x) => (float[] y) <int64[{}] a = {{{}}}> {{ y = {} <keepdims = {}> (x, a) }}",
                     listed(dims), axis_count, listed(axes), op, rng.between(0, 1));
}

/// Few different values, so that many tie.
std::vector<NamedTensors> with_ties(Rng& rng, const Dims& dims) {
  return {{{"x", Tensor::from_ints(Type::f32, dims, rng.ints(element_count(dims), -2, 2))}}};
}

TEST(Reductions, HaveEveryForm) {
  for (const auto& [op, rules] : std::initializer_list<std::pair<const char*, const char*>>{
           {"ReduceSum", "sum-by-mean sum-by-matmul reduction-by-halving"},
           {"ReduceMean", "mean-by-sum sum-by-matmul reduction-by-pooling"},
           {"ReduceMax", "reduce-min-by-max reduction-by-halving"},
           {"ReduceMin", "reduce-min-by-max reduction-by-halving"},
           {"ReduceProd", "reduction-by-halving"}}) {
    for_seeds(4, [&](Rng& rng) {
      const std::string text = random_reduction(rng, op, rng.between(1, 3));
      expect_rules(rules, text, {}, {.half_floats = rng.flip()});
      expect_rules("reduction-with-plain-axes reduction-of-columns reduction-of-rows", text);
      expect_rules("reduction-axis-by-axis", random_reduction(rng, op, 2));
    });
  }
  expect_rules("reduction-by-pooling", "g (float[n,3,4] x) => (float[] y) <int64[1] a = {2}> { y = ReduceMean(x, a) }");
  expect_rules("reduction-by-pooling", "g (float[2,211] x) => (float[] y) { r = Abs(x)  y = ReduceMax(r) }");
  EXPECT_TRUE(
      declines(rule_named("reduction-by-pooling"), "g (float[9] x) => (float[] y) { y = ReduceMax(x) }", "-inf"));
  expect_rules("mean-by-sum", "g (float[n,3] x) => (float[] y) { y = ReduceMean(x) }");
  expect_rules("reduction-with-plain-axes",
               "g (float[2,3] x) => (float[] y) { y = ReduceSum <noop_with_empty_axes = 1> (x) }");
}

TEST(Reductions, ThatAreCompoundBecomeSums) {
  for (const char* op : {"ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"}) {
    for_seeds(4, [&](Rng& rng) {
      expect_rules("reduction-by-sum", random_reduction(rng, op, rng.between(1, 2)), {}, {.half_floats = rng.flip()});
    });
  }
}

TEST(Reductions, OfBoolsAreCounts) {
  for (const char* op : {"ReduceMin", "ReduceMax"}) {
    expect_rules("flags-by-sum",
                 fmt::format("g (bool[9,2] x) => (bool[] y) <int64[1] a = {{1}}> {{ y = {} (x, a) }}", op));
  }
}

TEST(PrefixSums, HaveEveryForm) {
  for_seeds(12, [](Rng& rng) {
    const Dims dims = rng.ints(rng.one_of({1, 3}), 1, 7);
    const int64_t exclusive = rng.between(0, 1), reverse = rng.between(0, 1);
    const std::string text = fmt::format(
        "g (float[{}] x) => (float[] y) <int64 a = {{{}}}> {{ y = CumSum <exclusive = {}, reverse = {}> (x, a) }}",
        listed(dims), rng.between(-1, std::ssize(dims) - 1), exclusive, reverse);
    expect_rules("scan-by-shifts cumsum-by-matmul cumsum-on-last-axis", text);
    if (exclusive + reverse > 0) expect_rules("scan-made-plain", text);
  });
}

TEST(PrefixSums, CountExactlyPastWhatHalfFloatsHold) {
  for (const char* dims : {"5000", "2,300,3"}) {
    const std::string text =
        fmt::format("g (bool[{}] m) => (int32[] y) <int64 a = {{{}}}> {{ x = Cast <to = 6> (m)  y = CumSum(x, a) }}",
                    dims, dims[0] == '2' ? 1 : 0);
    expect_rules("cumsum-in-blocks scan-by-shifts", text, {}, on_half_floats);
  }
  EXPECT_TRUE(declines(rule_named("cumsum-by-matmul"),
                       "g (int8[99] m) => (int32[] y) <int64 a = {0}> { x = Cast <to = 6> (m)  y = CumSum(x, a) }",
                       "fit", on_half_floats));
}

TEST(ArgExtremes, BreakTiesAsOnnxDoes) {
  for_seeds(16, [](Rng& rng) {
    const Dims dims = rng.ints(rng.one_of({1, 3}), 1, 6);
    const int64_t axis = rng.between(0, std::ssize(dims) - 1);
    const bool is_min = rng.flip(), takes_last = rng.flip();
    const std::string text = fmt::format(
        "g (float[{}] x) => (int64[] y) {{ y = {} <axis = {}, keepdims = {}, select_last_index = {:d}> (x) }}",
        listed(dims), is_min ? "ArgMin" : "ArgMax", axis, rng.between(0, 1), takes_last);
    const auto samples = with_ties(rng, dims);
    expect_rules("arg-extreme-of-rows arg-extreme-by-reductions", text, samples);
    if (is_min) expect_rules("arg-min-by-max", text, samples);
    if (takes_last) expect_rules("last-index-by-reversing", text, samples);
  });
}

TEST(TopK, BreaksTiesAsOnnxDoes) {
  const auto text = [](const Dims& dims, int64_t axis, int64_t count, int largest) {
    return fmt::format(
        "g (float[{}] x) => (float[] v, int64[] i) <int64[1] k = {{{}}}> {{ v, i = TopK <axis = {}, largest = {}> (x, "
        "k) }}",
        listed(dims), count, axis, largest);
  };
  for_seeds(10, [&](Rng& rng) {
    const Dims dims = rng.ints(rng.one_of({1, 3}), 1, 7);
    const int64_t axis = rng.between(0, std::ssize(dims) - 1), count = rng.between(1, dims[axis]);
    const auto samples = with_ties(rng, dims);
    expect_rules("top-k-of-rows top-k-by-maxima top-k-by-ranks", text(dims, axis, count, 1), samples);
    expect_rules("top-k-of-rows top-k-largest-sorted", text(dims, axis, count, 0), samples);
  });
  Rng rng(0);
  for (const int largest : {0, 1}) {
    expect_rules("top-k-of-distinct-keys", fmt::format(R"(g (float[2,40] x) => (float[2,25] v, int64[2,25] i)
        <int64[1] k = {{25}}> {{ s = Sign(x)  v, i = TopK <largest = {}> (s, k) }})",
                                                       largest));
  }
  expect_rules("top-k-in-two", text({2, 400}, 1, 333, 1), with_ties(rng, {2, 400}));
}

}  // namespace
}  // namespace onnxfit::test
