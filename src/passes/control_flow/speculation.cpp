#include "passes/control_flow/speculation.hpp"

#include <algorithm>
#include <map>

#include "ops/axis_roles.hpp"
#include "ops/needs.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// An integer operand may be an index or a length, unless the operator only computes with it.
bool takes_any_integers(const Node& node, size_t position) {
  if (position == 0 || is_elementwise(node) || is_shape_operand(node, position)) return true;
  return is_data_operand(node, position) || harmless_value(node, position, Range{});
}

/// For an operand that is a constant of integers.
void require_valid(const Node& node, const ValueRefs& operands, size_t position) {
  const ValueRef given = operands[position];
  if (position == 1 && role_of(node, position) == OperandRole::indices && node.attributes.has("axis")) {
    const auto size = static_cast<double>(operands[0].size(node.attr<int64_t>("axis")).low());
    require(given.range().within({-size, size - 1}), "reads past the end, so its branch cannot run on all data");
  }
  if (needs_of_operand(node, position).all.is_divisor) {
    require(!std::ranges::contains(given.ints(), 0), "divides by zero, so its branch cannot run on all data");
  }
}

/// Open sizes are safe where they only pass through, or meet their equals.
bool takes_any_size(const Node& node, const ValueRefs& operands, const ValueRefs& results) {
  if (has_trait(node, Trait::measures)) return true;
  if (only_reshapes(node)) return operands[0].shape().count() == results[0].shape().count();
  const AxisRoles roles = axis_roles(node);
  std::map<int, Expr> by_label;
  for (size_t i = 0; i < operands.size(); ++i) {
    for (int64_t axis = 0; operands[i] && axis < operands[i].rank(); ++axis) {
      const Expr size = operands[i].size(axis);
      const AxisRole role = axis < std::ssize(roles.inputs[i]) ? roles.inputs[i][axis] : AxisRole{};
      if (!role.is_known() || role.slides) {
        if (!size.is_number() && !has_trait(node, Trait::takes_any_length)) return false;
      } else if (size != 1 || role.neutral != Neutral::any) {
        if (by_label.try_emplace(role.label, size).first->second != size) return false;
      }
    }
  }
  return true;
}

}  // namespace

void require_cannot_fail(const Node& node, const ValueRefs& operands, const ValueRefs& results) {
  require(!is_unpredictable(node), "may have effects of its own, so it cannot run where its branch does not");
  bool all_static = true;
  for (size_t i = 0; i < operands.size(); ++i) {
    const ValueRef& operand = operands[i];
    if (!operand) continue;
    require(operand.fact().container == Container::tensor, "works on a sequence or an optional, which may be empty");
    require(operand.is_constant() || !is_integer(operand.type()) || takes_any_integers(node, i),
            "may fail on the data that its branch was there to avoid");
    if (operand.is_constant() && is_integer(operand.type()) && operand.count() > 0) require_valid(node, operands, i);
    all_static = all_static && operand.is_static();
  }
  require(all_static || takes_any_size(node, operands, results),
          "may fail on sizes that its branch was there to avoid; pin the inputs with --shape");
}

}  // namespace onnxfit
