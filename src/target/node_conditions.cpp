#include <charconv>
#include <set>

#include "ops/schema.hpp"
#include "target/condition_table.hpp"
#include "target/geometry.hpp"
#include "target/operator_set.hpp"

namespace onnxfit {
namespace {

using namespace conditions;
using Values = std::vector<const Value*>;

Values inputs_of(const ExportedNode& node) { return node.inputs(); }
Values outputs_of(const ExportedNode& node) { return node.outputs(); }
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

using Side = const Value* (ExportedNode::*)(size_t) const;

NodeCondition operand_at(Side side, size_t position, TensorCondition condition) {
  return [side, position, condition = std::move(condition)](const ExportedNode& node, Match& match) {
    const Value* value = (node.*side)(position);
    return value && condition(*value, match);
  };
}

/// input0, output2, ...
NodeCondition numbered_operand(const Entry& field) {
  const std::string_view key = field.key;
  const bool is_input = key.starts_with("input");
  if (!is_input && !key.starts_with("output")) return nullptr;
  size_t position = 0;
  const auto [end, error] = std::from_chars(key.data() + (is_input ? 5 : 6), key.data() + key.size(), position);
  if (error != std::errc() || end != key.data() + key.size()) return nullptr;
  return operand_at(is_input ? &ExportedNode::input : &ExportedNode::output, position, parse_tensor_condition(field));
}

Seen attribute_of(const ExportedNode& node, const std::string& name) {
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
  const auto axes = axes_of(node.node);
  const Value* subject = node.node.is("Unsqueeze") ? node.output(0) : node.input(0);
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
  const Dims axes = axes_of(node.node).value_or(Dims{});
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

bool resizes_other_axes(const ExportedNode& node, Match&) {
  const Dims own = axes_of(node.node).value_or(Dims{});
  return std::ranges::any_of(resized_axes(node.node).value_or(Dims{}),
                             [&](int64_t axis) { return !std::ranges::contains(own, axis); });
}

bool bounds_cross(const ExportedNode& node, Match&) {
  const Value *low = node.input(1), *high = node.input(2);
  return low && high && low->fact.range().low >= high->fact.range().high;
}

Seen smaller_inputs(const ExportedNode& node, Match&) {
  const Value* result = node.output(0);
  if (!result || !result->fact.shape) return {};
  Dims positions;
  for (size_t i = 0; i < node.onnx_node.inputs.size(); ++i) {
    const Value* input = node.input(i);
    if (input && input->fact.shape && input->fact.shape->count() != result->fact.shape->count()) positions.push_back(i);
  }
  return list(positions);
}

bool indices_outnumber(const ExportedNode& node, Match&) {
  const Value *data = node.input(0), *indices = node.input(1);
  if (!data || !indices || !data->fact.is_static() || !indices->fact.is_static()) return false;
  const Dims own = data->fact.shape->dims(), theirs = indices->fact.shape->dims();
  return own.size() == theirs.size() && !std::ranges::equal(own, theirs, std::greater_equal());
}

/// Nine whole numbers from 0 to 7 cannot all differ.
bool must_tie(const ExportedNode& node, Match& match) {
  const Seen sizes = along_axes<size_along>(node, match);
  const Range range = node.input(0) ? node.input(0)->fact.range() : Range();
  return sizes && sizes->size() == 1 && range.whole && range.high - range.low + 1 < sizes->front().number.value_or(0);
}

/// The largest magnitude in each line of a constant along the node's axis.
Seen line_peaks(const ExportedNode& node, Match&) {
  const Dims axes = axes_of(node.node).value_or(Dims{});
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

bool outputs_differ(const ExportedNode& node, Match&) {
  return std::ranges::any_of(node.outputs(),
                             [&](const Value* v) { return v->fact.shape != node.output(0)->fact.shape; });
}

bool all_constant(const ExportedNode& node, Match&) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) { return is_known_early(*input); });
}

const std::vector<Key<ExportedNode>>& node_keys() {
  using N = const ExportedNode&;
  static const std::vector<Key<ExportedNode>> keys = {
      {"op", op_is},
      {"opset", [](N, Match& m) { return count(m.setting.opset); }},
      {"input_type", [](const Entry& e) { return operand_at(&ExportedNode::input, 0, parse_type_condition(e)); }},
      {"output_type", [](const Entry& e) { return operand_at(&ExportedNode::output, 0, parse_type_condition(e)); }},
      {"rank", [](N n, Match&) { return count(n.input(0) ? n.input(0)->fact.rank() : -1); }},
      {"in_subgraph", [](N n, Match&) { return n.node.graph()->parent() != nullptr; }},
      {"graph_nodes", [](N n, Match&) { return count(nodes_in_graph_of(n.node)); }},
      {"empty_input", empty_input},
      {"input_count", [](N n, Match&) { return count(std::ssize(n.inputs())); }},
      {"output_count", [](N n, Match&) { return count(std::ssize(n.outputs())); }},
      {"has_attr", written_attributes},
      {"mixed_types", inputs_differ_in<&Fact::type>},
      {"mixed_ranks", inputs_differ_in<&Fact::rank>},
      {"mixed_output_shapes", outputs_differ},
      {"broadcast", broadcast_is},
      {"equation", equation},
      {"batch_broadcast", batch_broadcast},
      {"mixed_branch_shapes", [](N n, Match&) { return branches_differ_in_shape(n.node); }},
      {"axes", along_axes<from_front>},
      {"axes_from_end", along_axes<from_end>},
      {"axis_sizes", along_axes<size_along>},
      {"outer_size", outer_size},
      {"resized_axes", resized},
      {"scale_factors", scale_factors},
      {"resizes_other_axes", resizes_other_axes},
      {"last_window", [](N n, Match&) { return list(last_windows(n.node)); }},
      {"bounds_cross", bounds_cross},
      {"smaller_inputs", smaller_inputs},
      {"indices_outnumber", indices_outnumber},
      {"must_tie", must_tie},
      {"line_peaks", line_peaks},
      {"all_constant", all_constant},
      {"any_input", some_operand<inputs_of>},
      {"any_output", some_operand<outputs_of>},
      {"any_tensor", some_operand<tensors_of>},
      {"every_input", every_input},
      {"any_body_node", any_body_node},
  };
  return keys;
}

}  // namespace

NodeCondition parse_node_condition(const Entry& entry, const std::vector<std::string>& ops) {
  const Entry* op = entry.find("op");
  const auto narrowed = op && op->kind != Entry::Kind::table ? parse_operators(*op) : ops;
  return parse_table<ExportedNode>(
      entry, node_keys(),
      [&](const Entry& field) {
        return field.key == "attr" ? attributes_pass(field, narrowed) : numbered_operand(field);
      },
      [&](const Entry& nested) { return parse_node_condition(nested, narrowed); });
}

}  // namespace onnxfit
