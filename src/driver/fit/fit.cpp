#include "driver/fit/fit.hpp"

#include <algorithm>

#include "driver/fit/blockers.hpp"
#include "driver/fit/pipeline.hpp"
#include "driver/fit/premises.hpp"
#include "driver/fit/sample_faults.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// A fit that adds no more than this share is not worth trying another opset for.
constexpr double negligible_work = 0.05;
/// For less than this share, a model keeps the form that its user knows.
constexpr double least_gain = 0.01;

std::vector<int> opsets_to_try(const Model& model, const Target& target) {
  const int nearest = std::clamp(model.opset, target.lowest_opset, target.highest_opset);
  std::vector<int> opsets;
  for (const int opset : {nearest == model.opset ? nearest : target.preferred_opset, target.preferred_opset, nearest,
                          target.highest_opset}) {
    if (!std::ranges::contains(opsets, opset)) opsets.push_back(opset);
  }
  return opsets;
}

size_t size_of(const Model& model) { return model.graph->all_nodes().size(); }

bool is_better(const Fit& a, const Fit& b) {
  if (a.is_whole() && b.is_whole()) return a.work * (1 + negligible_work) < b.work;
  return a.legalization.blockers.size() < b.legalization.blockers.size();
}

/// Whether a change of opset has left many blockers just as they were, so that a further one is not worth its time.
bool fails_alike(const Fit& a, const Fit& b) {
  constexpr size_t many = 16;
  const auto id_of = [](const Blocker& blocker) { return blocker.cause.id; };
  const auto& blockers = a.legalization.blockers;
  return blockers.size() >= many && std::ranges::equal(blockers, b.legalization.blockers, {}, id_of, id_of);
}

/// The user's file with no clean-up, if the target takes it so and `best` is no gain on it. Clean-up may bare something
/// that the target refuses, or only undo what an earlier fit did.
std::optional<Fit> left_as_it_is(const SourceModel& source, const Target& target, const Fit& best) {
  const bool has_gained =
      best.is_whole() && (size_of(best.model) < size_of(source.original()) || best.work < best.plain_work);
  if (has_gained || !blockers_in(source.original(), target).empty()) return std::nullopt;
  Fit plain = fit(source.original(), target, source.options(), {.first_fit = true, .pad = false});
  const bool is_untouched =
      std::ranges::all_of(plain.model.graph->all_nodes(), [](const Node* node) { return node->made_by.empty(); });
  return plain.is_whole() && (is_untouched || !best.is_whole()) ? std::optional(std::move(plain)) : std::nullopt;
}

}  // namespace

Fit fit(const Model& canonical, const Target& target, const ModelOptions& allowed, const FitOptions& options) {
  const double work = target.costs.of(*canonical.graph);
  // A target may take a size that depends on the data and still refuse what comes after it.
  std::vector<Padding> paddings = {options.pad ? Padding::where_refused : Padding::none};
  if (options.pad && has_data_dependent_sizes(canonical)) paddings.push_back(Padding::everywhere);

  std::optional<Fit> best;
  Padding best_padding = paddings.front();
  for (const Padding padding : paddings) {
    for (const int opset : options.opset ? std::vector{*options.opset} : opsets_to_try(canonical, target)) {
      Fit attempt = run_pipeline(canonical, target, allowed, options, opset, padding);
      if (best && best_padding == padding && fails_alike(attempt, *best)) break;
      // It would be as large at any opset, and each attempt takes the search's whole budget.
      const bool is_too_large = std::ranges::any_of(
          attempt.legalization.blockers, [](const Blocker& blocker) { return blocker.failure.is_too_large; });
      if (!best || is_better(attempt, *best)) best = std::move(attempt), best_padding = padding;
      if (best->is_whole() && (options.first_fit || best->work <= work * (1 + negligible_work))) break;
      if (is_too_large) break;
    }
    if (best->is_whole() || !has_data_dependent_sizes(best->model)) break;
  }
  // A quantized model has to keep each node between its scales.
  if (!best->is_whole() || options.first_fit || quantizes_activations(*canonical.graph)) return std::move(*best);

  // Each optimization is a gain where it stands. That all of them are, once the model is legal, shows only now.
  FitOptions optimizing = options;
  optimizing.optimizes = true;
  Fit faster = run_pipeline(canonical, target, allowed, optimizing, best->model.opset, best_padding);
  faster.plain_work = best->work;
  // No estimate is worth many times the nodes, since compilers slow down steeply with their number.
  const bool is_gain = faster.is_whole() && faster.work < best->work * (1 - least_gain) &&
                       size_of(faster.model) <= 2 * size_of(best->model) &&
                       std::ranges::includes(best->log.assumptions, faster.log.assumptions);
  return std::move(is_gain ? faster : *best);
}

Fit fit(const SourceModel& source, const Target& target, const FitOptions& options) {
  const std::optional<Canonical> restricted =
      options.banned.empty() ? std::nullopt : std::optional(source.canonicalized(options.banned));
  const Model& canonical = restricted ? restricted->model : source.canonical();
  if (const auto floats = unquantized(source.original(), target, source.options().bits)) {
    ModelOptions quantizing = source.options();
    quantizing.bits = usual_bits;
    Fit once_quantized = fit(canonical, target, quantizing, options);
    once_quantized.legalization.blockers.insert(once_quantized.legalization.blockers.begin(), *floats);
    return once_quantized;
  }
  Fit best = fit(canonical, target, source.options(), options);
  if (auto plain = left_as_it_is(source, target, best)) best = std::move(*plain);
  if (!best.is_whole()) {
    if (auto finite = fit_finite(canonical, target, source.options(), options, best)) best = std::move(*finite);
  }
  if (!best.is_whole()) return best;
  if (auto overflow = overflow_on_samples(source, target, best.model, best.padding.padded_outputs)) {
    best.legalization.blockers.push_back(std::move(*overflow));
  }
  return best;
}

}  // namespace onnxfit
