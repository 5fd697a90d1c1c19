#include "onnxfit/compilers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "helpers/fake_compiler.hpp"
#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"
#include "onnxfit/fix.hpp"
#include "onnxfit/split.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

using test::FakeCompiler;

constexpr auto scatters = R"(<ir_version: 7, opset_import: ["" : 13]>
  g (float[1,4,3] x, float[1,3] row) => (float[1,4,3] y) <int64[1,2] place = {0,2}> {
    a = Tanh(x)   written_1 = ScatterND(a, place, row)   y = Relu(written_1) })";

class WithCompiler : public ::testing::Test {
 protected:
  const Path& model(std::string_view text) {
    test::write_model(text, model_);
    return model_;
  }

  /// A chain of 40 Relus, with these operators at these places.
  const Path& chain(const std::map<int, std::string>& others) {
    std::string body;
    for (int i = 0; i < 40; ++i)
      body += fmt::format("v{} = {}(v{}) ", i + 1, others.contains(i) ? others.at(i) : "Relu", i);
    return model("g (float[3] v0) => (float[3] v40) { " + body + "}");
  }

  TemporaryFolder folder_;
  Path model_ = folder_ / "model.onnx", output_ = folder_ / "out.onnx";
};

TEST_F(WithCompiler, TheCompilerHasTheLastWordInCheck) {
  const CheckResult result = check({model(scatters), "opset-13", {}, FakeCompiler("echo no; exit 1").choice()});
  EXPECT_FALSE(result.fits);
  EXPECT_EQ(result.confirmation->message, "no");
  EXPECT_TRUE(result.next_command.contains("--compiler")) << result.next_command;
  EXPECT_TRUE(check({model_, "myriad-2021.4", {}, FakeCompiler("").choice()}).fits);
}

TEST_F(WithCompiler, FixLearnsWhatTheTargetFileLacks) {
  const FakeCompiler compiler(
      R"(if has ScatterND; then echo 'layer "written_1": no such type'; exit 1; fi; echo blob > "$2")");
  const FixResult result =
      fix({.model = model(scatters), .target = "opset-13", .output = output_, .confirm = compiler.choice("{} {out}")});
  EXPECT_TRUE(result.fits);
  EXPECT_EQ(test::count_ops(load_model(output_), "ScatterND"), 0);
  EXPECT_TRUE(result.learned.contains("op = \"ScatterND\"\nsays = \"no such type\"\n")) << result.learned;
  EXPECT_EQ(read_file(folder_ / "out.compiled"), "blob\n");

  EXPECT_EQ(read_file(result.learned_file), result.learned);
  EXPECT_FALSE(result.learned.contains("written_1"));
  EXPECT_FALSE(check({model_, result.learned_file}).fits);
}

TEST_F(WithCompiler, FixForbidsOnlyTheFormThatFails) {
  model(
      R"(g (float[1,1,4,4] x) => (float[1,1,8,8] y) <int64[8] p = {0,0,1,1,0,0,1,1}> { a = Pad<mode="edge">(x, p)  y = Pad(a, p) })");
  const FixResult result =
      fix({.model = model_, .target = "opset-21", .output = output_, .confirm = FakeCompiler("! has edge").choice()});
  EXPECT_TRUE(result.fits);
  EXPECT_TRUE(result.learned.contains("op = \"Pad\"\nwhen.attr.mode = \"edge\"\nsays")) << result.learned;
}

TEST_F(WithCompiler, FixLearnsAChain) {
  const FixResult result = fix({.model = chain({{10, "Neg"}, {11, "Softsign"}}),
                                .target = "opset-21",
                                .output = output_,
                                .confirm = FakeCompiler("! { has Neg && has Softsign; }").choice()});
  EXPECT_TRUE(result.fits);
  EXPECT_TRUE(result.learned.contains("when.pattern = \"t0 = Neg(_)  t1 = Softsign(t0)\"")) << result.learned;
}

