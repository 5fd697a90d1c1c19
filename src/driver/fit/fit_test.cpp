#include "driver/fit/arguments.hpp"
#include "driver/fit/blockers.hpp"
#include "driver/fit/causes.hpp"
#include "driver/fit/interface_record.hpp"
#include "driver/fit/premises.hpp"
#include "driver/fit/verified_fit.hpp"
#include "helpers/testing.hpp"
#include "io/arrays/npz.hpp"
#include "io/onnx/onnx_io.hpp"
#include "passes/precision/index_bounds.hpp"
#include "passes/precision/narrowing.hpp"
#include "runtime/record.hpp"

namespace onnxfit::test {
namespace {

class Pipeline : public ::testing::Test {
 protected:
  SourceModel source_of_text(std::string_view text, const ModelOptions& options = {}) const {
    write_model(text, folder_ / "model.onnx");
    return {folder_ / "model.onnx", options};
  }

 private:
  TemporaryFolder folder_;
};

TEST(Arguments, ShapesAsPeopleTypeThem) {
  const Model model = model_of(R"(g (float[N,3,H,W] "input:0") => (float[N,3,H,W] y) { y = Relu("input:0") })");
  for (const char* text : {"input:0:1,3,8,9", "1,3,8,9", "1x3x8x9", "1X3X8X9", "1×3×8×9", "input:0:[1, 3, 8, 9]",
                           "(1,3,8,9,)", "input:0=1,3,8,9", " 1 3 8 9 ", "1,-1,8,9"}) {
    EXPECT_EQ(parse_shape(text, model), (std::pair<std::string, Shape>{"input:0", {1, 3, 8, 9}})) << text;
  }
  EXPECT_EQ(parse_shape("batch,3,?,9", model).second.text(), "[batch,3,H,9]");
  for (const char* text :
       {"1,3,8", "1,3,8,9.5", "1,3,,9", "1,3,-2,9", "other:1,3,8,9", "1,3,99999999999,99999999999"}) {
    EXPECT_THROW(parse_shape(text, model), Error) << text;
  }
}

TEST(Arguments, ConstantsAndRanges) {
  const Model model = model_of("g (int64[2] n, bool flag) => (int64[2] y) { y = Neg(n) }");
  EXPECT_EQ(parse_constant("n=9007199254740993,2", model).second.ints(), (Dims{9007199254740993, 2}));
  EXPECT_EQ(parse_constant("n=4", model).second.ints(), (Dims{4, 4}));
  EXPECT_EQ(parse_constant("flag=True", model).second.ints(), Dims{1});
  EXPECT_THROW(parse_constant("n=1.5", model), Error);
  EXPECT_THROW(parse_constant("n=1,2,3", model), Error);
  EXPECT_EQ(parse_range("n:-3..7", model).second, (Range{-3, 7, true}));
  EXPECT_THROW(parse_range("n:7..3", model), Error);
}

TEST(Arguments, ValuesThatTheTypeCannotHoldAreRefused) {
  const Model model =
      model_of("g (int64[2] n, uint64 u, uint8 b, float16 h, float[2,3] m) => (int64[2] y) { y = Neg(n) }");
  EXPECT_EQ(parse_constant("u=18446744073709551615", model).second.ints(), Dims{-1});
  EXPECT_EQ(parse_constant("h=-inf", model).second.doubles(), std::vector{-infinity});
  EXPECT_EQ(parse_constant("m=[[1,2,3],[4,5,6]]", model).second.double_at(3), 4);
  for (const char* text : {"n=9223372036854775808", "n=9007199254740993.0", "n=0x10", "n=", "u=-1", "b=256", "h=70000",
                           "h=1e-9", "m=1e39", "m=[[1,2],[3,4],[5,6]]"}) {
    EXPECT_THROW(parse_constant(text, model), Error) << text;
  }
  EXPECT_EQ(parse_range("b:1..inf", model).second, (Range{1, 255, true}));
  EXPECT_EQ(parse_range("h:1e-9..0.5", model).second, (Range{1e-9, 0.5}));
  for (const char* text :
       {"n:0...100", "m:0...5", "n:0.2..0.8", "b:0..300", "b:-1..3", "h:0..1e5", "m:nan..1", "m:inf..inf"}) {
    EXPECT_THROW(parse_range(text, model), Error) << text;
  }
}

TEST_F(Pipeline, OptionsThatContradictEachOtherOrDoNothingAreRefused) {
  constexpr auto text = "g (float[N] x, float k) => (float[N] y) { [scale] y = Mul(x, k) }";
  const ModelOptions mistakes[] = {{.shapes = {"x:2", "x=3"}},
                                   {.constants = {"k=1", "k=2"}},
                                   {.ranges = {"k:0..1", "k:0..2"}},
                                   {.constants = {"k=5"}, .ranges = {"k:0..1"}},
                                   {.shapes = {"x:2"}, .readings = {"scale:1"}}};
  for (const ModelOptions& options : mistakes) EXPECT_THROW(source_of_text(text, options), Error);
  EXPECT_EQ(source_of_text(text, {.shapes = {"x:2", "x:[2]"}}).original().inputs[0].declared.text(), "float[2]");
  EXPECT_THROW(
      source_of_text("g (float[2] x) => (float[2] y) { [r] y = Relu(x) }", {.shapes = {"3"}, .readings = {"r:1"}}),
      Error);
}

TEST_F(Pipeline, OneShapePinsTheAxesThatShareItsNames) {
  const SourceModel source =
      source_of_text("g (float[N,T] a, float[N,T] b) => (float[N,T] y) { y = Add(a, b) }", {.shapes = {"a:2,5"}});
  EXPECT_EQ(source.original().graph->inputs()[1]->fact.text(), "float[2,5]");
}

TEST_F(Pipeline, GroupsNodesByCauseAndSaysWhichCanBeFixed) {
  const SourceModel source = source_of_text(R"(<ir_version: 8, opset_import: ["" : 13, "vendor" : 1]>
    g (float[4] x) => (float[4] y) { [first] a = Softsign(x) [second] b = Softsign(a) [odd] y = vendor.Mystery(b) })");
  const Target target = parse_target("[operators]\ntakes = ['Abs', 'Add', 'Div']\nsays = 'no {op}'", "test");
  const auto causes = causes_of(source, target, blockers_in(source.original(), target), fit(source, target));
  ASSERT_EQ(causes.size(), 2);
  EXPECT_EQ(causes[0].nodes, (std::vector<std::string>{"first", "second"}));
  EXPECT_EQ(causes[0].compiler_says, "no Softsign");
  EXPECT_TRUE(causes[0].fixable);
  EXPECT_EQ(causes[1].nodes, std::vector<std::string>{"odd"});
  EXPECT_FALSE(causes[1].fixable);
}

TEST_F(Pipeline, NarrowsAnInputUnderAStatedAssumptionAndRecordsIt) {
  const SourceModel source =
      source_of_text("g (int64[4] ids) => (bool[4] y) <int64 zero = {0}> { y = Greater(ids, zero) }");
  Fit fitted = fit(source, parse_target("extends = 'opset-21'\n[interface]\ninput_types = ['int32']", "test"));
  ASSERT_TRUE(fitted.is_whole());
  EXPECT_TRUE(fitted.log.assumptions.contains(Assumption::inputs_fit_int32));
  const auto changes = record_interface(source, fitted);
  ASSERT_EQ(changes.size(), 1);
  EXPECT_EQ(changes[0].before + " " + changes[0].after, "int64[4] int32[4]");
  EXPECT_EQ(recorded_interface(decode_model(encode_model(fitted.model))).inputs[0].declared.text(), "int64[4]");
}

TEST_F(Pipeline, TakesNoNegativeIndexWhereTheTargetCannotGuardAgainstOne) {
  const std::string_view lookup =
      "g (int32[1,2] ids) => (float[1,2,1] y) <float[8,1] rows = {1,2,3,4,5,6,7,8}> { y = Gather(rows, ids) }";
  const SourceModel source = source_of_text(lookup);
  Fit fitted = fit(source, find_target("ncnn"));
  ASSERT_TRUE(fitted.is_whole());
  EXPECT_EQ(fitted.log.assumptions, std::set{Assumption::indices_not_negative});
  record_interface(source, fitted);
  EXPECT_EQ(recorded_interface(decode_model(encode_model(fitted.model))).inputs[0].declared.bounds.low, 0);
  EXPECT_TRUE(fit(source, find_target("openvino-2021.3")).log.assumptions.empty());

  const TemporaryFolder folder;
  save_npz({{"ids", Tensor::from_doubles(Type::i32, {1, 2}, {-1, 3})}}, folder / "sample.npz");
  for (const ModelOptions& options : {ModelOptions{.ranges = {"ids:-8..7"}}, {.samples = {folder / "sample.npz"}}}) {
    const Fit exact = fit(source_of_text(lookup, options), find_target("ncnn"));
    ASSERT_TRUE(exact.is_whole());
    EXPECT_TRUE(exact.log.assumptions.empty());
    EXPECT_EQ(exact.model.graph->inputs()[0]->fact.type, Type::f32);
  }
}

/// A target on which nothing can discard a NaN.
Target without_selects() {
  return parse_target("extends = 'opset-17'\n[[refuses]]\nop = ['Where', 'Shrink', 'ThresholdedRelu']", "test");
}

std::string selecting(std::string_view operand) {
  return fmt::format("g (bool[4] c, float[4] x) => (float[4] y) <float z = {{0}}> {{ {}  y = Where(c, v, z) }}",
                     operand);
}

TEST_F(Pipeline, TakesOnlyFiniteInputsWhereTheTargetLeavesNoOtherWay) {
  const SourceModel source = source_of_text(selecting("v = Neg(x)"));
  EXPECT_TRUE(
      fit(source, parse_target("extends = 'opset-17'\n[[refuses]]\nop = 'Where'", "test")).log.assumptions.empty());
  Fit fitted = fit(source, without_selects());
  ASSERT_TRUE(fitted.is_whole());
  EXPECT_EQ(fitted.log.assumptions, std::set{Assumption::finite_inputs});
  record_interface(source, fitted);
  const Interface recorded = recorded_interface(fitted.model);
  EXPECT_TRUE(admit({{"x", Tensor::filled(Type::f32, {4}, -3e38)}}, recorded));
  EXPECT_FALSE(admit({{"x", Tensor::filled(Type::f32, {4}, -infinity)}}, recorded));
}

TEST_F(Pipeline, NeverTakesForFiniteAnInputThatTheModelTestsForNaN) {
  const SourceModel source =
      source_of_text("g (float[4] x) => (float[4] y) <float z = {0}> { c = IsNaN(x)  y = Where(c, z, x) }");
  EXPECT_FALSE(fit(source, without_selects()).is_whole());
}

TEST_F(Pipeline, NamesThePremiseThatWouldLetAModelThrough) {
  const auto offered = [&](std::string_view operand) {
    const SourceModel source = source_of_text(selecting(operand));
    const Fit failed = fit(source, without_selects());
    EXPECT_FALSE(failed.is_whole()) << operand;
    const ModelOptions options = options_that_fit(source, without_selects(), failed).value();
    EXPECT_TRUE(fit(source_of_text(selecting(operand), options), without_selects()).is_whole()) << operand;
    return options;
  };
  EXPECT_EQ(offered("v = Exp(x)").ranges, std::vector<std::string>{"x:-50..50"});
  EXPECT_TRUE(offered("v = Log(x)").allow_approximate);
}

TEST_F(Pipeline, ADoubleStaysOneWhereAFloatWouldOverflowOnTheWay) {
  const Target target =
      parse_target("extends = 'opset-17'\n[[refuses]]\nop = ['Exp', 'Log']\nwhen.input_type = 'float64'", "test");
  const std::string text =
      "g (float[2] x) => (float[2] y) { d = Cast<to=11>(x)  e = Exp(d)  l = Log(e)  y = Cast<to=1>(l) }";
  EXPECT_FALSE(fit(source_of_text(text), target).is_whole());
  EXPECT_TRUE(fit(source_of_text(text, {.ranges = {"x:-50..50"}}), target).is_whole());
}

TEST_F(Pipeline, AFitThatComputesSomethingElseIsCaughtAndMadeAgainWithoutItsRule) {
  const SourceModel source = source_of_text("g (float[16] x) => (float[16] y) { y = Abs(x) }");
  const Target target = parse_target("extends = 'opset-21'\n[[refuses]]\nop = 'Abs'", "test");
  Fit fitted = fit(source, target);
  Node& last = fitted.model.graph->nodes().back();
  last.op = "Sub";
  std::vector<std::string> notes;
  EXPECT_EQ(verify_fit(source, fitted).status, Verification::Status::different);
  const std::string guilty(fitted.legalization.rewrites.begin()->second.rules.front()->name);
  EXPECT_EQ(verify_and_mend(source, target, fitted, notes).status, Verification::Status::equal);
  ASSERT_EQ(notes.size(), 1);
  EXPECT_TRUE(notes[0].contains(guilty));
}

TEST_F(Pipeline, BoxesThatAreMovedApartByClassKeepTheirPixelsInHalfPrecision) {
  const auto text = [](std::string_view moved) {
    return fmt::format(R"(g (float[1,8,4] boxes, float[1,1,8] scores, int64[1,8,1] classes) => (int64[?,3] kept)
        <float gap = {{641}}, int64[1] most = {{8}}, float[1] overlap = {{0.3}}, int64[4] order = {{1,0,3,2}}> {{
      labels = Cast <to = 1> (classes)  offsets = Mul(labels, gap)  sum = Add(boxes, offsets)  moved = {}
      kept = NonMaxSuppression(moved, scores, most, overlap) }})",
                       moved);
  };
  const Target target =
      parse_target("extends = 'opset-21'\n[model]\nfp16 = true\ndata_dependent_shapes = false", "test");
  const ModelOptions many_classes{.ranges = {"classes:0..79"}};

