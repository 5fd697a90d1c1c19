#include "verify/oracle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "verify/noise.hpp"

namespace onnxfit {
namespace {

using Outcome = Trial::Outcome;

/// A draw tips a tie half of the time, and its opposite does the other half. Most comparisons need one or two.
constexpr int most_draws = 12;
/// A gap may be this many times what one draw moves the element by.
constexpr double margin = 8;

bool any_jumps(const std::map<std::string, Comparison>& differences) {
  return std::ranges::any_of(differences | std::views::values, &Comparison::jumps);
}

/// `own` is how the original's output, `expected`, became `moved` under noise.
void take_out_covered(std::vector<Comparison::Gap>& gaps, const Comparison& own, const Tensor& expected,
                      const Tensor& moved) {
  std::erase_if(gaps, [&](const Comparison::Gap& gap) {
    const auto same_place = std::ranges::lower_bound(own.gaps, gap.index, {}, &Comparison::Gap::index);
    if (same_place != own.gaps.end() && same_place->index == gap.index && same_place->is_jump) return true;
    return is_float(expected.type()) &&
           gap.size <= margin * std::abs(moved.double_at(gap.index) - expected.double_at(gap.index));
  });
}

}  // namespace

NamedTensors Oracle::run_with_noise(const NamedTensors& inputs, int64_t seed, bool spares_exact) {
  RunOptions options = options_;
  options.jitter_seed = seed;
  options.jitter_spares_exact = spares_exact;
  try {
    if (!noisy_) noisy_ = Session::of(with_rounding_noise(original_, slack_));
    return noisy_->run(inputs, options);
  } catch (const ReferenceError&) {
    return {};
  }
}

std::set<std::string> Oracle::excuse(Differences& differences, const NamedTensors& inputs,
                                     const NamedTensors& expected) {
  // The noisy model is onnxfit's reading of the file. Were that wrong, its errors would excuse the candidate's.
  if (any_jumps(differences)) {
    const NamedTensors quiet = run_with_noise(inputs, no_jitter, true);
    const auto is_faithful = [&](const std::string& name) {
      return quiet.contains(name) && !compare(expected.at(name), quiet.at(name)).jumps();
    };
    if (!std::ranges::all_of(differences | std::views::keys, is_faithful)) return {};
  }
  std::set<std::string> reshaped;
  for (int draw = 0; draw < most_draws && !differences.empty(); ++draw) {
    // A tie between exact numbers has one right answer. Yet their sum, if exact by luck, may round in another order.
    const NamedTensors moved = run_with_noise(inputs, draw, any_jumps(differences));
    for (auto& [name, difference] : differences) {
      if (!moved.contains(name)) continue;
      const Comparison own = compare(expected.at(name), moved.at(name), slack_);
      if (!own.other_form.empty()) reshaped.insert(name);
      if (own.other_form.empty()) take_out_covered(difference.gaps, own, expected.at(name), moved.at(name));
    }
    std::erase_if(differences, [&](const auto& entry) {
      return entry.second.agrees() || (entry.second.jumps() && reshaped.contains(entry.first));
    });
  }
  return reshaped;
}

Trial Oracle::judge(const NamedTensors& inputs, const NamedTensors& expected, const NamedTensors& actual) {
  Trial trial{Outcome::agreed};
  Differences differences;
  const auto text_for = [&](const std::string& name) {
    return fmt::format("output '{}' {}", name, describe(differences[name], expected.at(name), actual.at(name)));
  };
  for (const auto& [name, wanted] : expected) {
    if (!actual.contains(name)) return {Outcome::differed, fmt::format("output '{}' is missing", name), name, infinity};
    Comparison comparison = compare(wanted, actual.at(name), slack_);
    trial.largest_error = std::max(trial.largest_error, comparison.largest_error);
    if (comparison.agrees()) continue;
    const bool is_first_jump = comparison.jumps() && trial.outcome == Outcome::agreed;
    differences[name] = std::move(comparison);
    if (is_first_jump) trial = {Outcome::undecided, text_for(name), name, trial.largest_error};
  }
  for (const auto& [name, tensor] : actual) {
    if (!expected.contains(name))
      return {Outcome::differed, fmt::format("the original has no output '{}'", name), name};
  }

  const std::set<std::string> reshaped = excuse(differences, inputs, expected);
  for (const std::string& name : differences | std::views::keys) {
    if (!reshaped.contains(name)) return {Outcome::differed, text_for(name), name, trial.largest_error};
    trial = {Outcome::undecided, text_for(name), name, trial.largest_error};
  }
  return trial;
}

}  // namespace onnxfit
