#pragma once

#include <set>
#include <string>

#include "legalize/legalize.hpp"
#include "padding/padding.hpp"
#include "pipeline/subject.hpp"

namespace onnxfit {

struct FitOptions {
  std::set<std::string> banned_rules;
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
  /// In the units of work_of().
  double work = 0;

  bool is_whole() const { return legalization.blockers.empty(); }
};

/// Folds, pads and legalizes, at the opset that serves best.
Fit fit(const Subject& subject, const Target& target, const FitOptions& options = {});

/// The same for any tidied model.
Fit fit(const Model& tidied, const Target& target, const ModelOptions& allowed, const FitOptions& options);

enum class Padding : uint8_t { none, where_refused, everywhere };

/// The step before legalizing: flattens the control flow that the target refuses, and pads.
PaddingReport make_static(Model& model, const Target& target, const ModelOptions& allowed, Padding padding);

Latitude latitude_for(const Target& target, const ModelOptions& allowed);

double work_of(const Graph& graph);

}  // namespace onnxfit
