#include "driver/fit/pipeline.hpp"

#include <algorithm>

#include "analysis/relations.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/quantized.hpp"
#include "passes/buckets/buckets.hpp"
#include "passes/control_flow/control_flow.hpp"
#include "passes/legalize/wiring.hpp"
#include "passes/optimize/optimize.hpp"
#include "passes/precision/class_offsets.hpp"
#include "passes/precision/index_bounds.hpp"
#include "passes/precision/narrowing.hpp"
#include "passes/quantize/indices.hpp"
#include "passes/quantize/lift.hpp"
#include "passes/quantize/write.hpp"
#include "rewrite/pass_manager.hpp"
#include "rewrite/quantized_patch.hpp"
#include "rules/workarounds/half_guards.hpp"
#include "target/constraints.hpp"

namespace onnxfit {
namespace {

/// A fit under way.
struct Fitting {
  Fit& fit;
  Model& model;
  const Target& target;
  const ModelOptions& allowed;
  Padding padding;
  int source_opset;
  RewriteOptions rewriting;
  const FitOptions& options;
  /// A pass has left something to fold or to clean up.
  bool is_untidy = false;
  /// The nodes that the device's numbers cannot compute, whatever they are rewritten to.
  std::vector<std::pair<const Origin*, TargetCause>> spoiled;
  /// What was done to nodes of the user's file before the search.
  AppliedRules prepared;

