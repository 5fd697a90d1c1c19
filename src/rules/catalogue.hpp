#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// Every rule that lowers or fuses operators.
const Rules& operator_rules();

/// The name must exist.
const Rule& rule_named(std::string_view name);

}  // namespace onnxfit
