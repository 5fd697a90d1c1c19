#include "passes/control_flow/speculation.hpp"

#include <algorithm>
#include <map>

#include "analysis/shape_flow.hpp"
#include "ops/axis_roles.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// An integer operand may be an index or a length, unless the operator only computes with it.
bool takes_any_integers(const Node& node, size_t position) {
  if (position == 0 || is_elementwise(node) || is_shape_operand(node, position)) return true;
  if (node.is("ScatterND") || node.is("ScatterElements")) return true;
  return node.is("Concat") || node.is("MatMul") || node.is("Einsum") || harmless_value(node, position, Range{});
}

/// Open sizes are safe where they only pass through, or meet their equals.
bool takes_any_size(const Node& node, const ValueRefs& operands, const ValueRefs& results) {
  if (node.is("Shape") || node.is("Size") || node.is("ConstantOfShape")) return true;
  if (only_reshapes(node)) return operands[0].shape().count() == results[0].shape().count();
  const AxisRoles roles = axis_roles(node);
  std::map<int, Expr> by_label;
  for (size_t i = 0; i < operands.size(); ++i) {
    for (int64_t axis = 0; operands[i] && axis < operands[i].rank(); ++axis) {
      const Expr size = operands[i].size(axis);
      const AxisRole role = axis < std::ssize(roles.inputs[i]) ? roles.inputs[i][axis] : AxisRole{};
      if (!role.is_known() || role.slides) {
        if (!size.is_number() && !node.is("Concat") && !node.is("Slice")) return false;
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
    all_static = all_static && operand.is_static();
  }
  if (node.is("Gather") && operands[1].is_constant() && operands[1].count() > 0) {
    const auto size = static_cast<double>(operands[0].size(node.attr<int64_t>("axis")).low());
    require(operands[1].range().within({-size, size - 1}), "reads past the end, so its branch cannot run on all data");
  }
  if ((node.is("Div") || node.is("Mod")) && operands[1].is_constant() && is_integer(operands[1].type())) {
    require(!std::ranges::contains(operands[1].ints(), 0), "divides by zero, so its branch cannot run on all data");
  }
  require(all_static || takes_any_size(node, operands, results),
          "may fail on sizes that its branch was there to avoid; pin the inputs with --shape");
}

}  // namespace onnxfit
