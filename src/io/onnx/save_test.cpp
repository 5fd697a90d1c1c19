#include <sys/resource.h>

#include <csignal>
#include <set>

#include "io/onnx/files_test.hpp"
#include "ops/infer.hpp"

namespace onnxfit::test {
namespace {

namespace fs = std::filesystem;

Model with_large_weight(double value) {
  Model model = model_of("g (float[1000] x) => (float[1000] y) { y = Add(x, x) }");
  model.graph->nodes().front().set_input(1, model.graph->add_constant(Tensor::filled(Type::f32, {1000}, value)));
  return model;
}

std::optional<double> weight_in(const Path& path) {
  return load_model(path).graph->constants().front().fact.constant->uniform();
}

int64_t files_in(const TemporaryFolder& folder) { return std::ranges::distance(fs::directory_iterator(folder.path())); }

TEST(Save, EveryNameIsUnique) {
  constexpr auto text = "g (float[4] x) => (float[4] y) { a = Relu(x) b = Relu(a) c = Neg(b) y = Add(a, c) }";
  const Model model = model_of(text);
  for (Node& node : model.graph->nodes()) node.name = node.output()->name = node.is("Relu") ? "y" : "";
  const Model again = decode_model(encode_model(model));
  std::set<std::string> names{"", again.inputs[0].name};
  for (const Node& node : again.graph->nodes()) names.insert({node.name, node.output()->name});
  EXPECT_EQ(names.size(), 10);
  EXPECT_TRUE(computes_the_same(text, model));
}

TEST(Save, OutputsThatAreNoResultOfTheirOwn) {
  Model model = model_of("g (float[4] x) => (float[4] y) { y = Relu(x) }");
  model.add_output("twin", model.graph->outputs()[0]);
  model.add_output("echo", model.graph->inputs()[0]);
  model.add_output("fixed", model.graph->add_constant(Tensor::list({7})));
  EXPECT_EQ(checker_complaint(encode_model(model)), std::nullopt);
  EXPECT_TRUE(computes_the_same(R"(g (float[4] x) => (float[4] y, float[4] twin, float[4] echo, int64[1] fixed) {
      y = Relu(x) twin = Relu(x) echo = Identity(x) fixed = Constant<value_ints = [7]>() })",
                                model));
}

TEST(Save, BranchesThatReturnOuterValues) {
  constexpr auto text = R"(g (float[4] x, bool c) => (float[4] y) {
      a = Relu(x)
      y = If(c) <then_branch = t () => (float[4] p) { p = Identity(a) },
                 else_branch = e () => (float[4] p) { p = Constant<value = float[4] {1, 2, 3, 4}>() }> })";
  const Model model = model_of(text);
  Graph& branch = *model.graph->nodes().back().subgraph("then_branch");
  branch.terminator().set_input(0, model.graph->nodes().front().output());
  branch.erase(branch.nodes().front());
  EXPECT_EQ(checker_complaint(encode_model(model)), std::nullopt);
  EXPECT_TRUE(computes_the_same(text, model));
}

TEST(Save, KeepsMetadataAndDocStrings) {
  wire::Message node;
  node.bytes(proto::node::input, "x").bytes(proto::node::output, "w").bytes(proto::node::op, "Neg");
  node.bytes(proto::node::doc, "net.py(3)").message(proto::node::metadata, proto::entry_message("namespace", "head"));
  const std::string text = R"(<ir_version: 10, opset_import: ["": 18], producer_name: "acme", doc_string: "notes",
      metadata_props: ["labels": "cat"]>)" +
                           std::string(without_weight);
  const Model model =
      decode_model(encode_model(decode_model(with_graph_field(encode_text(text), proto::graph::node, node))));
  EXPECT_EQ(model.metadata, Metadata({{"labels", "cat"}}));
  EXPECT_EQ(wire::bytes_in(model.passed_on, proto::model::producer_name), "acme");
  EXPECT_EQ(wire::bytes_in(model.passed_on, proto::model::doc), "notes");
  EXPECT_EQ(model.graph->nodes().front().origin->notes.doc, "net.py(3)");
  EXPECT_EQ(model.graph->nodes().front().origin->notes.metadata, Metadata({{"namespace", "head"}}));
}

