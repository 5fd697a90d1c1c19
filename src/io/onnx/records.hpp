// The messages of a model file, as views of its bytes. Tensors and types stay encoded until someone needs them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "io/onnx/fields.hpp"
#include "support/error.hpp"

namespace onnxfit::proto {

using Names = std::vector<std::string_view>;
struct GraphRecord;

struct AttributeRecord {
  std::string_view name;
  /// In a function: the name of the call's attribute that this one stands for.
  std::string_view reference;
  AttributeKind kind = AttributeKind::undefined;
  std::string_view encoded;
  std::unique_ptr<GraphRecord> graph;
};

/// The domain, the name and the overload of an operator or a local function.
using Callee = std::tuple<std::string_view, std::string_view, std::string_view>;

struct NodeRecord {
  std::string_view name, op, domain, overload, encoded;
  Names inputs, outputs;
  std::vector<AttributeRecord> attributes;
  /// It has a doc string, metadata or a device configuration.
  bool is_annotated = false;

  Callee callee() const { return {domain, op, overload}; }
  /// Its name or, if it has none, that of its first output.
  std::string_view label() const;
};

struct ValueRecord {
  std::string_view name, type, encoded;
};

/// A graph, or the body of a function.
struct GraphRecord {
  std::string_view name;
  std::vector<NodeRecord> nodes;
  std::vector<ValueRecord> inputs, outputs, declared;
  std::vector<std::string_view> weights, sparse_weights, quantization;
  /// The names that a subgraph reads and does not define.
  Names captures;
  std::string passed_on;
};

/// By domain, with "" for ONNX's own.
using Opsets = std::map<std::string, int>;

struct FunctionRecord {
  GraphRecord body;
  std::vector<AttributeRecord> defaults;
  Opsets opsets;
  std::string_view encoded;
};

struct ModelRecord {
  int ir_version = 0;
  Opsets opsets;
  std::optional<GraphRecord> graph;
  std::map<Callee, FunctionRecord> functions;
  std::vector<std::string_view> metadata;
  bool has_training = false;
  std::string passed_on;
};

/// Throws wire::Malformed, and Error for what is past the limits.
ModelRecord read_model_record(std::string_view bytes);

std::string_view sparse_tensor_name(std::string_view sparse_tensor);

/// The error for a file that breaks ONNX's rules in a way that only its maker can mend.
Error invalid_model(const std::string& cause);
Error nested_too_deeply();
/// A name from the file, fit for a message: 'conv1'.
std::string in_quotes(std::string_view name);

}  // namespace onnxfit::proto
