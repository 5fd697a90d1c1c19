#include <charconv>
#include <ranges>
#include <set>

#include "ops/quantized.hpp"
#include "ops/schema.hpp"
#include "ops/traits.hpp"
#include "target/condition_table.hpp"
#include "target/geometry.hpp"
#include "target/operator_set.hpp"
#include "target/pattern.hpp"

namespace onnxfit {
namespace {

using namespace conditions;
using Values = std::vector<const Value*>;

Values inputs_of(const ExportedNode& node) { return node.inputs(); }
Values outputs_of(const ExportedNode& node) { return node.outputs(); }
// Two Reshapes of one tensor count as that tensor twice, since a clean-up may yet make them one.
Values repeated_inputs_of(const ExportedNode& node) {
  const Values all = node.inputs();
  const auto is_repeated = [&](const Value* input) {
    return std::ranges::count(all, before_copies(input), before_copies) > 1;
  };
  return all | std::views::filter(is_repeated) | std::ranges::to<Values>();
}
Values tensors_of(const ExportedNode& node) {
  Values all = node.inputs();
  std::ranges::copy(node.outputs(), std::back_inserter(all));
  return all;
}

template <Values (*operands)(const ExportedNode&)>
NodeCondition some_operand(const Entry& entry) {
  return [condition = parse_tensor_condition(entry)](const ExportedNode& node, Match& match) {
    return std::ranges::any_of(operands(node), [&](const Value* value) { return attempt(condition, *value, match); });
  };
}

NodeCondition every_input(const Entry& entry) {
  return [condition = parse_tensor_condition(entry)](const ExportedNode& node, Match& match) {
    return std::ranges::all_of(node.inputs(), [&](const Value* value) { return condition(*value, match); });
  };
}

NodeCondition operand_passes(Operand operand, TensorCondition condition) {
  return [operand, condition = std::move(condition)](const ExportedNode& node, Match& match) {
    const Value* value = operand.of(node);
    return value && condition(*value, match);
  };
}

void check_attribute_name(const Entry& field, const std::vector<std::string>& ops) {
  std::set<std::string> known;
  for (const std::string& op : ops) {
    if (versions_of(op).empty()) return;
    for (const Schema& schema : versions_of(op)) {
      if (schema.attribute(field.key)) return;
      for (const AttributeSchema& attribute : schema.attributes) known.emplace(attribute.name);
    }
  }
  if (!ops.empty()) field.fail_unknown("attribute", field.key, {known.begin(), known.end()});
}

NodeCondition attributes_pass(const Entry& entry, const std::vector<std::string>& ops) {
  std::vector<std::pair<std::string, Matcher>> tests;
  for (const Entry& field : entry.fields()) {
    check_attribute_name(field, ops);
    tests.emplace_back(field.key, parse_matcher(field));
  }
  return [tests = std::move(tests)](const ExportedNode& node, Match&) {
    return std::ranges::all_of(tests, [&](const auto& test) {
      const Seen seen = attribute_of(node, test.first);
      return seen && test.second(*seen);
    });
  };
}

NodeCondition op_is(const Entry& entry) {
  if (entry.kind == Entry::Kind::table) {
    entry.allow_only({"not"});
    if (const Entry* inner = entry.find("not")) return std::not_fn(op_is(*inner));
  }
  return [ops = OperatorSet(entry)](const ExportedNode& node, Match&) { return ops.has(node.full_name); };
}

NodeCondition empty_input(const Entry& entry) {
  if (entry.kind == Entry::Kind::text) {
    entry.choice({"trailing"});
    return [](const ExportedNode& node, Match&) {
      return !node.onnx_node.inputs.empty() && !node.onnx_node.inputs.back();
    };
  }
  return [wanted = entry.flag()](const ExportedNode& node, Match&) {
    return std::ranges::contains(node.onnx_node.inputs, nullptr) == wanted;
  };
}

NodeCondition broadcast_is(const Entry& entry) {
  if (entry.kind != Entry::Kind::table) {
    for (const Entry& word : entry.elements()) word.choice({"none", "scalar", "first", "second", "both"});
  }
  return [test = parse_matcher(entry)](const ExportedNode& node, Match&) {
    const auto kind = broadcast_kind(node);
    return kind && test({item(*kind)});
  };
}

NodeCondition any_body_node(const Entry& entry) {
  return [condition = parse_node_condition(entry)](const ExportedNode& node, Match& match) {
    return std::ranges::any_of(node.node.subgraphs(), [&](const Subgraph& body) {
      return std::ranges::any_of(body.graph->all_nodes(), [&](const Node* inner) {
        const auto exported = ExportedNode::of(*inner, match.setting);
        return exported && attempt(condition, *exported, match);
      });
    });
  };
}

template <auto property>
bool inputs_differ_in(const ExportedNode& node, Match&) {
  const Values inputs = node.inputs();
  return std::ranges::any_of(inputs, [&](const Value* input) {
    return std::invoke(property, input->fact) != std::invoke(property, inputs[0]->fact);
  });
}

Seen written_attributes(const ExportedNode& node, Match&) {
  Items names;
  for (const Attribute& attribute : node.onnx_node.attributes) names.push_back(item(attribute.name));
  return names;
}

/// `describe(shape, axis)` for each axis that the node works on.
template <Item (*describe)(const Shape&, int64_t)>
Seen along_axes(const ExportedNode& node, Match&) {
  const auto axes = named_axes(node.node);
  // The axes that Unsqueeze names are those of its result.
  const bool adds_axes =
      node.input(0) && !node.node.attributes.has("axis") && rank_for_axes(node.node) != node.input(0)->fact.rank();
  const Value* subject = adds_axes ? node.output(0) : node.input(0);
  if (!axes || !subject || !subject->fact.shape) return {};
  Items items;
  for (const int64_t axis : *axes) items.push_back(describe(*subject->fact.shape, axis));
  return items;
}
Item from_front(const Shape&, int64_t axis) { return item(axis); }
Item from_end(const Shape& shape, int64_t axis) { return item(axis - shape.rank()); }
Item size_along(const Shape& shape, int64_t axis) {
  return axis >= 0 && axis < shape.rank() ? item(shape[axis]) : Item{};
}

Seen resized(const ExportedNode& node, Match&) {
  const auto axes = resized_axes(node.node);
  return axes ? list(*axes) : Seen();
}

Seen scale_factors(const ExportedNode& node, Match&) {
  const auto factors = scale_factors_of(node.node);
  return factors ? list(*factors) : Seen();
}

Seen outer_size(const ExportedNode& node, Match&) {
  const Dims axes = named_axes(node.node).value_or(Dims{});
  if (axes.empty() || !node.input(0)->fact.shape) return {};
  const Shape& shape = *node.input(0)->fact.shape;
  return one(shape.part(0, std::clamp<int64_t>(std::ranges::min(axes), 0, shape.rank())).count());
}

Seen batch_broadcast(const ExportedNode& node, Match&) {
  const auto kind = batch_broadcast_of(node.node);
  return kind ? one(*kind) : Seen();
}

Seen equation(const ExportedNode& node, Match&) {
  const auto* written = std::get_if<std::string>(node.node.attributes.find("equation"));
  return written ? one(with_letters_in_order(*written)) : Seen();
}

Seen equation_has(const ExportedNode& node, Match&) {
  const auto* written = std::get_if<std::string>(node.node.attributes.find("equation"));
  return written ? list(features_of_equation(*written)) : Seen();
}

Seen graph_ops(const ExportedNode& node, Match&) {
  std::set<std::string> names;
  std::vector<const Graph*> graphs = {node.node.graph()};
  const auto visit = [&](const Graph* graph) {
    if (graph && !std::ranges::contains(graphs, graph)) graphs.push_back(graph);
  };
  for (size_t i = 0; i < graphs.size(); ++i) {
    const Graph& graph = *graphs[i];
    if (graph.parent()) visit(graph.parent()->graph());
    for (const Node* other : graph.all_nodes()) {
      names.insert(other->op);
      if (!other->outputs().empty() && other->output()->quantization) names.insert("QuantizeLinear");
      if (!graph.is_draft()) continue;
      // A draft belongs in the graph whose values it reads.
      for (const Value* input : other->inputs()) visit(input ? input->graph() : nullptr);
    }
  }
  return list(std::vector(names.begin(), names.end()));
}

Seen broadcast_inputs(const ExportedNode& node, Match&) {
  const Value* result = node.output(0);
  if (!result || !result->fact.shape) return {};
  Dims positions;
  for (size_t i = 0; i < node.onnx_node.inputs.size(); ++i) {
    const Value* input = node.input(i);
    if (input && input->fact.shape && input->fact.shape->count() != result->fact.shape->count()) positions.push_back(i);
  }
  return list(positions);
}

/// The axes of the result along which broadcasting repeats some input.
Seen stretched_axes(const ExportedNode& node, Match&) {
  const Value* result = node.output(0);
  if (!result || !result->fact.shape) return {};
  const Shape& full = *result->fact.shape;
  const bool is_told_sizes = node.node.inputs().size() > 1 && is_shape_operand(node.node, 1);
  const Values inputs = is_told_sizes ? Values{node.input(0)} : node.inputs();
  Dims axes;
  for (int64_t axis = 0; axis < full.rank(); ++axis) {
    const auto is_stretched = [&](const Value* input) {
      const int64_t own = axis - full.rank() + input->fact.rank();
      return input->fact.shape && (own < 0 || (*input->fact.shape)[own] == 1);
    };
    if (full[axis] != 1 && std::ranges::any_of(inputs, is_stretched)) axes.push_back(axis);
  }
  return list(axes);
}

/// The largest magnitude in each line of a constant along the node's axis.
Seen line_peaks(const ExportedNode& node, Match&) {
  const Dims axes = named_axes(node.node).value_or(Dims{});
  const Value* data = node.input(0);
  if (axes.size() != 1 || !data || !data->is_constant() || !is_numeric(data->fact.type)) return {};
  const Tensor& tensor = *data->fact.constant;
  if (tensor.count() == 0 || axes[0] < 0 || axes[0] >= tensor.rank()) return {};
  const int64_t length = tensor.dims()[axes[0]], stride = strides_of(tensor.dims())[axes[0]];
  std::vector<double> peaks(tensor.count() / length);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    double& peak = peaks[i / (length * stride) * stride + i % stride];
    peak = std::max(peak, std::abs(tensor.double_at(i)));
  }
  return list(peaks);
}

bool requantizes(const ExportedNode& exported, Match&) {
  const Node& node = exported.node;
  return keeps_levels(node) && has_levels(*node.input(0)) && !is_written_anew(node) &&
         std::ranges::any_of(node.outputs(), [](const Value* result) { return is_rounded(*result); });
}

bool outputs_differ(const ExportedNode& node, Match&) {
  return std::ranges::any_of(node.outputs(),
                             [&](const Value* v) { return v->fact.shape != node.output(0)->fact.shape; });
}

/// The keys that take more than a row of the table: they need the operators, a position, or the key beside them.
NodeCondition other_key(const Entry& field, const Entry& table, const std::vector<std::string>& ops) {
  if (field.key == "attr") return attributes_pass(field, ops);
  if (field.key == "pattern" || field.key == "loose_pattern" || field.key == "only_in")
    return parse_pattern(field, table.find("where"));
  if (field.key == "where") {
    if (!table.find("pattern") && !table.find("loose_pattern") && !table.find("only_in"))
      field.fail("'where' has no 'pattern' or 'only_in' beside it");
    return [](const ExportedNode&, Match&) { return true; };
  }
  const auto operand = Operand::named(field.key);
  return operand ? operand_passes(*operand, parse_tensor_condition(field)) : nullptr;
}

}  // namespace

