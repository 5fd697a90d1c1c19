#pragma once

#include "ir/model.hpp"

namespace onnxfit::fuzz {

/// Whether the candidate's other results on these inputs all come from one float tensor that it rounds differently.
/// That tensor has to agree with the original's, and the rest of the original has to give `actual` from it.
///
/// The verifier's noise cannot show this where the original's value is exact by luck: a sum that cancels to 0, or an
/// interpolation that lands on 0.5.
bool is_tipped_by_rounding(const Model& original, const Model& candidate, const NamedTensors& inputs,
                           const NamedTensors& actual);

}  // namespace onnxfit::fuzz
