// The operators of ai.onnx.ml that work on tensors.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

/// A vector is one sample.
Expr sample_count(const Inference& c) { return c.rank(0) == 1 ? Expr(1) : c.shape(0, 2)[0]; }

void regressor_shape(Inference& c) { c.set_shape({sample_count(c), c.attr("targets", c.attr("n_targets", 1))}); }

}  // namespace

Definitions classical_ops() {
  return {
      {.name = "ai.onnx.ml.Scaler ai.onnx.ml.Normalizer", .type = gives<Type::f32>, .shape = same_shape},
      {.name = "ai.onnx.ml.Binarizer ai.onnx.ml.Imputer", .shape = same_shape},
      {.name = "ai.onnx.ml.LinearRegressor ai.onnx.ml.TreeEnsembleRegressor ai.onnx.ml.SVMRegressor",
       .type = gives<Type::f32>,
       .shape = regressor_shape},
  };
}

}  // namespace onnxfit::ops
