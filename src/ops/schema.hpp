// ONNX's own operator definitions, as constant tables. The build reads them out of libonnx (schema_generator.cpp), so
// that no run of onnxfit has to wait for that library to start.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attributes.hpp"
#include "ir/fact.hpp"

namespace onnxfit {

enum class Arity : uint8_t { single, optional, variadic };

/// An input or output of an operator.
struct Parameter {
  std::string_view name;
  Arity arity;
  /// "T". Parameters with the same variable have the same type.
  std::string_view type_variable;
  /// The element types allowed in a tensor, a sequence and an optional: one bit for each Type.
  uint32_t tensors, sequences, optionals;

  /// An unknown type is allowed.
  bool allows(Type type, Container container = Container::tensor) const;
};

enum class AttributeKind : uint8_t { integer, real, string, integers, reals, strings, tensor, graph, other };

struct AttributeSchema {
  std::string_view name;
  AttributeKind kind;
  bool required;
  bool has_default;
  // The default, by kind. A list is held as text, with commas between.
  int64_t integer;
  float real;
  std::string_view text;

  std::optional<AttributeValue> default_value() const;
  bool is_default(const AttributeValue& value) const;
  /// Whether the value is of this kind.
  bool accepts(const AttributeValue& value) const;
};

/// One version of an operator of the default domain.
struct Schema {
  std::string_view op;
  int since;
  /// From this opset on the operator is withdrawn.
  bool deprecated;
  bool has_function_body;
  int fewest_inputs, fewest_outputs;
  std::span<const Parameter> inputs, outputs;
  /// Sorted by name.
  std::span<const AttributeSchema> attributes;

  /// Null past the end, unless the last one is variadic.
  const Parameter* input(size_t position) const;
  const Parameter* output(size_t position) const;
  std::optional<size_t> input_named(std::string_view name) const;
  const AttributeSchema* attribute(std::string_view name) const;
};

/// Sorted by operator, then by version.
std::span<const Schema> all_schemas();
/// Oldest first. Empty if ONNX has no such operator.
std::span<const Schema> versions_of(std::string_view op);
/// The version in force in that opset, deprecated or not. Null if the operator came later, or never.
const Schema* schema_at(std::string_view op, int opset);
/// The version that the internal form follows.
const Schema* newest_schema(std::string_view op);
/// Each once, sorted.
std::vector<std::string> operator_names();

}  // namespace onnxfit
