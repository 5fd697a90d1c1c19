#include "passes/simplify/simplify.hpp"

#include <algorithm>

#include "analysis/relations.hpp"
#include "ops/onnx_node.hpp"
#include "ops/schema.hpp"
#include "rewrite/pass_manager.hpp"
#include "rewrite/sizes.hpp"
#include "rules/canonical/canonical.hpp"
#include "rules/control_flow/control_flow.hpp"
#include "rules/fuse/fusions.hpp"
#include "rules/fuse/siblings.hpp"
#include "runtime/session.hpp"

namespace onnxfit {
namespace {

/// Formulas come before layers and chains, which would take a constant out of them.
Rules all_cleanups() {
  Rules all = basic_cleanups();
  for (const auto family :
       {control_flow_cleanups, loop_cleanups, formula_fusions, layer_fusions, chain_fusions, layout_fusions}) {
    all.append_range(family());
  }
  return all;
}

bool can_be_exported(const Patch& patch, int opset) {
  return std::ranges::all_of(patch.graph->all_nodes(),
                             [&](const Node* node) { return export_node(*node, opset).has_value(); });
}

struct Simplifying {
  Model& model;
  CanonicalizeOptions options;
  /// A pass has left something to fold or to share.
  bool is_untidy = false;
};

void relate(Simplifying& s) { relate_axes(s.model); }

void canonicalize_and_fuse(Simplifying& s) { canonicalize(s.model, s.options); }

/// What is made from one size in many places, such as a Range, can be shared afterwards.
void restate(Simplifying& s) {
  const size_t before = s.model.graph->all_nodes().size();
  restate_sizes(*s.model.graph, s.model.opset);
  s.is_untidy = s.model.graph->all_nodes().size() < before;
}

// Siblings are joined last, since a Split hides its parts from the fusions.
constexpr Pass<Simplifying> pipeline[] = {
    {"relate-axes", Exactness::exact, relate},
    {"canonicalize", Exactness::exact, canonicalize_and_fuse},
    {"restate-sizes", Exactness::exact, restate, [](const Simplifying& s) { return s.options.fold; }},
    {"clean-up", Exactness::exact, canonicalize_and_fuse, [](const Simplifying& s) { return s.is_untidy; }},
    {"join-projections", Exactness::rounding,
     [](Simplifying& s) { join_projections(*s.model.graph, s.options.rewrite_options); }},
    {"slices-as-split", Exactness::exact,
     [](Simplifying& s) { slices_as_split(*s.model.graph, s.options.rewrite_options); }},
};

}  // namespace

void simplify_model(Model& model, const Simplification& options) {
  const Rules rules = all_cleanups();
  model.opset = std::max(model.opset, oldest_opset);
  Simplifying state{model,
                    {.rewrite_options = options.rewrite_options,
                     .rules = rules,
                     .fold = options.fold,
                     .accepts = [&](const Patch& patch) { return can_be_exported(patch, model.opset); }}};
  state.options.rewrite_options.evaluator = &reference_evaluator;
  state.options.rewrite_options.banned = options.skipped;
  PassManager{options.skipped, options.dump_after, options.time_passes}.run(pipeline, state);
}

std::vector<std::string_view> simplify_pass_names() {
  return pipeline | std::views::transform(&Pass<Simplifying>::name) | std::ranges::to<std::vector>();
}

std::vector<std::string> simplification_steps() {
  std::vector<std::string> names;
  for (const Rule& rule : all_cleanups()) names.emplace_back(rule.name);
  // The passes that apply those rules also fold, which has a switch of its own. Without relate(), the rules
  // would take the claims of the file for facts.
  for (const auto& pass : pipeline) {
    if (pass.run != canonicalize_and_fuse && pass.run != relate) names.emplace_back(pass.name);
  }
  return names;
}

}  // namespace onnxfit
