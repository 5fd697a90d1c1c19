#include "verify/model_pair.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "onnx_io/onnx_io.hpp"
#include "ops/infer.hpp"
#include "reference/stand_in.hpp"
#include "verify/emulate.hpp"
#include "verify/interface.hpp"
#include "verify/mismatch.hpp"

namespace onnxfit {
namespace {

using Outcome = Trial::Outcome;
using Status = Verification::Status;

constexpr std::chrono::seconds loop_limit(60);
/// A few units in the last place of a float: what one rewrite may move a value by.
constexpr double rounding_noise = 4e-7;
/// Enough to move a value off a step, and little enough to stay in the same part of the model's behaviour.
constexpr double step_noise = 1e-3;
/// The candidate rounds at every node, where the test for instability moves only the inputs.
constexpr double instability_margin = 8;

bool has_loops(const Model& model) {
  return std::ranges::any_of(model.graph->all_nodes(), [](const Node* node) { return node->is("Loop"); });
}

/// ONNX Runtime has the last word on whether a model runs.
void infer_what_can_be(Model& model) {
  for (Node& node : model.graph->nodes()) {
    try {
      infer(node);
    } catch (const Error&) {
      continue;
    }
  }
}

/// A sequence that is longer in the candidate shows as a member that the original lacks.
std::optional<std::string> extra_member(const NamedTensors& expected, const NamedTensors& actual,
                                        const Model& original) {
  for (const auto& [name, tensor] : actual) {
    const auto owns = [&](const Port& port) { return name.starts_with(port.name + "["); };
    if (!expected.contains(name) && std::ranges::any_of(original.outputs, owns)) return name;
  }
  return std::nullopt;
}

/// `actual`, with NaN wherever `expected` has one.
NamedTensors with_nans_of(const NamedTensors& expected, NamedTensors actual) {
  for (auto& [name, tensor] : actual) {
    const auto wanted = expected.find(name);
    if (wanted == expected.end() || !has_nan(wanted->second) || wanted->second.count() != tensor.count()) continue;
    std::vector<double> values = tensor.doubles();
    std::ranges::transform(wanted->second.doubles(), values, values.begin(),
                           [](double theirs, double ours) { return std::isnan(theirs) ? theirs : ours; });
    tensor = Tensor::from_doubles(wanted->second.type(), tensor.dims(), values);
  }
  return actual;
}

double noise_of_rounding(const NamedTensors& inputs) {
  const auto is_half = [](const auto& entry) {
    return is_float(entry.second.type()) && bits_of(entry.second.type()) == 16;
  };
  return std::ranges::any_of(inputs, is_half) ? step_noise : rounding_noise;
}

}  // namespace

void ModelPair::Side::open() { session = altered ? Session::of(model) : session_of_file(model); }

ModelPair::ModelPair(const Path& original, const Path& candidate, const VerifyOptions& options)
    : original_{load_model(original)}, slack_(options.slack * (options.half ? half_slack : 1)) {
  const auto end_with = [&](Status status, std::string_view what, const std::exception& cause) {
    early_verdict_ = {.status = status, .reason = fmt::format("{}: {}", what, cause.what())};
  };
  try {
    candidate_ = {load_model(candidate)};
  } catch (const Error& error) {
    end_with(Status::different, "the second model cannot be read", error);
    return;
  }
  has_loops_ = has_loops(original_.model) || has_loops(candidate_.model);
  is_random_ = seed_alike(original_.model, candidate_.model);
  original_.altered = is_random_;
  candidate_.altered = is_random_ || options.half;
  if (original_.altered) infer_what_can_be(original_.model);
  if (candidate_.altered) infer_what_can_be(candidate_.model);
  if (options.half) emulate_half(candidate_.model);

  try {
    original_.open();
  } catch (const ReferenceError& error) {
    end_with(Status::unverified, "ONNX Runtime does not load the original", error);
    return;
  }
  const bool stands_in = !original_.session->objection().empty();
  if (stands_in) notes_.emplace_back("the original ran at an older opset, with ONNX's definitions of newer operators");
  try {
    candidate_.open();
    const std::string& objection = candidate_.session->objection();
    if (!stands_in && !objection.empty() && candidate_.model.opset <= reference_opset) throw ReferenceError(objection);
  } catch (const ReferenceError& error) {
    end_with(Status::different, "ONNX Runtime loads the original but not the second model", error);
  }
}

NamedTensors ModelPair::run(Side& side, const NamedTensors& inputs) const {
  // A session's random numbers go on from run to run, and the two sides do not run equally often.
  if (is_random_) side.open();
  return has_loops_ ? side.session->run(inputs, loop_limit) : side.session->run(inputs);
}

Trial ModelPair::outputs_on(const NamedTensors& inputs, NamedTensors& expected) {
  try {
    expected = run(original_, inputs);
  } catch (const ReferenceError& error) {
    return {Outcome::refused, error.what()};
  }
  const auto adapted = adapt_inputs(inputs, candidate_.model.inputs);
  if (!adapted) return {Outcome::differed, "the second model " + adapted.error()};
  NamedTensors outputs;
  try {
    outputs = run(candidate_, *adapted);
  } catch (const ReferenceError& error) {
    return {Outcome::differed, fmt::format("the second model fails where the original runs: {}", error.what())};
  }
  if (overflowed(outputs) && !expected.contains(std::string(overflow_flag))) {
    return {Outcome::overflowed, "they select more rows than --max-rows keeps"};
  }
  const auto actual = without_padding(std::move(outputs), original_.model.outputs);
  if (!actual) return {Outcome::differed, "output " + actual.error()};
  if (const auto extra = extra_member(expected, *actual, original_.model)) {
    return {Outcome::differed, fmt::format("the original has no output '{}'", *extra), *extra};
  }
  const NamedComparison result = compare(expected, *actual, slack_);
  if (result.agrees()) return {.outcome = Outcome::agreed, .largest_error = result.largest_error};
  return {Outcome::differed,
          fmt::format("output '{}' {}", result.name, result.difference),
          result.name,
          {},
          result.largest_error,
          true,
          compare(expected, with_nans_of(expected, *actual), slack_).agrees()};
}

bool ModelPair::is_unstable(const Trial& trial, const NamedTensors& inputs, const NamedTensors& expected,
                            const InputGenerator& generator) {
  if (!expected.contains(trial.output) || !is_float(expected.at(trial.output).type())) return false;
  for (const uint64_t seed : {1, 2}) {
    try {
      const NamedTensors moved = run(original_, generator.vary(inputs, noise_of_rounding(inputs), seed));
      if (!moved.contains(trial.output)) continue;
      const Comparison own = compare(expected.at(trial.output), moved.at(trial.output), slack_ / instability_margin);
      if (!own.agrees() && own.largest_error * instability_margin >= trial.largest_error) return true;
    } catch (const ReferenceError&) {
      return false;
    }
  }
  return false;
}

void ModelPair::explain(Trial& trial, const NamedTensors& inputs, const NamedTensors& expected,
                        const InputGenerator& generator) {
  infer_what_can_be(candidate_.model);
  const NamedTensors adapted = adapt_inputs(inputs, candidate_.model.inputs).value_or(NamedTensors());
  const Divergence found =
      find_divergence({generator.model(), inputs}, {candidate_.model, adapted}, trial.output, slack_);
  trial.first_tensor = found.tensor;
  trial.is_at_quantizer = found.is_quantizer;
  const auto set_aside = [&](Outcome outcome, std::string why) {
    trial.outcome = outcome;
    trial.detail = std::move(why);
  };
  NamedTensors ignored;
  switch (found.cause) {
    case Divergence::Cause::computation: return;
    case Divergence::Cause::nan_operand: trial.outcome = Outcome::not_finite; return;
    case Divergence::Cause::arithmetic:
      if (!is_unstable(trial, inputs, expected, generator)) return;
      return set_aside(Outcome::rounding,
                       fmt::format("the original's own '{}' moves as much when its input is rounded", trial.output));
    case Divergence::Cause::hidden_step:
      if (std::ranges::none_of(std::array{1, 2}, [&](uint64_t seed) {
            return outputs_on(generator.vary(inputs, step_noise, seed), ignored).outcome == Outcome::agreed;
          })) {
        return;
      }
      [[fallthrough]];
    case Divergence::Cause::rounding:
      return set_aside(Outcome::rounding, fmt::format("rounding decides a threshold, tie or step at {}", found.step));
  }
}

Trial ModelPair::compare_on(const NamedTensors& inputs, const InputGenerator& generator) {
  NamedTensors expected;
  Trial trial = outputs_on(inputs, expected);
  trial.finite = is_finite(expected);
  if (trial.outcome != Outcome::differed) return trial;
  if (!trial.output.empty()) explain(trial, inputs, expected, generator);
  if (!trial.finite) trial.outcome = Outcome::not_finite;
  return trial;
}

}  // namespace onnxfit
