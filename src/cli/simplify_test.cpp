#include "cli/command.hpp"
#include "helpers/testing.hpp"
#include "io/arrays/npy.hpp"
#include "io/onnx/onnx_io.hpp"

namespace onnxfit::test {
namespace {

class SimplifyCommand : public ::testing::Test {
 protected:
  SimplifyCommand() {
    write_model(R"(<ir_version: 8, opset_import: ["": 17]> g (float[n,1,2] x) => (float[n,1,2] y, int64[3] size)
        <float[1,1,1] w = {2}, float[1] k = {3}> {
          c = Conv(x, w) b = BatchNormalization(c, k, k, k, k) y = HardSwish(b) size = Shape(x) })",
                model);
  }

  int run(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"simplify", model.string()});
    const auto keep = [&](std::string_view text) { printed += text; };
    printed.clear();
    return run_command_line(arguments, {.out = keep, .err = keep});
  }

  std::string ops_after(std::vector<std::string> options) {
    options.insert(options.begin(), output.string());
    return run(options) == exit_yes ? ops_of(load_model(output)) : printed;
  }

  TemporaryFolder folder;
  Path model = folder / "a model.onnx", output = folder / "out.onnx";
  std::string printed;
};

TEST_F(SimplifyCommand, MayOverwriteItsInput) {
  ASSERT_EQ(run({"-o", model.string(), "--verify", "--json"}), exit_yes) << printed;
  EXPECT_EQ(ops_of(load_model(model)), "Conv HardSwish Shape");
  EXPECT_TRUE(printed.contains(R"("nodes_after": 3)") && printed.contains(R"("equal")")) << printed;
}

TEST_F(SimplifyCommand, TakesTheOptionsOfOnnxsim) {
  EXPECT_EQ(ops_after({"1", "--unused-output", "size", "--test-input-shape", "x:5,1,2"}), "Conv HardSwish");
  EXPECT_TRUE(printed.contains("checked")) << printed;
  EXPECT_EQ(ops_after({"--overwrite-input-shape", "4,1,2", "--include-subgraph"}), "Conv HardSwish Identity");
  constexpr auto unfused = "Conv BatchNormalization HardSwish Shape";
  EXPECT_EQ(ops_after({"--skip-fuse-bn"}), unfused);
  EXPECT_EQ(ops_after({"--skip-optimization"}), unfused);
  EXPECT_EQ(ops_after({"--skip-optimization", "fuse_attention", "fuse_bn_into_conv", "--no-large-tensor"}), unfused);
  EXPECT_FALSE(ops_after({"--target-opset", "13"}).contains("HardSwish"));
  EXPECT_EQ(load_model(output).opset, 13);

  write_file(folder / "x.npy", *encode_npy(Tensor::filled(Type::f32, {3, 1, 2}, 1)));
  EXPECT_EQ(ops_after({"1", "--input-data-path", "x:" + (folder / "x.npy").string()}), "Conv HardSwish Shape");
}

TEST_F(SimplifyCommand, WritesNothingAfterAMistake) {
  const std::pair<std::vector<std::string>, std::string> mistakes[] = {
      {{"--skip", "fuse-gleu"}, "did you mean 'fuse-gelu'"},
      {{"--largest-constant", "big"}, "is not a size"},
      {{"--unused-output", "z"}, "its outputs are y, size"},
      {{"--unused-output", "y", "size"}, "keep at least one"},
      {{"--opset", "3"}, "from 7 to"},
      {{"-o", "second.onnx"}, "one output"},
  };
  for (auto [options, says] : mistakes) {
    options.insert(options.begin(), output.string());
    EXPECT_EQ(run(options), exit_error);
    EXPECT_TRUE(printed.contains(says)) << printed;
  }
  write_model("g (float[2] x, float[3] z) => (float[3] y) { y = Add(x, z) }", model);
  EXPECT_EQ(run({output.string()}), exit_error);
  EXPECT_TRUE(printed.contains("a model.onnx")) << printed;
  EXPECT_FALSE(std::filesystem::exists(output));
}

}  // namespace
}  // namespace onnxfit::test
