#pragma once

#include "ir/model.hpp"
#include "onnx_io/onnx_io.hpp"
#include "onnx_io/value_writer.hpp"

namespace onnxfit::proto {

/// The ModelProto. Large weights go to `data`, if there is one. Throws Error for a node with no spelling in the opset.
wire::Message model_message(const Model& model, const SaveOptions& options, DataFile* data);

}  // namespace onnxfit::proto
