#include "target/target.hpp"

#include <fmt/ranges.h>

#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"
#include "support/error.hpp"
#include "target/constraints.hpp"

namespace onnxfit {
namespace {

using test::model_of;

/// The codes of all causes in the file as it is, with spaces between.
std::string codes_of(const Target& target, const Model& model) {
  std::vector<std::string> codes;
  const auto add = [&](const std::vector<TargetCause>& causes) {
    for (const TargetCause& cause : causes) codes.emplace_back(name_of(cause.code));
  };
  add(target.file_causes(model));
  for (const Value* input : model.graph->inputs()) add(target.input_causes(*input));
  for (const Node* node : model.graph->all_nodes()) add(target.causes(*node, {model.opset, true}));
  for (const Value* output : model.graph->outputs()) add(target.output_causes(*output));
  return fmt::to_string(fmt::join(codes, " "));
}

std::string codes_of(std::string_view toml, std::string_view model) {
  return codes_of(parse_target(toml, "test.toml"), model_of(model));
}

/// "CAUSE | NEXT STEP"
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(error.what()) + " | " + error.next_step();
  }
  return "no error";
}

std::string error_in(std::string_view toml) {
  return error_of([&] { parse_target(toml, "mine.toml"); });
}

constexpr auto relu = "g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }";

TEST(Ports, AConditionOnAnInputSeesItsReaders) {
  constexpr auto toml = "operators.takes = ['*']\nrefuses = [{graph_input.consumer.op = 'Neg'}]";
  EXPECT_EQ(codes_of(toml, "g (float[3] x) => (float[3] y) { y = Neg(x) }"), "interface");
  EXPECT_EQ(codes_of(toml, "g (float[3] x) => (float[3] y) { y = Relu(x) }"), "");
}

TEST(TargetFile, AUserExtendsABuiltInTarget) {
  const Target target = parse_target(R"(
    extends = "openvino-2026"
    [[refuses]]
    op = ["Greater", "Less"]
    when = { input_type = ["int32", "int64"] }
    says = "has type S32, but one of [FP16] is expected"
    evidence = "measured")",
                                     "mine.toml");
  const Model model = model_of("g (int64[2] a) => (bool[2] y) { y = Less(a, a) }");
  const auto found = target.causes(model.graph->nodes().front(), {21});
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].code, Code::unsupported_type);
  EXPECT_EQ(found[0].why, "Less on int64");
  EXPECT_EQ(found[0].says, "has type S32, but one of [FP16] is expected");
  EXPECT_EQ(found[0].evidence, Evidence::measured);
  EXPECT_EQ(target.name, "mine");
  EXPECT_TRUE(target.aliases.empty());
  EXPECT_EQ(codes_of(target, model_of("g (float[2] a) => (bool[2] y) { y = Less(a, a) }")), "");
}

TEST(TargetFile, MistakesNameTheLineAndTheNearestWord) {
  EXPECT_EQ(error_in("\n[[refuses]]\nop = 'Relu'\nefect = 'wrong'"),
            "mine.toml:4: unknown key 'efect' | did you mean 'effect'?");
  EXPECT_EQ(error_in("refuses = [{op = 'Sofmax'}]"),
            "mine.toml:1: unknown operator 'Sofmax' | did you mean 'Softmax'?");
  EXPECT_EQ(error_in("refuses = [{op = 'Softmax.'}]"),
            "mine.toml:1: unknown operator 'Softmax.' | did you mean 'Softmax'?");
  EXPECT_EQ(error_in("refuses = [{when.input0.constnt = true}]"),
            "mine.toml:1: unknown condition 'constnt' | did you mean 'constant'?");
  EXPECT_EQ(error_in("refuses = [{op = 'Conv', when.attr.dilation = 2}]"),
            "mine.toml:1: unknown attribute 'dilation' | did you mean 'dilations'?");
  EXPECT_EQ(error_in("interface.input_types = ['flaot16']"),
            "mine.toml:1: unknown type 'flaot16' | did you mean 'float16'?");
  EXPECT_TRUE(error_in("name = ''").starts_with("mine.toml:1: 'name' is empty"));
  EXPECT_TRUE(error_in("model.fp16 = 1").starts_with("mine.toml:1: 'fp16' must be true or false"));
  EXPECT_TRUE(error_in("\nname = ").starts_with("mine.toml:2: not valid TOML"));
  EXPECT_TRUE(error_in("format = 3\nnew_key = 1").ends_with("use a newer onnxfit"));
  EXPECT_TRUE(error_in("refuses = [{says = 'no'}]").contains("give it 'op' or 'when'"));
  EXPECT_TRUE(error_in("model.opset = {min = 13, max = 11}").contains("leaves no opset"));
  EXPECT_TRUE(error_in("extends = 'myriad'\ndrop = ['scater-nd']").ends_with("did you mean 'scatter-nd'?"));
}

