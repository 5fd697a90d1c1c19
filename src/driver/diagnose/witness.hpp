// A constraint's witness is ONNX text. To keep weights out of it, an input whose name starts with "stored" stands for
// a constant of arbitrary values.
#pragma once

#include <string>
#include <string_view>

#include "ir/model.hpp"

namespace onnxfit {

inline constexpr std::string_view stored_prefix = "stored";

/// The file that a witness with its header stands for. Throws Error.
std::string encode_witness(std::string_view text);

/// With none of the model's names or weights. Throws Error.
std::string witness_text(const Model& model);

/// The line that starts a model's text.
std::string text_header(int opset);

}  // namespace onnxfit
