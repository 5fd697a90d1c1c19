// Selects rows of x by every mask, with NaN in the rows left out, and sends them through generated chains of operators.
#include <fmt/ranges.h>

#include "passes/pad/fixture_test.hpp"

namespace onnxfit::test {
namespace {

// Each step takes a float[n,3] called IN to a float[m,3] called OUT. '#' makes a name unique.
const std::vector<std::string_view> steps = {
    // Along the other axis, and element by element.
    "a# = Abs(IN) b# = Add(a#, one_f) c# = Log(b#) OUT = Div(IN, b#)",
    "OUT = MatMul(IN, weights)",
    "OUT = Softmax<axis=1>(IN)",
    "a#, b# = Split<axis=1>(IN, one_two) OUT = Concat<axis=1>(b#, a#)",
    // Across the rows.
    "OUT = Softmax<axis=0>(IN)",
    "OUT = CumSum<reverse=1>(IN, zero)",
    "a# = ReduceMean(IN, at0) OUT = Sub(IN, a#)",
    "a# = ReduceMax(IN, at0) OUT = Sub(a#, IN)",
    "a# = ReduceProd(IN, at0) b# = ReduceMin(IN, at0) c# = Min(a#, b#) OUT = Add(IN, c#)",
    "a# = Transpose(IN) b# = MatMul(a#, IN) OUT = MatMul(IN, b#)",
    "a# = Gemm<transB=1>(IN, IN) b# = Softmax(a#) OUT = MatMul(b#, IN)",
    "a# = Transpose(IN) b# = Unsqueeze(a#, at0) c# = Conv<pads=[1,1], strides=[2]>(b#, kernel) "
    "d# = Squeeze(c#, at0) OUT = Transpose(d#)",
    // Selecting again.
    "a# = Gather<axis=1>(IN, zero) b# = Greater(a#, zero_f) OUT = Compress<axis=0>(IN, b#)",
    "a# = Gather<axis=1>(IN, one) b# = Less(a#, one_f) c# = NonZero(b#) d# = Transpose(c#) OUT = GatherND(IN, d#)",
    "a# = Greater(IN, zero_f) b# = NonZero(a#) c# = Gather(b#, zero) OUT = Gather(IN, c#)",
    "a# = Shape<end=1>(IN) b# = Min(a#, two) c# = Gather<axis=1>(IN, one) d#, e# = TopK(c#, b#) OUT = Gather(IN, e#)",
    "a# = Shape<end=1>(IN) OUT, b# = TopK<axis=0, largest=0>(IN, a#)",
    "a# = ArgMax<axis=0>(IN) OUT = GatherElements(IN, a#)",
    // By position.
    "OUT = Slice(IN, at1, end, at0)",
    "OUT = Slice(IN, at0, last, at0, two)",
    "OUT = Slice(IN, last, start, at0, last)",
    "OUT = Slice(IN, back, end, at0)",
    "a# = Gather(IN, last) OUT = Add(IN, a#)",
    "OUT = Pad(IN, pads, one_f)",
    "OUT = Pad<mode=\"edge\">(IN, pads)",
    "a# = Shape(IN) b# = Gather(a#, zero) c# = Range(zero, b#, one) d# = Cast<to=1>(c#) e# = Unsqueeze(d#, at1) "
    "OUT = Mul(IN, e#)",
    // Joining and reshaping.
    "OUT = Concat<axis=0>(IN, weights, IN)",
    "OUT = Tile(IN, two_one)",
    "a# = Transpose(IN) OUT = Reshape(a#, any_three)",
    "a# = Reshape(IN, last) b# = Neg(a#) OUT = Reshape(b#, any_three)",
    "a# = Slice(IN, last, start, at0, last) OUT = Add(IN, a#)",
    "a# = Shape(IN) b# = Expand(row, a#) c# = ConstantOfShape(a#) OUT = Sum(b#, c#, IN)",
    // Writing.
    "a# = Greater(IN, zero_f) b# = NonZero(a#) c# = Transpose(b#) d# = GatherND(IN, c#) e# = Sqrt(d#) "
    "OUT = ScatterND(IN, c#, e#)",
    "a# = ArgMax<axis=1>(IN) OUT = ScatterND(weights, a#, IN)",
    "a# = ArgMin<axis=1>(IN) b# = Shape(IN) c# = Expand(a#, b#) "
    "OUT = ScatterElements<reduction=\"add\">(weights, c#, IN)",
    "a# = ArgMax<axis=1>(IN) b# = ReduceSum(IN, at1) OUT = ScatterElements<axis=1>(IN, a#, b#)",
    "OUT = ScatterND(IN, first_row, row)",
};

std::string replaced(std::string text, std::string_view from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string chain(int64_t rows, const std::vector<std::string_view>& chosen) {
  std::string body;
  for (size_t i = 0; i < chosen.size(); ++i) {
    const std::string step = replaced(std::string(chosen[i]), "#", std::to_string(i));
    body += replaced(replaced(step, "IN", fmt::format("t{}", i)), "OUT", fmt::format("t{}", i + 1)) + "\n";
  }
  return fmt::format(R"(g (float[{0},3] x, bool[{0}] mask) => (float[?,3] t{1})
    <int64 zero = {{0}}, int64 one = {{1}}, float zero_f = {{0}}, float one_f = {{1}}, int64[1] at0 = {{0}},
     int64[1] at1 = {{1}}, int64[1] two = {{2}}, int64[1] last = {{-1}}, int64[1] back = {{-2}}, int64[1] end = {{999}},
     int64[1] start = {{-999}}, int64[2] one_two = {{1,2}}, int64[2] two_one = {{2,1}}, int64[2] any_three = {{-1,3}},
     int64[4] pads = {{1,0,2,0}}, int64[1,1] first_row = {{0}}, float[1,3] row = {{0.5,-1.5,0.25}},
     float[3,3] weights = {{0.3,-0.7,0.2,0.9,0.1,-0.4,-0.5,0.6,0.8}},
     float[3,3,3] kernel = {{1,0,2,0,1,0,3,0,1,0,2,0,1,0,1,0,2,0,1,1,0,0,0,2,0,1,1}}>
    {{ t0 = Compress<axis=0>(x, mask) {2} }})",
                     rows, chosen.size(), body);
}

std::vector<NamedTensors> every_mask(int64_t rows, Rng& rng) {
  std::vector<NamedTensors> samples;
  for (int64_t bits = 0; bits < (int64_t{1} << rows); ++bits) {
    std::vector<double> x = rng.reals(rows * 3);
    Dims mask;
    for (int64_t row = 0; row < rows; ++row) {
      mask.push_back((bits >> row) & 1);
      if (mask.back() == 0) std::fill_n(x.begin() + row * 3, 3, std::nan(""));
    }
    samples.push_back({{"x", Tensor::from_doubles(Type::f32, {rows, 3}, x)},
                       {"mask", Tensor::from_ints(Type::boolean, {rows}, mask)}});
  }
  return samples;
}

AssertionResult holds_for_every_mask(int64_t rows, const std::vector<std::string_view>& chosen, Rng& rng) {
  const std::string text = chain(rows, chosen);
  const auto samples = accepted(text, every_mask(rows, rng));
  if (samples.empty()) return ::testing::AssertionSuccess() << "the chain itself runs on no mask";
  const RuleNames rules{rng.one_of<std::string_view>(
                            {"live-positions-by-scatter", "live-positions-by-sorting", "live-positions-by-counting"}),
                        rng.one_of<std::string_view>({"masked-scatter-by-owners", "masked-scatter-with-spare-row"})};
  return becomes_static(text, samples, rules) << "\nchain: " << fmt::format("{}", fmt::join(chosen, " | "));
}

TEST(Chains, EachStepAloneOnEveryMask) {
  Rng rng(0);
  for (const std::string_view step : steps) {
    ASSERT_GE(accepted(chain(4, {step}), every_mask(4, rng)).size(), 15) << step;
    EXPECT_TRUE(holds_for_every_mask(4, {step}, rng));
  }
}

TEST(Chains, GeneratedOnEveryMaskOfUpToEightRows) {
  const char* asked = std::getenv("ONNXFIT_CHAINS");
  for_seeds(asked != nullptr ? std::stoi(asked) : 40, [](Rng& rng) {
    std::vector<std::string_view> chosen;
    for (const int64_t step : rng.ints(rng.between(2, 4), 0, std::ssize(steps) - 1)) chosen.push_back(steps[step]);
    EXPECT_TRUE(holds_for_every_mask(rng.one_of<int64_t>({1, 2, 3, 4, 5, 5, 6, 8}), chosen, rng));
  });
}

}  // namespace
}  // namespace onnxfit::test
