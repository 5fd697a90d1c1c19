// What holds for every command: no file is lost, and all that is typed is used or refused.
#include "cli/command.hpp"

#include <fmt/format.h>

#include <thread>

#include "cli/failure.hpp"
#include "helpers/testing.hpp"
#include "io/arrays/npz.hpp"
#include "io/onnx/onnx_io.hpp"
#include "support/error.hpp"
#include "support/process.hpp"

namespace onnxfit::test {
namespace {

namespace fs = std::filesystem;

/// Runs in an empty folder.
class CommandLine : public ::testing::Test {
 protected:
  CommandLine() {
    fs::current_path(folder_.path());
    write_model("g (float[4] x) => (float[4] y) { a = Tanh(x) b = Softsign(a) y = Relu(b) }", "m.onnx");
  }
  ~CommandLine() override { fs::current_path(home_); }

  /// x * gain, with the gain in PATH.data and in the metadata.
  static void write_with_data(const Path& path, int gain) {
    Model model = model_of(fmt::format("g (float[1] x) => (float[999] y) <float[999] w = {{{}}}> {{ y = Mul(x, w) }}",
                                       listed(Dims(999, gain))));
    model.set_metadata("gain", std::to_string(gain));
    save_model(model, path, {.external_data = true});
  }

  static double gain_of(const Model& model) { return model.graph->constants().front().fact.constant->double_at(0); }

  static std::map<Path, std::string> files() {
    std::map<Path, std::string> all;
    for (const Path& file : fs::recursive_directory_iterator("."))
      all[file] = is_regular_file(file) ? read_file(file) : "";
    return all;
  }

  static std::string names_in(const Path& folder) {
    std::set<std::string> names;
    for (const Path& file : fs::directory_iterator(folder)) names.insert(file.filename());
    return fmt::format("{}", fmt::join(names, " "));
  }

  int run(std::string_view line) {
    printed.clear();
    return run_command_line(split_command(line), console);
  }

  void succeed(std::string_view line) { EXPECT_EQ(run(line), exit_yes) << line << '\n' << printed; }

  void expect_refusal(std::string_view line, std::string_view cause) {
    const auto before = files();
    EXPECT_EQ(run(line), exit_error) << line;
    EXPECT_TRUE(printed.contains(cause)) << line << '\n' << printed;
    EXPECT_TRUE(files() == before) << line;
  }

  std::string printed;
  Console console{.out = [this](std::string_view text) { printed += text; },
                  .err = [this](std::string_view text) { printed += text; }};

