// What a file says about its parts survives fix, simplify and split, or the model is declined.
#include "io/onnx/files_test.hpp"
#include "onnxfit/fix.hpp"
#include "onnxfit/simplify.hpp"
#include "onnxfit/split.hpp"

namespace onnxfit::test {
namespace {

using namespace proto;
using wire::Message;

constexpr std::string_view layers = R"(<ir_version: 10, opset_import: ["" : 17]>
  g (float[1,1,3] x) => (float[1,1,3] y) <float[1,1,1] w = {2}, float[1,1] k = {3}, float[3] gain = {1,2,3}> {
    c = Conv <group = 1> (x, w)   t = Mul(c, k)   u = Abs(t)   y = LayerNormalization <axis = -1> (u, gain) })";

/// `message` with `fields` added to the part that the path leads to: a field's number and its place among those.
std::string with_fields(std::string_view message, std::vector<std::pair<int, int>> path, const Message& fields) {
  if (path.empty()) return std::string(message) + fields.flattened();
  Message out;
  int seen = 0;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == path[0].first && seen++ == path[0].second) {
      out.bytes(field.number, with_fields(field.bytes(), {path.begin() + 1, path.end()}, fields));
    } else {
      out.encoded(field.encoded);
    }
  }
  return out.flattened();
}

Message notes(const std::string& word, NoteFields fields) {
  Message out;
  return write_notes(out, {word + " doc", {{"key", word + " entry"}}}, fields);
}

class FileNotes : public ::testing::Test {
 protected:
  void add(std::vector<std::pair<int, int>> path, const Message& fields) {
    path.insert(path.begin(), {model::graph, 0});
    file_ = with_fields(file_, path, fields);
  }

  void annotate(std::string_view tensor) {
    add({}, Message().message(graph::initializer, tensor_message(Tensor::filled(Type::f32, {}, 0.25), "step")));
    const Message scale = entry_message("SCALE_TENSOR", "step");
    add({}, Message().message(graph::quantization,
                              Message().bytes(annotation::tensor, tensor).message(annotation::parameter, scale)));
  }

  /// The bytes that each command writes; empty where it declines.
  std::array<std::string, 3> results() {
    const TemporaryFolder folder;
    const Path model = folder / "model.onnx", output = folder / "out.onnx";
    write_file(model, file_);
    std::array<std::string, 3> written;
    if (simplify({.model = model, .output = output}).failure.empty()) written[0] = read_file(output);
    if (fix({.model = model, .target = "opset-13", .output = output}).fits) written[1] = read_file(output);
    const auto parts = split({.model = model, .target = "opset-13", .output = folder / "stages", .host = {"Abs"}});
    for (const auto& stage : parts.stages) written[2] += read_file(folder / "stages" / stage.model);
    return written;
  }

  std::string file_ = encoded(layers);
};

TEST_F(FileNotes, SurviveOnNodesThatAreFusedOrRewritten) {
  add({}, notes("graph", graph_notes));
  add({{graph::node, 0}}, notes("conv", node_notes));
  add({{graph::node, 1}}, notes("scaling", node_notes));
  add({{graph::node, 3}}, notes("norm", node_notes));
  add({{graph::node, 3}, {node::attribute, 0}}, Message().bytes(attribute::doc, "axis doc"));
  add({{graph::initializer, 0}}, notes("weight", tensor_notes));
  add({{graph::output, 0}}, notes("output", value_notes));
  add({}, Message().message(graph::value_info, notes("tensor", value_notes).bytes(value_info::name, "t")));
  add({{graph::input, 0}, {value_info::type, 0}}, Message().bytes(type::denotation, "AUDIO"));
  add({{graph::input, 0}, {value_info::type, 0}, {type::tensor, 0}, {tensor_type::shape, 0}, {shape::dim, 2}},
      Message().bytes(dim::denotation, "DATA_TIME"));
  for (const std::string& written : results()) {
    for (const std::string word : {"graph", "conv", "scaling", "norm", "weight", "output", "tensor"})
      EXPECT_TRUE(written.contains(word + " doc") && written.contains(word + " entry")) << word;
    for (const char* word : {"axis doc", "AUDIO", "DATA_TIME", "group"}) EXPECT_TRUE(written.contains(word)) << word;
  }
  const Model simplified = decode_model(results()[0]);
  EXPECT_EQ(ops_of(simplified), "Conv Abs LayerNormalization");
  EXPECT_EQ(simplified.graph->nodes().front().origin->notes.doc, "conv doc");
  EXPECT_EQ(simplified.inputs[0].notes.axis_denotations, (std::vector<std::string>{"", "", "DATA_TIME"}));
}

TEST_F(FileNotes, SurviveOnAWeightThatIsRearranged) {
  file_ = encoded(R"(g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1,2,3,4}> {
      t = Transpose(w)  u = Abs(x)  y = MatMul(u, t) })");
  add({{graph::initializer, 0}}, notes("weight", tensor_notes));
  for (const std::string& written : results()) EXPECT_TRUE(written.contains("weight doc"));
}

TEST_F(FileNotes, SurviveInSubgraphsAndFunctions) {
  file_ = encoded(R"(<ir_version: 10, opset_import: ["" : 17, "my" : 1]>
    g (bool c, float[2] x) => (float[2] y) {
      r = my.Twice(x)
      u = Abs(r)
      y = If(c) <then_branch = a () => (float[2] t) { t = Neg(u) }, else_branch = b () => (float[2] e) { e = Relu(u) }> }
    <domain: "my", opset_import: ["" : 17]> Twice (a) => (b) { b = Add(a, a) })");
  add({{graph::node, 0}}, notes("call", node_notes));
  add({{graph::node, 2}, {node::attribute, 0}, {attribute::g, 0}}, notes("branch", graph_notes));
  file_ = with_fields(file_, {{model::function, 0}}, notes("function", function_notes));
  file_ = with_fields(file_, {{model::function, 0}, {function::node, 0}}, notes("inner", node_notes));
  for (const std::string& written : results()) {
    for (const std::string word : {"call", "branch", "function", "inner"})
      EXPECT_TRUE(written.contains(word + " doc") && written.contains(word + " entry")) << word;
  }
}

TEST_F(FileNotes, AQuantizedTensorStaysWithItsScale) {
  annotate("c");
  const auto written = results();
  for (const std::string& bytes : written) EXPECT_TRUE(bytes.contains(raw_floats({0.25})));
  const Model simplified = decode_model(written[0]);
  ASSERT_EQ(ops_of(simplified), "Conv Mul Abs LayerNormalization");
  EXPECT_EQ(simplified.graph->nodes().front().output()->notes.at(0)->quantization.at(0).name, "step");
}

TEST_F(FileNotes, ShardingHoldsOnlyForANodeThatStays) {
  const Message devices = Message().message(node_devices::sharding, Message().bytes(sharding::tensor, "u"));
  add({{graph::node, 3}}, Message().message(node::devices, devices));
  const auto written = results();
  EXPECT_TRUE(written[0].contains(devices.flattened()));
  EXPECT_EQ(written[1], "");
}

TEST_F(FileNotes, AModelThatIsBeingTrainedIsDeclined) {
  file_ += Message().bytes(model::training, "").flattened();
  EXPECT_EQ(results(), (std::array<std::string, 3>{}));
}

}  // namespace
}  // namespace onnxfit::test