  // Each box overlaps the next. Those of class 79 are 50,639 pixels out, where FP16 counts in steps of 32.
  std::vector<double> corners;
  for (int i = 0; i < 8; ++i) corners.insert(corners.end(), {0, 3.0 * i, 9, 3.0 * i + 9});
  const SourceModel source = source_of_text(text("Identity(sum)"), many_classes);
  Fit fitted = fit(source, target);
  ASSERT_TRUE(fitted.is_whole());
  VerifyOptions in_half{
      .samples = {{{"boxes", Tensor::from_doubles(Type::f32, {1, 8, 4}, corners)},
                   {"scores", Tensor::from_doubles(Type::f32, {1, 1, 8}, {8, 7, 6, 5, 4, 3, 2, 1})},
                   {"classes", Tensor::from_ints(Type::i64, {1, 8, 1}, {79, 79, 79, 78, 0, 0, 1, 79})}}},
      .samples_only = true,
      .half = true};
  const TemporaryFolder folder;
  EXPECT_EQ(verify_fit(source, fitted).status, Verification::Status::equal);
  save_fitted(fitted.model, folder / "fitted.onnx");
  EXPECT_EQ(verify_against_file(source, folder / "fitted.onnx", in_half).status, Verification::Status::equal);

  const Fit shuffled = fit(source_of_text(text("Gather <axis = 2> (sum, order)"), many_classes), target);
  ASSERT_EQ(shuffled.legalization.blockers.size(), 1);
  EXPECT_EQ(shuffled.legalization.blockers[0].cause.id, "fp16-class-offsets");
}

TEST_F(Pipeline, AReaderBehindACastChangesItsRankToSpareARefusedReshape) {
  const SourceModel source = source_of_text(R"(<ir_version: 8, opset_import: ["": 13]>
    g (float[1,4] x) => (float[1,4] y) <int64[1,1] first = {0}, int64[0] none = {}> {
      best = ArgMax<axis = 1>(x)  is_first = Equal(best, first)  ends = Reshape(is_first, none)  goes_on = Not(ends)
      other = Tanh(x)  y = Where(goes_on, x, other) })");
  Fit fitted = fit(source, find_target("opencv-4"));
  ASSERT_TRUE(fitted.is_whole());
  EXPECT_EQ(verify_fit(source, fitted).status, Verification::Status::equal);
}

TEST_F(Pipeline, AnInputThatIndexesATableIsBoundedByIt) {
  const SourceModel source = source_of_text(R"(g (int64[2,3] ids) => (float[3,2] y, int64[2,3] squares)
      <float[4] table = {1,2,3,4}> { turned = Transpose(ids)  y = Gather(table, turned)  squares = Mul(ids, ids) })");
  Fit fitted = fit(source, find_target("rknn"));
  ASSERT_TRUE(fitted.is_whole());
  EXPECT_TRUE(fitted.model.graph->inputs()[0]->fact.range().within({-4, 3}));
  EXPECT_EQ(verify_fit(source, fitted).status, Verification::Status::equal);
}

TEST_F(Pipeline, CoordinatesAreBoundedByTheLongestAxis) {
  Model model = model_of("g (float[3,5] x, int64[4,2] places) => (float[4] y) { y = GatherND(x, places) }");
  EXPECT_TRUE(bound_index_inputs(model));
  EXPECT_EQ(model.graph->inputs()[1]->fact.range().low, -5);
  EXPECT_EQ(model.graph->inputs()[1]->fact.range().high, 4);
}

TEST_F(Pipeline, AnInputIsBoundedOnlyIfEachOfItsRowsIsSureToIndex) {
  const auto is_bounded = [this](const std::string& nodes) {
    const SourceModel source = source_of_text(R"(g (int64[2,3] ids, bool go) => (float[?,3] y)
        <float[4] table = {1,2,3,4}, int64 zero = {0}, int64 one = {1}, int64 two = {2}, bool always = {1},
         int64[1] front = {0}> {)" + nodes + "}");
    Model model = source.original().clone();
    bound_index_inputs(model);
    return model.graph->inputs()[0]->fact.range().within({-4, 3});
  };
  const auto loop = [](const std::string& trips, const std::string& condition) {
    return "y = Loop(" + trips + ", " + condition + R"() <body = step (int64 trip, bool c) => (bool d, float[3] found) {
        row = Gather(ids, trip)  found = Gather(table, row)  d = Identity(c) }>)";
  };
  const std::string first = "a = Gather(ids, zero)  b = Gather(table, a) ";
  EXPECT_TRUE(is_bounded(first + "c = Gather(ids, one)  d = Gather(table, c)  e = Add(b, d)  y = Unsqueeze(e, front)"));
  EXPECT_FALSE(is_bounded(first + "y = Unsqueeze(b, front)"));
  EXPECT_TRUE(is_bounded(loop("two", "always")));
  EXPECT_FALSE(is_bounded(loop("one", "always")));
  EXPECT_FALSE(is_bounded(loop("two", "go")));
}

