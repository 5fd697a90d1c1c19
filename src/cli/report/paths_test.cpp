#include "cli/report/paths.hpp"

#include "helpers/testing.hpp"

namespace onnxfit {
namespace {

TEST(Paths, LoseTheirFolders) {
  EXPECT_EQ(without_folders("cc --onnx=/home/ann/nets/a.onnx -o/home/ann/b"), "cc --onnx=a.onnx -ob");
  EXPECT_EQ(without_folders("failed at /vendor_src/core/graph.cc:12"), "failed at graph.cc:12");
  EXPECT_EQ(without_folders(R"(File "C:\Users\ann\net.py", line 3)"), R"(File "net.py", line 3)");

  const TemporaryFolder folder;
  create_directory(folder / "my nets");
  EXPECT_EQ(without_folders("wrote " + (folder / "my nets/a b").string()), "wrote a b");
}

TEST(Paths, AreNotTheNamesOfNodes) {
  for (const char* text : {"at /decoder/layers.0/Add", "examples/net.onnx", "1/2", "https://onnx.ai/x", "/"})
    EXPECT_EQ(without_folders(text), text);
}

}  // namespace
}  // namespace onnxfit
