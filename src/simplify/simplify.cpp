#include "simplify/simplify.hpp"

#include <algorithm>

#include "ops/schema.hpp"
#include "ops/spelling.hpp"
#include "padding/control_flow.hpp"
#include "rewrite/sizes.hpp"
#include "simplify/siblings.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view restating = "restate-sizes";

struct Pass {
  std::string_view name;
  void (*run)(Graph& graph, const Latitude& latitude);
};

/// They run last, since a Split hides its parts from the fusions.
constexpr Pass final_passes[] = {{"join-projections", join_projections}, {"slices-as-split", slices_as_split}};

/// Formulas come before layers and chains, which would take a constant out of them.
Cleanups all_cleanups() {
  Cleanups all = basic_cleanups();
  for (const auto family :
       {control_flow_cleanups, loop_cleanups, formula_fusions, layer_fusions, chain_fusions, layout_fusions}) {
    all.append_range(family());
  }
  return all;
}

bool has_spelling(const Patch& patch, int opset) {
  return std::ranges::all_of(patch.graph->all_nodes(),
                             [&](const Node* node) { return spell(*node, opset).has_value(); });
}

}  // namespace

void simplify_model(Model& model, const Simplification& options) {
  const auto is_skipped = [&](const auto& step) { return std::ranges::contains(options.skipped, step.name); };
  Cleanups cleanups = all_cleanups();
  std::erase_if(cleanups, is_skipped);
  model.opset = std::max(model.opset, oldest_opset);
  const TidyOptions tidying{
      .latitude = options.latitude, .cleanups = cleanups, .fold = options.fold, .accepts = [&](const Patch& patch) {
        return has_spelling(patch, model.opset);
      }};
  tidy(model, tidying);
  if (options.fold && !std::ranges::contains(options.skipped, restating)) {
    const size_t before = model.graph->all_nodes().size();
    restate_sizes(*model.graph, model.opset);
    // What is made from one size in many places, such as a Range, can now be shared.
    if (model.graph->all_nodes().size() < before) tidy(model, tidying);
  }
  for (const Pass& pass : final_passes) {
    if (!is_skipped(pass)) pass.run(*model.graph, options.latitude);
  }
}

std::vector<std::string> simplification_steps() {
  std::vector<std::string> names;
  for (const Cleanup& cleanup : all_cleanups()) names.emplace_back(cleanup.name);
  names.emplace_back(restating);
  for (const Pass& pass : final_passes) names.emplace_back(pass.name);
  return names;
}

}  // namespace onnxfit
