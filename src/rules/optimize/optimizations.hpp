#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// Rewrites of nodes that a target may well take. Whether one is a gain depends on the target's costs.
const Rules& optimization_rules();

}  // namespace onnxfit
