#pragma once

#include "passes/pad/padding.hpp"
#include "rules/control_flow/control_flow.hpp"

namespace onnxfit {

/// Of the nodes that the target refuses, turns each If into both its branches and a select, where both can run on any
/// data, and unrolls each Loop and Scan within the budget. Tidies until nothing changes, and adds a source to `report`
/// for each such node, with the reason where it stays. Runs before pad_dynamic_shapes(), which finishes an If whose
/// branches differ in size.
void flatten_control_flow(Model& model, const PaddingOptions& options, PaddingReport& report);

}  // namespace onnxfit