Seen conditions::attribute_of(const ExportedNode& node, const std::string& name) {
  const AttributeValue* value = node.onnx_node.attributes.find(name);
  if (!value) value = node.node.attributes.find(name);  // The internal form has every default filled in.
  if (!value) return {};
  if (const auto* integer = std::get_if<int64_t>(value)) return one(*integer);
  if (const auto* real = std::get_if<float>(value)) return one(double{*real});
  if (const auto* word = std::get_if<std::string>(value)) return one(*word);
  if (const auto* integers = std::get_if<Dims>(value)) return list(*integers);
  if (const auto* reals = std::get_if<std::vector<float>>(value)) return list(*reals);
  if (const auto* words = std::get_if<std::vector<std::string>>(value)) return list(*words);
  const auto* tensor = std::get_if<Tensor>(value);
  return tensor && is_numeric(tensor->type()) ? list(tensor->doubles()) : Seen();
}

std::optional<Operand> conditions::Operand::named(std::string_view key) {
  Operand operand{.is_input = key.starts_with("input")};
  if (!operand.is_input && !key.starts_with("output")) return std::nullopt;
  key.remove_prefix(operand.is_input ? 5 : 6);
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), operand.position);
  return error == std::errc() && end == key.data() + key.size() ? std::optional(operand) : std::nullopt;
}

