#include <fmt/format.h>

#include <algorithm>

#include "ops/quantized.hpp"
#include "ops/traits.hpp"
#include "target/constraints.hpp"

namespace onnxfit {
namespace {

std::string first_of(const std::vector<std::string>& says, std::string_view op) {
  return says.empty() ? "" : with_operator(says.front(), op);
}

/// A cause of one of the limits outside [[refuses]]. `key` finds the compiler's words.
TargetCause breach(const Constraints& limits, const std::string& key, Code code, const std::string& subject,
                   std::string why) {
  const auto says = limits.says.find(key);
  return {.code = code,
          .id = subject.empty() ? key : key + "/" + subject,
          .why = std::move(why),
          .says = says == limits.says.end() ? "" : first_of(says->second, subject),
          .evidence = limits.evidence};
}

TargetCause cause_of(const Constraint& constraint, const Match& match, const std::string& subject,
                     const std::string& by_default) {
  const std::string stated(match.why.empty() ? std::string_view(constraint.why) : match.why);
  std::string why = stated.empty() ? by_default : subject + ": " + with_operator(stated, subject);
  if (!constraint.only_if.empty()) why += ", if " + constraint.only_if;
  return {.code = constraint.code,
          .id = constraint.id + "/" + subject,
          .why = std::move(why),
          .says = first_of(constraint.says, subject),
          .effect = constraint.effect,
          .evidence = constraint.evidence,
          .can_be_shown = static_cast<bool>(constraint.shown_by)};
}

std::string type_text(const Fact& fact) {
  if (fact.container == Container::tensor) return std::string(name_of(fact.type));
  return fact.container == Container::sequence   ? "sequence"
         : fact.container == Container::optional ? "optional"
                                                 : "map";
}

/// "Greater on int64", "Gather on float and int64".
std::string with_types(const ExportedNode& node) {
  std::vector<std::string> types;
  for (const Value* input : node.inputs()) {
    if (!std::ranges::contains(types, type_text(input->fact))) types.push_back(type_text(input->fact));
  }
  std::string text = node.full_name;
  for (size_t i = 0; i < types.size(); ++i) text += (i == 0 ? " on " : " and ") + types[i];
  return text;
}

bool is_folded(const Constraints& limits, const Node& node) {
  if (!limits.folds_constants || node.outputs().empty() || has_levels(*node.output())) return false;
  return std::ranges::all_of(node.outputs(), [](const Value* output) { return is_known_early(*output); });
}

/// The size is made here, not handed on from an operand.
bool is_source_of_dynamism(const Node& node) {
  const auto is_dynamic = [](const Value* value) { return value && has_data_dependent_size(*value); };
  const auto is_used_and_dynamic = [&](const Value* value) { return !value->uses().empty() && is_dynamic(value); };
  if (std::ranges::none_of(node.outputs(), is_used_and_dynamic)) return false;
  if (is_selection(node)) return true;
  const auto carries_size = [&](const Value* value) {
    const auto from_data = [](const Expr& element) { return element.depends_on(Source::data); };
    return is_dynamic(value) ||
           (value && value->fact.contents && std::ranges::any_of(*value->fact.contents, from_data));
  };
  return std::ranges::none_of(node.inputs(), carries_size) && std::ranges::none_of(node.captures(), carries_size);
}

enum class Certainty : uint8_t { certain, on_some_data, either };

void add_matches(const Constraints& limits, const ExportedNode& node, const Setting& setting, Certainty wanted,
                 std::vector<TargetCause>& found, const ExportedNode* replay = nullptr) {
  for (const std::string_view key : {std::string_view(node.full_name), std::string_view()}) {
    const auto positions = limits.by_operator.find(key);
    if (positions == limits.by_operator.end()) continue;
    for (const size_t position : positions->second) {
      const Constraint& constraint = limits.refuses[position];
      if (wanted != Certainty::either && constraint.only_if.empty() != (wanted == Certainty::certain)) continue;
      Match match{setting, &node.node};
      if (constraint.except.has(node.full_name) || (constraint.when && !constraint.when(node, match))) continue;
      if (!constraint.even_if_folded && is_folded(limits, node.node)) continue;
      if (replay != nullptr && !(constraint.shown_by && constraint.shown_by(*replay, match))) continue;
      found.push_back(cause_of(constraint, match, node.full_name, constraint.when ? with_types(node) : node.full_name));
      std::erase(match.matched_nodes, &node.node);
      found.back().matched_nodes = std::move(match.matched_nodes);
    }
  }
}

std::vector<TargetCause> port_causes(const Constraints& limits, const PortLimits& port, const Value& value,
                                     const std::string& side, TensorCondition Constraint::* condition, int opset) {
  std::vector<TargetCause> found;
  const Fact& fact = value.fact;
  if ((fact.type != Type::unknown || fact.container != Container::tensor) && !port.types.has(fact)) {
    found.push_back(
        breach(limits, "interface", Code::interface, side + "-type", "an " + side + " of type " + type_text(fact)));
  }
  if (port.rank && fact.shape && !port.rank({{.number = fact.rank()}})) {
    found.push_back(breach(limits, "interface", Code::interface, side + "-rank",
                           fmt::format("an {} of rank {}", side, fact.rank())));
  }
  const Setting setting{.opset = opset};
  for (const Constraint& constraint : limits.refuses) {
    Match match{setting};
    if (constraint.*condition && (constraint.*condition)(value, match)) {
      found.push_back(cause_of(constraint, match, side, fmt::format("an {} {}", side, fact.text())));
    }
  }
  return found;
}

}  // namespace

std::string with_operator(std::string text, std::string_view op) {
  constexpr std::string_view slot = "{op}";
  for (size_t at = text.find(slot); at != std::string::npos; at = text.find(slot, at + op.size())) {
    text.replace(at, slot.size(), op);
  }
  return text;
}

std::vector<TargetCause> Target::causes(const Node& node, const Setting& setting) const {
  const Constraints& limits = *constraints;
  std::vector<TargetCause> found;
  const auto exported = ExportedNode::of(node, setting);
  const std::string op = exported ? exported->full_name : node.full_name();

  if (!limits.data_dependent_shapes && is_source_of_dynamism(node) && !limits.data_dependent_except.has(op)) {
    found.push_back(breach(limits, "data_dependent_shapes", Code::data_dependent_shape, op,
                           op + " gives a result whose size depends on the data"));
  }
  if (!limits.takes.has(op) && (limits.unlisted_even_if_folded || !exported || !is_folded(limits, node))) {
    found.push_back(breach(limits, "operators", Code::unsupported_op, op, op));
    found.back().effect = limits.unlisted_effect;
    return found;
  }
  if (!exported) {
    found.push_back({.code = Code::opset, .id = "spelling/" + op, .why = exported.error()});
    return found;
  }
  if (setting.feeds_shape && limits.in_shapes && !limits.in_shapes->has(op) && !is_folded(limits, node)) {
    found.push_back(breach(limits, "in_shapes", Code::shape_tensor, op, op + " computes a shape"));
  }
  if (const int bits = limits.quantized.activations.empty() ? 0 : quantized_bits(node);
      bits > 0 && limits.quantized.activation(bits) == Type::unknown) {
    found.push_back(breach(limits, "quantization", Code::unsupported_type, op, fmt::format("{} in {} bits", op, bits)));
  }
  add_matches(limits, *exported, setting, setting.as_written ? Certainty::certain : Certainty::either, found);
  if (!node.made_by.empty() && !has_runtime_kernel(*exported, setting.opset)) {
    found.push_back({.code = Code::unsupported_type,
                     .id = "runtime-kernel/" + op,
                     .why = with_types(*exported) + " has no kernel in ONNX Runtime, so it could not be verified",
                     .evidence = Evidence::source});
  }
  return found;
}

std::vector<TargetCause> Target::data_dependent_causes(const Node& node, const Setting& setting,
                                                       const Node* replay) const {
  std::vector<TargetCause> found;
  const auto exported = ExportedNode::of(node, setting),
             replayed = ExportedNode::of(replay != nullptr ? *replay : node, setting);
  if (exported && replayed) {
    add_matches(*constraints, *exported, setting, Certainty::on_some_data, found,
                replay != nullptr ? &*replayed : nullptr);
  }
  return found;
}

std::vector<TargetCause> Target::input_causes(const Value& input) const {
  auto found =
      port_causes(*constraints, constraints->inputs, input, "input", &Constraint::graph_input, preferred_opset);
  if (!open_shapes && input.fact.container == Container::tensor && !input.fact.is_static()) {
    found.push_back(breach(*constraints, "static_shapes", Code::open_shape, "", "an input whose size is left open"));
  }
  return found;
}

std::vector<TargetCause> Target::output_causes(const Value& output) const {
  return port_causes(*constraints, constraints->outputs, output, "output", &Constraint::graph_output, preferred_opset);
}

std::vector<TargetCause> Target::file_causes(const Model& model) const {
  const Constraints& limits = *constraints;
  std::vector<TargetCause> found;
  const auto refuse = [&](bool is_so, const std::string& key, Code code, std::string why) {
    if (is_so) found.push_back(breach(limits, key, code, "", std::move(why)));
  };
  const auto refuse_trait = [&](bool has_trait, const std::string& key, const char* why) {
    refuse(has_trait && limits.unread_traits.contains(key), key, Code::file_form, why);
  };
  refuse(model.opset < lowest_opset, "opset", Code::opset,
         fmt::format("opset {}, where the lowest that it reads is {}", model.opset, lowest_opset));
  refuse(model.opset > limits.newest_readable_opset, "opset", Code::opset,
         fmt::format("opset {}, where the highest that it reads is {}", model.opset, limits.newest_readable_opset));
  refuse(highest_ir_version > 0 && model.ir_version > highest_ir_version, "ir_version", Code::file_form,
         fmt::format("IR version {}, where the highest that it reads is {}", model.ir_version, highest_ir_version));
  const auto is_computed = [](const Node* node) { return !std::ranges::all_of(node->outputs(), &Value::is_constant); };
  if (limits.most_nodes > 0 && std::ranges::count_if(model.graph->all_nodes(), is_computed) > limits.most_nodes) {
    refuse(true, "most_nodes", Code::compiler_stall, fmt::format("more than {} nodes", limits.most_nodes));
    found.back().effect = Effect::stalls;
  }

  const FileTraits& traits = model.traits;
  refuse(limits.unique_names && (traits.has_repeated_node_names || traits.has_unnamed_nodes), "unique_names",
         Code::file_form, "nodes without a name of their own");
  refuse_trait(traits.has_repeated_node_names && !limits.unique_names, "repeated_names", "nodes that share a name");
  refuse_trait(traits.has_external_data, "external_data", "weights in a separate file");
  refuse_trait(traits.has_local_functions, "local_functions", "functions defined in the model");
  refuse_trait(traits.has_unsorted_nodes, "unsorted_nodes", "nodes out of order");
  refuse_trait(traits.has_sparse_weights, "sparse_weights", "sparse weights");
  return found;
}

}  // namespace onnxfit
