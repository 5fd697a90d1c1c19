// ONNX Runtime copies the weights inside a model twice, and maps those of a data file. So it is told that the model is
// its own data file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace onnxfit {

/// The file's bytes, with each large weight replaced by its place in that same file. None if that would gain nothing.
std::optional<std::string> with_weights_in_place(const std::filesystem::path& model);

}  // namespace onnxfit