 private:
  Path home_ = fs::current_path();
  TemporaryFolder folder_;
};

TEST_F(CommandLine, NoInputIsOverwritten) {
  write_with_data("w.onnx", 2);
  fs::rename("w.onnx", "renamed.onnx");
  save_npz({{"x", Tensor::filled(Type::f32, {4}, 1)}}, "x.npz");
  write_file("base.toml", "extends = 'opset-21'");
  write_file("chip.toml", "extends = 'base.toml'");
  write_file("cc.sh", "exit 1");
  fs::create_symlink("m.onnx", "link");
  fs::create_hard_link("x.npz", "twin");
  succeed("split m.onnx -t opset-21 -o stages --host Relu");
  for (const char* line : {
           "check m.onnx -t opset-21 --report stages/../m.onnx",
           "check renamed.onnx m.onnx -t opset-21 --report link",
           "check link -t opset-21 --report m.onnx",
           "check m.onnx -t chip.toml --report base.toml",
           "check m.onnx -t opset-21 --compiler 'sh cc.sh {}' --report cc.sh",
           "fix m.onnx -t opset-21 --inputs x.npz -o twin",
           "fix renamed.onnx -t myriad -o w.onnx",
           "simplify renamed.onnx -o w.onnx.data",
           "split stages/0_target.onnx -t opset-21 -o stages --host Tanh",
           "run m.onnx --inputs x.npz -o ./x.npz",
           "run stages --inputs x.npz -o stages/1_host.onnx",
           "run stages --inputs x.npz -o stages/manifest.json",
           "reduce m.onnx -t opset-21 --compiler 'false {}' -o m.onnx",
           "probe -t chip.toml --op Sin --compiler 'true {}' -o chip.toml",
       }) {
    expect_refusal(line, "which this command reads");
  }
}

TEST_F(CommandLine, TwoOutputsAreNeverOneFile) {
  for (const char* line : {
           "fix m.onnx -t opset-21 -o out.onnx --report ./out.onnx",
           "fix m.onnx -t opset-21 -o out.onnx --report out.onnx.data",
           "fix m.onnx -t opset-21 -o out.onnx --report out.compiled --compiler 'cp {} {out}'",
           "fix m.onnx -t opset-21 -o out.compiled --compiler 'cp {} {out}'",
           "split m.onnx -t opset-21 -o stages/ --report stages",
           "split m.onnx -t opset-21 -o stages --report stages/0_target.onnx",
       }) {
    expect_refusal(line, "would hold both");
  }
  succeed("fix m.onnx -t opset-21 -o /dev/null --report /dev/null");
}

TEST_F(CommandLine, ADataFileIsReplacedOnlyWithItsOneModel) {
  write_with_data("two.onnx", 2);
  write_with_data("out.onnx", 3);
  fs::copy("out.onnx", "backup.onnx");
  expect_refusal("simplify two.onnx -o out.onnx", "out.onnx.data is in the way");
  fs::remove("out.onnx");
  expect_refusal("simplify two.onnx -o out.onnx", "out.onnx.data is in the way");
  fs::rename("backup.onnx", "out.onnx");
  succeed("simplify two.onnx -o out.onnx");
  succeed("simplify out.onnx -o out.onnx");
  fs::remove("out.onnx");
  succeed("simplify two.onnx -o out.onnx");  // the same weights again
  EXPECT_EQ(gain_of(load_model("out.onnx")), 2);
  succeed("simplify m.onnx -o out.onnx");
  EXPECT_EQ(names_in("."), "m.onnx out.onnx two.onnx two.onnx.data");
}

TEST_F(CommandLine, RunsThatRaceLeaveOneModel) {
  write_with_data("1.onnx", 1);
  write_with_data("2.onnx", 2);
  const auto write_often = [](const char* model) {
    for (int i = 0; i < 100; ++i) {
      EXPECT_EQ(run_command_line({"simplify", model, "-o", "out.onnx", "-q"}, {.err = [](std::string_view) {}}),
                exit_yes);
      const Model written = load_model("out.onnx");
      EXPECT_EQ(gain_of(written), std::stod(written.metadata.at(0).second));
    }
  };
  const std::jthread first(write_often, "1.onnx"), second(write_often, "2.onnx");
}

TEST_F(CommandLine, ACompiledFileGoesWithItsModel) {
  const std::string fix = "fix m.onnx -t opset-21 -o out.onnx", compile = fix + " --compiler 'cp {} {out}'";
  succeed(compile);
  succeed(compile);
  succeed(fix);
  EXPECT_EQ(read_file("out.compiled"), read_file("out.onnx"));
  succeed("fix m.onnx -t opset-13 -o out.onnx");
  EXPECT_TRUE(printed.contains("removed out.compiled")) << printed;
  EXPECT_EQ(names_in("."), "m.onnx out.onnx");

  succeed(compile);
  write_file("out.compiled", "compiled by hand");
  expect_refusal(compile, "which onnxfit did not write");
  succeed(fix);
  EXPECT_TRUE(printed.contains("out.compiled is older than out.onnx")) << printed;
  EXPECT_EQ(read_file("out.compiled"), "compiled by hand");
}

TEST_F(CommandLine, ASplitReplacesAnEarlierOneAndNothingElse) {
  succeed("split m.onnx -t opset-21 -o stages --host Softsign");
  write_file("stages/notes.txt", "mine");
  succeed("split m.onnx -t opset-21 -o stages");
  EXPECT_EQ(names_in("stages"), "0_target.onnx manifest.json notes.txt");
  write_file("stages/1_host.onnx", "mine");
  expect_refusal("split m.onnx -t opset-21 -o stages --host Relu", "1_host.onnx is in the way");
  write_file("manifest.json", R"({"name": "a web page's"})");
  expect_refusal("split m.onnx -t opset-21 -o .", "is no manifest of a split");
}

TEST_F(CommandLine, WhatWouldBeIgnoredIsRefused) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"check m.onnx -t opset-21 --compiler ''", "after '--compiler' is empty"},
      {"check m.onnx -t opset-21 --report= --confirm", "after '--report=' is empty"},
      {"check m.onnx -t opset-21 --max-rows 0x10", "takes a whole number"},
      {"check m.onnx -t opset-21 --time-limit 300", "no effect without --confirm"},
      {"check m.onnx -t opset-21 -q -v", "contradict"},
      {"run m.onnx --describe -o y.npz", "--output has no effect"},
      {"explain open-shape --shape 4", "--shape has no effect"},
      {"targets myriad --force", "--force has no effect"},
      {"simplify m.onnx --list-steps", "MODEL has no effect"},
      {"simplify m.onnx out.onnx --test-input-shape x:5", "but it is float[4]"},
      {"manual codes --json", "no form in JSON"},
  };
  for (const auto& [line, cause] : mistakes) expect_refusal(line, cause);
  save_npz({{"x", Tensor::filled(Type::f32, {4}, 1)}}, "x.npz");
  succeed("simplify m.onnx out.onnx --inputs x.npz");
  EXPECT_TRUE(printed.contains("equal")) << printed;
}