TEST_F(Pipeline, AFittedFileRemembersThatAFloatInputHoldsBools) {
  const SourceModel source = source_of_text("g (bool[4] x) => (int32[4] y) { y = Cast <to = 6> (x) }");
  Fit fitted = fit(source, parse_target("extends = 'opset-21'\n[interface]\ninput_types = ['float32']", "test"));
  record_interface(source, fitted);
  const TemporaryFolder folder;
  save_fitted(fitted.model, folder / "fitted.onnx");
  EXPECT_EQ(SourceModel(folder / "fitted.onnx", {}).original().graph->inputs()[0]->fact.range(),
            (Range{0, 1, true, true}));
}

TEST_F(Pipeline, FittingAFittedModelChangesNothing) {
  const TemporaryFolder folder;
  const SourceModel source = source_of_text(R"(g (float[1,4] x) => (float[1,4] y) <float[1,4] k = {1,2,3,4}> {
      a = Mul(x, k)  b = Softsign(a)  c = Add(b, k)  y = LayerNormalization(c, k) })");
  for (const char* name : {"opencv", "myriad", "rknn", "qnn-htp"}) {
    const Target target = find_target(name);
    save_model(fit(source, target).model, folder / "once.onnx");
    EXPECT_EQ(encode_model(fit(SourceModel(folder / "once.onnx", {}), target).model), read_file(folder / "once.onnx"))
        << name;
  }
}

}  // namespace
}  // namespace onnxfit::test
