#include "io/onnx/user_functions.hpp"

#include <fmt/format.h>

#include "io/onnx/fields.hpp"
#include "io/onnx/onnx_io.hpp"
#include "io/onnx/records.hpp"
#include "io/onnx/wire.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

std::string model_with(std::string_view function) {
  return wire::Message().bytes(proto::model::function, function).flattened();
}

/// None if the bytes are no model.
std::vector<UserFunction> functions_in(std::string_view model, const Path& file) {
  std::vector<UserFunction> functions;
  try {
    for (const auto& [callee, function] : proto::read_model_record(model).functions) {
      const auto& [domain, name, overload] = callee;
      if (name.empty() || function.body.outputs.empty()) continue;
      functions.push_back(
          {fmt::format("{}{}{}", domain, domain.empty() ? "" : ".", name), file, model_with(function.encoded)});
    }
  } catch (const wire::Malformed&) {
    return {};
  }
  return functions;
}

}  // namespace

std::vector<UserFunction> load_functions(const Path& file) {
  const std::string bytes = read_file(file);
  for (const std::string& model : {bytes, model_with(bytes)}) {
    if (auto functions = functions_in(model, file); !functions.empty()) return functions;
  }
  // ONNX's parser reads functions only after a graph, which a text may or may not have.
  std::string complaint = "there is none in it";
  for (const char* graph : {"", "g () => () {} "}) {
    try {
      if (auto functions = functions_in(encode_text(graph + bytes), file); !functions.empty()) return functions;
    } catch (const Error& error) {
      complaint = error.what();
    }
  }
  throw Error(fmt::format("{} gives no ONNX function: {}", file.string(), complaint),
              R"(write one as in  <domain: "acme", opset_import: ["" : 13]> Twice (x) => (y) { y = Add(x, x) })");
}

}  // namespace onnxfit
