// Functions of one number: exponentials, angles and activations.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

/// ONNX Runtime's tanh reaches 1.0000001.
constexpr double past_one = 1 + 0x1p-21;

/// A function that never falls, and whose values lie between `low` and `high`.
void rising(Inference& c, double (*function)(double), double low, double high) {
  const Range x = c.range(0), near = loosened({function(x.low), function(x.high)}, approximation);
  const Range result{std::isnan(near.low) ? low : near.low - 1e-6, std::isnan(near.high) ? high : near.high + 1e-6};
  c.set_range(result.meet({low, high}));
}

/// x times something between 0 and 1, and never below `low`.
void gated(Inference& c, double low) {
  const Range x = c.range(0);
  c.set_range({x.low >= 0 ? 0 : low, std::max(x.high, 0.0) * (1 + approximation)});
}

void leaky(Inference& c, const Range& slope) {
  const Range x = c.range(0);
  c.set_range(larger(x, zero).join(smaller(x, zero) * slope));
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

void leaky_relu_range(Inference& c) {
  const double slope = c.node.attr<float>("alpha", 0.01F);
  leaky(c, {slope, slope});
}

/// Before opset 7 there was one slope for each channel.
void import_prelu(Node& node, int opset, Origin&) {
  const Value* slope = node.input(1);
  if (opset < oldest_opset && !(slope->is_constant() && slope->fact.constant->count() == 1)) too_old(node, opset);
}

Needs threshold_needs(const Node& node) { return {{.landmarks = {node.attr<float>("alpha", 1)}}}; }

Needs shrink_needs(const Node& node) {
  const double edge = node.attr<float>("lambd", 0.5);
  return {{.landmarks = {edge, -edge}}};
}

std::vector<OperandDefinition> defined_on(Range domain, Harmless harmless) {
  return {{.position = 0, .need = {.domain = domain}, .harmless = harmless}};
}

template <double (*function)(double)>
constexpr Formula computed_by{.reals = [](double x, double) { return function(x); }};

OpDefinition function_op(OpDefinition op) {
  op.numerics = Numerics::approximates;
  return elementwise_op(std::move(op));
}

constexpr Harmless unit{{-1, 1}, 0}, small{{-10, 10}, 0};

/// NaN is not above the threshold, so it gives 0.
void thresholded_range(Inference& c) {
  const Range x = c.range(0);
  c.set_range(
      Range{std::max<double>(x.low, c.node.attr<float>("alpha", 1)), std::max(x.high, 0.0), x.whole}.join(zero));
  for (Fact& result : c.results) result.bounds.has_no_nan = true;
}

/// Elu and Celu never go below -alpha.
void elu_range(Inference& c) {
  const double alpha = c.node.attr<float>("alpha", 1);
  if (alpha > 0) c.set_range(loosened({-alpha, std::max(c.range(0).high, 0.0)}, approximation));
}

}  // namespace

Definitions function_ops() {
  return {
      function_op({.name = "Exp",
                   .operands = defined_on({-infinity, 80}, {{-infinity, 10}, 0}),
                   .range = [](Inference& c) { rising(c, std::exp, 0, infinity); },
                   .formula = computed_by<std::exp>}),
      function_op({.name = "Log",
                   .operands = defined_on(positive, any_positive),
                   .range = [](Inference& c) { rising(c, std::log, -infinity, infinity); },
                   .formula = computed_by<std::log>}),
      elementwise_op({.name = "Sqrt",
                      .numerics = Numerics::arithmetic,
                      .operands = defined_on({0, infinity}, {{0, infinity}, 1}),
                      .range = [](Inference& c) { rising(c, std::sqrt, 0, infinity); },
                      .formula = computed_by<std::sqrt>}),
      function_op({.name = "Sigmoid",
                   .range = [](Inference& c) { rising(c, sigmoid, 0, 1); },
                   .formula = computed_by<sigmoid>}),
      function_op({.name = "Tanh",
                   .range = [](Inference& c) { rising(c, std::tanh, -past_one, past_one); },
                   .formula = computed_by<std::tanh>}),
      function_op({.name = "Erf",
                   .range = [](Inference& c) { rising(c, std::erf, -past_one, past_one); },
                   .formula = computed_by<std::erf>}),
      function_op(
          {.name = "Sin", .range = [](Inference& c) { c.set_range({-1, 1}); }, .formula = computed_by<std::sin>}),
      function_op(
          {.name = "Cos", .range = [](Inference& c) { c.set_range({-1, 1}); }, .formula = computed_by<std::cos>}),
      function_op({.name = "Asin",
                   .operands = defined_on({-1, 1}, unit),
                   .range = [](Inference& c) { c.set_range({-1.571, 1.571}); }}),
      function_op({.name = "Acos",
                   .operands = defined_on({-1, 1}, unit),
                   .range = [](Inference& c) { c.set_range({0, 3.142}); }}),
      function_op({.name = "Atan", .range = [](Inference& c) { rising(c, std::atan, -1.571, 1.571); }}),
      function_op({.name = "Sinh", .operands = defined_on({-80, 80}, small)}),
      elementwise_op({.name = "Cosh", .operands = defined_on({-80, 80}, small)}),
      function_op({.name = "Acosh", .operands = defined_on({1, infinity}, {{1, infinity}, 1})}),
      function_op({.name = "Atanh", .operands = defined_on({-0.99, 0.99}, {{0, 0}, 0})}),
      function_op({.name = "Tan Asinh Selu Swish"}),
      function_op({.name = "Celu Elu", .range = elu_range}),
      function_op(
          {.name = "Softplus", .range = [](Inference& c) { c.set_range({0, std::max(c.range(0).high, 0.0) + 1}); }}),
      elementwise_op({.name = "Softsign", .range = [](Inference& c) { c.set_range({-1, 1}); }}),
      function_op({.name = "HardSigmoid", .range = probability_range}),
      function_op({.name = "Gelu HardSwish Mish", .range = [](Inference& c) { gated(c, -0.38); }}),
      elementwise_op({.name = "LeakyRelu", .range = leaky_relu_range}),
      elementwise_op({.name = "PRelu",
                      .traits = has_weights,
                      .range = [](Inference& c) { leaky(c, c.range(1)); },
                      .on_import = import_prelu}),
      elementwise_op({.name = "ThresholdedRelu",
                      .numerics = Numerics::orders,
                      .operands = {{.position = 0, .needs = threshold_needs}},
                      .range = thresholded_range}),
      elementwise_op({.name = "Shrink", .operands = {{.position = 0, .needs = shrink_needs}}}),
  };
}

}  // namespace onnxfit::ops
