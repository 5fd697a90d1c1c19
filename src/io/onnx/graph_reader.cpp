#include "io/onnx/graph_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "io/onnx/attribute_reader.hpp"
#include "io/onnx/limits.hpp"
#include "io/onnx/notes_io.hpp"
#include "io/onnx/type_reader.hpp"
#include "io/onnx/wire.hpp"
#include "ir/annotations.hpp"
#include "ops/onnx_node.hpp"
#include "ops/schema.hpp"
#include "support/text.hpp"

namespace onnxfit::proto {
namespace {

struct Scope;

/// An attribute, with the scope in which the names of its subgraph are looked up.
struct BoundAttribute {
  const AttributeRecord* record = nullptr;
  const Scope* scope = nullptr;
};

/// One call of a local function, or the main graph.
struct Call {
  int opset = 0;
  const NodeRecord* node = nullptr;
  /// Goes before the names of its nodes and tensors.
  std::string prefix;
  std::map<std::string_view, BoundAttribute> attributes;
};

struct Definition {
  /// Null for an optional input that a call leaves out, and until the producer has been read.
  Value* value = nullptr;
  /// The index of the producer while it has not been read.
  std::optional<size_t> pending;
};

/// The names of one graph or function body.
struct Scope {
  const GraphRecord& record;
  Graph& graph;
  const Call& call;
  const Scope* outer = nullptr;
  std::unordered_map<std::string_view, Definition> names;
  /// Encoded types, indexed when first needed.
  std::optional<std::unordered_map<std::string_view, std::string_view>> declared;

  void define(std::string_view name, Definition definition) {
    if (!names.emplace(name, definition).second) {
      throw invalid_model(fmt::format("tensor {} is defined twice", in_quotes(name)));
    }
  }

  const Definition* definition_of(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      const auto found = scope->names.find(name);
      if (found != scope->names.end() && !found->second.pending) return &found->second;
    }
    return nullptr;
  }

  /// Null if nothing defines it.
  Value* look_up(std::string_view name) const {
    const Definition* definition = definition_of(name);
    return definition != nullptr ? definition->value : nullptr;
  }

  /// `reader` is null for the graph's own outputs.
  Value* find(std::string_view name, const NodeRecord* reader) const {
    if (const Definition* definition = definition_of(name)) return definition->value;
    if (reader == nullptr) throw invalid_model(fmt::format("nothing defines the output {}", in_quotes(name)));
    throw invalid_model(
        fmt::format("node {} reads {}, which nothing defines", in_quotes(reader->label()), in_quotes(name)));
  }

  std::vector<Value*> inputs_of(const NodeRecord& node) const {
    std::vector<Value*> inputs;
    inputs.reserve(node.inputs.size());
    for (const auto name : node.inputs) inputs.push_back(name.empty() ? nullptr : find(name, &node));
    return inputs;
  }

  /// Empty for a reference to an attribute that the call does not have.
  BoundAttribute bind(const AttributeRecord& attribute) const {
    if (attribute.reference.empty()) return {&attribute, this};
    const auto found = call.attributes.find(attribute.reference);
    return found == call.attributes.end() ? BoundAttribute{} : found->second;
  }

  std::string_view declared_type(std::string_view name) {
    if (!declared) {
      declared.emplace();
      for (const auto* values : {&record.outputs, &record.declared}) {
        for (const ValueRecord& value : *values) {
          if (!value.type.empty()) declared->emplace(value.name, value.type);
        }
      }
    }
    const auto found = declared->find(name);
    return found == declared->end() ? std::string_view() : found->second;
  }

  std::string qualified(std::string_view name) const {
    return call.prefix.empty() || name.empty() ? std::string(name) : call.prefix + std::string(name);
  }

  /// The indices of the nodes that must be read before this one.
  std::vector<size_t> awaited_by(const NodeRecord& node) const {
    std::vector<size_t> awaited;
    const auto note = [&](std::string_view name) {
      const auto found = names.find(name);
      if (found != names.end() && found->second.pending) awaited.push_back(*found->second.pending);
    };
    std::ranges::for_each(node.inputs, note);
    for (const AttributeRecord& attribute : node.attributes) {
      if (attribute.graph) std::ranges::for_each(attribute.graph->captures, note);
    }
    return awaited;
  }
};

Port port_of(const ValueRecord& record, Fact declared) {
  Port port{.name = std::string(record.name), .declared = std::move(declared)};
  if (port.declared.container != Container::tensor) port.encoded_type = record.type;
  port.notes = read_declared_notes(record.encoded);
  return port;
}

void attach(TensorNotes notes, Value& value) {
  if (!notes.has_declared() && notes.stored.empty() && notes.quantization.empty()) return;
  value.notes.push_back(std::make_shared<const TensorNotes>(std::move(notes)));
}

void read_devices(const NodeRecord& record, Origin& origin) {
  for (const wire::Field& field : wire::Fields(record.encoded)) {
    if (field.number != node::devices) continue;
    origin.devices += field.encoded;
    for (const wire::Field& part : wire::Fields(field.bytes())) {
      if (part.number == node_devices::sharding)
        origin.sharded_tensors.emplace_back(wire::bytes_in(part.bytes(), sharding::tensor));
    }
  }
}

class GraphReader {
 public:
  GraphReader(const ModelRecord& record, TensorReader& tensors, Model& model)
      : record_(record), tensors_(tensors), model_(model) {}

