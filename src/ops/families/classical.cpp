// The operators of ai.onnx.ml that work on tensors.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

/// A vector is one sample.
Expr sample_count(const Inference& c) { return c.rank(0) == 1 ? Expr(1) : c.shape(0, 2)[0]; }

void regressor_shape(Inference& c) { c.set_shape({sample_count(c), c.attr("targets", c.attr("n_targets", 1))}); }

void classifier_facts(Inference& c) {
  const auto& attributes = c.node.attributes;
  const Dims numbers = attributes.get("classlabels_int64s", attributes.get<Dims>("classlabels_ints", {}));
  const auto words = attributes.get<std::vector<std::string>>("classlabels_strings", {});
  c.set_type(words.empty() ? Type::i64 : Type::string);
  c.set_type(Type::f32, 1);
  c.set_shape({sample_count(c)});
  c.set_shape({sample_count(c), std::ssize(numbers) + std::ssize(words)}, 1);
}

}  // namespace

Definitions classical_ops() {
  return {
      {.name = "ai.onnx.ml.Scaler ai.onnx.ml.Normalizer", .type = gives<Type::f32>, .shape = same_shape},
      {.name = "ai.onnx.ml.Binarizer ai.onnx.ml.Imputer", .shape = same_shape},
      {.name = "ai.onnx.ml.LinearRegressor ai.onnx.ml.TreeEnsembleRegressor ai.onnx.ml.SVMRegressor",
       .type = gives<Type::f32>,
       .shape = regressor_shape},
      {.name = "ai.onnx.ml.LinearClassifier ai.onnx.ml.TreeEnsembleClassifier", .shape = classifier_facts},
  };
}

}  // namespace onnxfit::ops
