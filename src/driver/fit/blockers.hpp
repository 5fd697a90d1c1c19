#pragma once

#include <vector>

#include "driver/fit/source_model.hpp"
#include "onnxfit/cause.hpp"
#include "passes/legalize/legalize.hpp"

namespace onnxfit {

/// All that the target holds against an inferred model, as its file spells it, or as it will be once it is quantized
/// to `bits`.
std::vector<Blocker> blockers_in(const Model& original, const Target& target, std::optional<int64_t> bits = {});
/// The same, and what the user's samples show.
std::vector<Blocker> blockers_in(const SourceModel& source, const Target& target);

/// What a float model is taken to be quantized to, to find its other causes on a chip without floats.
inline constexpr int64_t usual_bits = 8;

/// The cause against a float model, if the target takes only quantized ones. No rewrite can remove it.
std::optional<Blocker> unquantized(const Model& model, const Target& target, std::optional<int64_t> bits);

/// What the target gets wrong on some data only.
std::vector<Warning> warnings_about(const Model& original, const Target& target);

/// The causes of blockers_in(), and then those that hold only on some data.
std::vector<TargetCause> causes_and_hazards_in(const Model& original, const Target& target);

}  // namespace onnxfit
