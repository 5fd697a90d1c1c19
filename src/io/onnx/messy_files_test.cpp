// Files as people have them give the same result as clean ones.
#include <fmt/format.h>

#include "io/onnx/files_test.hpp"

namespace onnxfit::test {
namespace {

namespace fs = std::filesystem;
using wire::Message;

std::string saved(std::string bytes) { return encode_model(decode_model(std::move(bytes))); }

const std::string& clean() {
  static const std::string bytes =
      saved(encoded("g (float[4] x) => (float[4] y) <float[4] w = {0, 2, 0, 4}> { y = Add(x, w) }"));
  return bytes;
}

TEST(MessyFiles, WeightsInAnyForm) {
  EXPECT_EQ(saved(with_weight(weight(Type::f32, {4}).bytes(proto::tensor::raw_data, raw_floats({0, 2, 0, 4})))),
            clean());
  Message unpacked = weight(Type::f32, {4});
  for (const float value : {0, 2, 0, 4}) unpacked.real(proto::tensor::float_data, value);
  EXPECT_EQ(saved(with_weight(unpacked)), clean());
  for (const char* value : {"value = float[4] {0, 2, 0, 4}", "value_floats = [0.0, 2.0, 0.0, 4.0]"}) {
    const auto text = fmt::format("g (float[4] x) => (float[4] y) {{ w = Constant<{}>() y = Add(x, w) }}", value);
    EXPECT_EQ(saved(encoded(text)), clean());
  }
}

TEST(MessyFiles, SparseWeights) {
  for (const Dims& index_dims : {Dims{2}, Dims{2, 1}}) {
    Message sparse;
    sparse.message(proto::sparse::values, proto::tensor_message(Tensor::from_ints(Type::f32, {2}, {2, 4}), "w"));
    sparse.message(proto::sparse::indices, proto::tensor_message(Tensor::from_ints(Type::i64, index_dims, {1, 3}), ""));
    sparse.integer(proto::sparse::dims, 4);
    EXPECT_EQ(saved(with_graph_field(encoded(without_weight), proto::graph::sparse_initializer, sparse)), clean());
  }
}

TEST(MessyFiles, TypedFieldsOfEveryWidth) {
  const auto read = [](Type type, int field, const Dims& numbers, int64_t count) {
    Message tensor = weight(type, {count});
    for (const int64_t number : numbers) tensor.integer(field, number);
    return decode_model(with_weight(tensor)).graph->constants().front().fact.constant->doubles();
  };
  using Values = std::vector<double>;
  EXPECT_EQ(read(Type::i8, proto::tensor::int32_data, {-128, 5}, 2), Values({-128, 5}));
  EXPECT_EQ(read(Type::f16, proto::tensor::int32_data, {0x3c00, 0xc000}, 2), Values({1, -2}));
  EXPECT_EQ(read(Type::i4, proto::tensor::int32_data, {0xf1, 0x07}, 3), Values({1, -1, 7}));
  EXPECT_EQ(read(Type::u32, proto::tensor::uint64_data, {4'000'000'000}, 1), Values({4e9}));
  EXPECT_EQ(read(Type::i64, proto::tensor::int64_data, {-3, 1LL << 40}, 2), Values({-3, 0x1p40}));
}

TEST(MessyFiles, WeightsListedAsInputs) {
  const Model model = parse_model(R"(<ir_version: 3, opset_import: ["": 8]>
      g (float[4] x, float[4] w = {0, 2, 0, 4}) => (float[4] y) { y = Add(x, w) })");
  ASSERT_EQ(model.inputs.size(), 1);
  EXPECT_TRUE(model.graph->nodes().front().input(1)->is_stored());
  EXPECT_EQ(checker_complaint(encode_model(model)), std::nullopt);
}

TEST(MessyFiles, ExternalDataInASubfolder) {
  const TemporaryFolder folder;
  fs::create_directory(folder / "wéights 1");
  write_file(folder / "wéights 1/w.bin", "pad" + raw_floats({0, 2, 0, 4}));
  for (const char* location : {"wéights 1/w.bin", "./wéights 1/w.bin", "wéights 1\\w.bin"}) {
    write_file(folder / "m.onnx", with_external_weight(location, "3"));
    const Model model = load_model(folder / "m.onnx");
    EXPECT_TRUE(model.traits.has_external_data);
    EXPECT_EQ(encode_model(model), clean());
  }
}

TEST(MessyFiles, ExternalDataInAHubsCache) {
  const TemporaryFolder cache;
  fs::create_directories(cache / "snapshots/main");
  fs::create_directory(cache / "blobs");
  write_file(cache / "blobs/aa", with_external_weight("model.onnx_data"));
  write_file(cache / "blobs/bb", raw_floats({0, 2, 0, 4}));
  fs::create_symlink("../../blobs/aa", cache / "snapshots/main/model.onnx");
  fs::create_symlink("../../blobs/bb", cache / "snapshots/main/model.onnx_data");
  EXPECT_EQ(encode_model(load_model(cache / "snapshots/main/model.onnx")), clean());
}

TEST(MessyFiles, UnsortedNodes) {
  const auto text = [](std::string_view nodes) {
    return encoded(fmt::format("g (float[4] x, bool c) => (float[4] y) {{ {} }}", nodes));
  };
  const std::string first = "a = Relu(x) ", second = "b = Neg(a) ";
  const std::string branch =
      "y = If(c) <then_branch = t () => (float[4] p) { p = Abs(b) }, "
      "else_branch = e () => (float[4] q) { q = Exp(x) }> ";
  EXPECT_TRUE(decode_model(text(branch + second + first)).traits.has_unsorted_nodes);
  EXPECT_FALSE(decode_model(text(first + second + branch)).traits.has_unsorted_nodes);
  EXPECT_EQ(saved(text(branch + second + first)), saved(text(first + second + branch)));
}

TEST(MessyFiles, ALongChainInReverse) {
  constexpr int length = 20'000;
  std::string text = fmt::format("g (float[4] t0) => (float[4] t{}) {{", length);
  for (int i = length; i > 0; --i) text += fmt::format(" t{} = Relu(t{})", i, i - 1);
  EXPECT_EQ(decode_model(encoded(text + "}")).graph->nodes().front().output()->name, "t1");
}

TEST(MessyFiles, EachUnnamedSizeIsItsOwnSymbol) {
  const Model model = decode_model(encoded(R"(
      g (float[-1, ?, "?", "", n] x, float[n, x_dim0] z) => (float[n, x_dim0] y) { y = Relu(z) })"));
  EXPECT_EQ(model.graph->inputs()[0]->fact.text(), "float[x_dim0_,x_dim1,x_dim2,x_dim3,n]");
  EXPECT_EQ(model.graph->inputs()[0]->fact.shape->back(), model.graph->inputs()[1]->fact.shape->front());
}

TEST(MessyFiles, StaleShapesAreNotBelieved) {
  const Model model = model_of("g (float[2,3] x) => (float[7] y) <int8[5] t> { t = Transpose(x) y = Relu(t) }");
  EXPECT_EQ(decode_model(encode_model(model)).outputs[0].declared.text(), "float[3,2]");
}

TEST(MessyFiles, DeclaredFactsStandForUnknownOperators) {
  const Model model = model_of(R"(<ir_version: 8, opset_import: ["": 17, "acme": 3, "idle": 1]>
      g (float[n,3] x) => (float[?,?] y) <float[n,5] t> { t = acme.Warp(x) y = Relu(t) })");
  EXPECT_EQ(model.graph->outputs()[0]->fact.text(), "float[n,5]");
  const Model again = decode_model(encode_model(model));
  EXPECT_EQ(again.graph->nodes().front().output()->fact.text(), "float[n,5]");
  EXPECT_EQ(again.other_opsets, (std::map<std::string, int>{{"acme", 3}}));
}

TEST(MessyFiles, LocalFunctions) {
  constexpr auto text = R"(<ir_version: 10, opset_import: ["": 18, "local": 1]>
      g (float[4] x) => (float[4] y) {
        a = local.Leak<slope = 0.25>(x)
        b = local.Leak(a)
        c = local.Twice<outer = 2.0>(b)
        y = Neg(c)
      }
      <domain: "local", opset_import: ["": 18]>
      Leak <slope: float = 0.5> (v) => (r) { r = LeakyRelu<alpha: float = @slope>(v) }
      <domain: "local", opset_import: ["": 18, "local": 1]>
      Twice <outer> (v, limit) => (r) {
        k = Constant<value_float: float = @outer>()
        m = local.Leak<slope: float = @outer>(v)
        n = Clip(m, limit)
        r = Mul(n, k)
      })";
  const Model model = model_of(text);
  EXPECT_EQ(ops_of(model), "LeakyRelu LeakyRelu LeakyRelu Clip Mul Neg");
  std::vector<float> slopes;
  for (const Node& node : model.graph->nodes()) {
    if (node.is("LeakyRelu")) slopes.push_back(node.attr<float>("alpha"));
  }
  EXPECT_EQ(slopes, std::vector<float>({0.25, 0.5, 2}));
  EXPECT_TRUE(computes_the_same(text, model));
}

TEST(MessyFiles, OverloadedFunctions) {
  EXPECT_EQ(ops_of(model_of(R"(<ir_version: 10, opset_import: ["": 18, "local": 1]>
      g (float[4] x) => (float[4] y) { a = local.F:second(x) y = local.F(a) }
      <domain: "local"> F (v) => (r) { r = Abs(v) }
      <domain: "local", overload: "second"> F (v) => (r) { r = Neg(v) })")),
            "Neg Abs");
}

}  // namespace
}  // namespace onnxfit::test