const std::vector<Key<ExportedNode>>& conditions::node_keys() {
  using N = const ExportedNode&;
  static const std::vector<Key<ExportedNode>> keys = {
      {"op", op_is},
      {"opset", [](N, Match& m) { return count(m.setting.opset); }},
      {"input_type", [](const Entry& e) { return operand_passes({.is_input = true}, parse_type_condition(e)); }},
      {"output_type", [](const Entry& e) { return operand_passes({.is_input = false}, parse_type_condition(e)); }},
      {"rank", [](N n, Match&) { return count(n.input(0) ? n.input(0)->fact.rank() : -1); }},
      {"bits", [](N n, Match&) { return count(quantized_bits(n.node)); }},
      {"requantizes", requantizes},
      {"in_subgraph", [](N n, Match&) { return n.node.graph()->parent() != nullptr; }},
      {"graph_nodes", [](N n, Match&) { return count(nodes_in_graph_of(n.node)); }},
      Key<ExportedNode>("graph_ops", graph_ops).asked_last(),
      {"empty_input", empty_input},
      {"input_count", [](N n, Match&) { return count(std::ssize(n.inputs())); }},
      {"output_count", [](N n, Match&) { return count(std::ssize(n.outputs())); }},
      {"has_attr", written_attributes},
      {"mixed_types", inputs_differ_in<&Fact::type>},
      {"mixed_ranks", inputs_differ_in<&Fact::rank>},
      {"mixed_output_shapes", outputs_differ},
      {"broadcast", broadcast_is},
      {"equation", equation},
      {"equation_has", equation_has},
      {"batch_broadcast", batch_broadcast},
      {"mixed_branch_shapes", [](N n, Match&) { return branches_differ_in_shape(n.node); }},
      {"state_changes_shape", [](N n, Match&) { return state_changes_shape(n.node); }},
      {"axes", along_axes<from_front>},
      {"axes_from_end", along_axes<from_end>},
      {"axis_sizes", along_axes<size_along>},
      {"outer_size", outer_size},
      {"resized_axes", resized},
      {"scale_factors", scale_factors},
      {"last_window", [](N n, Match&) { return list(last_windows(n.node)); }},
      {"broadcast_inputs", broadcast_inputs},
      {"stretched_axes", stretched_axes},
      {"line_peaks", line_peaks},
      {"compare", parse_comparison},
      {"any_input", some_operand<inputs_of>},
      {"repeated_input", some_operand<repeated_inputs_of>},
      {"any_output", some_operand<outputs_of>},
      {"any_tensor", some_operand<tensors_of>},
      {"every_input", every_input},
      {"any_body_node", any_body_node},
  };
  return keys;
}

NodeCondition parse_node_condition(const Entry& entry, const std::vector<std::string>& ops) {
  const Entry* op = entry.find("op");
  const auto narrowed = op && op->kind != Entry::Kind::table ? parse_operators(*op) : ops;
  return parse_table<ExportedNode>(
      entry, node_keys(), {"attr", "input0", "input1", "output0", "pattern", "loose_pattern", "only_in", "where"},
      [&](const Entry& field) { return other_key(field, entry, narrowed); },
      [&](const Entry& nested) { return parse_node_condition(nested, narrowed); });
}

}  // namespace onnxfit
