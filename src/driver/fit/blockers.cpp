#include "driver/fit/blockers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/shape_flow.hpp"
#include "driver/fit/sample_faults.hpp"
#include "ops/quantized.hpp"
#include "passes/quantize/indices.hpp"
#include "passes/quantize/lift.hpp"
#include "target/constraints.hpp"

namespace onnxfit {
namespace {

std::vector<Blocker> blockers_as_held(const Model& original, const Target& target) {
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

/// Constraints see through quantization, so they are asked about a copy in which it is lifted or, with `bits`, marked.
std::vector<Blocker> blockers_once_quantized(const Model& original, const Target& target, std::optional<int64_t> bits) {
  Model copy = original.clone();
  bits ? mark_for_quantizing(copy, static_cast<int>(*bits), false) : lift_quantization(copy);
  extend_levels_over_moves(copy);
  const bool sees_pairs = target.constraints->quantized.activations.empty();
  std::vector<Blocker> blockers = blockers_as_held(sees_pairs ? original : copy, target);
  blockers.append_range(quantized_indices(*copy.graph));
  std::unordered_map<const Origin*, const Node*> by_origin;
  for (const Node* node : original.graph->all_nodes()) by_origin.emplace(node->origin.get(), node);
  for (Blocker& blocker : blockers) {
    if (blocker.node != nullptr) blocker.node = by_origin[blocker.node->origin.get()];
    blocker.cause.matched_nodes.clear();
  }
  return blockers;
}

}  // namespace

std::optional<Blocker> unquantized(const Model& model, const Target& target, std::optional<int64_t> bits) {
  if (!target.constraints->requires_quantizing || bits || is_statically_quantized(*model.graph)) return std::nullopt;
  const auto computes_floats = [](const Node* node) {
    return std::ranges::any_of(node->outputs(),
                               [](const Value* x) { return !x->is_constant() && is_float(x->fact.type); });
  };
  if (std::ranges::none_of(model.graph->all_nodes(), computes_floats)) return std::nullopt;
  return Blocker{{.code = Code::unsupported_type,
                  .id = "quantization.required",
                  .why = "the model computes in floats, and this chip only in quantized numbers",
                  .effect = Effect::fallback}};
}

std::vector<Blocker> blockers_in(const Model& original, const Target& target, std::optional<int64_t> bits) {
  if (const auto floats = unquantized(original, target, bits)) {
    std::vector<Blocker> blockers = blockers_once_quantized(original, target, usual_bits);
    blockers.insert(blockers.begin(), *floats);
    return blockers;
  }
  return bits || is_statically_quantized(*original.graph) ? blockers_once_quantized(original, target, bits)
                                                          : blockers_as_held(original, target);
}

std::vector<Blocker> blockers_in(const SourceModel& source, const Target& target) {
  std::vector<Blocker> blockers = blockers_in(source.original(), target, source.options().bits);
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
