#include "driver/diagnose/batch.hpp"
#include "driver/diagnose/lesson.hpp"
#include "driver/survey/graph_source.hpp"
#include "helpers/fake_compiler.hpp"
#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"
#include "onnxfit/check.hpp"
#include "onnxfit/compilers.hpp"
#include "support/error.hpp"
#include "target/constraints.hpp"

namespace onnxfit {
namespace {

using test::FakeCompiler;

class Survey : public ::testing::Test {
 protected:
  SurveyResult run(const FakeCompiler& compiler, int64_t graphs, const std::string& target = "opset-17") {
    return survey(
        {.target = target, .output = output_, .compiler = compiler.choice(), .models = models_, .graphs = graphs});
  }

  bool fits(std::string_view text) {
    test::write_model(R"(<ir_version: 8, opset_import: ["" : 17]> )" + std::string(text), folder_ / "model.onnx");
    return check({folder_ / "model.onnx", output_}).fits;
  }

  TemporaryFolder folder_;
  Path output_ = folder_ / "found.toml";
  std::vector<Path> models_;
};

TEST_F(Survey, WritesAConstraintForTheFormThatFailsAndNoOther) {
  const FakeCompiler compiler("if has Pad && has edge; then echo 'no such border'; exit 1; fi");
  test::write_model(R"(g (float[1,2,4,4] x) => (float[1,2,6,6] y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
    a = Relu(x)  b = Pad<mode = "edge">(a, p)  y = Neg(b) })",
                    models_.emplace_back(folder_ / "real.onnx"));
  const SurveyResult result = run(compiler, 30);
  ASSERT_EQ(result.causes.size(), 1);
  EXPECT_EQ(result.causes[0].answer.message, "no such border");
  EXPECT_FALSE(fits(R"(g (float[3] x) => (float[4] y) <int64[2] p = {0,1}> { y = Pad<mode = "edge">(x, p) })"));
  EXPECT_TRUE(fits(R"(g (float[3] x) => (float[4] y) <int64[2] p = {0,1}> { y = Pad(x, p) })"));

  const ProbeResult replay = probe({.target = output_, .compiler = compiler.choice(), .witnesses_only = true});
  EXPECT_EQ(std::tuple(replay.models, replay.accepted, replay.disagreements.size()), std::tuple(1, 0, 0));
}

TEST_F(Survey, GoesOnFromItsFileAndKeepsEdits) {
  const FakeCompiler content("");
  EXPECT_EQ(run(content, 5).since_last_cause, 5);
  write_file(output_, read_file(output_) + "\n# mine\n");
  const SurveyResult second = run(content, 12);
  EXPECT_EQ(std::tuple(second.resumed, second.graphs, second.is_settled), std::tuple(5, 12, false));
  EXPECT_TRUE(read_file(output_).contains("# mine"));
  EXPECT_TRUE(
      survey({.target = "opset-17", .output = output_, .compiler = content.choice(), .patience = 10}).is_settled);
}

TEST_F(Survey, LeavesOtherFilesAlone) {
  write_file(output_, "extends = 'opset-17'");
  EXPECT_THROW(run(FakeCompiler(""), 5), Error);
  EXPECT_THROW(run(FakeCompiler(""), 5, output_), Error);
  EXPECT_EQ(read_file(output_), "extends = 'opset-17'");
}

TEST_F(Survey, RefusesACompilerThatTakesNothing) {
  EXPECT_THROW(run(FakeCompiler("exit 1"), 5), Error);
  EXPECT_FALSE(exists(output_));
}

TEST_F(Survey, ReportsAConstraintThatTheCompilerDoesNotBearOut) {
  write_file(folder_ / "wary.toml", "extends = 'opset-17'\nrefuses = [{ id = 'no-mul', op = 'Mul' }]");
  const SurveyResult result = run(FakeCompiler(""), 30, folder_ / "wary.toml");
  ASSERT_EQ(result.needless.size(), 1);
  EXPECT_EQ(result.needless[0].cause, "no-mul/Mul");
  EXPECT_EQ(test::ops_of(parse_model(result.needless[0].model)), "Mul");
}

TEST_F(Survey, FindsTheGapThatFixTakesThroughAConstraint) {
  write_file(folder_ / "narrow.toml", R"(extends = 'opset-17'
    refuses = [{ op = 'Softsign', witness = 'g (float[3] x) => (float[3] y) { y = Softsign(x) }' }])");
  const SurveyResult result = run(FakeCompiler("! has Abs"), 1, folder_ / "narrow.toml");
  ASSERT_EQ(result.causes.size(), 1);
  EXPECT_TRUE(result.causes[0].constraint.starts_with("abs-")) << result.causes[0].constraint;
}

// Cut out alone, the Sin reads an input of the model, which the target file knows to crash the compiler too.
TEST(Lessons, DoNotBlameAPieceThatFailsForAKnownCause) {
  const FakeCompiler fake("if has Sin && (has Erf || ! (has Neg || has Sigmoid)); then kill -9 $$; fi");
  const Target target =
      extend_target(find_target("opset-21"),
                    "refuses = [{ op = 'Sin', when.input0.graph_input = true, effect = 'crashes' }]", "known");
  const auto compiler = find_compiler(target, fake.choice());
  const Example whole = *Example::of(test::model_of("g (float[3] x) => (y) { a = Neg(x)  b = Sin(a)  y = Erf(b) }"));
  const auto lesson = learn_from(whole, ask(*compiler, whole), *compiler, target);
  ASSERT_TRUE(lesson);
  EXPECT_TRUE(lesson->is_witnessed && lesson->graph.contains("Erf")) << lesson->graph;
}

TEST(Batches, FindEachFailingExampleInFewCompiles) {
  std::vector<Example> examples;
  for (int i = 0; i < 32; ++i) {
    const std::string op = i == 7 || i == 20 ? "Sin" : "Relu";
    examples.push_back(*Example::of(test::model_of("g (float[n] x) => (float[n] y) { y = " + op + "(x) }")));
  }
  const TemporaryFolder folder;
  const FakeCompiler fake("echo >> " + shell_word((folder / "calls").string()) + "; ! has Sin");
  const Target target = find_target("opset-21");
  std::map<bool, Dims> by_success;
  ask_in_batches(
      *find_compiler(target, fake.choice()), target, examples,
      [&](size_t position, const Confirmation& answer) { by_success[answer.accepted()].push_back(position); });
  EXPECT_EQ(by_success[false], (Dims{7, 20}));
  EXPECT_EQ(by_success[true].size(), 30);
  EXPECT_LT(read_file(folder / "calls").size(), 20);
}

TEST(GraphSource, MostSeedsGiveAGraphThatRunsAndTheSameAgain) {
  const GraphSource source({});
  int drawn = 0;
  for (int seed = 0; seed < 40; ++seed) {
    const auto graph = source.draw(seed, true);
    drawn += graph ? 1 : 0;
    if (graph && seed < 5) {
      EXPECT_EQ(encode_model(graph->model), encode_model(source.draw(seed, true)->model));
    }
  }
  EXPECT_GE(drawn, 34);
}

}  // namespace
}  // namespace onnxfit
