// Takes out of a model what its owner may not want a vendor to see.
#pragma once

#include "ir/model.hpp"

namespace onnxfit {

struct Redaction {
  /// Weights of every type, in attributes and subgraphs too, become random. Sizes, indices and single numbers stay.
  bool weights = true;
  /// Every tensor, node, graph and axis gets a neutral name.
  bool names = false;
};

/// Doc strings, metadata and annotations, which hold paths and source lines, always go. Throws ShapeError if the
/// model's sizes depended on its weights.
void redact(Model& model, Redaction redaction);

}  // namespace onnxfit
