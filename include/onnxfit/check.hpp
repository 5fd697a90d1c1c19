#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxfit/cause.hpp"
#include "onnxfit/confirmation.hpp"
#include "onnxfit/info.hpp"
#include "onnxfit/options.hpp"

namespace onnxfit {

struct CheckRequest {
  std::filesystem::path model;
  /// A name, an alias or the path of a .toml file.
  std::string target;
  ModelOptions options;
  /// Ask the real compiler too. Its answer then decides whether the model fits.
  std::optional<CompilerChoice> confirm;
};

/// What a model will cost on a target, once `fix` has fitted it or `split` has cut it.
struct Estimate {
  /// All that runs on the target, with the work and the bytes that it takes there.
  InfoResult fitted;
  /// By the target's cost table, as a share of the original's work: what the rewrites add, and what the host keeps.
  double extra_work = 0, host_share = 0;
  /// The real compiler's answer for the fitted model, with its figures.
  std::optional<Confirmation> measured;
};

struct CheckResult {
  std::string model, target;
  /// The target takes the file as it is: whole, with no CPU fallback, and computing the right result.
  bool fits = false;
  /// It fits, or `fix` finds a way.
  bool fixable = false;
  std::vector<Cause> causes;
  std::vector<Warning> warnings;
  /// A command for a POSIX shell; empty if there is nothing to do.
  std::string next_command;
  /// Which command that is, if there is one.
  enum class NextStep { fix, split, quantize } next_step = NextStep::fix;
  std::optional<Confirmation> confirmation;
  /// From `fix`, and from a table of one model. None if nothing can run on the target.
  std::optional<Estimate> estimate;
};

/// Names every blocker, one entry for each root cause. Throws Error.
CheckResult check(const CheckRequest& request);

struct CheckTable {
  std::vector<std::string> models, targets;
  /// One row for each model, one entry for each target.
  std::vector<std::vector<CheckResult>> results;
};

/// No targets means all that are built in. Throws Error.
CheckTable check_all(const std::vector<std::filesystem::path>& models, const std::vector<std::string>& targets,
                     const ModelOptions& options = {}, const std::optional<CompilerChoice>& confirm = {});

}  // namespace onnxfit
