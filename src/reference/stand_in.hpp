// Ways to run a model that ONNX Runtime does not know or gets wrong. None uses a rule, so the checker stays
// independent.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reference/reference.hpp"

namespace onnxfit {

/// The encoded model with the newest opset and IR version that ONNX Runtime reads, and every other byte as it was.
/// None if it has those already, or if one of its operators changed since.
std::optional<std::string> restamped(const Model& model, Bytes encoded);

/// Whether the model has a node that ONNX Runtime 1.24 runs, but not as ONNX defines it.
bool meets_faulty_kernel(const Model& model);
/// Replaces those nodes by their definitions. The model must be inferred.
void avoid_faulty_kernels(Model& model);

/// The very file that `loaded` was read from, unless that has such a node. Throws ReferenceError.
Session session_of_file(const Model& loaded);

/// Replaces each node that `opset` cannot express by ONNX's definition of it. False if one has none.
bool express_in(Model& model, int opset);

}  // namespace onnxfit
