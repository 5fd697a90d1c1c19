// Elementwise arithmetic, limits and rounding.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

// Needs

/// The range of a small constant.
std::optional<Range> constant_range(const Value* value) {
  if (value == nullptr || !value->is_constant() || !is_numeric(value->fact.type)) return std::nullopt;
  const Range range = value->fact.range();
  return std::isfinite(range.magnitude()) && range.low <= range.high ? std::optional(range) : std::nullopt;
}

std::optional<double> constant_number(const Value* value) {
  const auto range = constant_range(value);
  return range && range->low == range->high ? std::optional(range->low) : std::nullopt;
}

/// The need of x, given that on x * scale + offset for any offset in `offsets`.
Need before_affine(const Need& result, double scale, const Range& offsets = {0, 0, true}) {
  Need need = computed(result);
  for (Range* range : {&need.valid, &need.domain}) {
    const double low = (range->low - offsets.low) / scale, high = (range->high - offsets.high) / scale;
    if (range->low - offsets.low > range->high - offsets.high) {
      *range = {0, 0, true};
    } else {
      *range = {std::min(low, high), std::max(low, high), range->whole && offsets.whole && std::abs(scale) >= 1};
    }
  }
  for (double& landmark : need.landmarks) landmark = (landmark - offsets.low) / scale;
  need.is_divisor = result.is_divisor && offsets.magnitude() == 0;
  const bool flips = scale == -1 && offsets.low == 1;
  need.is_mask = result.is_mask && flips;
  return need;
}

/// The constant that `value` is a multiple of: 16 for a * 16, and for a * 256 + b * 16.
std::optional<double> stride_of(const Value* value, int depth = 0) {
  const Node* producer = value->producer();
  if (producer == nullptr || depth > 8) return std::nullopt;
  if (has_trait(*producer, converts | reshapes)) return stride_of(producer->input(0), depth + 1);
  if (producer->is("Add")) {
    const auto left = stride_of(producer->input(0), depth + 1), right = stride_of(producer->input(1), depth + 1);
    return left && right ? std::optional(std::min(*left, *right)) : std::nullopt;
  }
  if (!producer->is("Mul")) return std::nullopt;
  const auto factor = constant_number(producer->input(0)).or_else([&] { return constant_number(producer->input(1)); });
  return factor && *factor > 1 ? factor : std::nullopt;
}

/// The need of one of two computed terms of a sum.
Need share_of_sum(const Need& result, const Value* term, const Value* other) {
  const Need sum = computed(result);
  Need need{.distinct_for = sum.distinct_for};
  if (sum.domain.low >= 0) need.domain.low = sum.domain.low;
  if (!std::isfinite(sum.valid.magnitude())) return need;
  const double own = stride_of(term).value_or(1), others = stride_of(other).value_or(1), high = sum.valid.high;
  const double share = own < others ? std::min(others - 1, high) : own > others ? high - (own - 1) : high / 2;
  need.valid = {std::max(sum.valid.low / 2, 0.0), std::max(share, 0.0), sum.valid.whole};
  return need;
}

Need before_add(const Node& node, size_t position, const Need& result) {
  const Value* other = node.input(1 - position);
  const auto offsets = constant_range(other);
  return offsets ? before_affine(result, 1, *offsets) : share_of_sum(result, node.input(position), other);
}

Need before_sub(const Node& node, size_t position, const Need& result) {
  const auto offsets = constant_range(node.input(1 - position));
  if (!offsets) return {};
  return position == 1 ? before_affine(result, -1, *offsets) : before_affine(result, 1, -*offsets);
}

Need before_product(const Node& node, size_t position, const Need& result) {
  const bool divides = node.is("Div");
  const auto factors = constant_range(node.input(1 - position));
  if (!factors || (divides && position == 1)) {
    const bool is_square = node.input(0) == node.input(1);
    Need need{.is_divisor = result.is_divisor};
    if (result.domain.low >= 0 && !is_square) need.domain.low = result.domain.low;
    return need;
  }
  if (factors->contains(0)) return {};
  const double largest = factors->low > 0 ? factors->high : factors->low;
  const double least = factors->low > 0 ? factors->low : factors->high;
  return before_affine(result, divides ? 1 / least : largest);
}

