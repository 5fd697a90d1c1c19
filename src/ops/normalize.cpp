#include <algorithm>

#include "ops/history.hpp"
#include "ops/onnx_node.hpp"

namespace onnxfit {
namespace {

int64_t rank_of(const Value* value) { return value != nullptr ? value->fact.rank() : -1; }

/// The rank that the node's `axis` or `axes` count in; -1 if unknown.
int64_t rank_for_axes(const Node& node) {
  if (node.op == "ConcatFromSequence") {
    const auto& members = node.input(0)->fact.members;
    const int64_t rank = members && !members->empty() ? (*members)[0].rank() : -1;
    return rank < 0 ? -1 : rank + node.attr<int64_t>("new_axis");
  }
  int64_t rank = rank_of(node.input(0));
  if (node.op == "Concat") {
    for (const Value* input : node.inputs()) rank = std::max(rank, rank_of(input));
  }
  return node.op == "OneHot" && rank >= 0 ? rank + 1 : rank;
}

/// An axis that is out of range stays, for the shape rule to report.
void count_axes_from_front(Node& node) {
  if (node.input(0) == nullptr) return;
  const auto from_front = [&node](int64_t axis) {
    const int64_t rank = axis < 0 ? rank_for_axes(node) : 0;
    return axis >= -rank ? axis + rank : axis;
  };
  if (const auto axis = node.attr<int64_t>("axis", 0); axis < 0) node.attributes.set("axis", from_front(axis));
  if (node.attributes.has("axes")) {
    Dims axes = node.attr<Dims>("axes");
    std::ranges::transform(axes, axes.begin(), from_front);
    node.attributes.set("axes", std::move(axes));
  }
}

void fill_window(Node& node, const Schema& schema) {
  const Value* weights = node.input(node.op == "QLinearConv" ? 3 : 1);
  if (!node.attributes.has("kernel_shape") && schema.attribute("kernel_shape") != nullptr && rank_of(weights) > 2) {
    const Shape kernel = weights->fact.shape->part(2, rank_of(weights));
    if (kernel.is_static()) node.attributes.set("kernel_shape", kernel.dims());
  }
  int64_t axes = std::max(rank_of(node.input(0)), rank_of(weights)) - 2;
  if (node.attributes.has("kernel_shape")) axes = std::ssize(node.attr<Dims>("kernel_shape"));
  if (node.op == "Col2Im")
    axes = weights != nullptr && weights->fact.is_static() ? weights->fact.shape->count().number() : 0;
  // The bound keeps a broken file from asking for a huge list.
  if (axes <= 0 || axes > 64) return;
  const auto fill = [&](std::string_view name, int64_t count, int64_t value) {
    if (schema.attribute(name) == nullptr) return;
    if (!node.attributes.has(name) || node.attr<Dims>(name).empty()) node.attributes.set(name, Dims(count, value));
  };
  fill("strides", axes, 1);
  fill("dilations", axes, 1);
  fill("pads", 2 * axes, 0);
  fill("output_padding", axes, 0);
  if (node.attr<std::string>("auto_pad", "NOTSET").empty()) node.attributes.set("auto_pad", "NOTSET");
}

void normalize_resize(Node& node) {
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    const Value* operand = node.input(i);
    if (operand != nullptr && operand->fact.is_static() && operand->fact.shape->count() == 0)
      node.set_input(i, nullptr);
  }
  const Value* scales = node.input(history::resize_scales);
  if (node.attr<std::string>("nearest_mode") != nearest_by_scale || scales == nullptr) return;
  const Range range = scales->fact.range();
  if (range.low >= 1 || node.attr<std::string>("mode") != "nearest") {
    node.attributes.set("nearest_mode", "floor");
  } else if (range.high <= 1) {
    node.attributes.set("nearest_mode", "ceil");
  }
}

/// A float attribute that became an input has the type of the data, which import_node() does not know.
void retype_scalar(Node& node, size_t position) {
  const Value* scalar = node.input(position);
  const Type type = node.input(0) != nullptr ? node.input(0)->fact.type : Type::unknown;
  if (scalar == nullptr || !scalar->is_stored() || scalar->fact.type != Type::f32) return;
  if (type == Type::f16 || type == Type::f64) {
    node.set_input(position, node.graph()->add_constant(scalar->fact.constant->cast(type)));
  }
}

void fill_from_operands(Node& node, const Schema& schema) {
  if (schema.attribute("strides") != nullptr) {
    fill_window(node, schema);
  } else if (node.op == "Transpose" && !node.attributes.has("perm") && rank_of(node.input(0)) >= 0) {
    Dims reversed = sequence(0, rank_of(node.input(0)));
    std::ranges::reverse(reversed);
    node.attributes.set("perm", std::move(reversed));
  } else if (node.op == "Resize") {
    normalize_resize(node);
  } else if (node.op == "Clip") {
    retype_scalar(node, 1);
    retype_scalar(node, 2);
  } else if (node.op == "Pad") {
    retype_scalar(node, 2);
  } else if (node.op == "Split" && node.input(1) == nullptr && !node.attributes.has("num_outputs")) {
    node.attributes.set("num_outputs", int64_t{std::ssize(node.outputs())});
  } else if (node.op == "BatchNormalization" && rank_of(node.input(1)) == 1) {
    node.attributes.erase("spatial");
  } else if (schema.attribute("hidden_size") != nullptr && !node.attributes.has("hidden_size") &&
             rank_of(node.input(2)) == 3 && node.input(2)->fact.shape->back().is_number()) {
    node.attributes.set("hidden_size", node.input(2)->fact.shape->back().number());
  }
}

/// Flattening from the last axis on flattens nothing.
void unflatten(Node& node, const history::OldMeaning& old) {
  const auto axis = node.attr<int64_t>("axis");
  if (axis != -1 && axis != rank_of(node.input(0)) - 1) return;
  node.domain.clear();
  node.op = old.op;
}

}  // namespace

void normalize(Node& node) {
  const history::OldMeaning* old = history::old_meaning_of(node);
  if (old == nullptr && !node.domain.empty()) return;
  const Schema* schema = old != nullptr ? schema_at(old->op, old->last_opset) : newest_schema(node.op);
  if (schema == nullptr) return;

  for (const AttributeSchema& attribute : schema->attributes) {
    if (attribute.has_default && !node.attributes.has(attribute.name)) {
      node.attributes.set(attribute.name, *attribute.default_value());
    }
  }
  count_axes_from_front(node);
  fill_from_operands(node, *schema);
  if (old != nullptr && old->name.starts_with("Flat")) unflatten(node, *old);

  if (!node.inputs().empty() && node.inputs().back() == nullptr) {
    std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
    while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
    node.set_inputs(inputs);
  }
}

}  // namespace onnxfit
