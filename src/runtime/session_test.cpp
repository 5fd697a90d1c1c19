#include "runtime/session.hpp"

#include <fmt/format.h>

#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

Session session_of(std::string_view text) { return Session::of_encoded(encode_text(test::full_text(text))); }
Tensor floats(const std::vector<double>& values) {
  return Tensor::from_doubles(Type::f32, {std::ssize(values)}, values);
}

TEST(Reference, RunsAModelAndIgnoresOtherInputs) {
  const auto outputs =
      session_of("g (float[2] x) => (float[2] y) { y = Neg(x) }").run({{"x", floats({1, -2})}, {"z", floats({})}});
  EXPECT_EQ(outputs, (NamedTensors{{"y", floats({-1, 2})}}));
}

TEST(Reference, ReadsLargeWeightsAtAnyOffsetAndThroughLinks) {
  constexpr int64_t count = 100'000;
  const TemporaryFolder folder, elsewhere;
  const Tensor counting = Tensor::from_ints(Type::f32, {count}, sequence(0, count));
  for (const std::string name : {"w", "ww", "www", "wwww"}) {
    const Model model =
        test::model_of(fmt::format("g (float[1] x) => (float[] y) <float[1] {0} = {{0}}> {{ y = Mul(x, {0}) }}", name));
    Value& weights = *model.graph->nodes().front().input(1);
    weights.fact = Fact::of(counting);
    save_model(model, folder / name);
    std::filesystem::create_symlink(folder / name, elsewhere / name);
    for (const Path& path : {folder / name, elsewhere / name})
      EXPECT_EQ(Session::open(path).run({{"x", floats({1})}}).at("y"), counting) << path;
  }
}

TEST(Reference, PassesStringsAndSequences) {
  const Tensor words = Tensor::from_strings({2}, {"a", "bc"});
  EXPECT_EQ(session_of("g (string[2] x) => (string[2] y) { y = Identity(x) }").run({{"x", words}}).at("y"), words);
  const auto outputs = session_of("g (seq(float[1]) s, float[1] x) => (seq(float[1]) y) { y = SequenceInsert(s, x) }")
                           .run({{"s[0]", floats({1})}, {"x", floats({2})}});
  EXPECT_EQ(outputs, (NamedTensors{{"y[0]", floats({1})}, {"y[1]", floats({2})}}));
}

TEST(Reference, ReadsTheNewestOpset) {
  const Session session = session_of(R"(<ir_version: 13, opset_import: ["" : 27]>
    g (float n) => (float[k] y) <float z = {0}, float d = {1}> { y = Range(z, n, d) })");
  EXPECT_EQ(session.run({{"n", Tensor::filled(Type::f32, {}, 2)}}).at("y"), floats({0, 1}));
}

TEST(Reference, CountsUnevenPaddingAsOnnxDefinesIt) {
  const Model model = test::model_of(R"(g (float[1,1,1,1] x) => (float[1,1,1,1] y) {
    y = AveragePool<kernel_shape=[2,2], pads=[1,0,0,1], count_include_pad=1>(x) })");
  EXPECT_EQ(Session::of(model).run({{"x", Tensor::filled(Type::f32, {1, 1, 1, 1}, 8)}}).at("y").uniform(), 2);
}

TEST(Reference, CapsAttentionScoresBeforeMasking) {
  const Model model =
      test::model_of(R"(<ir_version: 11, opset_import: ["" : 23]> g (float[1,1,2,1] x) => (float[1,1,2,1] y) {
    y = Attention<softcap=0.5, is_causal=1>(x, x, x) })");
  EXPECT_EQ(Session::of(model).run({{"x", floats({1, 5}).reshaped({1, 1, 2, 1})}}).at("y").double_at(0), 1);
}

TEST(Reference, SurvivesADivisionByZero) {
  const Session session = session_of("g (int64[1] x) => (int64[1] y) { y = Div(x, x) }");
  EXPECT_THROW(session.run({{"x", Tensor::list({0})}}), ReferenceError);
  EXPECT_EQ(session.run({{"x", Tensor::list({5})}}).at("y"), Tensor::list({1}));
}

TEST(Reference, StopsALoopThatNeverEnds) {
  const Session session = session_of(R"(g (bool go, float[1] x) => (float[1] y) {
    y = Loop("", go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c) w = Neg(v) }> })");
  EXPECT_THROW(
      session.run({{"go", Tensor::filled(Type::boolean, {}, 1)}, {"x", floats({1})}}, {std::chrono::seconds(0)}),
      ReferenceExhausted);
  EXPECT_EQ(session.run({{"go", Tensor::filled(Type::boolean, {}, 0)}, {"x", floats({1})}}).at("y"), floats({1}));
}

TEST(Reference, ReportsALackOfMemory) {
  if (__has_feature(address_sanitizer))
    GTEST_SKIP() << "AddressSanitizer's operator new ends the process and does not throw";
  const Session session = session_of("g (int64[1] n) => (float[k] y) { y = ConstantOfShape(n) }");
  EXPECT_THROW(session.run({{"n", Tensor::list({int64_t{1} << 50})}}), ReferenceExhausted);
  EXPECT_EQ(session.run({{"n", Tensor::list({2})}}).at("y"), floats({0, 0}));
}

TEST(Reference, FoldsWhatItCanOfABatch) {
  const Model model =
      parse_model(test::full_text(R"(g () => (float[2] c, float[1] e) <float[2] x = {1,2}, int64[1] i = {7}> {
    a = Neg(x)   bad = Gather(a, i)   e = Neg(bad)   c = Add(a, a) })"));
  std::vector<const Node*> nodes;
  for (const Node& node : model.graph->nodes()) nodes.push_back(&node);
  const auto outputs = model.graph->outputs();
  const auto results = reference_evaluator.run(nodes, {outputs[0], outputs[1]}, model.opset);
  EXPECT_EQ(results, (std::map<const Value*, Tensor>{{outputs[0], floats({-2, -4})}}));
}

TEST(Session, TwoRunSideBySide) {
  const TemporaryFolder folder;
  test::write_model("g (float[1] x) => (float[1] y) { y = Neg(x) }", folder / "neg.onnx");
  write_file(folder / "broken.onnx", "no model");
  const Session aside = Session::open_aside(folder / "neg.onnx"), broken = Session::open_aside(folder / "broken.onnx");
  EXPECT_THROW(broken.await_loading(), ReferenceError);
  const Session usual = Session::of(test::model_of("g (float[1] x) => (float[1] y) { y = Add(x, x) }"));
  const auto input = [](double x) { return NamedTensors{{"x", Tensor::filled(Type::f32, {1}, x)}}; };
  std::ignore = usual.start(input(1), {});
  auto doubled = usual.start(input(3), {});
  EXPECT_EQ(aside.run(input(5)).at("y").double_at(0), -5);
  EXPECT_EQ(doubled.get().at("y").double_at(0), 6);
}

}  // namespace
}  // namespace onnxfit
