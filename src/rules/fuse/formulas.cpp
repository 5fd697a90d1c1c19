// Formulas that ONNX has one operator for. Each is fused in two ways: from its last node, wherever that makes a model
// smaller, and from a node inside it that a target refuses though it takes the whole.
#include <numbers>

#include "rewrite/idioms.hpp"
#include "rewrite/match.hpp"
#include "rules/fuse/fusions.hpp"
#include "rules/fuse/norms.hpp"

namespace onnxfit {
namespace {

using namespace match;

/// factor * op(x)
struct Activation {
  std::string_view op;
  Value* x;
  double factor;
  Attributes attributes;

  bool is_plain() const { return is_near(factor, 1, x->fact.type); }
  ValueRef build(Builder& b) const { return b.op(op, {b.ref(x)}, attributes) * (is_plain() ? 1 : factor); }
};
using Formula = std::optional<Activation> (*)(const Node& last);

// x * (1 + Erf(x / sqrt(2))) / 2, or the same with Tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))
std::optional<Activation> gelu(const Node& last) {
  Value* x = nullptr;
  double factor = 0;
  const auto gated_by = [&](const auto& curve) { return multiple_of(factor, x, any_order("Add", 1, curve)); };
  const auto cubic = product(std::sqrt(2 / std::numbers::pi), any_order("Add", x, product(0.044715, x, x, x)));
  if (matches(last, gated_by(op("Erf", product(1 / std::numbers::sqrt2, x))))) return {{"Gelu", x, 2 * factor}};
  if (matches(last, gated_by(op("Tanh", cubic)))) return {{"Gelu", x, 2 * factor, {{"approximate", "tanh"}}}};
  return std::nullopt;
}

// x * Tanh(Softplus(x))
std::optional<Activation> mish(const Node& last) {
  Value* x = nullptr;
  double factor = 0;
  if (!matches(last, multiple_of(factor, x, op("Tanh", op("Softplus", x))))) return std::nullopt;
  return {{"Mish", x, factor}};
}

// x * HardSigmoid<alpha = 1/6, beta = 0.5>(x)
std::optional<Activation> hard_swish(const Node& last) {
  Value *x = nullptr, *ramp = nullptr;
  double factor = 0;
  if (!matches(last, multiple_of(factor, x, named(ramp, op("HardSigmoid", x))))) return std::nullopt;
  const Node& gate = *ramp->producer();
  if (gate.attr<float>("beta") != 0.5F || !is_near(gate.attr<float>("alpha"), 1.0 / 6, Type::f32)) return std::nullopt;
  return {{"HardSwish", x, factor}};
}

template <Formula formula>
ValueRefs fuse(const Node& last, Builder& b) {
  const auto found = is_ordinary_float(last.output()) ? formula(last) : std::nullopt;
  return found && found->is_plain() ? ValueRefs{found->build(b)} : ValueRefs();
}

/// An exporter may have moved the formula's own factor into the next layer, so any factor will do here.
template <Formula formula>
ValueRefs fuse_around(const Node& /*part*/, Builder& b) {
  constexpr size_t longest = 5;
  std::optional<Activation> best;
  for (Node* last : chain_from(b.anchor(), longest)) {
    const auto found = formula(*last);
    if (!found || (best && best->is_plain())) continue;
    best = found;
    b.move_to(*last);
  }
  return best ? ValueRefs{reshape(best->build(b), b.result().shape())} : ValueRefs();
}

// Clip(x + 3, 0, 6) / 6, alone or with one more factor
ValueRefs fuse_hard_sigmoid(const Node& last, Builder& b) {
  Value *x = nullptr, *other = nullptr;
  const auto ramp = op("Clip", any_order("Add", x, 3), 0, 6);
  const auto whole = either(product(1.0 / 6, ramp), product(1.0 / 6, other, ramp));
  if (!is_ordinary_float(last.output()) || !matches(last, whole)) return {};
  const ValueRef fused = b.op("HardSigmoid", {b.ref(x)}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
  return {other != nullptr ? b.ref(other) * fused : fused};
}

// The result has a scale of ones; scale-into-normalization then takes in the Mul and the Add that follow.
template <bool is_centered>
ValueRefs fuse_normalization(const Node& /*last*/, Builder& b) {
  const auto norm = is_ordinary_float(b.anchor().output()) ? norm_ending_at(b.anchor()) : std::nullopt;
  if (!norm || norm->is_centered != is_centered) return {};
  const Fact& input = norm->input->fact;
  return input.shape->part(norm->axis, input.rank()).is_static() ? ValueRefs{as_one_node(*norm, b)} : ValueRefs();
}

ValueRefs fuse_normalization_around(const Node& part, Builder& b) {
  const auto root = root_of_squares_at(b.anchor());
  const auto norm = root ? norm_around(*root) : std::nullopt;
  // A norm that a rule has written out is not one to put together again.
  if (!norm || !part.made_by.empty()) return {};
  b.move_to(*norm->last);
  return {as_one_node(*norm, b)};
}

}  // namespace

bool is_multiple_of_gelu(const Value* value) { return value->producer() != nullptr && gelu(*value->producer()); }

const Rules& formula_fusions() {
  using enum Exactness;
  static const std::vector<std::string_view> products = {"Mul", "Div"};
  static const Rules fusions = {
      {"fuse-gelu", products, rounding, "the Gelu that it is part of", fuse<gelu>},
      {"fuse-mish", {"Mul"}, rounding, "the Mish that it is part of", fuse<mish>},
      {"fuse-hard-swish", {"Mul"}, rounding, "the HardSwish that it is part of", fuse<hard_swish>},
      {"fuse-hard-sigmoid", products, rounding, "the HardSigmoid that it is part of", fuse_hard_sigmoid},
      {"fuse-layer-normalization", products, rounding, "the LayerNormalization that it is part of",
       fuse_normalization<true>},
      {"fuse-rms-normalization", products, rounding, "the RMSNormalization that it is part of",
       fuse_normalization<false>},
  };
  return fusions;
}

Rules fusion_rules() {
  using enum Exactness;
  return {
      {"gelu-from-erf", {"Erf"}, rounding, "the Gelu that it is part of", fuse_around<gelu>},
      {"norm-from-arithmetic",
       {"Pow", "ReduceMean", "Sqrt"},
       rounding,
       "the normalization that it is part of",
       fuse_normalization_around},
      {"hard-swish-from-hard-sigmoid",
       {"HardSigmoid"},
       rounding,
       "the HardSwish that it is part of",
       fuse_around<hard_swish>},
      {"mish-from-softplus", {"Softplus"}, rounding, "the Mish that it is part of", fuse_around<mish>},
  };
}

}  // namespace onnxfit
