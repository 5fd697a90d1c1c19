#pragma once

#include "rewrite/canonicalize.hpp"

namespace onnxfit {

/// A loop of `out[t] = h` is exported as a chain of scatters with constant indices, each of which copies all of `out`.
/// These make one scatter of a long chain, so that its work and its lowering grow in step with its length.
Rules scatter_chain_cleanups();

}  // namespace onnxfit
