#include "verify/inputs.hpp"

#include <algorithm>

#include "helpers/testing.hpp"
#include "verify/compare.hpp"
#include "verify/observe.hpp"

namespace onnxfit {
namespace {

/// Calls `check` with the outputs for one draw in each style that keeps to the domains.
void for_styles(std::string_view text, const std::function<void(const NamedTensors&)>& check) {
  const Model model = test::model_of(text);
  const InputGenerator generator(model, size_choices(model)[0]);
  const Session session = Session::of(model);
  for (const Style& style : styles()) {
    SCOPED_TRACE(style.name);
    if (style.in_domain) check(session.run(generator.draw(style, 1)));
  }
}

void expect_finite(std::string_view text) {
  for_styles(text, [&](const NamedTensors& outputs) {
    EXPECT_EQ(share_of_nan(outputs), 0) << text;
    for (const auto& [name, tensor] : outputs) EXPECT_LT(tensor.range().magnitude(), infinity) << text;
  });
}

size_t distinct_count(const Tensor& tensor) {
  const Dims values = tensor.ints();
  return std::set(values.begin(), values.end()).size();
}

TEST(Inputs, AreValidForWhatReadsThem) {
  expect_finite("g (float[7,3] x, int64[20] i) => (float[20,3] y) { y = Gather(x, i) }");
  expect_finite("g (float[2,9] x, int32[20,2] i) => (float[20] y) { j = Cast<to=7>(i) y = GatherND(x, j) }");
  expect_finite(
      "g (float[5] x, float[20] f) => (float[20] y) <float k = {4}, int64 one = {1}> "
      "{ a = Mul(f, k) b = Cast<to=7>(a) c = Sub(b, one) y = Gather(x, c) }");
  expect_finite("g (float[6] x, int64[1] k) => (float[n] y) { y, i = TopK(x, k) }");
  expect_finite("g (float[2,3,4] x, int64[2] s) => (float[a,b] y) { y = Reshape(x, s) }");
  expect_finite("g (float[20] x) => (float[20] y) <float k = {3}> { a = Sub(x, k) y = Log(a) }");
  expect_finite("g (float[20] x, float[20] e) => (float[20] y) { y = Pow(x, e) }");
  expect_finite("g (int32[20] a, int32[20] b) => (int32[20] y) { y = Div(a, b) }");
  expect_finite("g (float[20] x) => (float[20] y) { y = Acos(x) }");
}

TEST(Inputs, ReachEveryRowOfATable) {
  std::set<int64_t> seen;
  for_styles(
      "g (float[7] x, int64[99] i) => (float[99] y, int64[99] j) { y = Gather(x, i) j = Identity(i) }",
      [&](const NamedTensors& outputs) { std::ranges::copy(outputs.at("j").ints(), std::inserter(seen, seen.end())); });
  EXPECT_EQ(Dims(seen.begin(), seen.end()), sequence(-7, 7));
}

TEST(Inputs, ReachNegativeIndicesThroughAClipAndACast) {
  std::set<int64_t> seen;
  for_styles(
      R"(g (float[4] x, float[99] f) => (float[99] y, int64[99] i) <float low = {-4}, float high = {3}> {
        held = Clip(f, low, high)  i = Cast<to = 7>(held)  y = Gather(x, i) })",
      [&](const NamedTensors& outputs) { std::ranges::copy(outputs.at("i").ints(), std::inserter(seen, seen.end())); });
  EXPECT_EQ(Dims(seen.begin(), seen.end()), sequence(-4, 4));
}

TEST(Inputs, ScatterToDistinctPlacesThatAreComputed) {
  for_styles(R"(g (float[48] canvas, int64[40,3] cell, float[40] u) => (float[48] y, int64[40] place)
                  <int64 one = {1}, int64 two = {2}, int64 width = {8}> {
                  row = Gather<axis=1>(cell, one)   column = Gather<axis=1>(cell, two)
                  start = Mul(row, width)           place = Add(start, column)
                  y = ScatterElements(canvas, place, u) })",
             [](const NamedTensors& outputs) { EXPECT_EQ(distinct_count(outputs.at("place")), 40); });
}

TEST(Inputs, ScatterToDistinctPlacesAlongAnAxis) {
  for_styles(R"(g (int64[6,4] i) => (float[6,4] y) <int64[2] s = {6,4}> {
                  zeros = ConstantOfShape(s)   ones = ConstantOfShape<value = float[1] {1}>(s)
                  y = ScatterElements<axis=1>(zeros, i, ones) })",
             [](const NamedTensors& outputs) { EXPECT_EQ(outputs.at("y").uniform(), 1); });
}

TEST(Inputs, SelectNothingSomeAndAll) {
  for (const char* text :
       {"g (bool[16] m) => (int64[1,n] y) { y = NonZero(m) }",
        "g (float[16] x) => (int64[1,n] y) <float t = {0.7}> { s = Sigmoid(x) m = Greater(s, t) y = NonZero(m) }"}) {
    std::set<int64_t> counts;
    for_styles(text, [&](const NamedTensors& outputs) { counts.insert(outputs.at("y").count()); });
    EXPECT_TRUE(counts.contains(0) && counts.contains(16) && counts.size() > 3) << text;
  }
}

TEST(Inputs, AreLearnedFromRefusals) {
  // Nothing follows an index through MatMul.
  const Model model = test::model_of(
      "g (float[2] x, int64[9,1] i) => (float[9,1] y) <int64[1,1] w = {1}> { j = MatMul(i, w) y = Gather(x, j) }");
  EXPECT_EQ(accepted_inputs(model, Session::of(model), {}, 2).size(), 2);
}

TEST(Inputs, ShareTheSizeOfANamedAxis) {
  const Model model = test::model_of("g (float[b,n] x, float[b,m] z) => (float[b,k] y) { y = Concat<axis=1>(x, z) }");
  for (const InputShapes& shapes : size_choices(model, {{"x", {9, 4}}})) EXPECT_EQ(shapes.at("z")[0], 9);
}

TEST(Observe, GivesTheRangeOfEachTensor) {
  const Model model = test::model_of("g (float[2] x) => (float[2] y) { a = Mul(x, x) y = Neg(a) }");
  const auto ranges = observed_ranges(model, {{{"x", Tensor::from_doubles(Type::f32, {2}, {2, -3})}},
                                              {{"x", Tensor::from_doubles(Type::f32, {2}, {1, 2})}}});
  EXPECT_EQ(ranges.at(model.graph->nodes().front().output()), (Range{1, 9, true, true}));
  EXPECT_EQ(ranges.at(model.graph->outputs()[0]), (Range{-9, -1, true, true}));
}

}  // namespace
}  // namespace onnxfit
