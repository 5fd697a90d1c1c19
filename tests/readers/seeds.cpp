// fuzz_seeds REPOSITORY CORPUS writes inputs for each fuzzer to start from. The models are those that the tests have
// as text, which between them use nearly every operator.
#include <fmt/format.h>

#include "io/arrays/npy.hpp"
#include "io/arrays/npz.hpp"
#include "io/onnx/onnx_io.hpp"
#include "support/error.hpp"

namespace {

using namespace onnxfit;
namespace fs = std::filesystem;

void add_seed(const Path& folder, std::string_view bytes) {
  fs::create_directories(folder);
  write_file(folder / fmt::format("seed-{:x}", std::hash<std::string_view>()(bytes)), bytes);
}

/// From "g (" to the brace that closes the body; empty if there is none.
std::string_view graph_at(std::string_view text) {
  int braces = 0, angles = 0;
  for (size_t i = text.find("=>") + 2; i < text.size(); ++i) {
    angles += text[i] == '<' ? 1 : text[i] == '>' && text[i - 1] != '=' ? -1 : 0;
    braces += text[i] == '{' ? 1 : text[i] == '}' ? -1 : 0;
    if (text[i] == '}' && braces == 0 && angles == 0) return text.substr(0, i + 1);
  }
  return {};
}

void add_models_of(std::string_view source, const Path& folder) {
  for (size_t start = source.find("g ("); start != std::string_view::npos; start = source.find("g (", start + 1)) {
    for (const int opset : {11, 23}) {
      const auto text =
          fmt::format(R"(<ir_version: 10, opset_import: ["": {}]> {})", opset, graph_at(source.substr(start)));
      try {
        add_seed(folder, encode_text(text));
      } catch (const Error&) {
        break;  // a template for a property test
      }
    }
  }
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return 2;
  const Path repository = words[1], corpus = words[2];
  for (const auto& file : fs::recursive_directory_iterator(repository / "src")) {
    if (file.path().string().ends_with("_test.cpp")) add_models_of(read_file(file), corpus / "model");
  }
  for (const auto& file : fs::recursive_directory_iterator(repository / "targets")) {
    if (file.path().extension() != ".toml") continue;
    const std::string text = read_file(file);
    add_seed(corpus / "target", text.substr(0, text.rfind("\n[", 4000)));
  }
  const Tensor array = Tensor::from_ints(Type::i32, {2, 2}, {1, 2, 3, 4});
  add_seed(corpus / "npz", *encode_npy(array));
  save_npz({{"x", array}, {"y", array.cast(Type::f16)}}, corpus / "npz" / "seed.npz");
  for (const char* text : {"x:1,3", "x:0:2", "1x3", "z:[N, -1, ?]", "y=true", "x:0=4,5", "z:-1..2.5e3", "1.5KB"}) {
    add_seed(corpus / "arguments", text);
  }
  return 0;
}