TEST_F(WithCompiler, FixLearnsAFaultOfFourteenNodes) {
  std::map<int, std::string> ops;
  std::string all = "true";
  for (const char* op : {"Tanh", "Neg", "Sin", "Abs", "Cos", "Erf", "Atan", "Exp", "Sqrt", "Asinh", "Selu", "Sigmoid",
                         "Elu", "Softsign"}) {
    ops[5 + std::ssize(ops)] = op;
    all += fmt::format(" && has {}", op);
  }
  const FixResult result = fix({.model = chain(ops),
                                .target = "opset-21",
                                .output = output_,
                                .confirm = FakeCompiler("! { " + all + "; }").choice()});
  EXPECT_TRUE(result.fits);
  EXPECT_TRUE(result.learned.contains("t13 = Softsign(t12)")) << result.learned;
}

TEST_F(WithCompiler, TheCompilerOverrulesARefusalButNotAWrongResult) {
  model("g (float[3] x) => (float[1,n] y) { i = NonZero(x)  y = Cast<to = 1>(i) }");
  const auto fixed_despite = [&](std::string_view effect, std::string_view compiler) {
    write_file(folder_ / "wary.toml",
               fmt::format("extends = 'opset-21'\nrefuses = [{{ when = {{}}, effect = '{}' }}]", effect));
    return fix({.model = model_,
                .target = folder_ / "wary.toml",
                .output = output_,
                .confirm = FakeCompiler(compiler).choice()});
  };
  EXPECT_FALSE(fixed_despite("wrong", "").fits);
  EXPECT_FALSE(fixed_despite("refused", "exit 1").fits);
  EXPECT_FALSE(exists(output_));
  const FixResult result = fixed_despite("refused", "");
  EXPECT_TRUE(result.fits && result.verification->passes() && exists(output_));
  EXPECT_TRUE(result.original.warnings.at(0).message.starts_with("the compiler takes what the target file refuses"));
}

TEST_F(WithCompiler, SplitConfirmsEachTargetStageAndLearnsToo) {
  const FakeCompiler compiler(R"(! has Softsign && echo blob > "$2")");
  const SplitResult result = split({.model = chain({{3, "Softsign"}, {39, "Sin"}}),
                                    .target = "opset-21",
                                    .output = folder_ / "stages",
                                    .host = {"Sin"},
                                    .confirm = compiler.choice("{} {out}")});
  ASSERT_TRUE(result.succeeded);
  EXPECT_EQ(test::count_ops(load_model(folder_ / "stages/0_target.onnx"), "Softsign"), 0);
  EXPECT_EQ(read_file(result.stages.at(0).confirmation->compiled), "blob\n");
  EXPECT_FALSE(result.stages.at(1).confirmation);
  EXPECT_TRUE(read_file(result.learned_file).contains("op = \"Softsign\""));
  EXPECT_FALSE(split({.model = model_,
                      .target = "opset-21",
                      .output = folder_ / "none",
                      .confirm = FakeCompiler("exit 1").choice()})
                   .succeeded);
  EXPECT_FALSE(exists(folder_ / "none"));
}

TEST_F(WithCompiler, FixWritesNothingThatTheCompilerRefuses) {
  const FixResult result = fix({.model = model("g (float[3] x) => (float[3] y) { y = Tanh(x) }"),
                                .target = "opset-21",
                                .output = output_,
                                .confirm = FakeCompiler("exit 1").choice()});
  EXPECT_FALSE(result.fits);
  EXPECT_FALSE(exists(output_));
}

TEST_F(WithCompiler, TheRealMyriadCompilerTeachesItsRefusalOfScatterND) {
  if (!compiler_of("myriad-2021.4").is_installed) GTEST_SKIP() << "onnxfit targets install myriad-2021.4";
  write_file(folder_ / "forgetful.toml", "extends = 'myriad-2021.4'\ndrop = ['scatter-nd']");
  const FixResult result = fix(
      {.model = model(scatters), .target = folder_ / "forgetful.toml", .output = output_, .confirm = CompilerChoice()});
  EXPECT_TRUE(result.fits);
  EXPECT_TRUE(result.learned.contains("op = \"ScatterND\"\nsays = 'unsupported layer type \"ScatterNDUpdate\"'"))
      << result.learned;
  EXPECT_GT(file_size(folder_ / "out.blob"), 0);
}

