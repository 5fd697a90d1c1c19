#pragma once

#include <string>
#include <vector>

#include "pipeline/fit.hpp"

namespace onnxfit {

/// Whether every node has a spelling, which one that is left over from padding has not.
bool can_be_saved(const Model& model);

/// With weights in a side file if the original had that and the target reads it.
void save_fitted(const Model& model, const Path& path);

/// Saves the model to a scratch file and compares that with the user's.
Verification verify_against_file(const Subject& subject, const Model& model);

/// Verifies the fit. If it differs, looks for the guilty rule and replaces `fit` by one that does without it; `notes`
/// then says so. The verdict is that on the fit as it is left.
Verification verify_and_mend(const Subject& subject, const Target& target, Fit& fit, std::vector<std::string>& notes);

}  // namespace onnxfit
