#include "driver/fit/premises.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "driver/fit/examples.hpp"
#include "ops/infer.hpp"
#include "passes/precision/narrowing.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

/// For each input, the magnitude that it is to stay within; infinite for one that is left as it is.
using Limits = std::vector<double>;

constexpr double tightest = 2;

Range within_limit(const Value& input, double limit) {
  return input.fact.range().meet({.low = -limit, .high = limit, .has_no_nan = true});
}

Limits tightest_limits(const SourceModel& source) {
  Limits limits;
  for (const Value* input : source.canonical().graph->inputs()) {
    const Fact& fact = input->fact;
    const bool is_open = is_numeric(fact.type) && fact.container == Container::tensor &&
                         fact.range().magnitude() > tightest && !source.verify_options().ranges.contains(input->name);
    limits.push_back(is_open ? tightest : infinity);
  }
  return limits;
}

bool fits_within(const SourceModel& source, const Target& target, int opset, const Limits& limits, bool approximates) {
  Model model = source.canonical().clone();
  for (const auto [input, limit] : std::views::zip(model.graph->inputs(), limits)) {
    if (limit < infinity) input->fact.bounds = within_limit(*input, limit);
  }
  infer(*model.graph);
  ModelOptions allowed = source.options();
  allowed.allow_approximate |= approximates;
  return fit(model, target, allowed, {.opset = opset, .takes_values_for_finite = approximates}).is_whole();
}

bool needs_sizes(const Fit& failed) {
  return std::ranges::any_of(failed.legalization.blockers,
                             [](const Blocker& blocker) { return blocker.cause.code == Code::open_shape; });
}

/// Bounds on the inputs, or else --allow-approximate.
std::optional<ModelOptions> premises_that_fit(const SourceModel& source, const Target& target, const Fit& failed) {
  if (needs_sizes(failed)) return std::nullopt;
  const auto fits = [&](const Limits& limits, bool approximates) {
    return fits_within(source, target, failed.model.opset, limits, approximates);
  };
  // All premises together come first, so that one try rules out a model that none would help.
  Limits limits = tightest_limits(source);
  if (!fits(limits, true)) return std::nullopt;
  ModelOptions options = source.options();
  if (!fits(limits, false)) {
    if (std::exchange(options.allow_approximate, true)) return std::nullopt;
    return fits(Limits(limits.size(), infinity), true) ? std::optional(options) : std::nullopt;
  }
  for (auto [input, limit] : std::views::zip(source.canonical().graph->inputs(), limits)) {
    if (limit == infinity) continue;
    for (const double wider : {infinity, 1e6, 2000.0, 50.0, tightest}) {
      limit = wider;
      if (wider == tightest || fits(limits, false)) break;
    }
    const Range range = within_limit(*input, limit);
    if (limit < infinity) options.ranges.push_back(fmt::format("{}:{}..{}", input->name, range.low, range.high));
  }
  // It needs no bound if it was one of the user's samples that stood in the way.
  return options.ranges != source.options().ranges ? std::optional(options) : std::nullopt;
}

}  // namespace

std::optional<Fit> fit_finite(const Model& canonical, const Target& target, const ModelOptions& allowed,
                              FitOptions options, const Fit& failed) {
  if (needs_sizes(failed)) return std::nullopt;
  Model model = canonical.clone();
  const bool is_narrowed = assume_finite_inputs(model);
  options.opset = failed.model.opset;
  for (const bool approximates : {false, true}) {
    if (approximates ? !allowed.allow_approximate : !is_narrowed) continue;
    options.takes_values_for_finite = approximates;
    options.guesses = std::make_shared<Search::Guesses>();  // the premise may allow cheaper rules
    Fit attempt = fit(model, target, allowed, options);
    if (is_narrowed) attempt.log.assumptions.insert(Assumption::finite_inputs);
    if (attempt.is_whole()) return attempt;
  }
  return std::nullopt;
}

std::optional<ModelOptions> options_that_fit(const SourceModel& source, const Target& target, const Fit& failed) {
  if (auto options = premises_that_fit(source, target, failed)) return options;
  ModelOptions tried = source.options();
  for (ModelOptions options : {with_example_shapes(source), with_example_constants(source)}) {
    if (options.shapes == tried.shapes && options.constants == tried.constants) continue;
    options.dump_after.clear(), options.time_passes = false;
    try {
      const SourceModel narrower(source.original().path, tried = options, false);
      const Fit attempt = fit(narrower, target, {.first_fit = true});
      if (attempt.is_whole()) return options;
      if (auto more = premises_that_fit(narrower, target, attempt)) return more;
    } catch (const Error&) {
      continue;  // the model refuses the example
    }
  }
  return std::nullopt;
}

}  // namespace onnxfit
