#pragma once

#include "io/onnx/onnx_io.hpp"
#include "io/onnx/value_writer.hpp"
#include "ir/model.hpp"

namespace onnxfit::proto {

/// The ModelProto. Large weights go to `data`, if there is one. Throws Error for a node with no spelling in the opset.
wire::Message model_message(const Model& model, const SaveOptions& options, DataFile* data);

}  // namespace onnxfit::proto
