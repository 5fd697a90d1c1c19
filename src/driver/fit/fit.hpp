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
  /// Stop at the first opset that fits, though another may be cheaper.
  bool first_fit = false;
  /// Pad sizes that depend on the data. A split would rather leave them to the host.
  bool pad = true;
  /// Outputs that were padded before the fit began.
  std::vector<std::string> padded_outputs;
};

/// A model rewritten for a target, as far as that went.
struct Fit {
  Model model;
  PaddingReport padding;
  Legalization legalization;
  RewriteLog log;
  /// In the units of work_of().
  double work = 0;

  bool is_whole() const { return legalization.blockers.empty(); }
};

/// Folds, pads and legalizes, at the opset that serves best.
Fit fit(const SourceModel& source, const Target& target, const FitOptions& options = {});

/// The same for any canonical model.
Fit fit(const Model& canonical, const Target& target, const ModelOptions& allowed, const FitOptions& options);

}  // namespace onnxfit
