#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// The rule that puts ONNX's own definition in place of a node, for each operator that has one and that `written` does
/// not cover. A written rule is preferred because the definitions are careless of overflow, and slow to load.
Rule function_body_rule(const Rules& written);

}  // namespace onnxfit