/// A limit that the node enforces is no need of its operand.
Need before_limit(const Node& node, size_t, const Need& result) {
  Need need = computed_with_its_sign(result);
  const Range reached = node.output()->fact.range();
  for (Range* range : {&need.valid, &need.domain}) {
    if (need.distinct_for != nullptr && range == &need.valid) {
      *range = narrowed(*range, {reached.low, reached.high});
      continue;
    }
    // Just past the limit, so that both it and the values inside are tried.
    const double margin = range->whole ? 2 : infinity;
    if (reached.low >= range->low) range->low = std::max(range->low, reached.low) - margin;
    if (reached.high <= range->high) range->high = std::min(range->high, reached.high) + margin;
  }
  need.is_divisor = result.is_divisor && reached.contains(0);
  return need;
}

Need before_clip(const Node& node, size_t position, const Need& result) {
  return position == 0 ? before_limit(node, position, result) : Need{};
}

Need before_neg(const Node&, size_t, const Need& result) { return before_affine(result, -1); }
Need before_round(const Node&, size_t, const Need& result) { return before_rounding(result); }

Need before_abs(const Node&, size_t, const Need& result) {
  return {.valid = computed(result).valid, .is_divisor = result.is_divisor || result.domain.low > 0};
}

Need before_mod(const Node& node, size_t position, const Need& result) {
  const double modulus = constant_number(node.input(1)).value_or(0);
  if (position != 0 || result.distinct_for == nullptr || modulus < 1) return {};
  return {.valid = {0, modulus - 1, true}, .distinct_for = result.distinct_for};
}

/// (1 - mask) * -10000
Needs factor_needs(const Node& node) {
  const auto is_huge = [](const Value* other) {
    if (!other->is_constant() || !is_numeric(other->fact.type) || other->fact.constant->count() != 1) return false;
    return other->fact.constant->double_at(0) <= -1e4;
  };
  return {{.is_mask = std::ranges::any_of(node.inputs(), is_huge)}};
}

Needs base_needs(const Node& node) {
  const Range exponent = node.input(1)->fact.range();
  if (!exponent.whole) return {{.domain = positive}};
  return {{.domain = {}, .is_divisor = exponent.low < 0}};
}

Needs exponent_needs(const Node& node) { return {{.valid = {is_integer(node.input(0)->fact.type) ? 0.0 : -3.0, 3}}}; }

// Sums and products

void sum_range(Inference& c) {
  Range total = c.range(0);
  for (size_t i = 1; i < c.input_count(); ++i) {
    total = total + c.range(i);
    const bool rounds = i + 1 < c.input_count() && !total.within(Range::exact_in(c.type(0)));
    if (rounds) total = loosened(total, rounding_of(c.type(0)));
  }
  c.set_range(total);
}

void product_range(Inference& c) {
  const Range a = c.range(0);
  c.set_range(c.node.input(0) == c.node.input(1) ? absolute(a) * absolute(a) : a * c.range(1));
}

void export_variadic(Draft& draft) {
  const auto differs = [&](const Value* input) {
    const auto& first = draft.input(0)->fact.shape;
    return input->fact.shape && first && !input->fact.shape->depends_on(Source::analysis) && input->fact.shape != first;
  };
  if (draft.opset < 8 && std::ranges::any_of(draft.inputs, differs)) {
    draft.refuse_before(8, "does not broadcast");
  }
}

// Division

Int divide(Int a, Int b) {
  expect(b != 0 && (b != -1 || a != std::numeric_limits<Int>::min()));
  return a / b;
}

