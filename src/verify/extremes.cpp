#include "verify/extremes.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// The ordinary styles of input reach this far.
constexpr double least_landmark = 64;
constexpr size_t most_landmarks = 64;

void add_landmarks(const Node& node, std::vector<double>& landmarks) {
  for (const Value* operand : node.inputs()) {
    const bool is_number = operand != nullptr && operand->is_constant() && is_numeric(operand->fact.type);
    const double value = is_number ? operand->fact.constant->uniform().value_or(0) : 0;
    if (!std::isfinite(value) || std::abs(value) < least_landmark) continue;
    if (landmarks.size() >= most_landmarks || std::ranges::contains(landmarks, value)) continue;
    landmarks.append_range(std::array{value, value - 1, value + 1, 2 * value, -2 * value, 1000 * value});
  }
}

Extremes follow(const Value* input) {
  Extremes extremes{.may_be_masked = is_float(input->fact.type)};
  std::unordered_set<const Node*> seen;
  for (std::vector<const Value*> pending{input}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const auto& [node, position] : value->uses()) {
      if (!seen.insert(node).second) continue;
      extremes.may_be_masked = extremes.may_be_masked && multiply_adds(*node) == 0;
      // A factor is no value that the data is held against.
      if (is_elementwise(*node) && !has_trait(*node, Trait::scales)) add_landmarks(*node, extremes.landmarks);
      const bool passes_on = has_trait(*node, Trait::elementwise | Trait::moves_data | Trait::resamples);
      if (passes_on && node->output()->fact.type != Type::boolean) pending.append_range(node->outputs());
    }
  }
  return extremes;
}

}  // namespace

std::map<std::string, Extremes> extremes_of(const Model& model) {
  std::map<std::string, Extremes> by_input;
  for (size_t i = 0; i < model.inputs.size(); ++i) by_input[model.inputs[i].name] = follow(model.graph->inputs()[i]);
  return by_input;
}

}  // namespace onnxfit