  void read_main() {
    const GraphRecord& graph = *record_.graph;
    const Call call{.opset = model_.opset};
    Scope scope{graph, *model_.graph, call};
    const auto inputs = read_weights(scope);
    for (const ValueRecord* input : inputs) types_.reserve_names(input->type);
    for (const ValueRecord* input : inputs) {
      Port port = port_of(*input, types_.input(input->type, input->name));
      if (port.declared.container == Container::tensor && port.declared.type == Type::unknown) {
        throw invalid_model(fmt::format("input {} has no element type", in_quotes(input->name)));
      }
      scope.define(input->name, {scope.graph.add_input(port.name, port.declared)});
      model_.inputs.push_back(std::move(port));
    }
    read_nodes(scope);
    read_outputs(scope);
    read_tensor_notes(scope);
    for (const ValueRecord& output : graph.outputs)
      model_.outputs.push_back(port_of(output, types_.output(output.type)));
    note_node_names(graph);
    if (has_annotations_) model_.traits.annotations.merge(annotations_in(model_));
  }

 private:
  void read_subgraph(const BoundAttribute& attribute, Graph& graph) {
    Scope scope{*attribute.record->graph, graph, attribute.scope->call, attribute.scope};
    for (const ValueRecord* input : read_weights(scope)) {
      scope.define(input->name, {graph.add_input(scope.qualified(input->name), types_.inner(input->type))});
    }
    read_nodes(scope);
    read_outputs(scope);
    read_tensor_notes(scope);
  }

  void read_tensor_notes(const Scope& scope) {
    const GraphRecord& graph = scope.record;
    const bool is_main = &graph == &*record_.graph;
    for (const auto* records : {&graph.inputs, &graph.outputs, &graph.declared}) {
      for (const ValueRecord& record : *records) {
        Value* value = scope.look_up(record.name);
        if (value == nullptr) continue;
        const bool is_port = is_main && (records == &graph.outputs || (records == &graph.inputs && value->is_input()));
        if (!is_port) attach(read_declared_notes(record.encoded), *value);
      }
    }
    for (const auto encoded : graph.quantization) read_quantization(encoded, scope);
  }

  void read_quantization(std::string_view encoded, const Scope& scope) {
    has_annotations_ = true;
    TensorNotes notes{.name = std::string(wire::bytes_in(encoded, annotation::tensor))};
    Value* annotated = scope.look_up(notes.name);
    for (const wire::Field& field : wire::Fields(encoded)) {
      if (field.number != annotation::parameter) continue;
      const auto key = wire::bytes_in(field.bytes(), entry::key), name = wire::bytes_in(field.bytes(), entry::value);
      const Value* parameter = scope.look_up(name);
      if (annotated == nullptr || quantization_of(annotated) != nullptr || parameter == nullptr ||
          !parameter->is_stored()) {
        model_.traits.annotations.insert(fmt::format("the {} of {}", printable(key), in_quotes(notes.name)));
        return;
      }
      notes.quantization.push_back({std::string(key), std::string(name), *parameter->fact.constant,
                                    parameter->notes.empty() ? Notes() : parameter->notes.front()->stored});
    }
    if (annotated != nullptr) attach(std::move(notes), *annotated);
  }

  /// Returns the true inputs: old files list their weights as inputs too.
  std::vector<const ValueRecord*> read_weights(Scope& scope) {
    const GraphRecord& graph = scope.record;
    scope.graph.name = graph.name;
    scope.names.reserve(graph.nodes.size() + graph.weights.size() + graph.inputs.size());
    const auto store = [&](std::string_view name, Tensor weight, std::string_view encoded) {
      Value* stored = scope.graph.add_constant(std::move(weight), scope.qualified(name));
      attach({.name = stored->name, .stored = read_notes(encoded, tensor_notes)}, *stored);
      scope.define(name, {stored});
    };
    for (const auto encoded : graph.weights) {
      const auto name = wire::bytes_in(encoded, tensor::name);
      store(name, tensors_.dense(encoded, name), encoded);
    }
    for (const auto encoded : graph.sparse_weights) {
      const auto name = sparse_tensor_name(encoded);
      store(name, tensors_.sparse(encoded, name), wire::bytes_in(encoded, sparse::values));
    }
    std::vector<const ValueRecord*> inputs;
    for (const ValueRecord& input : graph.inputs) {
      if (input.name.empty()) throw invalid_model("an input has no name");
      if (!scope.names.contains(input.name)) inputs.push_back(&input);
    }
    return inputs;
  }