TEST_F(CommandLine, ThePrintedCommandRuns) {
  write_model("g (float[n,w] x) => (float[n,w] y) { y = Softsign(x) }", "m.onnx");
  fs::create_directory("targets");
  write_file("targets/CHIP.TOML", "extends = 'opset-13'\nmodel.static_shapes = true");
  ASSERT_EQ(run("check m.onnx -t targets/CHIP.TOML --shape x:batch,4"), exit_no);
  const std::string next = "fix m.onnx -t targets/CHIP.TOML -o m.CHIP.onnx --shape x:1,4";
  EXPECT_TRUE(printed.contains("run: onnxfit " + next + "\n")) << printed;
  succeed(next);
}

TEST_F(CommandLine, AQuestionAboutSizesEndsWithTheCommandThatAnswersIt) {
  write_model("g (float[8] x) => (float[] y) <int64[1] a = {2}, int64[1] b = {6}> { y = Slice(x, a, b) }", "m.onnx");
  for (const std::string command :
       {"simplify m.onnx -o out.onnx --shape 16", "fix m.onnx -t myriad -o out.onnx --shape 16 --no-verify"}) {
    ASSERT_EQ(run(command), exit_no);
    EXPECT_TRUE(printed.contains("--reading y:2   ends [6] -> [14]")) << printed;
    EXPECT_TRUE(printed.contains("run: onnxfit " + command + " --reading y:1\n")) << printed;
    succeed(command + " --reading y:1");
  }
}

TEST_F(CommandLine, ALogInUtf16GetsAMessage) {
  write_file("log.txt", std::string("\xff\xfen\0o\0", 6));
  expect_refusal("explain m.onnx -t myriad log.txt", "log.txt is not UTF-8");
}

TEST_F(CommandLine, LackOfMemoryHasItsExitCodeInEveryForm) {
  const std::system_error no_thread(std::make_error_code(std::errc::resource_unavailable_try_again));
  for (const auto& failure : {std::make_exception_ptr(std::bad_alloc()), std::make_exception_ptr(no_thread),
                              std::make_exception_ptr(std::length_error("vector"))}) {
    printed.clear();
    EXPECT_EQ(report_failure(failure, console), exit_fault);
    EXPECT_TRUE(printed.contains("not enough memory")) << printed;
  }
}

}  // namespace
}  // namespace onnxfit::test
