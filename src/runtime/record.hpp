// An Interface as JSON, which a fitted model keeps in its metadata and a split in its manifest.
#pragma once

#include <string>

#include "runtime/interface.hpp"

namespace onnxfit {

inline constexpr std::string_view record_key = "onnxfit.interface";

std::string encode_record(const Interface& interface);
/// `file` is named in errors. Which outputs are padded is not part of it. Throws Error.
Interface decode_record(const std::string& json, const Path& file);

/// The interface that a model had before it was fitted; its own, if that never changed. Throws Error.
Interface recorded_interface(const Model& model);

}  // namespace onnxfit
