// NumPy's .npy: a Python dictionary that describes one array, then its bytes.
#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "ir/tensor/tensor.hpp"

namespace onnxfit {

/// The error completes "the array ...".
std::expected<Tensor, std::string> decode_npy(std::string_view file);
std::expected<std::string, std::string> encode_npy(const Tensor& tensor);

}  // namespace onnxfit
