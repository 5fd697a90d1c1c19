#include "verify/verify.hpp"

#include <fmt/format.h>

#include "testing/testing.hpp"

namespace onnxfit {
namespace {

using Status = Verification::Status;

Verification verified(std::string_view original, std::string_view candidate, const VerifyOptions& options = {}) {
  const TemporaryFolder folder;
  test::write_model(original, folder / "a.onnx");
  test::write_model(candidate, folder / "b.onnx");
  return verify_files(folder / "a.onnx", folder / "b.onnx", options);
}

/// Two bodies for one signature.
Verification verified(std::string_view signature, std::string_view original, std::string_view candidate,
                      const VerifyOptions& options) {
  return verified(fmt::format("g {} {{ {} }}", signature, original), fmt::format("g {} {{ {} }}", signature, candidate),
                  options);
}

test::AssertionResult is(Status status, const Verification& result) {
  if (result.status == status) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << static_cast<int>(result.status) << ": " << result.reason;
}

TEST(Verify, AcceptsRounding) {
  const auto result = verified("(float[64] x) => (float[64] y) <float k = {3}, float r = {0.33333334}>",
                               "y = Div(x, k)", "y = Mul(x, r)", {});
  EXPECT_TRUE(is(Status::equal, result));
  EXPECT_GE(result.input_sets, 10);
  EXPECT_GT(result.largest_error, 0);
  EXPECT_LT(result.largest_error, 1e-6);
}

TEST(Verify, NamesTheFirstTensorThatDiffers) {
  const auto result = verified("(float[8] x) => (float[8] y)", "a = Neg(x) b = Relu(a) c = Sin(b) y = Neg(c)",
                               "a = Neg(x) b = Abs(a) c = Sin(b) y = Neg(c)", {});
  EXPECT_TRUE(is(Status::different, result));
  EXPECT_EQ(result.output, "y");
  EXPECT_EQ(result.first_tensor, "b");
}

TEST(Verify, FindsFaultsAtTheEdges) {
  EXPECT_TRUE(is(Status::different, verified("(float[32] x) => (bool[32] y) <float t = {0.3}>", "y = Greater(x, t)",
                                             "y = GreaterOrEqual(x, t)", {})));
  EXPECT_TRUE(is(Status::different, verified("(float[8,4] x) => (int64[8,1] y)", "y = ArgMax<axis=1>(x)",
                                             "y = ArgMax<axis=1, select_last_index=1>(x)", {})));
  EXPECT_TRUE(is(Status::different, verified("(float[32] x) => (float[32] y) <float h = {0.5}>", "y = Round(x)",
                                             "a = Add(x, h) y = Floor(a)", {})));
  EXPECT_TRUE(is(Status::different,
                 verified("(float[32] x) => (float[32] y) <float k = {20}>", "y = Identity(x)", "y = Min(x, k)", {})));
  EXPECT_TRUE(is(Status::different, verified("(float[5] x, int64[9] i) => (float[9] y) <int64 z = {0}>",
                                             "y = Gather(x, i)", "j = Max(i, z) y = Gather(x, j)", {})));
}

TEST(Verify, SeesANaNThatTheOriginalMasks) {
  EXPECT_TRUE(is(Status::different, verified("(float[32] x) => (float[32] y) <float z = {0}>",
                                             "m = Greater(x, z) l = Log(x) y = Where(m, l, z)",
                                             "m = Greater(x, z) l = Log(x) f = Cast<to=1>(m) y = Mul(f, l)", {})));
}

TEST(Verify, IgnoresWhatHappensOutsideTheDomain) {
  EXPECT_TRUE(is(Status::equal, verified("(float[32] x) => (float[32] y)", "a = Tanh(x) y = Sqrt(a)",
                                         "a = Tanh(x) b = Abs(a) y = Sqrt(b)", {})));
}

TEST(Verify, SetsAsideATieThatRoundingTips) {
  // (x * 0.1) * 10 is not always x, and the tied inputs lie on the steps of Floor.
  const auto result = verified("(float[256] x) => (float[256] y) <float a = {0.7}, float b = {1.4285714}>",
                               "t = Identity(x) y = Floor(t)", "s = Mul(x, a) t = Mul(s, b) y = Floor(t)", {});
  EXPECT_TRUE(is(Status::equal, result));
  ASSERT_EQ(result.notes.size(), 1);
  EXPECT_TRUE(result.notes[0].contains("Floor")) << result.notes[0];
}

TEST(Verify, RefusesWhenRoundingDecidesMostInputs) {
  const auto result = verified("(float[256] x) => (bool[256] y) <float a = {0.7}, float b = {1.4285714}>",
                               "t = Identity(x) y = Equal(t, x)", "s = Mul(x, a) t = Mul(s, b) y = Equal(t, x)", {});
  EXPECT_TRUE(is(Status::different, result));
  EXPECT_TRUE(result.reason.contains("rounding decides")) << result.reason;
}

TEST(Verify, TriesSeveralSizesOfOpenAxes) {
  const auto result = verified("(float[n,m] x) => (float[n,m] y) <int64[1] z = {0}>", "y = Identity(x)",
                               "m = ReduceMax(x, z) y = Max(x, m)", {});
  EXPECT_TRUE(is(Status::different, result));
  EXPECT_TRUE(result.reason.contains("at x:2,5")) << result.reason;
}

TEST(Verify, FollowsAChangedInterface) {
  constexpr auto original = "g (int64[n] x) => (int64[n] y) { y = Neg(x) }";
  EXPECT_TRUE(is(Status::equal, verified(original, "g (float[1,6] x) => (float[1,6] y) { y = Neg(x) }")));
  EXPECT_TRUE(is(Status::different, verified(original, "g (float[1,6] x) => (float[1,6] z) { z = Neg(x) }")));
  EXPECT_TRUE(is(Status::different, verified(original, "g (float[1,6] w) => (float[1,6] y) { y = Neg(w) }")));
}

TEST(Verify, FollowsPinnedInputs) {
  constexpr auto original = "g (float[3] x, float k) => (float[3] y) { y = Mul(x, k) }";
  constexpr auto candidate = "g (float[3] x) => (float[3] y) { y = Add(x, x) }";
  EXPECT_TRUE(is(Status::equal, verified(original, candidate, {.pinned = {{"k", Tensor::filled(Type::f32, {}, 2)}}})));
  EXPECT_TRUE(is(Status::different, verified(original, candidate)));
}

TEST(Verify, ChecksPaddingAndItsSize) {
  constexpr auto original = "g (float[1] x, bool[1] m) => (float[k] y) { y = Compress(x, m) }";
  constexpr auto padded =
      "g (float[1] x, bool[1] m) => (float[1] y, int32[1] y_shape) <float z = {{{}}}> "
      "{{ y = Where(m, x, z) y_shape = Cast<to=6>(m) }}";
  EXPECT_TRUE(is(Status::equal, verified(original, fmt::format(padded, 0))));
  EXPECT_TRUE(verified(original, fmt::format(padded, 1)).reason.contains("other than zeros"));
}

TEST(Verify, SetsAsideInputsThatOverflowTheRows) {
  const auto result = verified("g (float[1] x) => (float[1] y) { y = Identity(x) }",
                               "g (float[1] x) => (float[1] y, bool[1] rows_overflowed) <float k = {1}> "
                               "{ y = Min(x, k) rows_overflowed = Greater(x, k) }");
  EXPECT_TRUE(is(Status::equal, result));
  ASSERT_EQ(result.notes.size(), 1);
  EXPECT_TRUE(result.notes[0].contains("--max-rows"));
}

TEST(Verify, GivesRandomOperatorsTheSameDraws) {
  constexpr auto signature = "(float[8] x) => (float[8] y)";
  constexpr auto original = "a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b)";
  EXPECT_TRUE(is(Status::equal, verified(signature, original,
                                         "b = RandomNormal<shape=[8]>() a = RandomNormalLike(x) y = Sub(a, b)", {})));
  EXPECT_TRUE(is(Status::different, verified(signature, original, "a = RandomNormalLike(x) y = Sub(a, a)", {})));
}

TEST(Verify, SaysWhyItCannotCompare) {
  constexpr auto custom =
      R"(<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g (float[2] x) => (float[2] y) { y = acme.Frob(x) })";
  constexpr auto plain = "g (float[2] x) => (float[2] y) { y = Neg(x) }";
  EXPECT_TRUE(is(Status::unverified, verified(custom, plain)));
  EXPECT_TRUE(is(Status::different, verified(plain, custom)));

  constexpr auto fussy = "g (float[n] x) => (float[13,17] y) <int64[2] s = {13,17}> { y = Reshape(x, s) }";
  EXPECT_TRUE(is(Status::equal, verified(fussy, fussy, {.shapes = {{"x", {221}}}})));
  EXPECT_TRUE(verified(fussy, fussy, {.shapes = {{"x", {5}}}}).reason.contains("--inputs"));
}

TEST(Verify, UsesSamples) {
  constexpr auto signature = "(float[1] x) => (float[1] y) <float k = {1e6}>";
  const NamedTensors huge{{"x", Tensor::filled(Type::f64, {1}, 2e6)}};
  EXPECT_TRUE(is(Status::equal, verified(signature, "y = Identity(x)", "y = Min(x, k)", {})));
  EXPECT_TRUE(verified(signature, "y = Identity(x)", "y = Min(x, k)", {.samples = {huge}}).reason.contains("sample 1"));
}

TEST(Verify, KeepsToPromisedRanges) {
  EXPECT_TRUE(is(Status::equal, verified("(float[9] x) => (float[9] y)", "y = Relu(x)", "y = Identity(x)",
                                         {.ranges = {{"x", {0, 255}}}})));
}

TEST(Verify, EmulatesHalfPrecision) {
  constexpr auto signature = "(float[64] x) => (float[64] y) <float k = {1000}>";
  const auto mild = verified(signature, "y = Tanh(x)", "y = Tanh(x)", {.half = true});
  EXPECT_TRUE(is(Status::equal, mild));
  EXPECT_GT(mild.largest_error, 1e-5);

  constexpr auto overflows = "a = Mul(x, k) square = Mul(a, a) y = Sqrt(square)";
  const auto result = verified(signature, overflows, overflows, {.half = true});
  EXPECT_TRUE(is(Status::different, result));
  EXPECT_EQ(result.first_tensor, "square");
}

TEST(Verify, SetsAsideOnlyTheElementsThatTheOriginalLeavesUndefined) {
  constexpr auto head = "(float[4,6] x, bool[4,6] m) => (float[4,6] y) <float z = {0}, float low = {-1e30}>";
  constexpr auto original = "inf = Log(z) s = Where(m, x, inf) y = Softmax(s)";
  EXPECT_TRUE(is(Status::equal, verified(head, original, "s = Where(m, x, low) y = Softmax(s)", {})));
  EXPECT_TRUE(is(Status::different, verified(head, original, "s = Where(m, x, z) y = Softmax(s)", {})));
}

}  // namespace
}  // namespace onnxfit