TEST(Save, OpenOutputAxesKeepNamesThatClaimNothing) {
  const Model model = model_of(R"(g (float[n] x) => (int64[1,found] y, float[n] z) {
      y = NonZero(x) z = Concat<axis = 0>(x, x) })");
  const Model again = decode_model(encode_model(model));
  EXPECT_EQ(again.outputs[0].declared.text(), "int64[1,found]");
  EXPECT_EQ(again.outputs[1].declared.text(), "float[2*n]");
}

TEST(Save, OverItsOwnExternalData) {
  const TemporaryFolder folder;
  save_model(with_large_weight(3), folder / "m.onnx", {.external_data = true});
  const std::string first = read_file(folder / "m.onnx");
  save_model(load_model(folder / "m.onnx"), folder / "m.onnx", {.external_data = true});
  EXPECT_EQ(read_file(folder / "m.onnx"), first);
  EXPECT_EQ(fs::file_size(folder / "m.onnx.data"), 4000);
  EXPECT_EQ(weight_in(folder / "m.onnx"), 3);
  EXPECT_EQ(files_in(folder), 2);
}

TEST(Save, AFullDiskLeavesTheOldOutputWhole) {
  const TemporaryFolder folder;
  save_model(with_large_weight(3), folder / "m.onnx", {.external_data = true});
  rlimit roomy{};
  getrlimit(RLIMIT_FSIZE, &roomy);
  const rlimit cramped{2000, roomy.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &cramped);
  EXPECT_THROW(save_model(with_large_weight(5), folder / "m.onnx"), Error);
  EXPECT_THROW(save_model(with_large_weight(5), folder / "m.onnx", {.external_data = true}), Error);
  setrlimit(RLIMIT_FSIZE, &roomy);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(weight_in(folder / "m.onnx"), 3);
  EXPECT_EQ(files_in(folder), 2);
}

TEST(Save, LowestIrVersion) {
  Model model;
  for (const auto [opset, version] : {std::pair(7, 4), {11, 6}, {13, 7}, {18, 8}, {21, 10}, {27, 13}}) {
    model.opset = opset;
    EXPECT_EQ(lowest_ir_version(model), version);
  }
}

TEST(FunctionBody, ComputesWhatTheOperatorDoes) {
  const Rule inlining{"inline", {}, Exactness::rounding, "its body", [](const Node& node, Builder& b) {
                        const auto body = function_body(node);
                        require(body != nullptr, "has no body");
                        return b.inline_graph(*body, b.all_inputs());
                      }};
  EXPECT_TRUE(holds(inlining, "g (float[2,3] x) => (float[2,3] y) { y = Elu<alpha = 0.3>(x) }"));
  EXPECT_TRUE(holds(inlining, "g (float[2,3] x) => (float[2,3] y) { y = Selu(x) }"));
  // On finite values: the body lets -inf pass, where the operator's missing bound is the lowest float.
  EXPECT_TRUE(
      holds(inlining, R"(g (float[3] x, float top) => (float[3] y) { y = Clip(x, "", top) })",
            {{{"x", Tensor::from_doubles(Type::f32, {3}, {-3e38, 0, 2})}, {"top", Tensor::filled(Type::f32, {}, 1)}}}));
  EXPECT_TRUE(holds(inlining, "g (float[n,3] x, float[3] s) => (float[n,3] y) { y = LayerNormalization(x, s) }"));
  EXPECT_TRUE(declines(inlining, "g (float[2,3] x) => (float[2,3] y) { y = Exp(x) }", "has no body"));
}

}  // namespace
}  // namespace onnxfit::test
