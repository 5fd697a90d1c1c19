#include "io/onnx/foreign_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "io/onnx/fields.hpp"
#include "support/text.hpp"

namespace onnxfit::proto {
namespace {

using namespace std::string_view_literals;

/// A file is `what` if it has `magic` at `offset` and `mentions` somewhere near its start.
struct Signature {
  size_t offset;
  std::string_view magic, mentions, what, next_step;
};

constexpr auto from_pytorch = "load it in PyTorch and export it with torch.onnx.export"sv;
constexpr auto from_tensorflow = "convert it with tf2onnx"sv;
constexpr auto use_the_source = "pass the .onnx file that it was made from"sv;
constexpr auto unpack = "unpack it, and pass the .onnx file inside"sv;
constexpr auto pass_a_model = "pass the .onnx file instead"sv;
constexpr auto export_it = "build the model in its framework and export it to ONNX"sv;

constexpr Signature binary_signatures[] = {
    {0, "PK\x03\x04", "data.pkl", "a PyTorch checkpoint", from_pytorch},
    {0, "PK\x03\x04", "/code/", "a TorchScript archive", from_pytorch},
    {0, "PK\x03\x04", "keras_version", "a Keras model", from_tensorflow},
    {0, "PK\x03\x04", ".npy", "a NumPy archive", "pass the .onnx file as the model, and sample data with --inputs"},
    {0, "PK\x03\x04", "", "a zip archive", unpack},
    {0, "\x1f\x8b", "", "a gzip archive", unpack},
    {0, "\xfd\x37zXZ", "", "an xz archive", unpack},
    {0, "\x28\xb5\x2f\xfd", "", "a zstd archive", unpack},
    {0, "BZh", "", "a bzip2 archive", unpack},
    {0, "7z\xbc\xaf", "", "a 7-Zip archive", unpack},
    {257, "ustar", "", "a tar archive", unpack},
    {0, "\x80\x02", "", "a Python pickle, such as a PyTorch checkpoint", from_pytorch},
    {0, "\x80\x04\x95", "", "a Python pickle", export_it},
    {0, "\x80\x05\x95", "", "a Python pickle", export_it},
    {0, "\x89HDF", "", "an HDF5 file, such as a Keras model", from_tensorflow},
    {4, "TFL3", "", "a TensorFlow Lite model", from_tensorflow},
    {4, "ORTM", "", "a model in ONNX Runtime's own .ort format", use_the_source},
    {4, "ET12", "", "an ExecuTorch program", from_pytorch},
    {0, "GGUF", "", "a GGUF file", export_it},
    {8, "{\"", "\"data_offsets\"", "a safetensors file, which has weights but no graph", export_it},
    {0, "\x93NUMPY", "", "a NumPy array", pass_a_model},
    {0, "\x89PNG", "", "a PNG image", pass_a_model},
    {0, "\xff\xd8\xff", "", "a JPEG image", pass_a_model},
    {0, "%PDF", "", "a PDF document", pass_a_model},
    {0, "\x7f\x45LF", "", "a program or a shared library", pass_a_model},
    {0, "\x0a", "Placeholder", "a TensorFlow graph", from_tensorflow},
    {0, "\x08\x01\x12", "StatefulPartitionedCall", "a TensorFlow SavedModel", from_tensorflow},
    {0, "\x0a", "Convolution", "a Caffe model", export_it},
    {0, "\x0a", "feed", "a PaddlePaddle model", "convert it with paddle2onnx"},
    {0, "\x08", "com.github.apple.coremltools", "a Core ML model", export_it},
};

constexpr auto download_it = "download it again by its raw link (on a model hub, /resolve/ in place of /blob/)"sv;
constexpr auto save_binary = "load it with onnx.load or onnx.parser.parse_model, and save it with onnx.save"sv;

/// Matched in lower case, after leading space.
constexpr Signature text_signatures[] = {
    {0, "<!doctype html", "", "a web page", download_it},
    {0, "<", "<html", "a web page", download_it},
    {0, "<", "<layers>", "a network in a compiler's own XML format", use_the_source},
    {0, "<", "<error>", "a server's error message", download_it},
    {0, "<", "ir_version", "a model in ONNX's text format", save_binary},
    {0, "ir_version", "", "a model in protobuf's text format", save_binary},
    {0, "{", "\"ir_version\"", "a model as JSON", save_binary},
    {0, "{", "", "a JSON file", pass_a_model},
    {0, "", "/annex/objects/", "a git-annex pointer", "run `git annex get` on it"},
    {0, "", "", "a text file", pass_a_model},
};

Error seems(std::string_view what, std::string_view next_step) {
  return Error(fmt::format("seems to be {}, not an ONNX model", what), std::string(next_step));
}

std::optional<Error> recognise(std::string_view head, std::span<const Signature> signatures) {
  for (const auto& [offset, magic, mentions, what, next_step] : signatures) {
    if (offset <= head.size() && head.substr(offset).starts_with(magic) && head.contains(mentions)) {
      return seems(what, next_step);
    }
  }
  return std::nullopt;
}

bool is_text(std::string_view head) {
  return std::ranges::all_of(head, [](uint8_t c) { return c >= ' ' || c == '\n' || c == '\r' || c == '\t'; });
}

/// Every writer puts the IR version first, and then another field of a model.
bool starts_like_a_model(std::string_view head) {
  if (head.size() < 2 || head[0] != model::ir_version << 3 || head[1] < 1 || head[1] > 32) return false;
  return head.size() == 2 || "\x12\x1a\x22\x28\x32\x3a\x42"sv.contains(head[2]);
}

/// Whether it is the file that ends too soon, rather than a message inside it.
bool ends_early(std::string_view bytes) {
  try {
    wire::integer_in(bytes, model::ir_version);
    return false;
  } catch (const wire::Malformed& fault) {
    return fault.missing > 0;
  }
}

}  // namespace

bool is_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

Error not_a_model(std::string_view bytes, const wire::Malformed* fault) {
  const std::string again = "copy, download or export it again";
  if (bytes.empty()) return Error("is empty", again);
  if (is_lfs_pointer(bytes)) return Error("is a Git LFS pointer, not the model itself", "run `git lfs pull`");

  constexpr size_t head_size = 1 << 16;
  std::string_view head = bytes.substr(0, head_size);
  if (auto known = recognise(head, binary_signatures)) return *known;
  if (is_text(head)) {
    if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
    return *recognise(lowercase(trimmed(head)), text_signatures);
  }
  if (!starts_like_a_model(head)) {
    if (head.find_first_not_of('\0') == std::string_view::npos) return Error("starts with nothing but zeros", again);
    return Error("is not an ONNX model", "if it holds a model's weights, pass the .onnx file beside it");
  }
  if (fault == nullptr) return Error("has no graph, so it is cut short or is not an ONNX model", again);
  if (fault->missing > 0 && ends_early(bytes)) {
    return Error(fmt::format("is cut short: it ends after {}, and at least {} more should follow",
                             byte_size(bytes.size()), byte_size(fault->missing)),
                 again);
  }
  return Error(fmt::format("is damaged at byte {}", fault->at - bytes.data()), again + ", as a binary file");
}

}  // namespace onnxfit::proto
