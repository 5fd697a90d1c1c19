// How a fitted model's inputs and outputs differ from the original's, and the record of that in its metadata.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnxfit/cause.hpp"
#include "pipeline/fit.hpp"

namespace onnxfit {

inline constexpr std::string_view interface_key = "onnxfit.interface";

/// The inputs and outputs of an inferred model, with the facts that inference found.
struct Interface {
  std::vector<Port> inputs, outputs;
};
Interface interface_of(const Model& model);

/// Lists the changes and, if there are any, writes the original's interface into the fitted model's metadata.
std::vector<InterfaceChange> record_interface(const Subject& subject, Fit& fit);

/// JSON, as the metadata and a split's manifest hold it.
std::string encode_interface(const Interface& interface);
/// `file` is named in errors. Throws Error.
Interface decode_interface(const std::string& json, const Path& file);

/// The interface that a model had before it was fitted; its own, if that never changed. Throws Error.
Interface original_interface(const Model& model);

}  // namespace onnxfit
