// When `check` and `fix` have to say no, though the target takes every node.
#include "onnxfit/fix.hpp"

#include "helpers/testing.hpp"
#include "io/arrays/npz.hpp"
#include "io/onnx/onnx_io.hpp"
#include "runtime/record.hpp"
#include "support/error.hpp"

namespace onnxfit::test {
namespace {

class Fix : public ::testing::Test {
 protected:
  FixRequest request_for(std::string_view text, const std::string& target, ModelOptions options = {}) const {
    write_model(text, model_);
    return {.model = model_, .target = target, .output = output_, .options = std::move(options)};
  }

  ModelOptions with_sample(const Dims& dims, const std::vector<double>& values, const std::string& name = "x") const {
    save_npz({{name, Tensor::from_doubles(Type::f32, dims, values)}}, folder_ / "sample.npz");
    return {.samples = {folder_ / "sample.npz"}};
  }

  TemporaryFolder folder_;
  Path model_ = folder_ / "model.onnx", output_ = folder_ / "out.onnx";
};

TEST_F(Fix, SaysNoToASampleThatOverflowsHalfFloats) {
  const auto text = "g (float[1,2] x) => (float[1,2] y) { e = Exp(x) y = Log(e) }";
  const FixResult result = fix(request_for(text, "myriad", with_sample({1, 2}, {1, 20})));
  EXPECT_FALSE(result.fits);
  EXPECT_TRUE(std::ranges::contains(result.original.causes, "fp16-overflow", &Cause::code));
  EXPECT_FALSE(exists(output_));
  EXPECT_TRUE(fix(request_for(text, "myriad", with_sample({1, 2}, {1, 2}))).fits);
}

TEST_F(Fix, CheckSaysNoToASampleThatTheTargetIsKnownToMiscompute) {
  write_model("<ir_version: 7, opset_import: [\"\": 13]> g (float[1,2] x) => (float[1,2] y) { y = Softplus(x) }",
              model_);
  EXPECT_TRUE(check({model_, "opencv-4", with_sample({1, 2}, {1, 2})}).fits);
  EXPECT_FALSE(check({model_, "opencv-4", with_sample({1, 2}, {1, 100})}).fits);
}

TEST_F(Fix, AnIntegerInputThatBecomesAFloatTakesOnlyWhatThatHolds) {
  const auto text = "g (int64[1,2] x) => (float[1,2] y) { set = Cast<to = 9>(x)  y = Cast<to = 1>(set) }";
  ASSERT_TRUE(fix(request_for(text, "ncnn")).fits);
  const Model fitted = load_model(output_);
  EXPECT_EQ(fitted.inputs[0].declared.type, Type::f32);
  EXPECT_EQ(recorded_interface(fitted).inputs[0].declared.bounds.high, 1 << 24);
}

TEST_F(Fix, RefusesASampleWithAMisnamedArray) {
  const auto text = "g (float[1,2] x) => (float[1,2] y) { y = Relu(x) }";
  EXPECT_THROW(fix(request_for(text, "myriad", with_sample({1, 2}, {1, 2}, "image"))), Error);
}

TEST_F(Fix, NeverCallsAResizedModelEqual) {
  const auto text = "g (float[1,2,4] x) => (float[1,8] y) <int64[2] flat = {1,8}> { y = Reshape(x, flat) }";
  const FixResult result = fix(request_for(text, "myriad", {.shapes = {"x:3,2,4"}}));
  ASSERT_TRUE(result.fits);
  EXPECT_EQ(result.verification->status, Verification::Status::unverified);
}

TEST_F(Fix, SaysNoIfNothingCouldBeCompared) {
  FixRequest request = request_for(R"(<ir_version: 8, opset_import: ["": 17, "acme": 1]>
    g (float[2] x) => (float[2] y) { y = acme.Secret(x) })",
                                   (folder_ / "all.toml").string());
  write_file(request.target, "[operators]\ntakes = ['*', 'acme.Secret']");
  EXPECT_FALSE(fix(request).fits);
  request.verify = false;
  EXPECT_TRUE(fix(request).fits);
}

TEST_F(Fix, KeepsAnInputThatIsListedAsAnOutput) {
  const auto text = "g (int64[3] x) => (int64[3] x, float[3] y) { y = Cast<to = 1>(x) }";
  for (const char* target : {"opset-13", "tensorrt-8.5"}) EXPECT_TRUE(fix(request_for(text, target)).fits) << target;
}

TEST_F(Fix, BlamesTheOpenInputAndNotWhatFollowsFromIt) {
  const auto text = "g (float[1,n] x) => (float[1,n] y) <int64 axis = {1}> { y = CumSum(x, axis) }";
  write_model(text, model_);
  const CheckResult result = check({model_, "rknn"});
  ASSERT_GE(result.causes.size(), 2);
  for (const Cause& cause : result.causes) EXPECT_EQ(cause.awaits_sizes, cause.op == "CumSum") << cause.summary;
}

TEST_F(Fix, AllowsForTheErrorOfTheReferencesFourierTransform) {
  const auto text = R"(g (float[1,4000] x) => (float[] y) <int64 hop = {160}, int64 n = {400}, int64[1] last = {-1}> {
    w = HannWindow(n)  s = STFT<onesided = 1>(x, hop, w, n)  y = ReduceL2(s, last) })";
  EXPECT_TRUE(fix(request_for(text, "myriad")).fits);
}