TEST(TargetFile, AByteOrderMarkAndWindowsLineEndsAreFine) {
  EXPECT_TRUE(parse_target("\xEF\xBB\xBF[model]\r\nfp16 = true\r\n", "mine.toml").half_floats);
}

TEST(TargetFile, FilesExtendTheirNeighboursButNotThemselves) {
  const TemporaryFolder folder;
  write_file(folder / "base.toml", "operators.takes = ['*']\nrefuses = [{id = 'relu', op = 'Relu'}]");
  write_file(folder / "kept.toml", "extends = 'base.toml'");
  write_file(folder / "dropped.toml", "extends = 'base.toml'\ndrop = ['relu']");
  write_file(folder / "replaced.toml",
             "extends = 'base.toml'\nrefuses = [{id = 'relu', op = 'Relu', effect = 'wrong'}]");
  write_file(folder / "circle.toml", "extends = 'circle.toml'");
  EXPECT_EQ(codes_of(find_target(folder / "kept.toml"), model_of(relu)), "unsupported-op");
  EXPECT_EQ(codes_of(find_target(folder / "dropped.toml"), model_of(relu)), "");
  EXPECT_EQ(codes_of(find_target(folder / "replaced.toml"), model_of(relu)), "wrong-result");
  EXPECT_TRUE(error_of([&] { find_target(folder / "circle.toml"); }).contains("in a circle"));
}

TEST(TargetFile, ExtendingInMemoryLeavesTheBaseAlone) {
  const Target base = find_target("opset-21");
  const Target extended = extend_target(base, "refuses = [{op = 'Relu'}]", "learnt");
  EXPECT_EQ(extended.name, "opset-21");
  EXPECT_EQ(codes_of(extended, model_of(relu)), "unsupported-op");
  EXPECT_EQ(codes_of(base, model_of(relu)), "");
}

TEST(FindTarget, ByNameAliasOrNearestVersion) {
  EXPECT_EQ(find_target("OAK").name, "myriad-2022.1");
  EXPECT_EQ(find_target("myriad-2021.4").warning, "");
  EXPECT_EQ(find_target("myriad-2022.3").name, "myriad-2022.1");
  EXPECT_EQ(find_target("openvino-2021.4").warning,
            "there is no target file for openvino-2021.4; using the nearest, openvino-2021.3");
  EXPECT_EQ(find_target("tensorrt-8.5.2").name, "tensorrt-8.5");
  EXPECT_EQ(find_target("tensorrt-10.3").name, "tensorrt-10");
  for (const char* version : {"tensorrt-7", "tensorrt-8.4", "tensorrt-9.1", "tensorrt-11"}) {
    EXPECT_TRUE(error_of([&] { find_target(version); }).contains("one of tensorrt-8.5, tensorrt-8.6, tensorrt-10,"))
        << version;
  }
  EXPECT_TRUE(error_of([] { find_target("miriad"); }).contains("did you mean 'myriad'?"));
}

TEST(FindTarget, APlainOpset) {
  const Target target = find_target("opset-13");
  EXPECT_EQ(std::tuple(target.lowest_opset, target.preferred_opset, target.highest_opset, target.highest_ir_version),
            std::tuple(13, 13, 13, 7));
  EXPECT_TRUE(codes_of(target, model_of(relu)).starts_with("opset"));
  EXPECT_TRUE(error_of([] { find_target("opset-99"); }).starts_with("onnxfit cannot write opset 99"));
}

TEST(Causes, UnlistedOperatorsAreRefusedUnlessFolded) {
  constexpr auto model = "g (float[1] x) => (float[1] y) <float[1] k = {1}> { s = Sin(k)  y = Add(x, s) }";
  EXPECT_EQ(codes_of("operators.takes = ['Add']", model), "unsupported-op");
  EXPECT_EQ(codes_of("model.folds_constants = true\noperators.takes = ['Add']", model), "");
  EXPECT_EQ(codes_of("model.folds_constants = true\noperators = {takes = ['Add'], even_if_folded = true}", model),
            "unsupported-op");
}

