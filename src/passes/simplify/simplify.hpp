// Makes a model smaller for no target in particular. docs/guide/simplify.md lists what it does.
#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"
#include "rewrite/canonicalize.hpp"

namespace onnxfit {

struct Simplification {
  RewriteOptions rewrite_options;
  bool fold = true;
  /// Names from simplification_steps().
  std::vector<std::string> skipped;
  /// See PassManager.
  std::vector<std::string> dump_after;
  bool time_passes = false;
};

/// Folds, cleans up and fuses, in subgraphs too, with only operators that the model's opset has. Throws ShapeError.
void simplify_model(Model& model, const Simplification& options = {});

std::vector<std::string_view> simplify_pass_names();

/// The names of the clean-ups and fusions, each once.
std::vector<std::string> simplification_steps();

}  // namespace onnxfit
