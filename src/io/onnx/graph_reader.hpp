#pragma once

#include "io/onnx/records.hpp"
#include "io/onnx/tensor_reader.hpp"
#include "ir/model.hpp"

namespace onnxfit::proto {

/// Fills in the graph, the ports and the traits of `model`, whose opsets are set: resolves names, sorts nodes and
/// inlines local functions. Throws Error and wire::Malformed.
void read_main_graph(const ModelRecord& record, TensorReader& tensors, Model& model);

/// Throws Error if a function calls itself, or if inlining would pass the limits. Takes time linear in the file.
void check_expansion(const ModelRecord& record);
Error too_many_nodes();

}  // namespace onnxfit::proto
