#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "target/entry.hpp"

namespace onnxfit {

/// The full names in a target file's list of operators. Throws Error for a name that ONNX does not have.
std::vector<std::string> parse_operators(const Entry& entry);

/// Operators by full name, and whole domains: "*" for ONNX's own, "com.microsoft.*", or "*.*" for every other.
class OperatorSet {
 public:
  OperatorSet() = default;
  explicit OperatorSet(const Entry& entry) { add(entry); }

  void add(const Entry& entry);
  void remove(const Entry& entry);
  bool has(std::string_view full_name) const;
  /// Sorted, with "*" written out.
  const std::set<std::string, std::less<>>& names() const { return names_; }

 private:
  std::set<std::string, std::less<>> names_;
};

}  // namespace onnxfit
