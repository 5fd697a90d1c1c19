#pragma once

#include <vector>

#include "onnxfit/cause.hpp"
#include "pipeline/fit.hpp"

namespace onnxfit {

/// Groups the objections to the original by root cause, and says of each what the fit made of it. A blocker that only
/// rewriting has brought to light is a cause too.
std::vector<Cause> causes_of(const Subject& subject, const std::vector<Blocker>& objections, const Fit& fit);

/// "--shape image:1,3,HEIGHT,WIDTH" for each input with an open axis, as words for a shell.
std::vector<std::string> shape_flags_to_add(const Model& model);

}  // namespace onnxfit
