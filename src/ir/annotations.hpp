// Quantization annotations, device configurations and training information. Unlike notes they say how a model is to
// be run, and they hold only while the tensors and nodes that they name are there.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

/// The notes that hold the value's quantization annotation; null if it has none.
const TensorNotes* quantization_of(const Value* value);

/// The node has a device configuration from the file, and that is still true of it.
bool keeps_devices(const Node& node);

/// What saving the model would write, each in the words of a message: "the quantization annotation of 'x'".
std::set<std::string> annotations_in(const Model& model);

/// Why `results` may not stand for the file that they were made from, with the next step. Empty if they may.
std::string loss_of_annotations(const Model& file, const std::vector<const Model*>& results);

}  // namespace onnxfit
