#pragma once

#include <string>
#include <vector>

namespace onnxfit {

struct CodeEntry {
  std::string code, meaning, advice;
};

/// Every code that a Cause or a Warning can have.
std::vector<CodeEntry> diagnostic_codes();
/// Throws Error, with the nearest code.
CodeEntry explain_code(const std::string& code);

struct RuleDescription {
  std::string name;
  /// None for a rule that is tried on every operator.
  std::vector<std::string> ops;
  std::string exactness, becomes;
};

/// Sorted by name.
std::vector<RuleDescription> list_rules();

}  // namespace onnxfit