TEST_F(WithCompiler, ReduceKeepsTheFailureThatItWasGiven) {
  const FakeCompiler compiler(
      "if has Sin && has Cos; then echo bad pair; exit 1; fi; if has Abs; then echo other; exit 1; fi");
  const ReduceResult result =
      reduce({chain({{3, "Abs"}, {7, "Sin"}, {29, "Cos"}}), "opset-21", output_, {}, compiler.choice()});
  EXPECT_EQ(test::ops_of(load_model(output_)), "Sin Cos");
  EXPECT_EQ(result.piece.message, "bad pair");
  EXPECT_LT(result.compiles, 40);
}

TEST_F(WithCompiler, ReduceFollowsACrash) {
  reduce({chain({{20, "Sin"}}), "opset-21", output_, {}, FakeCompiler("if has Sin; then kill -KILL $$; fi").choice()});
  EXPECT_EQ(test::ops_of(load_model(output_)), "Sin");
}

TEST_F(WithCompiler, ReduceLeavesAModelThatCompilesAlone) {
  EXPECT_EQ(reduce({chain({}), "opset-21", output_, {}, FakeCompiler("").choice()}).output, "");
  EXPECT_THROW(reduce({model_, "opset-21", model_, {}, FakeCompiler("exit 1").choice()}), Error);
}

TEST_F(WithCompiler, AnAnonymousPieceHasNoNamesOrWeights) {
  model(R"(<ir_version: 10, opset_import: ["" : 21], producer_name: "secret", metadata_props: ["secret" : "secret"]>
    secret (float[secret_rows,2] secret_in) => (float[secret_rows,2] secret_out) <float[2,2] secret_w = {5,6,7,8}> {
      [secret_node] secret_out = MatMul(secret_in, secret_w) })");
  reduce({model_, "opset-21", output_, {}, FakeCompiler("! has MatMul").choice(), true});
  EXPECT_FALSE(read_file(output_).contains("secret"));
  EXPECT_LT(load_model(output_).graph->constants().front().fact.constant->range().high, 1);

  const Path other = folder_ / "other.onnx";
  EXPECT_EQ(reduce({model_, "opset-21", other, {}, FakeCompiler("! has secret").choice(), true}).output, "");
  EXPECT_FALSE(exists(other));
}

TEST_F(WithCompiler, APieceHasRealWeightsOnlyOnRequest) {
  model(R"(<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 1]>
    g (bool c, float[1,2] x) => (float[1,2] y, string[1] word)
        <int16[2,2] q = {25185,25699,26213,26727}, float step = {0.5}, string[2] words = {"secret","other"}> {
      y, word = If(c) <
        then_branch = a () => (float[1,2] t, string[1] u) <int64[1] at = {1}> {
          w = DequantizeLinear(q, step)  t = MatMul(x, w)  u = Gather(words, at) },
        else_branch = b () => (float[1,2] e, string[1] f) <int64[1] first = {0}> {
          e = ai.onnx.ml.Scaler <offset = [0.0, 0.0], scale = [1234.5, 2.0]> (x)  f = Gather(words, first) }> })");
  const std::string scale(as_text(Tensor::filled(Type::f32, {}, 1234.5).bytes()));
  for (const bool keep_weights : {false, true}) {
    reduce({model_, "opset-21", output_, {}, FakeCompiler("! has MatMul").choice(), false, keep_weights});
    for (const std::string& weights : {std::string("abcdefgh"), std::string("secret"), scale})
      EXPECT_EQ(read_file(output_).contains(weights), keep_weights) << weights;
  }

  const ReduceResult result =
      reduce({model_, "opset-21", folder_ / "other.onnx", {}, FakeCompiler("! has secret").choice()});
  EXPECT_EQ(result.output, "");
  EXPECT_TRUE(result.reason.contains("--keep-weights")) << result.reason;
}

TEST_F(WithCompiler, ExplainNamesTheNodeInTheText) {
  const ExplainResult result = explain({chain({{3, "Sin"}, {9, "Cos"}, {20, "Cos"}}), "myriad-2021.4",
                                        "Failed to compile layer \"v21\": unsupported layer type \"Cos\""});
  ASSERT_EQ(result.causes.size(), 1);
  EXPECT_EQ(result.causes[0].nodes, (std::vector<std::string>{"v21", "v10"}));
  EXPECT_GE(result.further_causes, 1);
}

