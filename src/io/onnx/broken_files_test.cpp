// A broken file gets one message with its name, the cause and the next step.
#include <fmt/format.h>

#include "io/onnx/files_test.hpp"
#include "io/onnx/limits.hpp"

namespace onnxfit::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using wire::Message;

class BrokenFiles : public ::testing::Test {
 protected:
  BrokenFiles() { fs::create_directory(folder / "model"); }

  AssertionResult is_refused(std::string_view bytes, std::string_view cause) const {
    const Path path = folder / "model/m.onnx";
    write_file(path, bytes);
    try {
      load_model(path);
    } catch (const Error& error) {
      const std::string_view message = error.what();
      if (message.starts_with(path.string()) && message.contains(cause) && !error.next_step().empty()) {
        return ::testing::AssertionSuccess();
      }
      return ::testing::AssertionFailure() << message;
    }
    return ::testing::AssertionFailure() << "it was loaded";
  }

  TemporaryFolder folder;
};

TEST_F(BrokenFiles, OtherKindsOfFile) {
  EXPECT_TRUE(is_refused("", "is empty"));
  EXPECT_TRUE(is_refused("version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 12\n", "Git LFS pointer"));
  EXPECT_TRUE(is_refused("\n<!DOCTYPE html>\n<html></html>", "a web page"));
  EXPECT_TRUE(is_refused("PK\x03\x04\0\0archive/data.pkl"s, "a PyTorch checkpoint"));
  EXPECT_TRUE(is_refused("\x1c\0\0\0TFL3"s, "TensorFlow Lite"));
  EXPECT_TRUE(is_refused("\x40\0\0\0\0\0\0\0{\"w\":{\"data_offsets\":[0,4]}}"s, "safetensors"));
  EXPECT_TRUE(is_refused("\x0a\x10\x0a\x01x\x12\x0bPlaceholder", "a TensorFlow graph"));
  EXPECT_TRUE(is_refused(full_text(without_weight), "ONNX's text format"));
  EXPECT_TRUE(is_refused(R"({"error": "not found"})", "JSON"));
  EXPECT_TRUE(is_refused(std::string(100, '\0'), "zeros"));
}

TEST_F(BrokenFiles, CutShortAnywhere) {
  const std::string whole = encoded("g (float[4] x) => (float[4] y) <float[4] w = {1, 2, 3, 4}> { y = Add(x, w) }");
  for (size_t size = 2; size < whole.size(); ++size)
    EXPECT_TRUE(is_refused(whole.substr(0, size), "cut short")) << size;
}

TEST_F(BrokenFiles, GraphsThatCannotRun) {
  const auto graph = [](std::string_view nodes) {
    return encoded(fmt::format("g (float[4] x) => (float[4] y) {{ {} }}", nodes));
  };
  EXPECT_TRUE(is_refused(graph("a = Add(x, y) y = Relu(a)"), "cycle"));
  EXPECT_TRUE(is_refused(graph("y = Add(x, y)"), "reads itself"));
  EXPECT_TRUE(is_refused(graph("y = Add(x, lost)"), "'lost', which nothing defines"));
  EXPECT_TRUE(is_refused(graph("a = Relu(x)"), "nothing defines the output 'y'"));
  EXPECT_TRUE(is_refused(graph("y = Relu(x) y = Neg(x)"), "'y' is defined twice"));
  EXPECT_TRUE(is_refused(graph("x = Relu(x) y = Neg(x)"), "'x' is defined twice"));
  EXPECT_TRUE(is_refused(graph("y = Add(x)"), "no valid Add"));
}

TEST_F(BrokenFiles, WrongByteCounts) {
  const auto raw = [](const Dims& dims, size_t bytes) {
    return with_weight(weight(Type::f32, dims).bytes(proto::tensor::raw_data, std::string(bytes, 'x')));
  };
  EXPECT_TRUE(is_refused(raw({4}, 12), "needs 16 bytes but has 12"));
  EXPECT_TRUE(is_refused(raw({4}, 20), "needs 16 bytes but has 20"));
  EXPECT_TRUE(is_refused(raw({1LL << 40}, 0), "but has 0"));
  EXPECT_TRUE(is_refused(raw({-4}, 16), "cannot have shape [-4]"));
  EXPECT_TRUE(is_refused(raw({1LL << 62, 4}, 0), "cannot have shape"));
}

TEST_F(BrokenFiles, MissingOrShortExternalData) {
  EXPECT_TRUE(is_refused(with_external_weight("w.bin"), "'w.bin' is missing"));
  write_file(folder / "model/w.bin", raw_floats({1, 2, 3, 4}));
  EXPECT_TRUE(is_refused(with_external_weight("w.bin", "4"), "is cut short"));
  EXPECT_TRUE(is_refused(with_external_weight("w.bin", "18446744073709551615"), "is cut short"));
  EXPECT_TRUE(is_refused(with_external_weight("w.bin", "-1"), "offset"));
  write_file(folder / "model/w.bin", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_TRUE(is_refused(with_external_weight("w.bin"), "Git LFS pointer"));
}

TEST_F(BrokenFiles, ExternalDataOutsideTheFolder) {
  write_file(folder / "private.bin", raw_floats({1, 2, 3, 4}));
  fs::create_symlink("../private.bin", folder / "model/link.bin");
  for (const std::string& location :
       {"../private.bin"s, "..\\private.bin"s, "link.bin"s, (folder / "private.bin").string()}) {
    EXPECT_TRUE(is_refused(with_external_weight(location), "outside the model's folder")) << location;
  }
}

TEST_F(BrokenFiles, FunctionsPastTheLimits) {
  const auto calls = [](int levels, std::string_view body) {
    std::string text = R"(<ir_version: 10, opset_import: ["": 18, "f": 1]> g (float x) => (float y) { y = f.F0(x) })";
    for (int level = 0; level < levels; ++level) {
      text +=
          fmt::format(R"( <domain: "f"> F{} (a) => (c) {{ {} }})", level, fmt::format(fmt::runtime(body), level + 1));
    }
    return encode_text(text);
  };
  EXPECT_TRUE(is_refused(calls(1, "c = f.F0(a)"), "calls itself"));
  EXPECT_TRUE(is_refused(calls(60, "b = f.F{0}(a) c = f.F{0}(b)"), "more than 5,000,000 nodes"));
  EXPECT_TRUE(is_refused(calls(limits::nesting + 1, "c = f.F{0}(a)"), "nested more than"));
  EXPECT_EQ(decode_model(calls(limits::nesting, "c = f.F{0}(a)")).graph->nodes().size(), 1);
}

TEST_F(BrokenFiles, SubgraphsPastTheLimit) {
  Message node;
  for (int level = 0; level <= limits::nesting; ++level) {
    const Message graph = Message().message(proto::graph::node, node);
    node = Message().message(proto::node::attribute, Message().message(proto::attribute::g, graph));
  }
  EXPECT_TRUE(is_refused(with_graph_field(encoded(without_weight), proto::graph::node, node), "nested more than"));
}

TEST_F(BrokenFiles, NamesCannotSteerTheTerminal) {
  const Message node = Message().bytes(proto::node::input, "\x1b[2J").bytes(proto::node::op, "Relu");
  const std::string model = encoded("g (float x) => (float y) { y = Relu(x) }");
  EXPECT_TRUE(is_refused(with_graph_field(model, proto::graph::node, node), R"('\x1b[2J')"));
}

}  // namespace
}  // namespace onnxfit::test