  static void read_outputs(const Scope& scope) {
    for (const ValueRecord& output : scope.record.outputs) scope.graph.add_output(required(scope, output.name));
  }

  static Value* required(const Scope& scope, std::string_view output) {
    if (Value* value = scope.find(output, nullptr)) return value;
    throw invalid_model(fmt::format("the output {} is an input that the call leaves out", in_quotes(output)));
  }

  /// In the file's order, except that a node waits for those that it reads.
  void read_nodes(Scope& scope) {
    const auto& nodes = scope.record.nodes;
    if (++depth_ > limits::nesting + 1) throw nested_too_deeply();
    nodes_read_ += std::ssize(nodes);
    if (nodes_read_ > limits::nodes) throw too_many_nodes();
    for (size_t index = 0; index < nodes.size(); ++index) {
      for (const auto name : nodes[index].outputs) {
        if (!name.empty()) scope.define(name, {.pending = index});
      }
    }

    enum class State : uint8_t { unseen, waiting, read };
    std::vector<State> states(nodes.size());
    std::vector<size_t> stack;
    for (size_t next = 0; next < nodes.size(); ++next) {
      for (stack.push_back(next); !stack.empty();) {
        const size_t index = stack.back();
        if (states[index] == State::unseen) {
          states[index] = State::waiting;
          for (const size_t awaited : scope.awaited_by(nodes[index])) {
            if (states[awaited] == State::waiting) throw cycle_through(nodes[awaited], nodes[index]);
            model_.traits.has_unsorted_nodes = true;
            stack.push_back(awaited);
          }
          continue;
        }
        if (states[index] == State::waiting) read_node(nodes[index], scope);
        states[index] = State::read;
        stack.pop_back();
      }
    }
    --depth_;
  }

  static Error cycle_through(const NodeRecord& first, const NodeRecord& last) {
    if (&first == &last)
      return invalid_model(fmt::format("it has a cycle: node {} reads itself", in_quotes(last.label())));
    return invalid_model(fmt::format("it has a cycle: nodes {} and {} each need the other's result",
                                     in_quotes(first.label()), in_quotes(last.label())));
  }

  void read_node(const NodeRecord& node, Scope& scope) {
    if (node.op.empty()) throw invalid_model(fmt::format("node {} has no operator", in_quotes(node.label())));
    if (const auto function = record_.functions.find(node.callee()); function != record_.functions.end()) {
      inline_call(node, function->second, scope);
      return;
    }
    ++model_.traits
          .operator_counts[node.domain.empty() ? std::string(node.op) : fmt::format("{}.{}", node.domain, node.op)];
    if (node.op == "Constant" && node.domain.empty()) {
      read_constant_node(node, scope);
    } else {
      read_operator(node, scope);
    }
  }

  void read_constant_node(const NodeRecord& node, Scope& scope) {
    for (const AttributeRecord& attribute : node.attributes) {
      const AttributeRecord* value = scope.bind(attribute).record;
      if (value == nullptr || node.outputs.size() != 1 || !attribute.name.contains("value")) continue;
      const auto name = node.outputs[0];
      if (name.empty()) return;
      Value* stored = scope.graph.add_constant(read_constant(*value, name, tensors_), scope.qualified(name));
      const AttributeNotes inner = read_attribute_notes(value->encoded);
      Notes notes = read_notes(node.encoded, node_notes);
      notes.merge(inner.contents, "tensor");
      notes.merge({inner.doc}, attribute.name);
      attach({.name = stored->name, .stored = std::move(notes)}, *stored);
      scope.names[name] = {stored};
      return;
    }
    throw invalid_model(fmt::format("Constant {} needs one value and one output", in_quotes(node.label())));
  }

