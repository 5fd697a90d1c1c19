// What the reader refuses, so that a small file cannot ask for unbounded time or memory. See docs/reference/limits.md.
#pragma once

#include <cstdint>

namespace onnxfit::limits {

/// Subgraphs and calls of local functions, one inside the other.
inline constexpr int nesting = 100;
/// After local functions are inlined.
inline constexpr int64_t nodes = 5'000'000;
inline constexpr int64_t rank = 64;
/// All sparse tensors together, once dense.
inline constexpr int64_t densified_bytes = int64_t{16} << 30U;

}  // namespace onnxfit::limits
