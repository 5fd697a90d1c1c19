// What goes wrong on a target only for some data, and does for the user's samples.
#pragma once

#include <optional>
#include <vector>

#include "driver/fit/fit.hpp"
#include "runtime/chain.hpp"

namespace onnxfit {

/// The nodes of the user's model that the target is known to miscompute on the samples.
std::vector<Blocker> miscomputed_on_samples(const SourceModel& source, const Target& target);

/// Set if the target computes in FP16, and that spoils the candidate's results on a sample.
std::optional<Verification> failure_in_half(const SourceModel& source, const Target& target, Chain candidate);

/// The same for one model, which is the user's or a fit of it, as a blocker at the first node that goes wrong.
std::optional<Blocker> overflow_on_samples(const SourceModel& source, const Target& target, const Model& model,
                                           const std::vector<std::string>& padded_outputs = {});

}  // namespace onnxfit
