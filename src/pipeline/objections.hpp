#pragma once

#include <vector>

#include "legalize/legalize.hpp"
#include "onnxfit/cause.hpp"
#include "pipeline/subject.hpp"

namespace onnxfit {

/// All that the target holds against an inferred model, as its file spells it.
std::vector<Blocker> objections_to(const Model& original, const Target& target);
/// The same, and what the user's samples show.
std::vector<Blocker> objections_to(const Subject& subject, const Target& target);

/// What the target gets wrong on some data only.
std::vector<Warning> cautions_about(const Model& original, const Target& target);

}  // namespace onnxfit