Int truncated_mod(Int a, Int b) { return a - divide(a, b) * b; }

Int floored_mod(Int a, Int b) {
  const Int rest = truncated_mod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Tensors fold_mod(const Call& call) {
  if (call.attr("fmod") == 0) return apply_in_turn(call, {floored_mod, nullptr});
  return apply_in_turn(call, {truncated_mod, [](double a, double b) { return std::fmod(a, b); }});
}

Range quotient(const Inference& c, const Range& a, const Range& b) {
  const bool truncates = !is_float(c.type(0));
  if (b.contains(0)) {
    const double most = truncates ? a.magnitude() : infinity;
    return {a.low >= 0 && b.low >= 0 && truncates ? 0 : -most, most};
  }
  const auto over = [](double x, double y) {
    return std::isinf(y) && !std::isinf(x) ? 0 : std::isinf(y) ? x * y : x / y;
  };
  const auto [low, high] =
      std::minmax({over(a.low, b.low), over(a.low, b.high), over(a.high, b.low), over(a.high, b.high)});
  if (truncates) return {std::trunc(low), std::trunc(high), true};
  return std::isinf(b.magnitude()) ? Range{low, high}.join(zero) : Range{low, high};
}

void mod_range(Inference& c) {
  const Range a = c.range(0), b = c.range(1);
  const bool whole = a.whole && b.whole;
  const double most = std::max(b.magnitude() - (whole ? 1 : 0), 0.0);
  const Range& signs = c.attr("fmod", 0) != 0 ? a : b;
  Range result{signs.low < 0 ? -most : 0, signs.high > 0 ? most : 0, whole};
  if (c.attr("fmod", 0) != 0 || (a.low >= 0 && b.low >= 0)) result = result.meet(a.join(zero));
  c.set_range(result);
}

void pow_range(Inference& c) {
  const Range base = c.range(0), exponent = c.range(1);
  const bool is_even = exponent.low == exponent.high && std::fmod(exponent.low, 2) == 0;
  const Range x = is_even ? absolute(base) : base;
  // The sign of a zero counts under a negative exponent.
  if (x.low < 0 || (x.low == 0 && exponent.low < 0)) return;
  const auto [low, high] = std::minmax({std::pow(x.low, exponent.low), std::pow(x.low, exponent.high),
                                        std::pow(x.high, exponent.low), std::pow(x.high, exponent.high)});
  const Range result = loosened({low, high}, approximation);
  c.set_range(is_float(c.type(0)) ? result : Range{std::floor(result.low), result.high});
}

/// Integers fail on a divisor of 0, so that case needs no care. Floats go on with NaN or infinity.
bool gives_no_number(const Inference& c, const Expr& divisor) {
  return divisor == 0 || (is_float(c.type(0)) && !provably_different(divisor, 0));
}

void div_contents(Inference& c) {
  combine_contents(c, [&](const Expr& a, const Expr& b) {
    if (gives_no_number(c, b) || (is_float(c.type(0)) && floor_div(a, b) * b != a)) throw NotKnown();
    return is_float(c.type(0)) ? floor_div(a, b) : truncated(a, b);
  });
}

void mod_contents(Inference& c) {
  combine_contents(c, [&](const Expr& a, const Expr& b) {
    if (gives_no_number(c, b)) throw NotKnown();
    return c.attr("fmod", 0) == 0 ? floor_mod(a, b) : a - truncated(a, b) * b;
  });
}

Expr small_power(const Expr& a, const Expr& b) {
  if (b != 1 && b != 2) throw NotKnown();
  return b == 1 ? a : a * a;
}

// Limits and rounding

void clip_range(Inference& c) {
  Range x = c.range(0);
  if (c.has(1) && c.range(1).high > x.low) x = larger(x, c.range(1));
  if (c.has(2) && c.range(2).low < x.high) x = smaller(x, c.range(2));
  c.set_range(x);
}

void clip_contents(Inference& c) {
  const auto operands = broadcast_operands(c);
  if (!operands) return;
  Contents result = operands->front();
  for (size_t k = 0; k < result.size(); ++k) {
    if (c.has(1)) result[k] = max(result[k], (*operands)[1][k]);
    if (c.has(2)) result[k] = min(result[k], (*operands)[2][k]);
  }
  c.set_contents(std::move(result));
}

/// ONNX makes a bound that is left out the end of the type, and runtimes differ on whether infinity gets past that.
Tensors fold_clip(const Call& call) {
  Tensor x = call.numeric(0);
  expect((call.has(1) && call.has(2)) || std::isfinite(x.range().magnitude()));
  if (call.has(1)) x = apply(formula_of("Max"), x, call[1], x.dims(), x.type());
  if (call.has(2)) x = apply(formula_of("Min"), x, call[2], x.dims(), x.type());
  return {x};
}

void normalize_clip(Node& node) {
  retype_scalar(node, 1);
  retype_scalar(node, 2);
}

template <double (*round)(double)>
void rounded_range(Inference& c) {
  c.set_range({round(c.range(0).low), round(c.range(0).high), true});
}

double sign_of(double x) { return x > 0 ? 1 : x < 0 ? -1 : 0; }

template <double (*round)(double)>
OpDefinition rounding_op(std::string_view name, OpDefinition::InferenceRule contents) {
  return elementwise_op({.name = name,
                         .traits = has_steps,
                         .numerics = Numerics::orders,
                         .contents = contents,
                         .range = rounded_range<round>,
                         .formula = {.reals = [](double x, double) { return round(x); }},
                         .needs_before = each_element<before_round>});
}

OperandDefinition divisor(size_t position) {
  return {.position = position, .need = {.is_divisor = true}, .harmless = any_positive};
}

}  // namespace

