#include "verify/confirm.hpp"

#include "helpers/fake_compiler.hpp"
#include "helpers/testing.hpp"
#include "runtime/compilers/environments.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

using Verdict = Confirmation::Verdict;

class Compilers : public ::testing::Test {
 protected:
  Compilers() {
    test::write_model("<ir_version: 7, opset_import: [\"\" : 11]> g (float[1,8] x) => (float[1,8] y) { y = Relu(x) }",
                      model_);
  }

  Confirmation ask(const CompilerChoice& choice, const std::string& target = "opset-11",
                   const ConfirmOptions& options = {}) const {
    return confirm(*find_compiler(find_target(target), choice), model_, options);
  }

  TemporaryFolder folder_;
  Path model_ = folder_ / "a b; $(touch c) {out}.onnx";
};

TEST_F(Compilers, ACommandGetsThePathAsOneWord) {
  EXPECT_TRUE(ask(test::FakeCompiler("test $# = 1 && has Relu").choice()).accepted());
  EXPECT_TRUE(ask(test::FakeCompiler(R"(test -f "${1#--onnx=}")").choice("--onnx={}")).accepted());
}

TEST_F(Compilers, ARefusalQuotesTheErrors) {
  const Confirmation answer =
      ask(test::FakeCompiler(R"(echo starting; printf '\033[31mERROR\033[0m /src/a.cpp:12: no Relu\n' >&2; exit 1)")
              .choice());
  EXPECT_EQ(answer.verdict, Verdict::refused);
  EXPECT_EQ(answer.message, "ERROR no Relu");
  EXPECT_TRUE(answer.log.starts_with("starting"));
}

TEST_F(Compilers, ACrashAndAStallAreVerdicts) {
  EXPECT_EQ(ask(test::FakeCompiler("kill -KILL $$").choice()).verdict, Verdict::crashed);
  const test::FakeCompiler sleeper("sleep 600");
  EXPECT_EQ(ask({sleeper.choice().compiler, 1}).verdict, Verdict::stalled);
}

TEST_F(Compilers, AMissingOneIsNoRefusal) {
  EXPECT_THROW(ask({"/no/such/compiler {}"}), Error);
  EXPECT_THROW(ask(test::FakeCompiler("no-such-program").choice()), Error);
  EXPECT_THROW(ask({}), Error);
  EXPECT_THROW(ask({folder_.path()}, "opencv-4"), Error);
}

TEST_F(Compilers, TheCompiledFileIsKeptOnlyOnSuccess) {
  const ConfirmOptions options{.compiled = folder_ / "kept"};
  EXPECT_EQ(ask(test::FakeCompiler("echo half > \"$2\"; exit 1").choice("{} {out}"), "opset-11", options).compiled, "");
  EXPECT_FALSE(exists(folder_ / "kept.compiled"));
  EXPECT_EQ(ask(test::FakeCompiler("echo whole > \"$2\"").choice("{} {out}"), "opset-11", options).compiled,
            folder_ / "kept.compiled");
  EXPECT_EQ(read_file(folder_ / "kept.compiled"), "whole\n");
}

TEST_F(Compilers, TelemetryIsOffForACommand) {
  const test::FakeCompiler compiler("echo $ORT_DISABLE_TELEMETRY; " PYTHON " -B -c 'import openvino_telemetry'");
  const std::string log = ask(compiler.choice()).log;
  EXPECT_TRUE(log.starts_with("1\n") && log.contains("onnxfit turns telemetry off")) << log;
}

/// The real worker, on a made-up cv2 whose forward() is `body`.
class FakeOpenCv : public Compilers {
 protected:
  Confirmation ask_with(std::string_view body, int64_t seconds = 300) {
    create_directories(folder_ / "bin");
    write_file(folder_ / "cv2.py",
               "import os, time, numpy\n"
               "def Mat(array, wrap_channels): return array\n"
               "class dnn:\n"
               "  def readNetFromONNX(path): return dnn()\n"
               "  def setInput(self, array, name): self.x = array\n"
               "  def forward(self, names): " +
                   std::string(body) + "\n");
    write_file(folder_ / "bin/python",
               "#!/bin/sh\nPYTHONPATH=" + shell_word(folder_.path().string()) + " exec " PYTHON " \"$@\"\n");
    permissions(folder_ / "bin/python", std::filesystem::perms::owner_all);
    return ask({folder_.path(), seconds}, "opencv-4");
  }
};

TEST_F(FakeOpenCv, ResultsAreCompared) {
  const Confirmation right = ask_with("return [numpy.maximum(self.x, 0)]");
  EXPECT_TRUE(right.accepted()) << right.message;
  EXPECT_EQ(right.input_sets, 3);
  EXPECT_EQ(ask_with("return [self.x + 1]").verdict, Verdict::miscomputed);
}

TEST_F(FakeOpenCv, OneWrongResultAmongRightOnesIsAFailure) {
  const auto second_is_wrong =
      "dnn.calls = getattr(dnn, 'calls', 0) + 1; return [numpy.maximum(self.x, 0) + (dnn.calls == 2)]";
  EXPECT_EQ(ask_with(second_is_wrong).verdict, Verdict::miscomputed);
}

TEST_F(FakeOpenCv, MayReadSubnormalWeightsAsZero) {
  test::write_model("g (float[8,1] x) => (float[8,2] y) <float[2] w = {1, 1e-35}> { y = Mul(x, w) }", model_);
  EXPECT_TRUE(ask_with("return [self.x * [1.0000001, 0]]").accepted());
  EXPECT_EQ(ask_with("return [self.x * [1, 1e-20]]").verdict, Verdict::miscomputed);
}

TEST_F(FakeOpenCv, TelemetryIsOff) {
  EXPECT_EQ(ask_with("raise RuntimeError(os.environ['ORT_DISABLE_TELEMETRY'])").message, "1");
}

TEST_F(FakeOpenCv, FailuresAreToldApart) {
  EXPECT_EQ(ask_with("raise RuntimeError('no such layer')").message, "no such layer");
  EXPECT_EQ(ask_with("os.kill(os.getpid(), 9)").verdict, Verdict::crashed);
  EXPECT_EQ(ask_with("time.sleep(600)", 1).verdict, Verdict::stalled);
  EXPECT_THROW(ask_with("import no_such_module"), Error);
  EXPECT_THROW(ask_with("this is no Python"), Error);
}

TEST_F(Compilers, EachThatIsInstalledTakesRelu) {
  int asked = 0;
  for (const Recipe& recipe : builtin_recipes()) {
    if (!recipe.has_packages() || !is_installed(recipe)) continue;
    const Confirmation answer = ask({}, recipe.name, {.compiled = folder_ / recipe.name});
    EXPECT_TRUE(answer.accepted()) << recipe.name << ": " << answer.message;
    EXPECT_EQ(answer.compiled.empty(), recipe.extensions.empty()) << recipe.name;
    EXPECT_EQ(answer.input_sets == 0, !recipe.runs_models) << recipe.name << ": " << answer.log;
    ++asked;
  }
  if (asked == 0) GTEST_SKIP() << "no compiler is installed";
}

// The installer reads "pytorch 2.4.* cpu*", but not conda's short "pytorch=2.4=cpu*".
TEST(Recipes, SetABuildApartBySpaces) {
  for (const Recipe& recipe : builtin_recipes())
    for (const std::string& package : recipe.conda) EXPECT_LE(std::ranges::count(package, '='), 1) << package;
}

TEST(Recipes, MatchTheTargets) {
  const std::vector<Recipe> recipes = builtin_recipes();
  std::set<std::string> named;
  for (const std::string& name : builtin_target_names()) {
    const Target target = find_target(name);
    // One with packages is that of one release, so a target that extends another inherits it only for another chip.
    if (!target.compiler.empty() && target.compiler_options.empty() && recipe_of(target)->has_packages())
      EXPECT_EQ(target.compiler, name);
    named.insert(target.compiler);
  }
  for (const Recipe& recipe : recipes) EXPECT_TRUE(named.contains(recipe.name)) << recipe.name;
  EXPECT_EQ(parse_target("extends = 'myriad-2021.4'", "mine.toml").compiler, "myriad-2021.4");
}

}  // namespace
}  // namespace onnxfit
