#include "ops/parts/history.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"

namespace onnxfit::ops {

const Tensor* Draft::constant(size_t position) const {
  const Value* value = input(position);
  return value != nullptr && value->fact.constant ? &*value->fact.constant : nullptr;
}

void Draft::set_input(size_t position, Value* value) {
  if (position >= inputs.size() && value == nullptr) return;
  if (position >= inputs.size()) inputs.resize(position + 1);
  inputs[position] = value;
}

void Draft::refuse_before(int first_opset, std::string_view what) {
  if (problem) return;
  problem = first_opset > opset ? fmt::format("{} {} before opset {}", op, what, first_opset)
                                : fmt::format("{} {} in opset {}", op, what, opset);
}

void Draft::require_value_since(std::string_view attribute, std::string_view value, int first_opset) {
  if (opset < first_opset && text(attribute) == value)
    refuse_before(first_opset, fmt::format("has no {} '{}'", attribute, value));
}

void Draft::count_from_front(size_t position, int64_t size) {
  const Tensor* tensor = constant(position);
  if (tensor == nullptr || size < 0 || !is_integer(tensor->type()) || tensor->range().low >= 0) return;
  Dims values = tensor->ints();
  for (int64_t& value : values) value += value < 0 ? size : 0;
  set_constant(position, Tensor::from_ints(tensor->type(), tensor->dims(), values));
}

Tensor over_all_axes(const Tensor& operand, const Dims& axes, int64_t halves, std::vector<double> whole) {
  const int64_t rank = std::ssize(whole) / halves;
  for (int64_t i = 0; i < std::min(operand.count(), halves * std::ssize(axes)); ++i) {
    whole[i / std::ssize(axes) * rank + floor_mod(axes[i % axes.size()], rank)] = operand.double_at(i);
  }
  return Tensor::from_doubles(operand.type(), {std::ssize(whole)}, whole);
}

std::optional<size_t> moved_to(const Schema& newest, std::string_view attribute) {
  for (const auto& [old_name, input] : definition_named(newest.op).renamed_attributes) {
    if (old_name == attribute) return newest.input_named(input);
  }
  return newest.input_named(attribute);
}

void too_old(const Node& node, int opset) {
  throw Error(fmt::format("node {}: this form of {} ended before opset {}, and the model has opset {}",
                          printable(node.label()), node.op, oldest_opset, opset),
              "raise the opset with onnx.version_converter first");
}

void refuse_first_version(Node& node, int opset, Origin&) {
  if (opset < versions_of(node.op)[1].since) too_old(node, opset);
}

void retype_scalar(Node& node, size_t position) {
  const Value* scalar = node.input(position);
  const Type type = node.input(0) != nullptr ? node.input(0)->fact.type : Type::unknown;
  if (scalar == nullptr || !scalar->is_stored() || scalar->fact.type != Type::f32) return;
  if (type == Type::f16 || type == Type::f64) {
    node.set_input(position, node.graph()->add_constant(scalar->fact.constant->cast(type)));
  }
}

}  // namespace onnxfit::ops
