// The families of fusions that make a model smaller.
#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// Scales, shifts and padding that a neighbouring layer can take into its own operands.
const Rules& layer_fusions();
/// Formulas that ONNX has one operator for: Gelu, LayerNormalization, HardSwish, ...
const Rules& formula_fusions();
/// Whether it is a Gelu written out, times some number.
bool is_multiple_of_gelu(const Value* value);
/// Two steps of a kind that one can do.
const Rules& chain_fusions();
/// Transposes and reshapes that meet across elementwise operators.
const Rules& layout_fusions();

}  // namespace onnxfit
