// Makes a model smaller for no target in particular. docs/simplify.md lists what it does.
#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"
#include "rewrite/tidy.hpp"

namespace onnxfit {

struct Simplification {
  Latitude latitude;
  bool fold = true;
  /// Names from simplification_steps().
  std::vector<std::string> skipped;
};

/// Folds, cleans up and fuses, in subgraphs too, with only operators that the model's opset has. Throws ShapeError.
void simplify_model(Model& model, const Simplification& options = {});

/// The names of the clean-ups and fusions, each once.
std::vector<std::string> simplification_steps();

// The families of fusions. Each is exact up to rounding.

/// Scales, shifts and padding that a neighbouring layer can take into its own operands.
const Cleanups& layer_fusions();
/// Formulas that ONNX has one operator for: Gelu, LayerNormalization, HardSwish, ...
const Cleanups& formula_fusions();
/// Two steps of a kind that one can do.
const Cleanups& chain_fusions();
/// Transposes and reshapes that meet across elementwise operators.
const Cleanups& layout_fusions();
/// Loops of a few known trips.
const Cleanups& loop_cleanups();

}  // namespace onnxfit
