#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "driver/diagnose/embedded.hpp"
#include "driver/diagnose/forms.hpp"
#include "driver/diagnose/piece.hpp"
#include "driver/diagnose/probe.hpp"
#include "driver/diagnose/symptom.hpp"
#include "helpers/fake_compiler.hpp"
#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

Confirmation refusal(std::string message) {
  return {.verdict = Confirmation::Verdict::refused, .message = std::move(message)};
}

constexpr auto three_nodes =
    "g (float[2] x) => (float[2] output) { sin_1 = Sin(x)  cos_1 = Cos(sin_1)  output = Neg(cos_1) }";

TEST(Symptom, IgnoresNamesAndSizesButNotOperatorsOrCodes) {
  const Model model = test::model_of(three_nodes);
  const Symptom symptom(refusal(R"(layer "sin_1" [2,3]: unsupported Sin, Cos. Code: 12)"), *model.graph);
  EXPECT_TRUE(symptom.shown_by(refusal(R"(layer "output" [9]: unsupported Cos. Code: 12)")));
  EXPECT_FALSE(symptom.shown_by(refusal(R"(layer "output": unsupported Neg. Code: 12)")));
  EXPECT_FALSE(symptom.shown_by(refusal("unsupported Sin. Code: 13")));
  EXPECT_FALSE(symptom.shown_by({}));
  EXPECT_EQ(symptom.fragment_of(R"([ SOME_ERROR ] Failed in layer "sin_1": unsupported type "Sin")"),
            R"(unsupported type "Sin")");
}

TEST(Symptom, TellsCrashesApartByTheirSignal) {
  const auto crash = [](const char* text) { return Confirmation{Confirmation::Verdict::crashed, "", text}; };
  const Symptom symptom(crash("signal 11 (Segmentation fault), after: pass 7"), *test::model_of(three_nodes).graph);
  EXPECT_TRUE(symptom.shown_by(crash("signal 11 (Segmentation fault), after: tiling")));
  EXPECT_FALSE(symptom.shown_by(crash("signal 6 (Aborted), after: pass 7")));
}

TEST(Symptom, FindsNodesByDerivedNamesButNotByCommonWords) {
  const Model model = test::model_of(three_nodes);
  const auto named = nodes_named_in("the output of cos_1/Convert, after sin_1.", *model.graph);
  ASSERT_EQ(named.size(), 2);
  EXPECT_EQ(named[0]->op, "Cos");
  EXPECT_EQ(nodes_named_in("at 'output'", *model.graph).at(0)->op, "Neg");
}

std::string form_of(const std::vector<std::string>& failing, const std::vector<std::string>& passing) {
  std::deque<Model> models;
  Observations seen{.opset = 21};
  for (const std::string& text : failing) seen.failing.push_back(&models.emplace_back(test::model_of(text)));
  for (const std::string& text : passing) seen.near_misses.push_back(&models.emplace_back(test::model_of(text)));
  for (const Node& node : models.front().graph->nodes()) seen.culprits.push_back(&node);
  return widest_form(seen).text();
}

TEST(Forms, KeepOnlyWhatTellsFailureFromSuccess) {
  const auto tanh = [](const char* tensor) { return fmt::format("g ({0} x) => ({0} y) {{ y = Tanh(x) }}", tensor); };
  EXPECT_EQ(form_of({tanh("float[2,3,4]")}, {}), "op = \"Tanh\"\n");
  EXPECT_EQ(form_of({tanh("float[2,3,4]"), tanh("double[2,3,4,5]")}, {tanh("float[2,3]")}),
            "op = \"Tanh\"\nwhen.input0.rank.min = 3\n");
  EXPECT_EQ(form_of({tanh("double[2,3]")}, {tanh("float[2,3]")}), "op = \"Tanh\"\nwhen.input0.type = \"float64\"\n");
}

TEST(Forms, SeveralNodesBecomeAPattern) {
  const auto gated = [](const char* axis) {
    return fmt::format("g (float[2,3] x) => (float[2,3] y) {{ s = Softmax<axis = {}>(x)  y = Mul(s, x) }}", axis);
  };
  EXPECT_EQ(form_of({gated("0")}, {gated("1")}),
            "op = \"Mul\"\nwhen.pattern = \"t1 = Softmax(t0)  t2 = Mul(t1, "
            "t0)\"\nwhen.where.t1.producer.axes_from_end.not = -1\n");
}

TEST(Forms, QuoteAnyTextForToml) {
  for (const char* text : {"plain", "a \"b\"", "it's \"c\" \\ d", "two\nlines"}) {
    EXPECT_EQ(parse_target("description = " + toml_string(text), "t").description, printable(text));
  }
}

TEST(Piece, KeepsTheSpellingOfTheFile) {
  const Model model =
      test::model_of(R"(g (float[2] x) => (float[4] y) <int64[2] p = {1,1}> { a = Neg(x)  y = Pad(a, p, "") })");
  const TemporaryFolder folder;
  save_as_written(PieceCutter(model).cut({&model.graph->nodes().back()}).value(), folder / "piece.onnx");
  const Model piece = load_model(folder / "piece.onnx");
  EXPECT_EQ(piece.inputs.at(0).name, "a");
  EXPECT_EQ(piece.graph->nodes().front().origin->input_positions, (std::vector{0, 1, -1}));
}

TEST(Piece, PinsASizeThatDependsOnData) {
  const Model model = test::model_of("g (float[6] x) => (int64[1,n] y) { i = NonZero(x)  y = Neg(i) }");
  EXPECT_EQ(PieceCutter(model).cut({&model.graph->nodes().back()})->inputs.at(0).declared.text(), "int64[1,6]");
}

TEST(Probe, EveryFormYieldsAModel) {
  const std::string_view table = diagnose_files()[0].text;
  // ONNX Runtime lacks a few kernels in the newer opset.
  std::vector<ProbeModel> probes = generated_probes(find_target("opset-21"), {});
  probes.append_range(generated_probes(find_target("opset-23"), {}));
  for (const std::string_view line : split_at(table, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    const auto fields = split_at(line, '|');
    const std::string_view attributes = fields.size() > 3 ? trimmed(fields[3]) : "";
    for (const std::string_view op : split_at(trimmed(fields[0]), ' ')) {
      const auto is_of_it = [&](const ProbeModel& probe) { return probe.op == op && probe.label.contains(attributes); };
      EXPECT_TRUE(std::ranges::any_of(probes, is_of_it)) << op << " in " << line;
    }
  }
}

TEST(Probe, GoesOnWhereItStopped) {
  const TemporaryFolder folder;
  const Target target = find_target("opset-13");
  const std::vector<ProbeModel> probes = generated_probes(target, {"Abs", "Sin"});
  const test::FakeCompiler broken("has Sin && exit 127; exit 0"), mended("exit 1");
  EXPECT_THROW(ask_about(probes, *find_compiler(target, broken.choice()), folder / "journal"), Error);
  for (const ProbeAnswer& each : ask_about(probes, *find_compiler(target, mended.choice()), folder / "journal")) {
    EXPECT_EQ(each.resumed, each.probe->op == "Abs");
    EXPECT_EQ(each.answer.accepted(), each.resumed);
  }
  EXPECT_FALSE(exists(folder / "journal"));
}

}  // namespace
}  // namespace onnxfit
