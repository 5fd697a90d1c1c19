// Ways to run a model that is newer than ONNX Runtime. None uses a rule, so the checker stays independent of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

/// The encoded model with the newest opset and IR version that ONNX Runtime reads, and every other byte as it was.
/// None if it has those already, or if one of its operators changed since.
std::optional<std::string> restamped(const Model& model, Bytes encoded);

/// Replaces each node that `opset` cannot express by ONNX's definition of it. False if one has none.
bool express_in(Model& model, int opset);

}  // namespace onnxfit
