// Rewrites for devices that compute in FP16. No compiler asks for them: they keep a model that compiles from giving
// infinities and NaNs.
#pragma once

#include "ir/model.hpp"
#include "rewrite/rule.hpp"

namespace onnxfit {

/// Applies to the square in a written-out norm, unless ranges show that it stays below 65504.
const Rule& norm_guard();
/// Applies to a Softmax whose scores are masked with a finite number that FP16 cannot hold.
const Rule& mask_guard();

struct HalfGuards {
  int64_t norms = 0, masks = 0;
  bool any() const { return norms + masks > 0; }
};

/// A quantizer turns a change in the last bit into a whole step, so before one a rescaled norm is an approximation.
bool may_round_anew(const Model& model, const RewriteOptions& rewrite_options);

/// Applies both wherever they apply, makes a mean of a sum that is divided by its count, and scales a product under a
/// root. The model needs tidying afterwards.
HalfGuards guard_against_overflow(Model& model, const RewriteOptions& rewrite_options);

}  // namespace onnxfit