Definitions arithmetic_ops() {
  return {
elementwise_op({.name = "Add", .traits = ring | commutes, .numerics = Numerics::arithmetic, .range = sum_range,
  .formula = {[](Int a, Int b) -> Int {
    return Bits(a) + Bits(b); }, [](double a, double b) {
    return a + b; }, onnxfit::operator+},
  .needs_before = each_element<before_add>}),
elementwise_op({.name = "Sum", .traits = ring | commutes, .range = sum_range,
  .formula = {.reals = [](double a, double b) {
    return a + b; }, .sizes = onnxfit::operator+}, .on_export = export_variadic}),
elementwise_op({.name = "Mean", .traits = commutes, .on_export = export_variadic}),
elementwise_op({.name = "Sub", .traits = ring, .numerics = Numerics::arithmetic,
  .range = [](Inference& c) {
    c.set_range(c.range(0) + -c.range(1)); },
  .formula = {[](Int a, Int b) -> Int {
    return Bits(a) - Bits(b); }, [](double a, double b) {
    return a - b; }, onnxfit::operator-},
  .needs_before = each_element<before_sub>}),
elementwise_op({.name = "Mul", .traits = ring | scales | commutes, .numerics = Numerics::arithmetic,
  .operands = {{.position = 0, .needs = factor_needs}, {.position = 1, .needs = factor_needs}}, .range = product_range,
  .formula = {[](Int a, Int b) -> Int {
    return Bits(a) * Bits(b); }, [](double a, double b) {
    return a * b; }, onnxfit::operator*},
  .needs_before = each_element<before_product>}),
elementwise_op({.name = "Div", .traits = integral | scales, .numerics = Numerics::arithmetic, .operands = {divisor(1)},
  .contents = div_contents, .range = [](Inference& c) {
    c.set_range(quotient(c, c.range(0), c.range(1))); },
  .formula = {divide, [](double a, double b) {
    return a / b; }}, .needs_before = each_element<before_product>}),
elementwise_op({.name = "Reciprocal", .numerics = Numerics::arithmetic, .operands = {divisor(0)},
  .range = [](Inference& c) {
    c.set_range(loosened(quotient(c, {1, 1}, c.range(0)), approximation)); },
  .formula = {.reals = [](double x, double) {
    return 1 / x; }}}),
elementwise_op({.name = "Mod", .traits = integral | has_steps, .operands = {divisor(1)}, .contents = mod_contents, .range = mod_range, .fold = fold_mod, .needs_before = each_element<before_mod>}),
elementwise_op({.name = "Pow", .operands = {{.position = 0, .needs = base_needs, .harmless = any_positive}, {.position = 1, .needs = exponent_needs}},
  .range = pow_range, .formula = {.reals = [](double a, double b) {
    return std::pow(a, b); }, .sizes = small_power}}),
elementwise_op({.name = "Neg", .traits = ring | involution, .numerics = Numerics::exact, .range = [](Inference& c) {
    c.set_range(-c.range(0)); },
  .formula = {[](Int x, Int) -> Int {
    return -Bits(x); }, [](double x, double) {
    return -x; }, [](const Expr& x, const Expr&) {
    return -x; }},
  .needs_before = each_element<before_neg>}),
elementwise_op({.name = "Abs", .traits = ring, .numerics = Numerics::exact, .range = [](Inference& c) {
    c.set_range(absolute(c.range(0))); },
  .formula = {[](Int x, Int) -> Int {
    return x < 0 ? -Bits(x) : x; }, [](double x, double) {
    return std::abs(x); }, [](const Expr& x, const Expr&) {
    return max(x, -x).at_least(0); }},
  .needs_before = each_element<before_abs>}),
elementwise_op({.name = "Sign", .traits = selects | has_steps, .numerics = Numerics::orders, .operands = {{.position = 0, .need = {.landmarks = {0}}}}, .range = rounded_range<sign_of>,
  .formula = {[](Int x, Int) -> Int {
    return (x > 0) - (x < 0); }, [](double x, double) {
    return x > 0 ? 1 : x < 0 ? -1 : x; }}}),
elementwise_op({.name = "Min", .traits = selects | commutes, .numerics = Numerics::orders, .operands = compared_operands(), .range = extreme_range<smaller>,
  .formula = {[](Int a, Int b) {
    return std::min(a, b); }, [](double a, double b) {
    return a < b || std::isnan(a) ? a : b; }, min},
  .needs_before = each_element<before_limit>, .on_export = export_variadic}),
elementwise_op({.name = "Max", .traits = selects | commutes, .numerics = Numerics::orders, .operands = compared_operands(), .range = extreme_range<larger>,
  .formula = {[](Int a, Int b) {
    return std::max(a, b); }, [](double a, double b) {
    return a > b || std::isnan(a) ? a : b; }, max},
  .needs_before = each_element<before_limit>, .on_export = export_variadic}),
elementwise_op({.name = "Clip", .traits = selects, .numerics = Numerics::orders, .operands = compared_operands(), .shape = same_shape,
  .contents = clip_contents, .range = clip_range, .fold = fold_clip, .needs_before = each_element<before_clip>, .normalize = normalize_clip}),
elementwise_op({.name = "Relu", .traits = selects, .numerics = Numerics::orders, .range = [](Inference& c) {
    c.set_range(larger(c.range(0), zero)); },
  .formula = {[](Int x, Int) {
    return x < 0 ? 0 : x; }, [](double x, double) {
    return x < 0 ? 0 : x; }, [](const Expr& x, const Expr&) {
    return max(x, 0); }},
  .needs_before = each_element<before_limit>}),
rounding_op<std::floor>("Floor", [](Inference& c) {
    round_contents(c, floor_div); }),
rounding_op<std::ceil>("Ceil", [](Inference& c) {
    round_contents(c, ceil_div); }),
rounding_op<std::nearbyint>("Round", [](Inference& c) {
    round_contents(c, nullptr); }),
  };
}

}  // namespace onnxfit::ops
