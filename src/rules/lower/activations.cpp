// Activation functions, as their formulas. Exponentials get only operands that are not above 0, so none overflows.
#include "rules/lower/numerics.hpp"
#include "rules/lower/special_values.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

ValueRef relu(ValueRef x) { return unary("Relu", x); }
ValueRef negative_part(ValueRef x) { return -relu(-x); }

ValueRefs relu_as_max(const Node&, Builder& b) { return {maximum(b.input(0), 0)}; }

ValueRefs leaky_relu_by_relu(const Node& node, Builder& b) {
  const auto [x, slope] = b.inputs<2>();
  if (slope && !is_finite(slope)) return {where(less(x, 0), x * slope, x)};
  const ValueRef negated = relu(-x);
  return {relu(x) - (slope ? negated * slope : negated * node.attr<float>("alpha"))};
}

ValueRefs prelu_as_leaky_relu(const Node&, Builder& b) {
  require(is_float(b.input(0).type()), "needs floats");
  return {b.op("LeakyRelu", {b.input(0)}, {{"alpha", static_cast<float>(b.input(1).number())}})};
}

ValueRefs elu_by_exp(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const double alpha = node.attr<float>("alpha");
  const ValueRef exponent = node.is("Celu") ? negative_part(x) * (1 / alpha) : negative_part(x);
  const ValueRef sum = relu(x) + (unary("Exp", exponent) - 1) * alpha;
  return {node.is("Selu") ? sum * node.attr<float>("gamma") : sum};
}

ValueRefs scaled_elu(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const float alpha = node.attr<float>("alpha");
  if (node.is("Selu")) return {b.op("Elu", {x}, {{"alpha", alpha}}) * node.attr<float>("gamma")};
  require(alpha > 0, "needs a positive alpha");
  return {b.op("Elu", {x * (1.0 / alpha)}, {{"alpha", 1.0F}}) * alpha};
}

ValueRefs hard_sigmoid_by_clip(const Node& node, Builder& b) {
  return {clip(b.input(0) * node.attr<float>("alpha") + node.attr<float>("beta"), 0, 1)};
}

ValueRefs hard_swish_by_clip(const Node&, Builder& b) {
  return {b.input(0) * clip(b.input(0) * (1.0 / 6) + 0.5, 0, 1)};
}

ValueRefs swish_by_sigmoid(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const double alpha = node.attr<float>("alpha");
  return {x * unary("Sigmoid", alpha == 1 ? x : x * alpha)};
}

// tanh(softplus(x)) = (1 - s^2) / (1 + s^2) for s = 1 - sigmoid(x), and 1 - s^2 = sigmoid(x) (1 + s).
ValueRefs mish_by_sigmoid(const Node&, Builder& b) {
  const ValueRef x = b.input(0), gate = unary("Sigmoid", x), rest = 1 - gate;
  return {x * (gate * (rest + 1) / (rest * rest + 1))};
}

ValueRefs softplus_by_sigmoid(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  return {relu(x) - unary("Log", promise(unary("Sigmoid", unary("Abs", x)), {0.5, 1}))};
}

ValueRefs softsign_by_abs(const Node&, Builder& b) { return {b.input(0) / (unary("Abs", b.input(0)) + 1)}; }

ValueRefs thresholded_relu_by_where(const Node& node, Builder& b) {
  return {where(greater(b.input(0), node.attr<float>("alpha")), b.input(0), 0)};
}

// Shrink makes 0 of NaN, but also of all within 0.5 of 0. Values down to `least` pass through it scaled up:
//   Min(Shrink(k x) / k, Max(Shrink(x), 0.5)),   where the Min drops a product that has overflowed.
ValueRef through_shrink(ValueRef x, double least) {
  constexpr double scale = 0x1p125;
  const ValueRef large = unary("Shrink", x);
  return least > 0.5 ? large : minimum(through_shrink(x * scale, least * scale) * (1 / scale), maximum(large, 0.5));
}

ValueRefs thresholded_relu_by_shrink(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  only_if(node.attr<float>("alpha") == 0 && x.type() == Type::f32 && !b.options().half_floats);
  return {relu(through_shrink(x, least_positive(x)))};
}

ValueRefs shrink_by_where(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  require(is_float(x.type()), "needs floats");
  const double limit = node.attr<float>("lambd"), bias = node.attr<float>("bias");
  return {where(less(x, -limit), x + bias, where(greater(x, limit), x - bias, 0))};
}

}  // namespace

Rules activation_rules() {
  return {
      {"relu-as-max", {"Relu"}, exact, "Max with 0", relu_as_max},
      {"leaky-relu-by-relu", {"LeakyRelu", "PRelu"}, exact, "two Relus", leaky_relu_by_relu},
      {"prelu-as-leaky-relu", {"PRelu"}, exact, "LeakyRelu", prelu_as_leaky_relu},
      {"elu-by-exp", {"Elu", "Selu", "Celu"}, rounding, "Relu and Exp", elu_by_exp},
      {"scaled-elu", {"Selu", "Celu"}, rounding, "a scaled Elu", scaled_elu},
      {"hard-sigmoid-by-clip", {"HardSigmoid"}, rounding, "Mul, Add and Clip", hard_sigmoid_by_clip},
      {"hard-swish-by-clip", {"HardSwish"}, rounding, "Mul, Add and Clip", hard_swish_by_clip},
      {"swish-by-sigmoid", {"Swish"}, rounding, "Sigmoid and Mul", swish_by_sigmoid},
      {"mish-by-sigmoid", {"Mish"}, rounding, "a ratio in one Sigmoid", mish_by_sigmoid},
      {"softplus-by-sigmoid", {"Softplus"}, rounding, "Relu less the Log of a Sigmoid", softplus_by_sigmoid},
      {"softsign-by-abs", {"Softsign"}, rounding, "Abs, Add and Div", softsign_by_abs},
      {"thresholded-relu-by-where", {"ThresholdedRelu"}, exact, "Greater and Where", thresholded_relu_by_where},
      {"thresholded-relu-by-shrink", {"ThresholdedRelu"}, exact, "Shrinks and a Relu", thresholded_relu_by_shrink},
      {"shrink-by-where", {"Shrink"}, exact, "comparisons and Where", shrink_by_where},
  };
}

}  // namespace onnxfit
