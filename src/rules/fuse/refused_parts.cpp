// For targets that take a whole layer and refuse one of the nodes that it is written out in.
#include <cmath>
#include <numbers>

#include "rules/fuse/norms.hpp"
#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

bool is_about(std::optional<double> value, double wanted) { return value && std::abs(*value - wanted) < 1e-4 * wanted; }

/// `value` as a scalar times another value. The factor is 1 if it is no such product.
std::pair<Value*, double> without_factor(Value* value) {
  if (const Node* product = value->produced_by("Mul")) {
    for (const size_t i : {0, 1}) {
      if (const auto factor = scalar_of(product->input(i))) return {product->input(1 - i), *factor};
    }
  } else if (const Node* quotient = value->produced_by("Div"); quotient != nullptr && scalar_of(quotient->input(1))) {
    return {quotient->input(0), 1 / *scalar_of(quotient->input(1))};
  }
  return {value, 1};
}

Node& only_user(const Node& node) {
  Node* user = node.output()->only_user();
  only_if(user != nullptr);
  return *user;
}

// x * (1 + erf(x / sqrt 2)) is 2 Gelu(x). Exporters put the missing half on either factor or on the product.
ValueRefs gelu_from_erf(const Node& node, Builder& b) {
  const auto [x, inner] = without_factor(node.input(0));
  const Node& sum = only_user(node);
  only_if(is_about(inner, 1 / std::numbers::sqrt2) && sum.is("Add") &&
          scalar_of(other_operand(sum, node.output())) == 1);
  double factor = 2;
  const auto scaled_further = [&](const Node& step) -> Node* {
    Node* user = step.output()->only_user();
    if (user == nullptr || user->is_terminator() || without_factor(user->output()).first != step.output())
      return nullptr;
    factor *= without_factor(user->output()).second;
    return user;
  };
  const Node* scaled = scaled_further(sum);
  const Node& gate = scaled != nullptr ? *scaled : sum;
  Node* last = &only_user(gate);
  only_if(last->is("Mul"));
  if (Value* other = other_operand(*last, gate.output()); other != x) {
    only_if(without_factor(other).first == x);
    factor *= without_factor(other).second;
  }
  if (factor != 1) {
    if (Node* later = scaled_further(*last)) last = later;
  }
  b.move_to(*last);
  return {reshape(b.op("Gelu", {b.ref(x)}) * factor, b.result().shape())};
}

ValueRefs norm_from_arithmetic(const Node&, Builder& b) {
  const auto root = root_of_squares_at(b.anchor());
  const auto norm = root ? norm_around(*root) : std::nullopt;
  // A norm that a rule has written out is not one to put together again.
  only_if(norm && b.anchor().made_by.empty());
  b.move_to(*norm->last);
  return {as_one_node(*norm, b)};
}

// x * HardSigmoid(x), with a slope of 1/6.
ValueRefs hard_swish_from_hard_sigmoid(const Node& node, Builder& b) {
  Node& product = only_user(node);
  only_if(is_about(node.attr<float>("alpha"), 1.0 / 6) && node.attr<float>("beta") == 0.5F && product.is("Mul") &&
          other_operand(product, node.output()) == node.input(0));
  b.move_to(product);
  return {unary("HardSwish", b.ref(node.input(0)))};
}

// x * Tanh(Softplus(x))
ValueRefs mish_from_softplus(const Node& node, Builder& b) {
  const Node& tanh = only_user(node);
  only_if(tanh.is("Tanh"));
  Node& product = only_user(tanh);
  only_if(product.is("Mul") && other_operand(product, tanh.output()) == node.input(0));
  b.move_to(product);
  return {unary("Mish", b.ref(node.input(0)))};
}

}  // namespace

Rules fusion_rules() {
  using enum Exactness;
  return {
      {"gelu-from-erf", {"Erf"}, rounding, "the Gelu that it is part of", gelu_from_erf},
      {"norm-from-arithmetic",
       {"Pow", "ReduceMean", "Sqrt"},
       rounding,
       "the normalization that it is part of",
       norm_from_arithmetic},
      {"hard-swish-from-hard-sigmoid",
       {"HardSigmoid"},
       rounding,
       "the HardSwish that it is part of",
       hard_swish_from_hard_sigmoid},
      {"mish-from-softplus", {"Softplus"}, rounding, "the Mish that it is part of", mish_from_softplus},
  };
}

}  // namespace onnxfit
