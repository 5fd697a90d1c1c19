// NumPy's .npz: a zip archive with one .npy file for each array.
#pragma once

#include "ir/tensor/tensor.hpp"

namespace onnxfit {

/// Both throw Error.
NamedTensors load_npz(const Path& path);
/// Types that NumPy lacks are widened: bfloat16 to float32.
void save_npz(const NamedTensors& tensors, const Path& path);

}  // namespace onnxfit
