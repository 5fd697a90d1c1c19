// What users type about a simplification. Each function throws Error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onnxfit {

/// The steps that a name stands for: one of simplification_steps(), "all", or the name of a pass of onnxsim. None for
/// a pass of onnxsim that has no counterpart.
std::vector<std::string> steps_named(std::string_view name);

/// "1.5KB" is 1536.
int64_t parse_byte_size(std::string_view text);

}  // namespace onnxfit
