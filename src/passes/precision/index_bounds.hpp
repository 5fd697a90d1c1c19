#pragma once

#include "ir/model.hpp"

namespace onnxfit {

/// Bounds the inputs that the model uses as indices: on any other value the original fails. Whether any changed.
bool bound_index_inputs(Model& model);

}  // namespace onnxfit
