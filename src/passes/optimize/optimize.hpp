// Rewrites what a target takes as it is, wherever its cost model calls another form cheaper.
#pragma once

#include "rewrite/canonicalize.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// For a canonical model. A node that the target refuses counts for what its lowering will cost.
void optimize(Model& model, const Target& target, const CanonicalizeOptions& clean_up);

/// A clean-up for use between lowerings, which also applies the optimizations that can undo none of them.
CanonicalizeOptions with_optimizations(CanonicalizeOptions clean_up, const Model& model, const Target& target);

}  // namespace onnxfit
