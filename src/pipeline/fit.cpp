#include "pipeline/fit.hpp"

#include <algorithm>

#include "half/class_offsets.hpp"
#include "half/guards.hpp"
#include "legalize/cost.hpp"
#include "onnx_io/onnx_io.hpp"
#include "padding/control_flow.hpp"
#include "pipeline/objections.hpp"
#include "pipeline/sample_faults.hpp"

namespace onnxfit {
namespace {

/// A fit that adds no more than this share is not worth trying another opset for.
constexpr double negligible_work = 0.05;

std::vector<int> opsets_to_try(const Model& model, const Target& target) {
  const int nearest = std::clamp(model.opset, target.lowest_opset, target.highest_opset);
  std::vector<int> opsets;
  for (const int opset : {nearest == model.opset ? nearest : target.preferred_opset, target.preferred_opset, nearest,
                          target.highest_opset}) {
    if (!std::ranges::contains(opsets, opset)) opsets.push_back(opset);
  }
  return opsets;
}

bool is_int64(const Value* value) { return value != nullptr && value->fact.type == Type::i64 && !value->is_constant(); }

/// Bounds the int64 inputs, if the target objects to a node or a port that has such a tensor. Whether it did.
bool assume_inputs_fit_int32(Model& model, const Target& target) {
  const Range int32 = Range::of(Type::i32);
  const auto is_unbounded = [&](const Value* input) { return is_int64(input) && !input->fact.range().within(int32); };
  std::vector<Value*> inputs = model.graph->inputs();
  std::erase_if(inputs, std::not_fn(is_unbounded));
  const auto is_refused = [&](const Node* node) {
    return std::ranges::any_of(node->inputs(), is_unbounded) &&
           !target.violations(*node, {.opset = model.opset}).empty();
  };
  const auto has_refused_type = [&](const Value* input) {
    return std::ranges::any_of(target.input_violations(*input),
                               [](const Violation& v) { return v.code != "open-shape"; });
  };
  if (inputs.empty()) return false;
  if (std::ranges::none_of(inputs, has_refused_type) && std::ranges::none_of(model.graph->all_nodes(), is_refused))
    return false;
  for (Value* input : inputs) input->fact.bounds = input->fact.range().meet(int32);
  return true;
}

bool has_data_dependent_sizes(const Model& model) {
  return std::ranges::any_of(model.graph->all_nodes(), [](const Node* node) {
    return !node->subgraphs().empty() || std::ranges::any_of(node->outputs(), [](const Value* output) {
      return output->fact.shape && output->fact.shape->depends_on(Source::data);
    });
  });
}

class Fitter {
 public:
  Fitter(const Model& tidied, const Target& target, const ModelOptions& allowed, const FitOptions& options)
      : tidied_(tidied),
        target_(target),
        allowed_(allowed),
        options_(options),
        tidying_(tidying(latitude_for(target, allowed))) {}

  Fit best() const {
    const double work = work_of(*tidied_.graph);
    // A target may take a size that depends on the data and still refuse what comes after it.
    std::vector<Padding> paddings = {options_.pad ? Padding::where_refused : Padding::none};
    if (options_.pad && has_data_dependent_sizes(tidied_)) paddings.push_back(Padding::everywhere);

    std::optional<Fit> best;
    for (const Padding padding : paddings) {
      for (const int opset : opsets_to_try(tidied_, target_)) {
        Fit attempt = at(opset, padding);
        if (!best || is_better(attempt, *best)) best = std::move(attempt);
        if (best->is_whole() && (options_.first_fit || best->work <= work * (1 + negligible_work)))
          return std::move(*best);
      }
      if (best->is_whole()) break;
    }
    return std::move(*best);
  }

 private:
  static bool is_better(const Fit& a, const Fit& b) {
    if (a.is_whole() && b.is_whole()) return a.work * (1 + negligible_work) < b.work;
    return a.legalization.blockers.size() < b.legalization.blockers.size();
  }

  Fit at(int opset, Padding padding) const {
    Fit fit{.model = tidied_.clone()};
    Model& model = fit.model;
    model.opset = opset;
    const bool assumes_int32 = assume_inputs_fit_int32(model, target_);
    const bool is_dynamic = has_data_dependent_sizes(model);
    if (is_dynamic) fit.padding = make_static(model, target_, allowed_, padding);
    fit.padding.padded_outputs.append_range(options_.padded_outputs);
    if (is_dynamic || assumes_int32) tidy(model, tidying_);
    if (target_.half_floats && guard_against_overflow(model, tidying_.latitude).any()) tidy(model, tidying_);

    const std::vector<const Origin*> too_far = origins_of_far_moved_boxes(model);

    fit.legalization = legalize(model, target_, {tidying_, options_.banned_rules, fit.padding.padded_outputs});
    for (const Origin* origin : too_far) block(fit, origin);
    fit.legalization.assumptions.insert_range(fit.padding.assumptions);
    if (assumes_int32) fit.legalization.assumptions.insert(Assumption::inputs_fit_int32);
    stamp(fit);
    fit.work = work_of(*model.graph);
    return fit;
  }

