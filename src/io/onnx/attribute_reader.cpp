#include "io/onnx/attribute_reader.hpp"

#include <fmt/format.h>

#include <cstring>

#include "io/onnx/wire.hpp"

namespace onnxfit::proto {
namespace {

using wire::Field;
using wire::Fields;

template <class T>
std::vector<T> list_in(std::string_view encoded, int number) {
  std::vector<T> values;
  for (const Field& field : Fields(encoded)) {
    if (field.number != number) continue;
    if constexpr (std::is_same_v<T, std::string>) {
      values.emplace_back(field.bytes());
    } else {
      field.append_to(values);
    }
  }
  return values;
}

float float_in(std::string_view encoded) {
  const auto values = list_in<float>(encoded, attribute::f);
  return values.empty() ? 0 : values.back();
}

EncodedAttribute renamed(std::string_view encoded, std::string_view name) {
  wire::Message message;
  message.bytes(attribute::name, name);
  for (const Field& field : Fields(encoded)) {
    if (field.number != attribute::name && field.number != attribute::doc) message.encoded(field.encoded);
  }
  return {message.flattened()};
}

Tensor float_tensor(Dims dims, const std::vector<float>& values) {
  const Bytes bytes = std::as_bytes(std::span(values));
  return {Type::f32, std::move(dims), std::vector(bytes.begin(), bytes.end())};
}

}  // namespace

AttributeValue read_attribute_value(const AttributeRecord& record, std::string_view name, TensorReader& tensors) {
  const std::string_view encoded = record.encoded;
  switch (record.kind) {
    case AttributeKind::i: return wire::integer_in(encoded, attribute::i);
    case AttributeKind::f: return float_in(encoded);
    case AttributeKind::s: return std::string(wire::bytes_in(encoded, attribute::s));
    case AttributeKind::t: return tensors.dense(wire::bytes_in(encoded, attribute::t), name);
    case AttributeKind::ints: return list_in<int64_t>(encoded, attribute::ints);
    case AttributeKind::floats: return list_in<float>(encoded, attribute::floats);
    case AttributeKind::strings: return list_in<std::string>(encoded, attribute::strings);
    default: return renamed(encoded, name);
  }
}

Tensor read_constant(const AttributeRecord& record, std::string_view node, TensorReader& tensors) {
  const std::string_view encoded = record.encoded;
  switch (record.kind) {
    case AttributeKind::t: return tensors.dense(wire::bytes_in(encoded, attribute::t), node);
    case AttributeKind::sparse_tensor: return tensors.sparse(wire::bytes_in(encoded, attribute::sparse_tensor), node);
    case AttributeKind::i: return Tensor::from_ints(Type::i64, {}, {wire::integer_in(encoded, attribute::i)});
    case AttributeKind::f: return float_tensor({}, {float_in(encoded)});
    case AttributeKind::s: return Tensor::from_strings({}, {std::string(wire::bytes_in(encoded, attribute::s))});
    case AttributeKind::ints: return Tensor::list(list_in<int64_t>(encoded, attribute::ints));
    case AttributeKind::floats: {
      const auto values = list_in<float>(encoded, attribute::floats);
      return float_tensor({std::ssize(values)}, values);
    }
    case AttributeKind::strings: {
      const auto values = list_in<std::string>(encoded, attribute::strings);
      return Tensor::from_strings({std::ssize(values)}, values);
    }
    default: throw invalid_model(fmt::format("Constant {} has no value", in_quotes(node)));
  }
}

Metadata read_metadata(const std::vector<std::string_view>& entries) {
  Metadata metadata;
  metadata.reserve(entries.size());
  for (const auto encoded : entries) {
    metadata.emplace_back(wire::bytes_in(encoded, entry::key), wire::bytes_in(encoded, entry::value));
  }
  return metadata;
}

}  // namespace onnxfit::proto
