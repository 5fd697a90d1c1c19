#pragma once

#include <string_view>

#include "io/onnx/wire.hpp"
#include "support/error.hpp"

namespace onnxfit::proto {

/// Says what a file that did not decode as a model seems to be: "is a web page, not a model". `fault` is null if it is
/// protobuf with no graph in it.
Error not_a_model(std::string_view bytes, const wire::Malformed* fault);

bool is_lfs_pointer(std::string_view bytes);

}  // namespace onnxfit::proto
