// ONNX functions that the user gives with --define, to say what an operator means.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

struct UserFunction {
  /// The operator's full name, as in "acme.Swish".
  std::string op;
  Path file;
  /// An encoded model that has this function and nothing else.
  std::string encoded;
};

/// The file holds functions in ONNX's text format, an encoded function, or an encoded model with functions. Throws
/// Error.
std::vector<UserFunction> load_functions(const Path& file);

struct DefinedModel {
  Model model;
  /// Those of the given functions that some node calls.
  std::vector<UserFunction> called;
};

/// As load_model(), with `functions` inlined as if they were the file's own. Throws Error.
DefinedModel load_defined_model(const Path& path, std::span<const UserFunction> functions);

}  // namespace onnxfit