TEST(Causes, OfTheInterface) {
  const auto two_nodes = "g (float[2] x) => (float[2] y) { r = Relu(x) y = Neg(r) }";
  EXPECT_EQ(codes_of("operators.takes = ['*']\nmodel.most_nodes = 1", two_nodes), "compiler-stall");
  EXPECT_EQ(codes_of("operators.takes = ['*']\nmodel.most_nodes = 2", two_nodes), "");
  EXPECT_EQ(codes_of("operators.takes = ['*']\ninterface = {input_types = 'integer', output_rank.min = 3}", relu),
            "interface interface");
  EXPECT_EQ(
      codes_of("operators.takes = ['*']\nmodel.static_shapes = true", "g (float[n] x) => (float[n] y) { y = Relu(x) }"),
      "open-shape");
}

TEST(Causes, ASizeThatDependsOnDataIsReportedAtItsSourceOnly) {
  constexpr auto model = "g (float[4] x) => (int64[?,1] y) { i = NonZero(x)  y = Transpose(i) }";
  const std::string target = "operators.takes = ['*']\nmodel.data_dependent_shapes = false\n";
  EXPECT_EQ(codes_of(target, model), "data-dependent-shape");
  EXPECT_EQ(codes_of(target + "model.data_dependent_except = ['NonZero']", model), "");
}

TEST(Causes, OnlyListedOperatorsComputeShapes) {
  const Target target = parse_target("operators = {takes = ['*'], in_shapes = ['Add']}", "test.toml");
  const Model model = model_of(relu);
  EXPECT_TRUE(target.causes(model.graph->nodes().front(), {.opset = 21}).empty());
  EXPECT_EQ(target.causes(model.graph->nodes().front(), {.opset = 21, .feeds_shape = true}).at(0).code,
            Code::shape_tensor);
}

TEST(Causes, ANodeThatTheOpsetCannotSpell) {
  const Model model = model_of("g (float[3] x) => (float[3] y) { y = Mish(x) }");
  EXPECT_EQ(find_target("opset-13").causes(model.graph->nodes().front(), {13}).at(0).code, Code::opset);
}

TEST(Causes, NewNodesNeedAKernelInOnnxRuntime) {
  const Model model = model_of("g (bool[3] c) => (bool[3] y) { y = Where(c, c, c) }");
  Node& node = model.graph->nodes().front();
  EXPECT_TRUE(find_target("opset-21").causes(node, {21}).empty());
  node.made_by = "some-rule";
  EXPECT_EQ(find_target("opset-21").causes(node, {21}).at(0).id, "runtime-kernel/Where");
}

TEST(Causes, WhatDependsOnTheDataIsMendedButNotHeldAgainstTheFile) {
  const Target target = parse_target(
      "operators.takes = ['*']\nrefuses = [{op = 'Relu', why = 'it fails', only_if = 'x is 3'}]", "t.toml");
  const Model model = model_of(relu);
  const Node& node = model.graph->nodes().front();
  EXPECT_TRUE(target.causes(node, {.opset = 21, .as_written = true}).empty());
  EXPECT_EQ(target.causes(node, {.opset = 21}).size(), 1);
  EXPECT_EQ(target.data_dependent_causes(node, {.opset = 21, .as_written = true}).at(0).why,
            "Relu: it fails, if x is 3");
}

TEST(BuiltInTargets, EachHasItsNameAndADescription) {
  for (const std::string& name : builtin_target_names()) {
    EXPECT_EQ(find_target(name).name, name);
    EXPECT_FALSE(find_target(name).description.empty()) << name;
  }
}

TEST(TargetFile, AnIdThatIsGoneCanStillBeDropped) {
  const Target base = parse_target("retired = ['old']\nrefuses = [{id = 'relu', op = 'Relu'}]", "base.toml");
  const Target heir = extend_target(base, "drop = ['old', 'relu']", "heir.toml");
  EXPECT_TRUE(extend_target(heir, "drop = ['relu']", "mine.toml").constraints->refuses.empty());
  EXPECT_THROW(extend_target(heir, "drop = ['new']", "mine.toml"), Error);
}

TEST(BuiltInTargets, EveryReleasedIdCanBeDropped) {
  const Path released = "tests/released_ids.toml";
  const Entry targets = Entry::parse(read_file(released), released.string());
  ASSERT_EQ(targets.fields().size(), 16);
  for (const Entry& ids : targets.fields()) {
    const std::string file = fmt::format("extends = '{}'\ndrop = {}", ids.key, ids.texts());
    EXPECT_EQ(error_in(file), "no error");
  }
}

