// For tests: model files that ONNX's text format cannot express.
#pragma once

#include "helpers/testing.hpp"
#include "io/onnx/fields.hpp"
#include "io/onnx/onnx_io.hpp"
#include "io/onnx/value_writer.hpp"
#include "support/error.hpp"

namespace onnxfit::test {

/// Reads a weight `w` that it does not define.
inline constexpr std::string_view without_weight = "g (float[4] x) => (float[4] y) { y = Add(x, w) }";

inline std::string encoded(std::string_view text) { return encode_text(full_text(text)); }

/// Protobuf merges a message that comes twice, so a field can be added to the graph by appending to the file.
inline std::string with_graph_field(const std::string& model, int number, const wire::Message& field) {
  return model + wire::Message().message(proto::model::graph, wire::Message().message(number, field)).flattened();
}

/// The start of a TensorProto named `w`.
inline wire::Message weight(Type type, const Dims& dims) {
  wire::Message tensor;
  for (const int64_t size : dims) tensor.integer(proto::tensor::dims, size);
  return tensor.integer(proto::tensor::type, number_of(type)).bytes(proto::tensor::name, "w");
}

inline std::string with_weight(const wire::Message& tensor) {
  return with_graph_field(encoded(without_weight), proto::graph::initializer, tensor);
}

inline std::string with_external_weight(std::string_view location, std::string_view offset = "0") {
  return with_weight(weight(Type::f32, {4})
                         .message(proto::tensor::external_data, proto::entry_message("location", location))
                         .message(proto::tensor::external_data, proto::entry_message("offset", offset))
                         .integer(proto::tensor::location, proto::stored_outside));
}

inline std::string raw_floats(const std::vector<double>& values) {
  return std::string(as_text(Tensor::from_doubles(Type::f32, {std::ssize(values)}, values).bytes()));
}

}  // namespace onnxfit::test
