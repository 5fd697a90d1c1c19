#include "io/onnx/model_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "io/onnx/names.hpp"
#include "io/onnx/onnx_io.hpp"
#include "io/onnx/records.hpp"
#include "ir/annotations.hpp"
#include "ops/onnx_node.hpp"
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

/// `notes`, and those of all the tensors that the value stands for, its namesake first.
TensorNotes notes_of(const Value& value, TensorNotes notes = {}) {
  for (const bool is_namesake : {true, false}) {
    std::unordered_set<const TensorNotes*> seen;
    for (const auto& other : value.notes) {
      if ((other->name == value.name) == is_namesake && seen.insert(other.get()).second) notes.merge(*other);
    }
  }
  return notes;
}

/// For an attribute that the node no longer has.
void append_to(Metadata& entries, const AttributeNotes& notes, const std::string& owner) {
  Notes{notes.doc}.append_to(entries, owner);
  notes.contents.append_to(entries, notes.doc.empty() ? owner : owner + "/value");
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
    std::vector<const Value*> weights, quantized;
  };

  Message graph_message(const Graph& graph) {
    Frame frame{graph};
    frames_.push_back(&frame);
    const bool is_main = frames_.size() == 1;
    Message ports;
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const Value& input = *graph.inputs()[i];
      ports.message(graph::input, is_main ? port_of(model_.inputs[i], input)
                                          : value_message(names_.of(input), input.fact, notes_of(input)));
      if (quantization_of(&input) != nullptr) frame.quantized.push_back(&input);
    }
    for (const Node& node : graph.nodes()) write_node(node, frame);
    if (is_main) {
      write_model_outputs(frame, ports);
    } else {
      write_subgraph_outputs(frame, ports);
    }
    const Message annotations = quantization_annotations(frame);
    frames_.pop_back();

    Message out = std::move(frame.nodes);
    out.bytes(graph::name, !graph.name.empty() ? graph.name : is_main ? "main" : "body");
    for (const Value* weight : frame.weights) {
      const TensorNotes notes = notes_of(*weight);
      Message tensor = tensor_message(*weight->fact.constant, names_.of(*weight), data_);
      out.message(graph::initializer, write_notes(tensor, notes.stored, tensor_notes));
      if (notes.has_declared())
        frame.declarations.message(graph::value_info, value_message(names_.of(*weight), weight->fact, notes));
    }
    out.encoded(ports.flattened()).encoded(frame.declarations.flattened()).encoded(annotations.flattened());
    if (is_main) out.encoded(model_.graph_passed_on);
    return out;
  }

  Message port_of(const Port& port, const Value& value) const {
    return port_message(port, value.fact, value.is_stored() ? port.notes : notes_of(value, port.notes), model_);
  }

  Message quantization_annotations(Frame& frame) {
    std::ranges::copy_if(frame.weights, std::back_inserter(frame.quantized), quantization_of);
    Message out;
    for (const Value* value : frame.quantized) {
      Message annotation;
      annotation.bytes(annotation::tensor, names_.of(*value));
      for (const QuantizationParameter& parameter : quantization_of(value)->quantization)
        annotation.message(annotation::parameter, entry_message(parameter.key, read(weight_for(parameter))));
      out.message(graph::quantization, annotation);
    }
    return out;
  }

  /// The model's own weight where nodes still read it, else one that is saved for the annotations alone.
  const Value& weight_for(const QuantizationParameter& parameter) {
    if (parameters_.empty()) {
      for (const Value& weight : model_.graph->constants()) parameters_.emplace(weight.name, &weight);
    }
    const Value*& weight = parameters_[parameter.name];
    if (weight == nullptr || *weight->fact.constant != parameter.tensor) {
      Value* unread = unread_.add_constant(parameter.tensor, parameter.name);
      unread->notes = {std::make_shared<const TensorNotes>(TensorNotes{.stored = parameter.notes})};
      weight = unread;
    }
    return *weight;
  }

  void write_model_outputs(Frame& frame, Message& ports) {
    std::unordered_set<std::string_view> written;
    for (size_t i = 0; i < model_.outputs.size(); ++i) {
      const Port& port = model_.outputs[i];
      const Value& value = *frame.graph.outputs()[i];
      if (written.insert(port.name).second && names_.of(value) != port.name) write_identity(value, port.name, frame);
      ports.message(graph::output, port_of(port, value));
    }
  }

  /// Runtimes want each output of a subgraph to be the result of a node of its own.
  void write_subgraph_outputs(Frame& frame, Message& ports) {
    std::unordered_set<const Value*> written;
    for (const Value* value : frame.graph.outputs()) {
      std::string_view name = names_.of(*value);
      const bool is_own =
          value->producer() != nullptr && value->graph() == &frame.graph && written.insert(value).second;
      if (!is_own) {
        name = names_.unique(fmt::format("{}_returned", name));
        write_identity(*value, name, frame);
      }
      ports.message(graph::output, value_message(name, value->fact, is_own ? notes_of(*value) : TensorNotes()));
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
    const auto onnx_node = keeps_spelling ? as_written(node, model_.opset) : export_node(node, model_.opset);
    if (!onnx_node) {
      throw Error(fmt::format("node {} cannot be saved at opset {}: {}", in_quotes(node.label()), model_.opset,
                              printable(onnx_node.error())),
                  "save the model at another opset");
    }
    made_constants_.insert(made_constants_.end(), onnx_node->made_constants.begin(), onnx_node->made_constants.end());

    Message out;
    for (const Value* input : onnx_node->inputs) out.bytes(node::input, input != nullptr ? read(*input) : "");
    for (size_t i = 0; i < onnx_node->output_count; ++i) {
      if (i >= node.outputs().size()) {
        out.bytes(node::output, names_.unique("unused"));
      } else if (is_left_out(*node.output(i))) {
        out.bytes(node::output, "");
      } else {
        out.bytes(node::output, names_.of(*node.output(i)));
        declare(*node.output(i), frame);
      }
    }
    out.bytes(node::name, names_.of(node)).bytes(node::op, onnx_node->op);
    Origin noted = notes_for(node, onnx_node->op);
    const auto take_notes = [&](const std::string& attribute) {
      auto entry = noted.attribute_notes.extract(attribute);
      return entry ? std::move(entry.mapped()) : AttributeNotes();
    };
    for (const Attribute& attribute : onnx_node->attributes)
      out.message(node::attribute, attribute_message(attribute, take_notes(attribute.name)));
    for (const auto& [name, subgraph] : node.subgraphs()) {
      const AttributeNotes notes = take_notes(name);
      Message attribute, body = graph_message(*subgraph);
      attribute.bytes(attribute::name, name).message(attribute::g, write_notes(body, notes.contents, graph_notes));
      if (!notes.doc.empty()) attribute.bytes(attribute::doc, notes.doc);
      out.message(node::attribute, attribute.integer(attribute::kind, static_cast<int64_t>(AttributeKind::g)));
    }
    if (!onnx_node->domain.empty()) out.bytes(node::domain, *domains_.insert(onnx_node->domain).first);
    for (const auto& [name, notes] : noted.attribute_notes) append_to(noted.notes.metadata, notes, name);
    write_notes(out, noted.notes, node_notes);
    if (keeps_devices(node)) out.encoded(node.origin->devices);
    frame.nodes.message(graph::node, out);
  }

  /// The notes of the nodes of the user's file that this one stands for, those of the same operator first. Where one
  /// became many, the first of them has its notes.
  Origin notes_for(const Node& node, std::string_view op) {
    Origin noted;
    const auto take = [&](const Origin* origin, bool is_alike) {
      if (origin == nullptr || (origin->notes.empty() && origin->attribute_notes.empty())) return;
      if ((origin->op == op) != is_alike) return;
      const bool is_untouched = origin == node.origin.get() && node.made_by.empty();
      if (!noted_.insert(origin).second && !is_untouched) return;
      noted.notes.merge(origin->notes, origin->name);
      for (const auto& [name, notes] : origin->attribute_notes) {
        if (!noted.attribute_notes.emplace(name, notes).second)
          append_to(noted.notes.metadata, notes, fmt::format("{}/{}", origin->name, name));
      }
    };
    for (const bool is_alike : {true, false}) {
      take(node.origin.get(), is_alike);
      for (const auto& origin : node.fused) take(origin.get(), is_alike);
    }
    return noted;
  }

  /// A reader cannot infer what an operator that it does not know gives.
  void declare(const Value& value, Frame& frame) {
    const TensorNotes notes = notes_of(value);
    if (!notes.quantization.empty()) frame.quantized.push_back(&value);
    const bool is_wanted = options_.declare_all_shapes || !value.producer()->domain.empty();
    if (!notes.has_declared() && (!is_wanted || value.fact.type == Type::unknown)) return;
    const auto is_own_output = [&](const Use& use) { return use.node == &frame.graph.terminator(); };
    if (notes.has_declared() ? std::ranges::any_of(value.uses(), is_own_output) : value.is_output()) return;
    frame.declarations.message(graph::value_info, value_message(names_.of(value), value.fact, notes));
  }

  const Model& model_;
  SaveOptions options_;
  DataFile* data_;
  SavedNames names_;
  std::vector<Frame*> frames_;
  std::unordered_set<const Value*> saved_weights_;
  std::vector<std::shared_ptr<Value>> made_constants_;
  std::unordered_set<const Origin*> noted_;
  std::unordered_map<std::string_view, const Value*> parameters_;
  Graph unread_;
  std::set<std::string> domains_;
};

}  // namespace

Message model_message(const Model& model, const SaveOptions& options, DataFile* data) {
  return ModelWriter(model, options, data).write();
}

}  // namespace onnxfit::proto
