#include "ops/axis_roles.hpp"

#include <algorithm>

#include "ops/definition.hpp"
#include "ops/parts/axis_sheet.hpp"

namespace onnxfit {
namespace {

bool ranks_are_known(const Node& node) {
  return node.output()->fact.shape &&
         std::ranges::all_of(node.inputs(), [](const Value* input) { return !input || input->fact.shape; });
}

}  // namespace

std::optional<int64_t> AxisRoles::output_axis(size_t output, int label) const {
  const auto found = std::ranges::find(outputs[output], label);
  return found == outputs[output].end() ? std::nullopt : std::optional(found - outputs[output].begin());
}

AxisRoles axis_roles(const Node& node) {
  ops::AxisSheet sheet(node);
  if (const auto describe = definition_of(node).axes; describe != nullptr && ranks_are_known(node)) describe(sheet);
  return std::move(sheet.roles);
}

}  // namespace onnxfit