  void read_operator(const NodeRecord& record, Scope& scope) {
    Node& node = scope.graph.add("", scope.inputs_of(record), record.outputs.size());
    node.op = record.op;
    node.domain = record.domain;
    node.name = scope.qualified(record.name);
    const auto origin = origin_of(record, scope);
    for (const AttributeRecord& attribute : record.attributes) {
      const BoundAttribute bound = scope.bind(attribute);
      if (bound.record == nullptr) continue;
      if (AttributeNotes notes = read_attribute_notes(bound.record->encoded);
          !notes.doc.empty() || !notes.contents.empty()) {
        origin->attribute_notes.emplace(attribute.name, std::move(notes));
      }
      if (!bound.record->graph) {
        node.attributes.set(attribute.name, read_attribute_value(*bound.record, attribute.name, tensors_));
      } else if (node.subgraph(attribute.name) == nullptr) {
        read_subgraph(bound, node.add_subgraph(std::string(attribute.name)));
      }
    }
    for (size_t position = 0; position < record.outputs.size(); ++position) {
      const auto name = record.outputs[position];
      if (name.empty()) continue;
      Value* output = node.output(position);
      output->name = scope.qualified(name);
      if (needs_declared_facts(node)) output->fact = types_.inner(scope.declared_type(name));
      scope.names[name] = {output};
    }
    node.origin = origin;
    import_node(node, scope.call.opset, *origin);
  }

  std::shared_ptr<Origin> origin_of(const NodeRecord& record, const Scope& scope) {
    auto origin = std::make_shared<Origin>(scope.qualified(record.label()), std::string(record.op));
    // An exporter may note the source line on the call of a function alone.
    const NodeRecord& noted = record.is_annotated || scope.call.node == nullptr ? record : *scope.call.node;
    if (noted.is_annotated) origin->notes = read_notes(noted.encoded, node_notes);
    if (record.is_annotated) read_devices(record, *origin);
    has_annotations_ |= !origin->devices.empty();
    return origin;
  }

  /// Declared shapes are often stale, so they are used only where nothing else says what a node gives.
  static bool needs_declared_facts(const Node& node) {
    return node.domain.empty() ? versions_of(node.op).empty() : node.domain != internal_domain;
  }

  void inline_call(const NodeRecord& node, const FunctionRecord& function, Scope& caller) {
    const GraphRecord& body = function.body;
    if (node.inputs.size() > body.inputs.size() || node.outputs.size() > body.outputs.size()) {
      throw invalid_model(fmt::format("node {} has more inputs or outputs than function {}", in_quotes(node.label()),
                                      in_quotes(node.op)));
    }
    const auto own_opset = function.opsets.find("");
    Call call{own_opset == function.opsets.end() ? caller.call.opset : own_opset->second, &node,
              caller.qualified(node.label()) + '/'};
    Scope scope{body, caller.graph, call};
    for (const AttributeRecord& attribute : function.defaults) call.attributes[attribute.name] = {&attribute, &scope};
    for (const AttributeRecord& attribute : node.attributes) {
      if (const BoundAttribute bound = caller.bind(attribute); bound.record) call.attributes[attribute.name] = bound;
    }
    std::vector<Value*> arguments = caller.inputs_of(node);
    arguments.resize(body.inputs.size());
    for (size_t i = 0; i < arguments.size(); ++i) scope.define(body.inputs[i].name, {arguments[i]});

    read_nodes(scope);
    read_tensor_notes(scope);
    std::shared_ptr<const Origin> noted = node.is_annotated ? origin_of(node, caller) : nullptr;
    if (noted && !noted->devices.empty())
      model_.traits.annotations.insert(fmt::format("the device configuration of the call {}", in_quotes(noted->name)));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const auto name = node.outputs[i];
      if (name.empty()) continue;
      Value* result = required(scope, body.outputs[i].name);
      if (!std::ranges::contains(arguments, result)) result->name = caller.qualified(name);
      if (result->producer() && result->fact.type == Type::unknown && needs_declared_facts(*result->producer())) {
        result->fact = types_.inner(caller.declared_type(name));
      }
      if (Node* heir = result->producer(); noted && heir != nullptr && heir->origin->notes != noted->notes)
        heir->fused.push_back(std::exchange(noted, nullptr));
      caller.names[name] = {result};
    }
  }

  void note_node_names(const GraphRecord& graph) {
    std::unordered_set<std::string_view> seen(graph.nodes.size());
    for (const NodeRecord& node : graph.nodes) {
      if (node.name.empty()) {
        model_.traits.has_unnamed_nodes = true;
      } else if (!seen.insert(node.name).second) {
        model_.traits.has_repeated_node_names = true;
      }
    }
  }

  const ModelRecord& record_;
  TensorReader& tensors_;
  Model& model_;
  TypeReader types_;
  bool has_annotations_ = false;
  int depth_ = 0;
  int64_t nodes_read_ = 0;
};

}  // namespace

void read_main_graph(const ModelRecord& record, TensorReader& tensors, Model& model) {
  GraphReader(record, tensors, model).read_main();
}

}  // namespace onnxfit::proto