  std::vector<const Origin*> origins_of_far_moved_boxes(const Model& model) const {
    if (!target_.half_floats || allowed_.allow_approximate) return {};
    std::vector<const Origin*> origins;
    for (const auto& path : far_moved_boxes(*model.graph)) origins.push_back(path.back()->origin.get());
    return origins;
  }

  /// No rule is asked, since each would only hide the sums from this test.
  static void block(Fit& fit, const Origin* suppression) {
    const auto nodes = fit.model.graph->all_nodes();
    const auto first = std::ranges::find(nodes, suppression, [](const Node* node) { return node->origin.get(); });
    const Violation violation{
        .code = "wrong-result",
        .id = "fp16-class-offsets",
        .why = "NonMaxSuppression: its boxes are moved apart by class, past what FP16 holds to a pixel",
        .effect = Effect::wrong,
        .evidence = Evidence::source};
    fit.legalization.blockers.push_back({violation, first != nodes.end() ? *first : nullptr});
  }

  /// Describes the file that saving will write, and asks the target about that too.
  void stamp(Fit& fit) const {
    Model& model = fit.model;
    model.traits = {.has_external_data = model.traits.has_external_data && target_.reads_external_data};
    if (target_.highest_ir_version > 0) model.ir_version = std::min(model.ir_version, target_.highest_ir_version);
    if (!fit.is_whole()) return;
    model.ir_version =
        model.opset == tidied_.opset ? std::max(model.ir_version, lowest_ir_version(model)) : lowest_ir_version(model);
    for (Violation& violation : target_.file_violations(model))
      fit.legalization.blockers.push_back({std::move(violation)});
  }

  const Model& tidied_;
  const Target& target_;
  const ModelOptions& allowed_;
  const FitOptions& options_;
  TidyOptions tidying_;
};

}  // namespace

Latitude latitude_for(const Target& target, const ModelOptions& allowed) {
  return {.half_floats = target.half_floats, .allow_approximate = allowed.allow_approximate};
}

PaddingReport make_static(Model& model, const Target& target, const ModelOptions& allowed, Padding padding) {
  PaddingOptions options{.latitude = latitude_for(target, allowed), .max_rows = allowed.max_rows};
  if (padding != Padding::everywhere) {
    const int opset = std::clamp(model.opset, target.lowest_opset, target.highest_opset);
    options.is_refused = [&target, opset](const Node& node) {
      return !target.violations(node, {.opset = opset}).empty();
    };
  }
  // Padding puts selects between the nodes that a guard looks for.
  if (target.half_floats) guard_against_overflow(model, options.latitude);
  PaddingReport control_flow;
  flatten_control_flow(model, options, control_flow);
  PaddingReport report = padding == Padding::none ? PaddingReport() : pad_dynamic_shapes(model, options);
  report.sources.insert_range(report.sources.begin(), control_flow.sources);
  report.assumptions.merge(control_flow.assumptions);
  return report;
}

double work_of(const Graph& graph) {
  double work = 0;
  for (const Node& node : graph.nodes()) work += cost_of(node);
  return work;
}

Fit fit(const Model& tidied, const Target& target, const ModelOptions& allowed, const FitOptions& options) {
  return Fitter(tidied, target, allowed, options).best();
}

Fit fit(const Subject& subject, const Target& target, const FitOptions& options) {
  Fit best = fit(subject.tidied(), target, subject.options(), options);
  const auto size_of = [](const Model& model) { return model.graph->all_nodes().size(); };
  const bool has_gained = best.is_whole() && size_of(best.model) < size_of(subject.original());
  if (!has_gained && objections_to(subject.original(), target).empty()) {
    // The target takes the file as it is. Clean-up has bared something that it does not take, or has only undone what
    // an earlier fit did and this one had to do again.
    Fit untidy = fit(subject.original(), target, subject.options(), {.first_fit = true, .pad = false});
    const bool is_untouched =
        std::ranges::all_of(untidy.model.graph->all_nodes(), [](const Node* node) { return node->made_by.empty(); });
    if (untidy.is_whole() && (is_untouched || !best.is_whole())) best = std::move(untidy);
  }
  if (!best.is_whole()) return best;
  if (auto overflow = overflow_on_samples(subject, target, best.model, best.padding.padded_outputs)) {
    best.legalization.blockers.push_back(std::move(*overflow));
  }
  return best;
}

}  // namespace onnxfit