TEST_F(WithCompiler, ExplainReadsALogAsPeoplePasteIt) {
  chain({{1, "Cos"}, {3, "Sin"}, {9, "Cos"}, {20, "Cos"}});
  for (const char* log : {
           R"({"error": "Traceback (most recent call last):\nlayer \"v21\": unsupported layer type \"Cos\"\n"})",
           R"("{\"error\": \"layer \\\"v21\\\": unsupported layer type \\\"Cos\\\"\"}")",
           R"(\u001b[31mlayer \u0022v21\u0022: unsupported layer type \u001b[1m\u0022Cos\u0022)",
           "layer “v21”: unsupported layer type &quot;Cos&quot;",
           "layer \"v2\r\n1\": unsupported lay\r\ner type \"C\r\nos\"\r\n",
           "> 12:00:01,250 [E] layer \"v21\": unsupported\n> 12:00:02,251 [E] layer type \"Cos\"\n",
       }) {
    const ExplainResult result = explain({model_, "myriad-2021.4", log});
    ASSERT_EQ(result.causes.size(), 1) << log;
    EXPECT_EQ(result.causes[0].compiler_says, "unsupported layer type \"Cos\"") << log;
    EXPECT_EQ(result.causes[0].nodes.at(0), "v21") << log;
  }
}

TEST_F(WithCompiler, ExplainLooksPastTheNodeThatIsBlamed) {
  model(
      R"(<ir_version: 7, opset_import: ["" : 13]> g (float[9] x) => (float[1,n] y) { at = NonZero(x)  f_1 = Cast<to=1>(at)  y = Tanh(f_1) })");
  const ExplainResult result =
      explain({model_, "openvino-2021.3", "Unsupported dynamic ops: v0::Convert f_1 (i64{1,?})"});
  ASSERT_TRUE(result.explained);
  EXPECT_EQ(result.causes[0].op, "NonZero");
}

TEST_F(WithCompiler, ExplainGoesOnToWhatIsLeftOnceAnInputIsPinned) {
  model("g (float[n] x) => (float[n] y) { y = Mish(x) }");
  const auto causes = explain({model_, "openvino-2021.3", "Unsupported dynamic ops: x", {.shapes = {"4"}}}).causes;
  EXPECT_EQ(causes.back().op, "Mish");
}

TEST_F(WithCompiler, ExplainKnowsWhenTheModelIsNotAtFault) {
  EXPECT_TRUE(explain({model(scatters), "opset-13", "MYRIAD device is not opened."})
                  .causes.at(0)
                  .summary.contains("no device"));
  EXPECT_FALSE(explain({model_, "opset-13", "the moon is full"}).explained);
}

TEST_F(WithCompiler, ProbeFindsBothKindsOfDisagreement) {
  write_file(
      folder_ / "t.toml",
      "extends = 'opset-13'\n[[refuses]]\nop = 'Sin'\nwitness = 'g (float[2] x) => (float[2] y) { y = Sin(x) }'");
  const ProbeResult result = probe({folder_ / "t.toml", FakeCompiler("! has Cos").choice(), {"Sin", "Cos", "Tan"}});
  EXPECT_TRUE(result.disagreements.at(0).model.starts_with("witness"));
  for (const auto& [label, predicted, answer] : result.disagreements) {
    EXPECT_FALSE(label.starts_with("Tan"));
    EXPECT_EQ(predicted.empty(), label.starts_with("Cos")) << label;
  }
  EXPECT_TRUE(result.disagreements.at(1).model.starts_with("Cos"));
}

TEST_F(WithCompiler, ProbeWritesAFileThatItThenAgreesWith) {
  const FakeCompiler compiler("! has Cos && ! has reflect");
  const Path written = folder_ / "new.toml";
  EXPECT_FALSE(probe({"opset-13", compiler.choice(), {"Cos", "Pad"}, false, written}).disagreements.empty());
  EXPECT_TRUE(read_file(written).contains("when.attr.mode = \"reflect\""));
  EXPECT_TRUE(probe({written, compiler.choice(), {"Cos", "Pad"}}).disagreements.empty());
}

}  // namespace
}  // namespace onnxfit
