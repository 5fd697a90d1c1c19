#include "driver/fit/blockers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/shape_flow.hpp"
#include "driver/fit/sample_faults.hpp"

namespace onnxfit {

std::vector<Blocker> blockers_in(const Model& original, const Target& target) {
  std::vector<Blocker> blockers;
  const auto add = [&](std::vector<TargetCause> causes, const Node* node) {
    for (TargetCause& cause : causes) blockers.push_back({std::move(cause), node});
  };
  add(target.file_causes(original), nullptr);
  for (const Value* input : original.graph->inputs()) add(target.input_causes(*input), nullptr);

  const auto feeding_shapes = shape_tensors(*original.graph);
  Setting setting{.opset = original.opset, .as_written = true};
  for (const Node* node : original.graph->all_nodes()) {
    setting.feeds_shape =
        std::ranges::any_of(node->outputs(), [&](const Value* out) { return feeding_shapes.contains(out); });
    add(target.causes(*node, setting), node);
  }
  for (const Value* output : original.graph->outputs()) add(target.output_causes(*output), nullptr);
  return blockers;
}

std::vector<Blocker> blockers_in(const SourceModel& source, const Target& target) {
  std::vector<Blocker> blockers = blockers_in(source.original(), target);
  blockers.append_range(miscomputed_on_samples(source, target));
  if (auto overflow = overflow_on_samples(source, target, source.original())) blockers.push_back(std::move(*overflow));
  return blockers;
}

std::vector<TargetCause> causes_and_hazards_in(const Model& original, const Target& target) {
  std::vector<TargetCause> causes;
  for (Blocker& blocker : blockers_in(original, target)) causes.push_back(std::move(blocker.cause));
  for (const Node* node : original.graph->all_nodes())
    causes.append_range(target.data_dependent_causes(*node, {.opset = original.opset, .as_written = true}));
  return causes;
}

std::vector<Warning> warnings_about(const Model& original, const Target& target) {
  std::vector<Warning> warnings;
  if (!target.warning.empty()) warnings.push_back({"nearest-target", target.warning});
  std::set<std::string> seen;
  for (const Node* node : original.graph->all_nodes()) {
    for (const TargetCause& cause :
         target.data_dependent_causes(*node, {.opset = original.opset, .as_written = true})) {
      if (!seen.insert(cause.id).second) continue;
      warnings.push_back({std::string(name_of(cause.code)),
                          fmt::format("{}, first at {}; fix mends this too", cause.why, node->label())});
    }
  }
  return warnings;
}

}  // namespace onnxfit
