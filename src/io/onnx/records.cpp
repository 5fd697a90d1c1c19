#include "io/onnx/records.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "io/onnx/limits.hpp"
#include "io/onnx/wire.hpp"
#include "support/text.hpp"

namespace onnxfit::proto {
namespace {

using wire::Field;
using wire::Fields;

void read_graph(std::string_view bytes, int depth, GraphRecord& record);

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

int version_in(int64_t number) {
  return static_cast<int>(std::clamp<int64_t>(number, 0, std::numeric_limits<int>::max()));
}

/// Where a domain is imported twice, the higher version counts.
void read_opset(std::string_view bytes, Opsets& opsets) {
  int& version = opsets[std::string(canonical_domain(wire::bytes_in(bytes, opset::domain)))];
  version = std::max(version, version_in(wire::integer_in(bytes, opset::version)));
}

Names captures_of(const GraphRecord& graph) {
  std::unordered_set<std::string_view> seen{""};
  for (const ValueRecord& input : graph.inputs) seen.insert(input.name);
  for (const auto weight : graph.weights) seen.insert(wire::bytes_in(weight, tensor::name));
  for (const auto weight : graph.sparse_weights) seen.insert(sparse_tensor_name(weight));
  for (const NodeRecord& node : graph.nodes) seen.insert(node.outputs.begin(), node.outputs.end());

  Names captures;
  const auto note = [&](std::string_view name) {
    if (seen.insert(name).second) captures.push_back(name);
  };
  for (const NodeRecord& node : graph.nodes) {
    std::ranges::for_each(node.inputs, note);
    for (const AttributeRecord& attribute : node.attributes) {
      if (attribute.graph) std::ranges::for_each(attribute.graph->captures, note);
    }
  }
  for (const ValueRecord& output : graph.outputs) note(output.name);
  return captures;
}

std::unique_ptr<GraphRecord> read_subgraph(std::string_view bytes, int depth) {
  if (depth > limits::nesting) throw nested_too_deeply();
  auto graph = std::make_unique<GraphRecord>();
  read_graph(bytes, depth, *graph);
  graph->captures = captures_of(*graph);
  return graph;
}

AttributeRecord read_attribute(std::string_view bytes, int depth) {
  AttributeRecord record{.encoded = bytes};
  // The oldest files do not state the kind. It is one less than the number of the field that is set.
  int64_t stated = 0, implied = 0;
  for (const Field& field : Fields(bytes)) {
    if (field.number >= attribute::f && field.number <= attribute::graphs) implied = field.number - 1;
    switch (field.number) {
      case attribute::name: record.name = field.bytes(); break;
      case attribute::reference: record.reference = field.bytes(); break;
      case attribute::kind: stated = field.integer(); break;
      case attribute::g: record.graph = read_subgraph(field.bytes(), depth + 1); break;
      case attribute::graphs:
        if (read_subgraph(field.bytes(), depth + 1)->captures.empty()) break;
        throw Error(fmt::format("attribute {} is a list of graphs that read outer tensors", in_quotes(record.name)),
                    "no ONNX operator has such a list; give each graph an attribute of its own");
      default: break;
    }
  }
  record.kind = static_cast<AttributeKind>(version_in(stated != 0 ? stated : implied));
  if (record.kind != AttributeKind::g) record.graph.reset();
  return record;
}

NodeRecord read_node(std::string_view bytes, int depth) {
  NodeRecord record{.encoded = bytes};
  for (const Field& field : Fields(bytes)) {
    switch (field.number) {
      case node::input: record.inputs.push_back(field.bytes()); break;
      case node::output: record.outputs.push_back(field.bytes()); break;
      case node::name: record.name = field.bytes(); break;
      case node::op: record.op = field.bytes(); break;
      case node::attribute: record.attributes.push_back(read_attribute(field.bytes(), depth)); break;
      case node::domain: record.domain = canonical_domain(field.bytes()); break;
      case node::overload: record.overload = field.bytes(); break;
      case node::doc:
      case node::metadata:
      case node::devices: record.is_annotated = true; break;
      default: break;
    }
  }
  return record;
}

ValueRecord read_value(std::string_view bytes) {
  ValueRecord record{.encoded = bytes};
  for (const Field& field : Fields(bytes)) {
    if (field.number == value_info::name) record.name = field.bytes();
    if (field.number == value_info::type) record.type = field.bytes();
  }
  return record;
}

void read_graph(std::string_view bytes, int depth, GraphRecord& record) {
  for (const Field& field : Fields(bytes)) {
    switch (field.number) {
      case graph::node: record.nodes.push_back(read_node(field.bytes(), depth)); break;
      case graph::name: record.name = field.bytes(); break;
      case graph::initializer: record.weights.push_back(field.bytes()); break;
      case graph::sparse_initializer: record.sparse_weights.push_back(field.bytes()); break;
      case graph::input: record.inputs.push_back(read_value(field.bytes())); break;
      case graph::output: record.outputs.push_back(read_value(field.bytes())); break;
      case graph::value_info: record.declared.push_back(read_value(field.bytes())); break;
      case graph::quantization: record.quantization.push_back(field.bytes()); break;
      case graph::doc:
      case graph::metadata: record.passed_on += field.encoded; break;
      default: break;
    }
  }
}

void read_function(std::string_view bytes, std::map<Callee, FunctionRecord>& functions) {
  FunctionRecord record{.encoded = bytes};
  std::string_view domain, overload;
  for (const Field& field : Fields(bytes)) {
    switch (field.number) {
      case function::name: record.body.name = field.bytes(); break;
      case function::domain: domain = canonical_domain(field.bytes()); break;
      case function::overload: overload = field.bytes(); break;
      case function::input: record.body.inputs.push_back({.name = field.bytes()}); break;
      case function::output: record.body.outputs.push_back({.name = field.bytes()}); break;
      case function::node: record.body.nodes.push_back(read_node(field.bytes(), 1)); break;
      case function::value_info: record.body.declared.push_back(read_value(field.bytes())); break;
      case function::default_attribute: record.defaults.push_back(read_attribute(field.bytes(), 1)); break;
      case function::opset: read_opset(field.bytes(), record.opsets); break;
      default: break;
    }
  }
  const Callee callee{domain, record.body.name, overload};
  functions.insert_or_assign(callee, std::move(record));
}

}  // namespace

std::string_view NodeRecord::label() const {
  if (!name.empty()) return name;
  const auto named = std::ranges::find_if(outputs, [](std::string_view output) { return !output.empty(); });
  return named != outputs.end() ? *named : op;
}

ModelRecord read_model_record(std::string_view bytes) {
  ModelRecord record;
  for (const Field& field : Fields(bytes)) {
    switch (field.number) {
      case model::ir_version: record.ir_version = version_in(field.integer()); break;
      case model::graph: read_graph(field.bytes(), 0, record.graph ? *record.graph : record.graph.emplace()); break;
      case model::opset: read_opset(field.bytes(), record.opsets); break;
      case model::function: read_function(field.bytes(), record.functions); break;
      case model::metadata: record.metadata.push_back(field.bytes()); break;
      case model::training: record.has_training = true; break;
      case model::devices:
      case model::producer_name:
      case model::producer_version:
      case model::domain:
      case model::version:
      case model::doc: record.passed_on += field.encoded; break;
      default: break;
    }
  }
  return record;
}

std::string_view sparse_tensor_name(std::string_view sparse_tensor) {
  return wire::bytes_in(wire::bytes_in(sparse_tensor, sparse::values), tensor::name);
}

Error invalid_model(const std::string& cause) {
  return Error(cause, "export the model again; if a script edited it, run onnx.checker.check_model after each edit");
}

Error nested_too_deeply() {
  return Error(fmt::format("subgraphs and functions are nested more than {} deep", limits::nesting),
               "export the model with less nesting");
}

std::string in_quotes(std::string_view name) {
  constexpr size_t longest = 200;
  return fmt::format("'{}{}'", printable(name.substr(0, longest)), name.size() > longest ? "..." : "");
}

}  // namespace onnxfit::proto
