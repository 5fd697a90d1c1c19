// Reading and writing one element of a numeric type. Private to the tensor module.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/tensor/type.hpp"

namespace onnxfit {

int64_t load_int(Type type, const std::byte* data, int64_t index);
double load_double(Type type, const std::byte* data, int64_t index);
/// `data` starts out as zeros.
void store_int(Type type, std::byte* data, int64_t index, int64_t value);
void store_double(Type type, std::byte* data, int64_t index, double value);

}  // namespace onnxfit
