// Formulas that ONNX has one operator for. Where the opset lacks it, the patch is not accepted.
#include <algorithm>
#include <numbers>

#include "rewrite/idioms.hpp"
#include "rules/fuse/fusions.hpp"
#include "rules/fuse/matching.hpp"

namespace onnxfit {
namespace {

/// coefficient * factors[0] * factors[1] * ..., however the file groups it.
struct Product {
  double coefficient = 1;
  std::vector<Value*> factors;

  static Product of(Value* value) {
    Product product;
    product.multiply(value, 0);
    return product;
  }

  bool is(double number, std::initializer_list<const Value*> wanted) const {
    return std::ranges::equal(factors, wanted) && is_near(coefficient, number, factors[0]->fact.type);
  }

 private:
  void multiply(Value* value, int depth) {
    constexpr int deepest = 3;
    const Node* node = depth == 0 || (depth < deepest && has_one_reader(value)) ? value->producer() : nullptr;
    if (const auto number = scalar_of(value)) {
      coefficient *= *number;
    } else if (node != nullptr && node->is("Mul")) {
      multiply(node->input(0), depth + 1);
      multiply(node->input(1), depth + 1);
    } else if (node != nullptr && node->is("Div") && scalar_of(node->input(1))) {
      coefficient /= *scalar_of(node->input(1));
      multiply(node->input(0), depth + 1);
    } else if (node != nullptr && node->is("Pow") && scalar_of(node->input(1)) == 3) {
      factors.insert(factors.end(), 3, node->input(0));
    } else {
      factors.push_back(value);
    }
  }
};

/// For coefficient * x * gate: calls `match(x, gate)` in both orders, and returns the first that it gives.
template <class Match>
ValueRefs match_gated(const Node& node, double coefficient, const Match& match) {
  if (!is_ordinary_float(node.output())) return {};
  const Product product = Product::of(node.output());
  if (product.factors.size() != 2 || !is_near(product.coefficient, coefficient, node.output()->fact.type)) return {};
  for (const auto [x, gate] :
       {std::pair(product.factors[0], product.factors[1]), {product.factors[1], product.factors[0]}}) {
    if (const ValueRef fused = match(x, gate)) return {fused};
  }
  return {};
}

// sqrt(2 / pi) * (x + 0.044715 * x^3)
bool is_gelu_cubic(Value* value, const Value* x) {
  const Product outer = Product::of(value);
  const Node* sum = outer.factors.size() == 1 ? sole(outer.factors[0], "Add") : nullptr;
  if (sum == nullptr || !outer.is(std::sqrt(2 / std::numbers::pi), {sum->output()})) return false;
  const bool x_is_first = sum->input(0) == x;
  return (x_is_first || sum->input(1) == x) && Product::of(sum->input(x_is_first ? 1 : 0)).is(0.044715, {x, x, x});
}

// 0.5 * x * (1 + Erf(x / sqrt(2))), or the same with Tanh and a cubic
ValueRefs fuse_gelu(const Node& node, Builder& b) {
  return match_gated(node, 0.5, [&](Value* x, const Value* gate) {
    const Value* curve = beside(sole(gate, "Add"), 1);
    const Node *erf = sole(curve, "Erf"), *tanh = sole(curve, "Tanh");
    if (erf != nullptr && Product::of(erf->input(0)).is(1 / std::numbers::sqrt2, {x})) return unary("Gelu", b.ref(x));
    if (tanh != nullptr && is_gelu_cubic(tanh->input(0), x)) return b.op("Gelu", {b.ref(x)}, {{"approximate", "tanh"}});
    return ValueRef();
  });
}

// x * Tanh(Softplus(x))
ValueRefs fuse_mish(const Node& node, Builder& b) {
  return match_gated(node, 1, [&](Value* x, const Value* gate) {
    const Node* tanh = sole(gate, "Tanh");
    const Node* softplus = tanh != nullptr ? sole(tanh->input(0), "Softplus") : nullptr;
    return softplus != nullptr && softplus->input(0) == x ? unary("Mish", b.ref(x)) : ValueRef();
  });
}

// x * HardSigmoid<alpha = 1/6, beta = 0.5>(x)
ValueRefs fuse_hard_swish(const Node& node, Builder& b) {
  return match_gated(node, 1, [&](Value* x, const Value* gate) {
    const Node* ramp = sole(gate, "HardSigmoid");
    const bool matches = ramp != nullptr && ramp->input(0) == x && ramp->attr<float>("beta") == 0.5F &&
                         is_near(ramp->attr<float>("alpha"), 1.0 / 6, Type::f32);
    return matches ? unary("HardSwish", b.ref(x)) : ValueRef();
  });
}

// Clip(x + 3, 0, 6) / 6, alone or with one more factor
ValueRefs fuse_hard_sigmoid(const Node& node, Builder& b) {
  if (!is_ordinary_float(node.output())) return {};
  const Product product = Product::of(node.output());
  const size_t count = product.factors.size();
  if (count > 2 || !is_near(product.coefficient, 1.0 / 6, node.output()->fact.type)) return {};
  for (size_t i = 0; i < count; ++i) {
    const Node* clip = sole(product.factors[i], "Clip");
    if (clip == nullptr || scalar_of(clip->input(1)) != 0 || scalar_of(clip->input(2)) != 6) continue;
    Value* x = beside(sole(clip->input(0), "Add"), 3);
    if (x == nullptr) continue;
    const ValueRef ramp = b.op("HardSigmoid", {b.ref(x)}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
    return {count == 1 ? ramp : b.ref(product.factors[1 - i]) * ramp};
  }
  return {};
}

/// The Sqrt that the node divides by, or by whose reciprocal it multiplies.
Node* root_beneath(const Node& node) {
  if (node.is("Div")) return node.input(1)->produced_by("Sqrt");
  for (const Value* factor : node.inputs()) {
    const Node* inverse = factor->producer();
    if (inverse == nullptr || !(inverse->is("Reciprocal") || inverse->is("Div"))) continue;
    if (Node* root = inverse->inputs().back()->produced_by("Sqrt")) return root;
  }
  return nullptr;
}

// d / Sqrt(ReduceMean(d^2) + epsilon), where d is x, or x - ReduceMean(x). The result has a scale of ones;
// scale-into-normalization then takes in the Mul and the Add that follow.
template <bool is_centered>
ValueRefs fuse_normalization(const Node& node, Builder& b) {
  Node* root = is_ordinary_float(node.output()) ? root_beneath(node) : nullptr;
  const auto squares = root != nullptr ? root_of_squares_at(*root) : std::nullopt;
  const auto norm = squares ? norm_around(*squares) : std::nullopt;
  if (!norm || norm->last != &node || norm->is_centered != is_centered) return {};
  const Fact& input = norm->input->fact;
  return input.shape->part(norm->axis, input.rank()).is_static() ? ValueRefs{as_one_node(*norm, b)} : ValueRefs();
}

}  // namespace

const Rules& formula_fusions() {
  static const Rules fusions = {
      {"fuse-gelu", {"Mul", "Div"}, Exactness::rounding, "the Gelu that it is part of", fuse_gelu},
      {"fuse-mish", {"Mul"}, Exactness::rounding, "the Mish that it is part of", fuse_mish},
      {"fuse-hard-swish", {"Mul"}, Exactness::rounding, "the HardSwish that it is part of", fuse_hard_swish},
      {"fuse-hard-sigmoid",
       {"Mul", "Div"},
       Exactness::rounding,
       "the HardSigmoid that it is part of",
       fuse_hard_sigmoid},
      {"fuse-layer-normalization",
       {"Mul", "Div"},
       Exactness::rounding,
       "the LayerNormalization that it is part of",
       fuse_normalization<true>},
      {"fuse-rms-normalization",
       {"Mul", "Div"},
       Exactness::rounding,
       "the RMSNormalization that it is part of",
       fuse_normalization<false>},
  };
  return fusions;
}

}  // namespace onnxfit
