#include "onnx_io/model_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "onnx_io/names.hpp"
#include "onnx_io/onnx_io.hpp"
#include "onnx_io/records.hpp"
#include "ops/spelling.hpp"
#include "support/text.hpp"

namespace onnxfit::proto {
namespace {

using wire::Message;

/// Before it, every weight had to be an input too.
constexpr int oldest_written_ir_version = 4;

/// An optional output that the user's file leaves out.
bool is_left_out(const Value& output) {
  const Node& node = *output.producer();
  return output.name.empty() && output.uses().empty() && node.origin != nullptr && node.made_by.empty();
}

class ModelWriter {
 public:
  ModelWriter(const Model& model, const SaveOptions& options, DataFile* data)
      : model_(model), options_(options), data_(data), names_(model) {}

  Message write() {
    Message out;
    const int ir_version = model_.ir_version > 0 ? model_.ir_version : lowest_ir_version(model_);
    out.integer(model::ir_version, std::max(ir_version, oldest_written_ir_version));
    out.encoded(model_.passed_on);
    out.message(model::graph, graph_message(*model_.graph));
    out.message(model::opset, Message().bytes(opset::domain, "").integer(opset::version, model_.opset));
    for (const std::string& domain : domains_) {
      const auto imported = model_.other_opsets.find(domain);
      const int version = imported != model_.other_opsets.end() ? imported->second : 1;
      out.message(model::opset, Message().bytes(opset::domain, domain).integer(opset::version, version));
    }
    for (const auto& [key, text] : model_.metadata) out.message(model::metadata, entry_message(key, text));
    return out;
  }

 private:
  /// A graph that is being written.
  struct Frame {
    const Graph& graph;
    Message nodes, declarations;
    std::vector<const Value*> weights;
  };

  Message graph_message(const Graph& graph) {
    Frame frame{graph};
    frames_.push_back(&frame);
    const bool is_main = frames_.size() == 1;
    Message ports;
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const Value& input = *graph.inputs()[i];
      ports.message(graph::input, is_main ? port_message(model_.inputs[i], input.fact, model_)
                                          : value_message(names_.of(input), input.fact));
    }
    for (const Node& node : graph.nodes()) write_node(node, frame);
    if (is_main) {
      write_model_outputs(frame, ports);
    } else {
      write_subgraph_outputs(frame, ports);
    }
    frames_.pop_back();

    Message out = std::move(frame.nodes);
    out.bytes(graph::name, !graph.name.empty() ? graph.name : is_main ? "main" : "body");
    for (const Value* weight : frame.weights) {
      out.message(graph::initializer, tensor_message(*weight->fact.constant, names_.of(*weight), data_));
    }
    out.encoded(ports.flattened()).encoded(frame.declarations.flattened());
    if (is_main) out.encoded(model_.graph_passed_on);
    return out;
  }

  void write_model_outputs(Frame& frame, Message& ports) {
    std::unordered_set<std::string_view> written;
    for (size_t i = 0; i < model_.outputs.size(); ++i) {
      const Port& port = model_.outputs[i];
      const Value& value = *frame.graph.outputs()[i];
      if (written.insert(port.name).second && names_.of(value) != port.name) write_identity(value, port.name, frame);
      ports.message(graph::output, port_message(port, value.fact, model_));
    }
  }

  /// Runtimes want each output of a subgraph to be the result of a node of its own.
  void write_subgraph_outputs(Frame& frame, Message& ports) {
    std::unordered_set<const Value*> written;
    for (const Value* value : frame.graph.outputs()) {
      std::string_view name = names_.of(*value);
      if (value->producer() == nullptr || value->graph() != &frame.graph || !written.insert(value).second) {
        name = names_.unique(fmt::format("{}_returned", name));
        write_identity(*value, name, frame);
      }
      ports.message(graph::output, value_message(name, value->fact));
    }
  }

  void write_identity(const Value& value, std::string_view output, Frame& frame) {
    Message out;
    out.bytes(node::input, read(value)).bytes(node::output, output);
    out.bytes(node::name, names_.unique("Identity")).bytes(node::op, "Identity");
    frame.nodes.message(graph::node, out);
  }

  /// The name by which a node reads the value. A weight is saved when it is first read: in its own graph if that is
  /// one of those under way, else in the main graph.
  std::string_view read(const Value& value) {
    if (value.is_stored() && saved_weights_.insert(&value).second) {
      const auto home = std::ranges::find(frames_, value.graph(), [](const Frame* frame) { return &frame->graph; });
      Frame* fallback = value.graph() == nullptr ? frames_.back() : frames_.front();
      (home != frames_.end() ? *home : fallback)->weights.push_back(&value);
    }
    return names_.of(value);
  }

  void write_node(const Node& node, Frame& frame) {
    const bool keeps_spelling = options_.as_written && node.origin != nullptr && node.made_by.empty();
    const auto spelling = keeps_spelling ? as_written(node, model_.opset) : spell(node, model_.opset);
    if (!spelling) {
      throw Error(fmt::format("node {} cannot be saved at opset {}: {}", in_quotes(node.label()), model_.opset,
                              printable(spelling.error())),
                  "save the model at another opset");
    }
    made_constants_.insert(made_constants_.end(), spelling->made_constants.begin(), spelling->made_constants.end());

    Message out;
    for (const Value* input : spelling->inputs) out.bytes(node::input, input != nullptr ? read(*input) : "");
    for (size_t i = 0; i < spelling->output_count; ++i) {
      if (i >= node.outputs().size()) {
        out.bytes(node::output, names_.unique("unused"));
      } else if (is_left_out(*node.output(i))) {
        out.bytes(node::output, "");
      } else {
        out.bytes(node::output, names_.of(*node.output(i)));
        declare(*node.output(i), frame);
      }
    }
    out.bytes(node::name, names_.of(node)).bytes(node::op, spelling->op);
    for (const Attribute& attribute : spelling->attributes) out.message(node::attribute, attribute_message(attribute));
    for (const auto& [name, subgraph] : node.subgraphs()) {
      Message attribute;
      attribute.bytes(attribute::name, name).message(attribute::g, graph_message(*subgraph));
      out.message(node::attribute, attribute.integer(attribute::kind, static_cast<int64_t>(AttributeKind::g)));
    }
    if (!spelling->domain.empty()) out.bytes(node::domain, *domains_.insert(spelling->domain).first);
    if (node.origin != nullptr && node.made_by.empty()) {
      if (!node.origin->doc.empty()) out.bytes(node::doc, node.origin->doc);
      for (const auto& [key, text] : node.origin->metadata) out.message(node::metadata, entry_message(key, text));
    }
    frame.nodes.message(graph::node, out);
  }

  /// A reader cannot infer what an operator that it does not know gives.
  void declare(const Value& value, Frame& frame) {
    if (!options_.declare_all_shapes && value.producer()->domain.empty()) return;
    if (value.fact.type == Type::unknown || value.is_output()) return;
    frame.declarations.message(graph::value_info, value_message(names_.of(value), value.fact));
  }

  const Model& model_;
  SaveOptions options_;
  DataFile* data_;
  SavedNames names_;
  std::vector<Frame*> frames_;
  std::unordered_set<const Value*> saved_weights_;
  std::vector<std::shared_ptr<Value>> made_constants_;
  std::set<std::string> domains_;
};

}  // namespace

Message model_message(const Model& model, const SaveOptions& options, DataFile* data) {
  return ModelWriter(model, options, data).write();
}

}  // namespace onnxfit::proto
