// Operators whose result has the shape of their operands, after broadcasting.
#include <algorithm>

#include "ops/shapes/families.hpp"

namespace onnxfit::shapes {

void same_shape(Inference& c) { c.set_shape(c.shape(0)); }

void broadcast_inputs(Inference& c) {
  Shape shape = c.shape(0);
  for (size_t i = 1; i < c.input_count(); ++i) shape = c.broadcast(shape, c.shape(i), i);
  c.set_shape(std::move(shape));
}

namespace {

void gives_bool(Inference& c) { c.set_type(Type::boolean); }

void dropout(Inference& c) {
  c.set_type(Type::boolean, 1);
  c.set_shape(c.shape(0));
  c.set_shape(c.shape(0), 1);
}

/// A vector of scales has one for each position along `axis`.
void scales_fit(Inference& c) {
  if (c.rank(1) != 1 || c.attr("block_size", 0) != 0 || !c.size(1, 0).is_number() || c.size(1, 0) == 1) return;
  c.need_equal(c.size(0, c.attr("axis", 1)), c.size(1, 0), "channels", 1);
}

void dynamic_quantize(Inference& c) {
  c.set_type(Type::u8);
  c.set(Fact::of(Type::f32, {}), 1);
  c.set(Fact::of(Type::u8, {}), 2);
  same_shape(c);
}

}  // namespace

Steps elementwise_steps() {
  return {
      {"Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Clip Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid "
       "HardSwish LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign "
       "Sqrt Swish Tan Tanh ThresholdedRelu IsInf IsNaN RegexFullMatch Cast BitCast CastLike QuantizeLinear "
       "DequantizeLinear com.microsoft.QuantizeLinear com.microsoft.DequantizeLinear",
       same_shape},
      {"Add Sub Mul Div Mod Pow Min Max Sum Mean And Or Xor BitShift BitwiseAnd BitwiseOr BitwiseXor PRelu "
       "StringConcat Equal Greater GreaterOrEqual Less LessOrEqual Where",
       broadcast_inputs},
      {"IsInf IsNaN RegexFullMatch Equal Greater GreaterOrEqual Less LessOrEqual", gives_bool},
      {"Where CastLike", [](Inference& c) { c.set_type(c.type(1)); }},
      {"Cast BitCast", [](Inference& c) { c.set_type(type_numbered(c.attr("to"))); }},
      {"QuantizeLinear com.microsoft.QuantizeLinear",
       [](Inference& c) { c.set_type(c.has(2) ? c.type(2) : c.type_attr("output_dtype", Type::u8)); }},
      {"DequantizeLinear com.microsoft.DequantizeLinear",
       [](Inference& c) { c.set_type(c.type_attr("output_dtype", c.type(1))); }},
      {"QuantizeLinear DequantizeLinear", scales_fit},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"Dropout", dropout},
      {"Identity", [](Inference& c) { c.set(c.fact(0)); }},
  };
}

}  // namespace onnxfit::shapes
