// What compilers' errors mean, from the errors.toml files. docs/reference/compilers.md lists the keys.
#pragma once

#include <string>
#include <vector>

#include "target/target.hpp"

namespace onnxfit {

/// An error that a compiler is known to give, whatever the model.
struct KnownError {
  std::vector<std::string> says;
  std::string cause, next_step;
  /// The operators to suspect, if the log names no node.
  std::vector<std::string> ops;
  /// The kinds of cause that bring it about.
  std::vector<std::string> codes;
};

/// The target's own come first, then the other vendors', then the common ones. Throws Error.
std::vector<KnownError> known_errors(const Target& target);

}  // namespace onnxfit