TEST(TargetFile, FragmentsAreLaidOverTheBaseAndUnderTheFile) {
  const TemporaryFolder folder;
  write_file(folder / "part.toml",
             "model.fp16 = true\nmodel.static_shapes = true\nrefuses = [{id = 'relu', op = 'Relu'}]");
  write_file(folder / "chip.toml", "extends = 'opset-21'\ninclude = 'part.toml'\nmodel.fp16 = false");
  const Target target = find_target(folder / "chip.toml");
  EXPECT_EQ(std::tuple(target.half_floats, target.open_shapes), std::tuple(false, false));
  EXPECT_EQ(codes_of(target, model_of(relu)), "unsupported-op");
  EXPECT_EQ(parse_target("include = 'openvino-2021-importer'", "t.toml").preferred_opset, 13);
  EXPECT_TRUE(error_in("include = 'rknn-tensor'").ends_with("did you mean 'rknn-tensors'?"));
  write_file(folder / "part.toml", "include = 'part.toml'");
  EXPECT_TRUE(error_of([&] { find_target(folder / "chip.toml"); }).contains("in a circle"));
}

TEST(TargetFile, AFolderStandsForItsTarget) {
  const TemporaryFolder parent;
  const Path folder = parent / "acme";
  create_directory(folder);
  write_file(folder / "compilers.toml", "");
  EXPECT_TRUE(error_of([&] { find_target(folder); }).contains("has no target file"));
  write_file(folder / "a1.toml", "extends = 'opset-21'");
  EXPECT_EQ(find_target(folder / "").name, "a1");
  write_file(folder / "a2.toml", "extends = 'a1.toml'");
  EXPECT_TRUE(error_of([&] { find_target(folder); }).contains("has 2 target files"));
  write_file(folder / "acme.toml", "extends = 'a2.toml'");
  EXPECT_EQ(find_target(folder).name, "acme");
}

TEST(TargetFile, CostsAreInheritedKeyByKey) {
  const Target base = parse_target("cost = {launch = 1000, stored_byte = 2}", "base.toml");
  const CostModel costs = extend_target(base, "cost.stored_byte = 0", "t.toml").costs;
  EXPECT_EQ(std::tuple(costs.launch(), costs.stored_byte, costs.materialization_launch), std::tuple(1000.0, 0.0, 50.0));
  const Model model = model_of(relu);
  EXPECT_EQ(costs.of(*model.graph) - CostModel().of(*model.graph), 750);
  const CostModel tiled =
      extend_target(base, "cost = {tile = [8], operators.Relu = {traffic = 0, tiles = 2}}", "t.toml").costs;
  EXPECT_EQ(tiled.of(*model_of("g (float[2,3] x) => (y) { y = Relu(x) }").graph), 1000 + 2 * 16);
  EXPECT_TRUE(error_in("cost.operators.Rleu = {}").contains("unknown operator 'Rleu'"));
  EXPECT_TRUE(error_in("cost.launch = -1").starts_with("mine.toml:1: 'launch' must be a finite number from 0 up"));
}

TEST(TargetFile, AnAlternativeGivesItsOwnWhy) {
  const Target target = parse_target(R"(
    operators.takes = ["*"]
    [[refuses]]
    op = "Relu"
    why = "it is refused"
    when.any = [{ rank = 1, why = "it has one axis" }, { rank = 2, why = "it has two" }, { rank = 3 }])",
                                     "t.toml");
  for (const auto& [dims, why] :
       {std::pair{"2", "it has one axis"}, {"2,2", "it has two"}, {"2,2,2", "it is refused"}}) {
    const Model model = model_of(fmt::format("g (float[{}] x) => (y) {{ y = Relu(x) }}", dims));
    EXPECT_EQ(target.causes(model.graph->nodes().front(), {21}).at(0).why, std::string("Relu: ") + why);
  }
}

TEST(TargetFile, ThatIsEmptyIsAnError) {
  const TemporaryFolder folder;
  write_file(folder / "chip.toml", "\n");
  EXPECT_THROW(find_target((folder / "chip.toml").string()), Error);
}

TEST(TargetFile, AnArrayThatEndsInABraceIsAnError) {
  EXPECT_TRUE(error_of([] { parse_target("aliases = [}", "mine.toml"); }).contains("mine.toml:1: not valid TOML"));
}

}  // namespace
}  // namespace onnxfit
