#include "rules/workarounds/half_guards.hpp"

#include <algorithm>
#include <cmath>

#include "ops/infer.hpp"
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

/// Scores with the fills of their masks taken out.
struct Masked {
  ValueRef scores;
  /// How often the fill is in each place. Empty if there is no mask.
  ValueRef fills;
  /// Whether any fill was added to a score, and not put in its place.
  bool is_added = false;
};

/// Reads the masks that share one fill value.
class MaskReader {
 public:
  explicit MaskReader(Builder& b) : b_(b) {}

  double fill() const { return *fill_; }

  Masked read(Value* value) {
    const Node* node = value->producer();
    for (size_t side = 0; node != nullptr && side < 2; ++side) {
      if (node->is("Where") && is_fill(node->input(1 + side))) {
        const ValueRef condition = b_.ref(node->input(0)), flag = cast(condition, value->fact.type);
        const auto select = [&](double hidden, ValueRef rest) {
          return side == 0 ? where(condition, hidden, rest) : where(condition, rest, hidden);
        };
        const Masked inner = read(node->input(2 - side));
        return {select(0, inner.scores),
                inner.fills ? select(1, inner.fills)
                : side == 0 ? flag
                            : 1 - flag,
                inner.is_added};
      }
      if (const ValueRef fills = node->is("Add") ? fills_in(node->input(side)) : ValueRef()) {
        const Masked inner = read(node->input(1 - side));
        return {inner.scores, plus(fills, inner.fills), true};
      }
    }
    return {b_.ref(value)};
  }

 private:
  bool is_fill(double number) {
    if (!fill_ && std::isfinite(number) && number <= absorbing) fill_ = number;
    return fill_ == number;
  }
  bool is_fill(const Value* value) { return is_fill(scalar_of(value).value_or(0)); }

  /// For a tensor of multiples of the fill, those multiples. Empty for any other tensor.
  ValueRef fills_in(Value* value, int depth = 0) {
    constexpr int deepest = 12;
    if (!is_float(value->fact.type) || depth > deepest) return {};
    if (value->is_constant()) {
      std::vector<double> entries = value->fact.constant->doubles();
      if (!std::ranges::all_of(entries, [&](double entry) { return entry == 0 || is_fill(entry); })) return {};
      if (depth == 0 && std::ranges::none_of(entries, [](double entry) { return entry != 0; })) return {};
      for (double& entry : entries) entry = entry == 0 ? 0 : 1;
      return reals(b_.ref(value), value->fact.constant->dims(), entries);
    }
    const Node* node = value->producer();
    if (node == nullptr) return {};
    const auto of_input = [&](size_t position) { return fills_in(node->input(position), depth + 1); };
    if (node->is("Mul") && (is_fill(node->input(0)) || is_fill(node->input(1)))) {
      const ValueRef count = b_.ref(node->input(is_fill(node->input(0)) ? 1 : 0));
      return count.range().whole ? reshape(count, b_.ref(value).shape()) : ValueRef();
    }
    if (node->is("Where") && (is_fill(node->input(1)) || is_fill(node->input(2))) && !spares_a_place(*node)) {
      // x.masked_fill(x.bool(), lowest) leaves x only where it is 0.
      const Node* test = node->input(0)->produced_by("Cast");
      if (test != nullptr && test->input(0) == node->input(2)) return cast(b_.ref(node->input(0)), value->fact.type);
      const ValueRef yes = of_input(1);
      const ValueRef no = of_input(2);
      return yes && no ? where(b_.ref(node->input(0)), yes, no) : ValueRef();
    }
    if (!only_reshapes(*node) && !node->is("Expand") && !node->is("Slice") && !node->is("Transpose") &&
        !node->is("Cast"))
      return {};
    ValueRefs operands{of_input(0)};
    for (Value* input : node->inputs().subspan(1)) operands.push_back(b_.ref(input));
    return operands[0] ? b_.repeat(*node, operands).front() : ValueRef();
  }

  /// Whether it is a mask as guard_mask() writes it.
  static bool spares_a_place(const Node& select) {
    const Node* test = select.input(0)->produced_by("Greater");
    return test != nullptr && behind_materializations(test->input(1))->produced_by("ReduceMin") != nullptr;
  }

  Builder& b_;
  std::optional<double> fill_;
};

// In FP16 the fill is -inf. That is harmless, except that 0 times it is NaN, and so is the Softmax of a row that is
// masked throughout. So a Where puts it in, and spares the places of a row that are masked least. No smaller fill
// would do, as none is below all scores.
ValueRefs guard_mask(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  Value* given = x.value();
  while (given->producer() != nullptr && only_reshapes(*given->producer())) given = given->producer()->input(0);
  MaskReader reader(b);
  auto [scores, fills, is_added] = reader.read(given);
  if (!fills) return {};

  const int64_t first = x.axis(node.attr<int64_t>("axis")) - x.rank();
  const Shape& shape = b.ref(given).shape();
  only_if(shape.rank() >= -first &&
          shape.part(shape.rank() + first, shape.rank()) == x.shape().part(x.rank() + first, x.rank()));
  Dims row = sequence(first, node.is("Softmax") ? first + 1 : 0);
  std::erase_if(row, [&](int64_t axis) { return fills.rank() < -axis || fills.size(axis) == 1; });
  const ValueRef least = reduce("ReduceMin", fills, row, true);
  if (least.is_constant() && least.constant().uniform() == 0) return {};

  if (is_added) {
    // In such a row the fill swallowed every score, other than one as large as another mask.
    const double swallowed = -reader.fill() * 0x1p-25;
    const ValueRef is_blind = greater(least.range().low >= 0 ? least : unary("Abs", least), 0.5);
    scores = scores.range().is_finite() && scores.range().magnitude() < swallowed
                 ? scores * (1 - cast(is_blind, x.type()))
                 : where(is_blind & less(unary("Abs", scores), swallowed), 0, scores);
  }
  const ValueRef bias = where(greater(fills, least), b.scalar(x.type(), reader.fill()), 0);
  return b.repeat(node, {reshape(expand(plus(scores, bias), shape), x.shape())});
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
  static const Rule rule{"clamp-mask",
                         {"Softmax", "onnxfit.FlatSoftmax"},
                         Exactness::rounding,
                         "one whose mask gives no NaN in FP16",
                         guard_mask};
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
    // What was learnt of a norm's result goes on to the nodes after it.
    if (guards.any() && !node->is_erased()) infer(*node);
    if (may_round && (apply(norm_guard(), *node, rewrite_options) || apply(sum_guard, *node, rewrite_options)))
      ++guards.norms;
    if (apply(root_guard, *node, rewrite_options)) ++guards.norms;
    if (apply(mask_guard(), *node, rewrite_options)) ++guards.masks;
  }
  model.graph->sweep();
  return guards;
}

}  // namespace onnxfit
