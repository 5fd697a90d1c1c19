// No file computes the right answer at a new size, so a resized model is held to what must be true of it.
#pragma once

#include "passes/resize/plan.hpp"

namespace onnxfit::resizing {

/// How each entry of the new batch compares with a run of the original on that entry alone.
struct SeparateRuns {
  enum class Outcome : uint8_t { agree, differ, unknown };
  Outcome outcome;
  /// What was compared, where they differ, or why they could not be compared.
  std::string detail;
};
SeparateRuns compare_with_separate_runs(const Plan& plan);

/// Checks that the edits give the original back at the traced sizes, and that `result` runs. Throws SizeRefusal.
void check_result(const Plan& plan, const Model& result, Resizing& report);

}  // namespace onnxfit::resizing
