#include "rules/workarounds/half_guards.hpp"

#include <algorithm>
#include <cmath>

#include "ops/traits.hpp"
#include "rewrite/materialization.hpp"
#include "rules/fuse/norms.hpp"
#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

/// Float drops any plausible score that is added to a number this low.
constexpr double absorbing = -1e9;

ValueRefs rescale_norm(const Node& node, Builder& b) {
  const auto root = root_of_squares_at(b.anchor());
  if (!root || root->square != &node || !square_may_overflow(b.ref(root->x))) return {};
  const ValueRef x = b.ref(root->x);
  // As one node it may become the device's own operator, and is written out safely if not.
  if (const auto norm = norm_around(*root); norm && x.shape().part(norm->axis, x.rank()).is_static()) {
    b.move_to(*norm->last);
    return {as_one_node(*norm, b)};
  }
  b.move_to(*root->root);
  if (root->reduction->is("ReduceMean"))
    return {reshape(root_mean_square(x, root->axes, root->epsilon), b.result().shape())};
  const Expr count = count_along(x, root->axes);
  require(count.is_number() && count != 0, "needs static shapes");
  const auto terms = static_cast<double>(count.number());
  return {reshape(root_mean_square(x, root->axes, root->epsilon / terms) * std::sqrt(terms), b.result().shape())};
}

// ReduceSum(x) / n  ->  ReduceMean(x), as JAX and Flax write a mean. The sum is n times as far from fitting.
ValueRefs sum_as_mean(const Node& node, Builder& b) {
  Value* scaled = node.input(node.is("Mul") && node.input(0)->is_constant() ? 1 : 0);
  const Node* sum = behind_materializations(scaled)->producer();
  const auto number = scalar_of(other_operand(node, scaled));
  if (sum == nullptr || !sum->is("ReduceSum") || !number || !is_float(sum->output()->fact.type)) return {};
  const ValueRef x = b.ref(sum->input(0));
  const Dims axes = reduced_axes(*sum).value_or(Dims());
  const Expr count = count_along(x, axes);
  if (!count.is_number() || count.number() < 2 || sum->output()->fact.range().magnitude() <= largest_half) return {};
  const double weight = (node.is("Mul") ? *number : 1 / *number) * static_cast<double>(count.number());
  if (std::abs(weight - 1) > 1e-6) return {};
  return {reshape(reduce("ReduceMean", x, axes, true), b.result().shape())};
}

// sqrt(w * h)  ->  2 sqrt((w / 4) * h), for the side of a box whose area is known to pass 65504. No bit changes.
ValueRefs scale_under_root(const Node& node, Builder& b) {
  const Node* product = node.input(0)->produced_by("Mul");
  const double excess = node.input(0)->fact.range().magnitude() / largest_half;
  if (product == nullptr || excess <= 1 || excess > 4096) return {};
  const double factor = std::exp2(std::ceil(std::log2(excess) / 2));
  return {unary("Sqrt", b.ref(product->input(0)) * (1 / (factor * factor)) * b.ref(product->input(1))) * factor};
}

bool is_fill(double value) { return std::isfinite(value) && value <= absorbing; }
bool is_fill(const Value* value) { return is_fill(scalar_of(value).value_or(0)); }

/// For a tensor of zeros and fill values, 1 where it has a fill value. Empty for any other tensor.
ValueRef filled_places(Builder& b, Value* value, int depth = 0) {
  constexpr int deepest = 12;
  if (!is_float(value->fact.type) || depth > deepest) return {};
  if (value->is_constant()) {
    std::vector<double> entries = value->fact.constant->doubles();
    if (!std::ranges::all_of(entries, [](double entry) { return entry == 0 || is_fill(entry); })) return {};
    if (depth == 0 && std::ranges::none_of(entries, [](double entry) { return entry != 0; })) return {};
    for (double& entry : entries) entry = entry == 0 ? 0 : 1;
    return reals(b.ref(value), value->fact.constant->dims(), entries);
  }
  const Node* node = value->producer();
  if (node == nullptr) return {};
  const auto of_input = [&](size_t position) { return filled_places(b, node->input(position), depth + 1); };
  if (node->is("Mul") && (is_fill(node->input(0)) || is_fill(node->input(1)))) {
    const ValueRef count = b.ref(node->input(is_fill(node->input(0)) ? 1 : 0));
    return count.range().whole ? reshape(count, b.ref(value).shape()) : ValueRef();
  }
  if (node->is("Where") && (is_fill(node->input(1)) || is_fill(node->input(2)))) {
    // x.masked_fill(x.bool(), lowest) leaves x only where it is 0.
    const Node* test = node->input(0)->produced_by("Cast");
    if (test != nullptr && test->input(0) == node->input(2)) return cast(b.ref(node->input(0)), value->fact.type);
    const ValueRef yes = of_input(1);
    const ValueRef no = of_input(2);
    return yes && no ? where(b.ref(node->input(0)), yes, no) : ValueRef();
  }
  if (!only_reshapes(*node) && !node->is("Expand") && !node->is("Slice") && !node->is("Transpose") && !node->is("Cast"))
    return {};
  ValueRefs operands{of_input(0)};
  for (Value* input : node->inputs().subspan(1)) operands.push_back(b.ref(input));
  return operands[0] ? b.repeat(*node, operands).front() : ValueRef();
}

