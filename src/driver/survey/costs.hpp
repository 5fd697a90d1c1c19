#pragma once

#include "onnxfit/compilers.hpp"
#include "runtime/compilers/compiler.hpp"

namespace onnxfit {

/// The work of survey_costs().
CostSurveyResult measure_costs(const SurveyRequest& request, Compiler& compiler);

}  // namespace onnxfit
