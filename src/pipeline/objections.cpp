#include "pipeline/objections.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/shape_flow.hpp"
#include "pipeline/sample_faults.hpp"

namespace onnxfit {

std::vector<Blocker> objections_to(const Model& original, const Target& target) {
  std::vector<Blocker> objections;
  const auto add = [&](std::vector<Violation> violations, const Node* node) {
    for (Violation& violation : violations) objections.push_back({std::move(violation), node});
  };
  add(target.file_violations(original), nullptr);
  for (const Value* input : original.graph->inputs()) add(target.input_violations(*input), nullptr);

  const auto feeding_shapes = shape_tensors(*original.graph);
  Setting setting{.opset = original.opset, .as_written = true};
  for (const Node* node : original.graph->all_nodes()) {
    setting.feeds_shape =
        std::ranges::any_of(node->outputs(), [&](const Value* out) { return feeding_shapes.contains(out); });
    add(target.violations(*node, setting), node);
  }
  for (const Value* output : original.graph->outputs()) add(target.output_violations(*output), nullptr);
  return objections;
}

std::vector<Blocker> objections_to(const Subject& subject, const Target& target) {
  std::vector<Blocker> objections = objections_to(subject.original(), target);
  objections.append_range(miscomputed_on_samples(subject, target));
  if (auto overflow = overflow_on_samples(subject, target, subject.original()))
    objections.push_back(std::move(*overflow));
  return objections;
}

std::vector<Warning> cautions_about(const Model& original, const Target& target) {
  std::vector<Warning> warnings;
  if (!target.warning.empty()) warnings.push_back({"nearest-target", target.warning});
  std::set<std::string> seen;
  for (const Node* node : original.graph->all_nodes()) {
    for (const Violation& caution : target.cautions(*node, {.opset = original.opset, .as_written = true})) {
      if (!seen.insert(caution.id).second) continue;
      warnings.push_back(
          {caution.code, fmt::format("{}, first at {}; fix mends this too", caution.why, node->label())});
    }
  }
  return warnings;
}

}  // namespace onnxfit