/// The scores of `masking` with a fill value that FP16 holds. Empty if it is no mask.
ValueRef masked_within_range(Builder& b, const Node& masking) {
  for (const size_t side : {0, 1}) {
    if (masking.is("Where") && is_fill(masking.input(1 + side))) {
      ValueRefs operands{b.ref(masking.input(0)), b.ref(masking.input(1)), b.ref(masking.input(2))};
      operands[1 + side] = b.full(operands[1].type(), operands[1 + side].shape(), half_mask_fill);
      return b.op("Where", operands);
    }
    const ValueRef places = masking.is("Add") ? filled_places(b, masking.input(side)) : ValueRef();
    if (!places) continue;
    // The old fill swallowed the score, which shows in a row that is masked throughout. So the score is zeroed.
    const ValueRef kept = unary("Relu", 1 - (places.range().low >= 0 ? places : unary("Abs", places)));
    return b.ref(masking.input(1 - side)) * kept + places * half_mask_fill;
  }
  return {};
}

ValueRefs clamp_mask(const Node& node, Builder& b) {
  Value* scores = node.input(0);
  while (scores->producer() != nullptr && only_reshapes(*scores->producer())) scores = scores->producer()->input(0);
  const ValueRef clamped = scores->producer() != nullptr ? masked_within_range(b, *scores->producer()) : ValueRef();
  return clamped ? b.repeat(node, {reshape(clamped, b.input(0).shape())}) : ValueRefs();
}

bool apply(const Rule& rule, Node& node, const RewriteOptions& rewrite_options) {
  if (node.is_erased() || !std::ranges::any_of(rule.ops, [&](std::string_view op) { return node.is(op); }))
    return false;
  auto patch = try_rule(rule, node, rewrite_options);
  if (patch) patch->commit();
  return patch.has_value();
}

}  // namespace

const Rule& norm_guard() {
  static const Rule rule{
      "rescale-norm", {"Pow", "Mul"}, Exactness::rounding, "a norm that squares no large value", rescale_norm};
  return rule;
}

const Rule& mask_guard() {
  static const Rule rule{
      "clamp-mask", {"Softmax", "onnxfit.FlatSoftmax"}, Exactness::rounding, "one whose mask FP16 holds", clamp_mask};
  return rule;
}

bool may_round_anew(const Model& model, const RewriteOptions& rewrite_options) {
  return rewrite_options.allow_approximate || !quantizes_activations(*model.graph);
}

HalfGuards guard_against_overflow(Model& model, const RewriteOptions& rewrite_options) {
  static const Rule sum_guard{"sum-as-mean", {"Mul", "Div"}, Exactness::rounding, "ReduceMean", sum_as_mean};
  static const Rule root_guard{"scale-under-root", {"Sqrt"}, Exactness::exact, "a smaller product", scale_under_root};
  const bool may_round = may_round_anew(model, rewrite_options);
  HalfGuards guards;
  for (Node* node : model.graph->all_nodes()) {
    if (may_round && (apply(norm_guard(), *node, rewrite_options) || apply(sum_guard, *node, rewrite_options)))
      ++guards.norms;
    if (apply(root_guard, *node, rewrite_options)) ++guards.norms;
    if (apply(mask_guard(), *node, rewrite_options)) ++guards.masks;
  }
  model.graph->sweep();
  return guards;
}

}  // namespace onnxfit
