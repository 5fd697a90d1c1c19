#pragma once

#include "io/onnx/records.hpp"
#include "io/onnx/tensor_reader.hpp"
#include "ir/attributes.hpp"
#include "ir/origin.hpp"

namespace onnxfit::proto {

/// Any attribute but a subgraph. `name` is the one that it is to go by, which differs inside a function.
AttributeValue read_attribute_value(const AttributeRecord& record, std::string_view name, TensorReader& tensors);

/// What a Constant node gives, from its one attribute.
Tensor read_constant(const AttributeRecord& record, std::string_view node, TensorReader& tensors);

Metadata read_metadata(const std::vector<std::string_view>& entries);

}  // namespace onnxfit::proto