/// The command that a decline ends with, without the paths before its options.
std::string advice_of(const FixResult& result) {
  const std::string& command = result.original.next_command;
  EXPECT_FALSE(result.fits);
  return command.substr(0, command.find(' ', command.find(' ') + 1)) +
         command.substr(std::min(command.find(" --"), command.size()));
}

TEST_F(Fix, OffersTheSizesOfTheSampleOrElseSomeThatTheModelAccepts) {
  const auto text = "g (float[1,n] x) => (float[?,64] y) <int64[2] rows = {-1,64}> { y = Reshape(x, rows) }";
  EXPECT_EQ(advice_of(fix(request_for(text, "myriad"))), "onnxfit fix --shape x:1,64");
  EXPECT_TRUE(advice_of(fix(request_for(text, "myriad", with_sample({1, 128}, std::vector<double>(128)))))
                  .starts_with("onnxfit fix --shape x:1,128 --inputs"));
  EXPECT_TRUE(fix(request_for(text, "myriad", {.shapes = {"x:1,64"}})).fits);
}

TEST_F(Fix, OffersSizesWhereATargetThatTakesOpenOnesNeedsThem) {
  const auto text = "g (float[1,n] x) => (float[] y) { s = Squeeze(x)  y = Relu(s) }";
  EXPECT_EQ(advice_of(fix(request_for(text, "openvino"))), "onnxfit fix --shape x:1,32");
  EXPECT_TRUE(fix(request_for(text, "openvino", {.shapes = {"x:1,32"}})).fits);
}

TEST_F(Fix, OffersSizesAndBoundsInOneCommand) {
  const auto text = "g (float[1,n] x) => (float[1,n] y) <float by = {6.283}> { y = Mod<fmod = 1>(x, by) }";
  EXPECT_EQ(advice_of(fix(request_for(text, "myriad"))), "onnxfit fix --shape x:1,32 --assume x:-2000..2000");
  EXPECT_TRUE(fix(request_for(text, "myriad", {.shapes = {"x:1,32"}, .ranges = {"x:-2000..2000"}})).fits);
}

TEST_F(Fix, OffersToSetAnInputThatDecidesASize) {
  const auto text = "g (float[1,1,4,4] x, float[4] scales) => (float[] y) { y = Resize(x, , scales) }";
  const std::string advice = advice_of(fix(request_for(text, "myriad", with_sample({4}, {1, 1, 2, 3}, "scales"))));
  EXPECT_TRUE(advice.starts_with("onnxfit fix --set scales=1,1,2,3")) << advice;
  EXPECT_TRUE(fix(request_for(text, "myriad", {.constants = {"scales=1,1,2,3"}})).fits);
}

TEST_F(Fix, OffersToQuantizeForAChipWithoutFloats) {
  const auto text = "g (float[1,4] x) => (float[1,4] y) { r = Relu(x)  y = Sigmoid(r) }";
  const FixResult result = fix(request_for(text, "qcs6490"));
  EXPECT_EQ(advice_of(result), "onnxfit quantize --inputs samples --bits 16");
  EXPECT_EQ(result.original.causes.size(), 1);
  EXPECT_TRUE(fix(request_for(text, "qcs6490", {.bits = 8})).fits);
}

TEST_F(Fix, OffersASplitWithSizesWhereNothingElseHelps) {
  const auto text = R"(<ir_version: 8, opset_import: ["": 13, "acme": 1]>
    g (float[1,n] x) => (float[1,n] y) { r = Relu(x)  y = acme.Secret(r) })";
  EXPECT_EQ(advice_of(fix(request_for(text, "myriad"))), "onnxfit split --shape x:1,32");
}

}  // namespace
}  // namespace onnxfit::test
