// Puts a plan into words: what it changes, what it leaves to the user, or why it does not work.
#pragma once

#include "passes/resize/plan.hpp"

namespace onnxfit::resizing {

SizeLimit limit_of(const Demand& demand, const Sizes& sizes);
/// For a limit that a repair lifts.
SizeLimit as_baked(SizeLimit limit);
/// One for each weight or pair of numbers at fault.
std::vector<SizeLimit> limits_at(const Demands& demands, const Sizes& sizes);
/// For a plan that does not work.
SizeVerdict verdict_on(const Plan& plan, const SearchOptions& options);
SizeRefusal cannot_resize(const Plan& plan, const std::string& why,
                          const std::string& next_step = "export it again at the new size");

std::vector<SizeRepair> repairs_of(const Plan& plan);

/// Something that the user has to settle with --reading KEY:N.
struct Doubt {
  std::string key;
  /// "Slice 'y' can be read in 2 ways"
  std::string problem;
  /// What each N means, from 1.
  std::vector<std::string> meanings;

  /// The problem, and then a line for each flag.
  std::vector<std::string> lines() const;
};
std::vector<Doubt> doubts_of(const Plan& plan);

}  // namespace onnxfit::resizing