  PaddingOptions padding_options() const {
    PaddingOptions padded{.rewrite_options = rewriting, .max_rows = allowed.max_rows};
    const Setting setting{.opset = std::clamp(model.opset, target.lowest_opset, target.highest_opset)};
    if (padding == Padding::none || padding == Padding::where_refused) {
      padded.is_refused = [this, setting](const Node& node) { return !target.causes(node, setting).empty(); };
    }
    return padded;
  }
};

bool is_dynamic(const Fitting& f) { return has_data_dependent_sizes(f.model); }
bool has_limited_axes(const Fitting& f) { return f.padding == Padding::from_inputs; }
bool may_pad(const Fitting& f) { return f.padding != Padding::none && !has_limited_axes(f) && is_dynamic(f); }
bool is_untidy(const Fitting& f) { return f.is_untidy; }
bool computes_in_half(const Fitting& f) { return f.target.half_floats; }

/// A target that needs every size in advance has only the file's word for those of an unknown operator.
void trust_declarations(Fitting& f) {
  if (!f.target.open_shapes && trust_declared_sizes(f.model)) canonicalize(f.model, canonicalization(f.rewriting));
}

void narrow_indices(Fitting& f) {
  if (assume_indices_not_negative(f.model, f.target)) f.fit.log.assumptions.insert(Assumption::indices_not_negative);
}

void narrow_inputs(Fitting& f) {
  const bool has_narrowed = assume_inputs_fit_float(f.model, f.target);
  if (!assume_inputs_fit_int32(f.model, f.target) && !has_narrowed) return;
  f.fit.log.assumptions.insert(Assumption::inputs_fit_int32);
  f.is_untidy = true;
}

void flatten(Fitting& f) {
  flatten_control_flow(f.model, f.padding_options(), f.fit.padding);
  f.fit.log.assumptions.insert_range(f.fit.padding.assumptions);
  f.is_untidy = true;
}

void optimize(Fitting& f) { optimize(f.model, f.target, canonicalization(f.rewriting)); }

void guard_half(Fitting& f) { f.is_untidy |= guard_against_overflow(f.model, f.rewriting).any(); }

void pad(Fitting& f) {
  const PaddingReport report = pad_dynamic_shapes(f.model, f.padding_options());
  f.fit.padding.sources.append_range(report.sources);
  f.fit.padding.padded_outputs.insert_range(f.fit.padding.padded_outputs.begin(), report.padded_outputs);
  f.fit.log.assumptions.insert_range(report.assumptions);
  f.is_untidy = true;
}

void pad_inputs(Fitting& f) {
  pad_limited_axes(f.model, f.rewriting);
  f.is_untidy = true;
}

void separate_classes(Fitting& f) { f.is_untidy |= separate_class_offsets(*f.model.graph, f.rewriting); }

void clean_up(Fitting& f) {
  canonicalize(f.model, canonicalization(f.rewriting));
  f.is_untidy = false;
}

/// It looks before the rules do, since each would only hide the sums from it.
void find_class_offsets(Fitting& f) {
  if (f.allowed.allow_approximate) return;
  for (const auto& path : far_moved_boxes(*f.model.graph))
    f.spoiled.emplace_back(path.back()->origin.get(), class_offsets_cause());
}

bool is_quantized(const Fitting& f) { return is_statically_quantized(*f.model.graph); }
bool is_to_be_quantized(const Fitting& f) { return f.allowed.bits.has_value(); }
bool is_lifted(const Fitting& f) { return f.rewriting.inner_bits > 0 && !is_to_be_quantized(f); }

void find_quantized_indices(Fitting& f, const Model& lifted) {
  for (const Blocker& found : quantized_indices(*lifted.graph))
    f.spoiled.emplace_back(found.node->origin.get(), found.cause);
}

/// For a target that computes each QuantizeLinear as a node of its own, they stay nodes.
void lift(Fitting& f) {
  const QuantizedTypes& types = f.target.constraints->quantized;
  if (types.activations.empty()) {
    Model copy = f.model.clone();
    lift_quantization(copy);
    return find_quantized_indices(f, copy);
  }
  f.rewriting.inner_bits = f.rewriting.bans(quantizing_new_values) ? float_bits : types.most_bits();
  f.prepared = expose_pairs(f.model, f.rewriting);
  lift_quantization(f.model);
  find_quantized_indices(f, f.model);
  if (f.target.half_floats) f.prepared.append_range(unquantize_other_widths(f.model, types, f.rewriting));
  clean_up(f);
  extend_levels_over_moves(f.model);
  // With 16 bits to spare, a rewrite of the next node would lose accuracy by it.
  if (types.most_bits() == 8) extend_levels_over_scalings(f.model);
}

void mark(Fitting& f) {
  f.rewriting.inner_bits = static_cast<int>(*f.allowed.bits);
  mark_for_quantizing(f.model, f.rewriting.inner_bits, f.options.keeps_marks);
}

void lower_refused_nodes(Fitting& f) {
  CanonicalizeOptions clean_up = canonicalization(f.rewriting);
  if (f.options.optimizes && !is_to_be_quantized(f))
    clean_up = with_optimizations(std::move(clean_up), f.model, f.target);
  Legalization done = legalize(f.model, f.target, {clean_up, f.fit.padding.padded_outputs, f.options.guesses});
  done.rewrites.merge(f.fit.legalization.rewrites);
  for (const auto& [origin, rule] : f.prepared) done.rewrites.try_emplace(origin, Rewrite{{rule}, rule->exactness});
  f.fit.legalization = std::move(done);
}

/// What the target cannot run in integers gets a second chance, with floats inside.
void lower_in_floats(Fitting& f) {
  if (is_lifted(f)) choose_levels_by_ranges(f.model, f.target.constraints->quantized);
  f.rewriting.inner_bits = float_bits;
  lower_refused_nodes(f);
}

void write_pairs(Fitting& f) { write_quantization(f.model, {f.target.constraints->quantized}); }

void finish_marks(Fitting& f) {
  find_quantized_indices(f, f.model);
  if (!f.options.keeps_marks) unmark(f.model);
}

void report_spoiled_nodes(Fitting& f) {
  const std::vector<Node*> nodes = f.spoiled.empty() ? std::vector<Node*>() : f.model.graph->all_nodes();
  for (const auto& [origin, cause] : f.spoiled) {
    const auto first = std::ranges::find(nodes, origin, [](const Node* node) { return node->origin.get(); });
    f.fit.legalization.blockers.push_back({cause, first != nodes.end() ? *first : nullptr});
  }
}

void separate_constants(Fitting& f) { give_nodes_their_own_constants(f.model, f.target); }

/// Describes the file that saving will write, and asks the target about that too.
void stamp(Fitting& f) {
  Model& model = f.model;
  model.traits = {.has_external_data = model.traits.has_external_data && f.target.reads_external_data};
  if (f.target.highest_ir_version > 0) model.ir_version = std::min(model.ir_version, f.target.highest_ir_version);
  if (!f.fit.is_whole()) return;
  model.ir_version = std::max(model.opset == f.source_opset ? model.ir_version : 0, lowest_ir_version(model));
  for (TargetCause& cause : f.target.file_causes(model)) f.fit.legalization.blockers.push_back({std::move(cause)});
}

using enum Exactness;

// The guards come after optimizing, which could undo them, and before padding, which puts selects between the nodes
// that they look for.
constexpr Pass<Fitting> to_static_shapes[] = {
    {"trust-declared-sizes", conditional, trust_declarations},
    {"narrow-indices", conditional, narrow_indices},
    {"narrow-inputs", conditional, narrow_inputs},
    {"bound-indices", exact, [](Fitting& f) { f.is_untidy |= bound_index_inputs(f.model); }},
    {"bound-weights", exact, [](Fitting& f) { bound_weights(f.model); }},
    {"flatten-control-flow", exact, flatten, is_dynamic},
    {"optimize", rounding, optimize, [](const Fitting& f) { return f.options.optimizes; }},
    {"guard-fp16", exact, guard_half, [](const Fitting& f) { return computes_in_half(f) && !f.options.keeps_marks; }},
    {"pad", exact, pad, may_pad},
    {"pad-inputs", exact, pad_inputs, has_limited_axes},
    {"separate-class-offsets", rounding, separate_classes, computes_in_half},
    {"clean-up", exact, clean_up, is_untidy},
};
constexpr Pass<Fitting> to_target[] = {
    {"find-class-offsets", exact, find_class_offsets, computes_in_half},
    {"lift-quantization", rounding, lift, is_quantized},
    {"mark-for-quantizing", exact, mark, is_to_be_quantized},
    {"legalize", exact, lower_refused_nodes},
    {"legalize-in-floats", exact, lower_in_floats,
     [](const Fitting& f) { return is_lifted(f) || f.options.keeps_marks; }},
    {"write-quantization", rounding, write_pairs, is_lifted},
    {"find-quantized-indices", exact, finish_marks, is_to_be_quantized},
    {"report-spoiled-nodes", exact, report_spoiled_nodes},
    {"separate-constants", exact, separate_constants},
    {"stamp", exact, stamp},
};

Fit run_passes(std::initializer_list<std::span<const Pass<Fitting>>> pipelines, const Model& canonical,
               const Target& target, const ModelOptions& allowed, const FitOptions& options, int opset,
               Padding padding) {
  Fit fit{.model = canonical.clone(), .padding = {.padded_outputs = options.padded_outputs}};
  fit.model.opset = opset;
  Fitting fitting{fit,
                  fit.model,
                  target,
                  allowed,
                  padding,
                  canonical.opset,
                  {.half_floats = target.half_floats,
                   .quantizes_floats = allowed.bits && !options.keeps_marks,
                   .allow_approximate = allowed.allow_approximate,
                   .takes_values_for_finite = options.takes_values_for_finite,
                   .evaluator = &reference_evaluator,
                   .banned = options.banned,
                   .log = &fit.log},
                  options};
  for (const auto pipeline : pipelines)
    PassManager{options.banned, allowed.dump_after, allowed.time_passes}.run(pipeline, fitting);
  fit.work = fit.plain_work = target.costs.of(*fit.model.graph);
  return fit;
}

}  // namespace

Fit make_static(const Model& canonical, const Target& target, const ModelOptions& allowed, Padding padding) {
  // Each stage narrows its own inputs, and one on the host need not.
  return run_passes({to_static_shapes}, canonical, target, allowed, {.banned = {"narrow-indices", "narrow-inputs"}},
                    canonical.opset, padding);
}

Fit run_pipeline(const Model& canonical, const Target& target, const ModelOptions& allowed, const FitOptions& options,
                 int opset, Padding padding) {
  return run_passes({to_static_shapes, to_target}, canonical, target, allowed, options, opset, padding);
}

bool has_data_dependent_sizes(const Model& model) {
  return std::ranges::any_of(model.graph->all_nodes(), [](const Node* node) {
    return !node->subgraphs().empty() || std::ranges::any_of(node->outputs(), [](const Value* output) {
      return output->fact.shape && output->fact.shape->depends_on(Source::data);
    });
  });
}

std::vector<std::string_view> fit_pass_names() {
  std::vector<std::string_view> names;
  for (const auto& pass : to_static_shapes) names.push_back(pass.name);
  for (const auto& pass : to_target) names.push_back(pass.name);
  return names;
}

}  // namespace onnxfit
