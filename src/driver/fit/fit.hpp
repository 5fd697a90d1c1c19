#pragma once

#include <set>
#include <string>

#include "driver/fit/source_model.hpp"
#include "passes/legalize/legalize.hpp"
#include "passes/pad/padding.hpp"

namespace onnxfit {

struct FitOptions {
  /// Names of rules and passes to do without.
  std::vector<std::string> banned;
  /// Stop at the first form that fits, though another may be cheaper.
  bool first_fit = false;
  /// Set by fit() for its last attempt, which also rewrites what the target takes as it is.
  bool optimizes = false;
  /// Pad sizes that depend on the data. A split would rather leave them to the host.
  bool pad = true;
  /// The one opset to try, if not all that may serve.
  std::optional<int> opset;
  /// See RewriteOptions.
  bool takes_values_for_finite = false;
  /// Outputs that were padded before the fit began.
  std::vector<std::string> padded_outputs;
  /// With `bits` among the options: onnxfit will quantize the result itself, so its values stay marked for that.
  bool keeps_marks = false;
  /// What the search has learnt. Fits with copies of these options share it.
  std::shared_ptr<Search::Guesses> guesses = std::make_shared<Search::Guesses>();
};

/// A model rewritten for a target, as far as that went.
struct Fit {
  Model model;
  PaddingReport padding;
  Legalization legalization;
  RewriteLog log;
  /// By the target's cost model, and what it would be without optimizing.
  double work = 0, plain_work = 0;

  bool is_whole() const { return legalization.blockers.empty(); }
};

/// Folds, pads and legalizes, at the opset that serves best. Where the target leaves no other way, the float inputs
/// take only finite values.
Fit fit(const SourceModel& source, const Target& target, const FitOptions& options = {});

/// For any canonical model, whose inputs stay as they are.
Fit fit(const Model& canonical, const Target& target, const ModelOptions& allowed, const FitOptions& options);

}  // namespace onnxfit
