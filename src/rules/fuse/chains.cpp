// Two steps of a kind that one can do.
#include <algorithm>

#include "ops/traits.hpp"
#include "rewrite/idioms.hpp"
#include "rewrite/match.hpp"
#include "rules/fuse/fusions.hpp"

namespace onnxfit {
namespace {

/// Whether the last bit of the value may change a later result by a whole step, as at a Floor. The walk ends at nodes
/// that round more than that bit themselves.
bool may_reach_a_step(const Value& value) {
  constexpr size_t longest_walk = 64;
  std::vector<const Value*> reached{&value};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const Use& use : reached[next]->uses()) {
      const Node& reader = *use.node;
      if (has_trait(reader, Trait::has_steps) || reached.size() > longest_walk) return true;
      if (numerics_of(reader) <= Numerics::arithmetic) reached.append_range(reader.outputs());
    }
  }
  return false;
}

/// What a Mul or a Div by a constant with one element multiplies by.
std::optional<double> factor_of(const Node* node) {
  const WithConstant operands = with_constant(node);
  const auto number = scalar_of(operands.constant);
  if (!number || !(node->is("Mul") || (node->is("Div") && !operands.constant_is_first))) return std::nullopt;
  return node->is("Mul") ? *number : 1 / *number;
}

// x / 2 / 8  ->  x * 0.0625.  Sums of floats stay as they are: (x + 2^23) - 2^23 is how people round.
ValueRefs merge_factors(const Node& node, Builder& b) {
  const Value* inner = with_constant(&node).variable;
  if (inner == nullptr || inner->fact.type != Type::f32 || !has_one_reader(inner)) return {};
  const auto first = factor_of(inner->producer()), second = factor_of(&node);
  if (!first || !second || !std::isnormal(static_cast<float>(*first * *second))) return {};
  Value* x = with_constant(inner->producer()).variable;
  // Small tensors and whole numbers are sizes and coordinates, which are likely to be rounded further on.
  if (x->fact.rank() < 2 || x->fact.range().whole || may_reach_a_step(*node.output())) return {};
  // A first step that overflows gives an infinity, which a second that shrinks does not undo.
  const bool may_overflow = std::abs(*first) > 1 && inner->fact.range().magnitude() > std::numeric_limits<float>::max();
  if (may_overflow && std::abs(*second) < 1) return {};
  return {b.ref(x) * (*first * *second)};
}

// (n + 1) + 2  ->  n + 3, on integers
ValueRefs merge_integer_steps(const Node& node, Builder& b) {
  const WithConstant outer = with_constant(&node);
  if (!outer || !is_integer(outer.constant->fact.type)) return {};
  const WithConstant inner = with_constant(sole(outer.variable, node.op));
  if (!inner || (!scalar_of(inner.constant) && !scalar_of(outer.constant))) return {};
  const ValueRef both = binary(node.op, b.ref(inner.constant), b.ref(outer.constant));
  return both.is_constant() ? ValueRefs{binary(node.op, b.ref(inner.variable), both)} : ValueRefs();
}

// Relu(Relu(x))
ValueRefs drop_repeat(const Node& node, Builder& b) {
  return node.input(0)->produced_by(node.op) != nullptr ? ValueRefs{b.input(0)} : ValueRefs();
}

/// The bounds of a Relu, or of a Clip, Max or Min with constant scalars.
struct Clamp {
  Value* input;
  double low = -infinity, high = infinity;
};

std::optional<Clamp> clamp_of(const Node* node) {
  if (node == nullptr || node->inputs().empty() || node->outputs().empty() || !is_ordinary_float(node->output())) {
    return std::nullopt;
  }
  if (node->is("Relu")) return Clamp{node->input(0), 0};
  if (node->is("Clip")) {
    const auto low = node->input(1) != nullptr ? scalar_of(node->input(1)) : -infinity;
    const auto high = node->input(2) != nullptr ? scalar_of(node->input(2)) : infinity;
    return low && high && *low <= *high ? std::optional(Clamp{node->input(0), *low, *high}) : std::nullopt;
  }
  const WithConstant operands = node->is("Max") || node->is("Min") ? with_constant(node) : WithConstant();
  const auto bound = scalar_of(operands.constant);
  if (!bound || std::isnan(*bound)) return std::nullopt;
  return node->is("Max") ? Clamp{operands.variable, *bound} : Clamp{operands.variable, -infinity, *bound};
}

// Min(Relu(x), 6)  ->  Clip(x, 0, 6)
ValueRefs merge_clamps(const Node& node, Builder& b) {
  const auto outer = clamp_of(&node);
  const auto inner = outer && has_one_reader(outer->input) ? clamp_of(outer->input->producer()) : std::nullopt;
  if (!inner) return {};
  const double low = std::max(inner->low, outer->low), high = std::min(inner->high, outer->high);
  // A bound that is left out is the largest finite number, which would turn an infinity into that.
  if (low > high || std::isinf(low) || std::isinf(high)) return {};
  return {clip(b.ref(inner->input), low, high)};
}

// Unsqueeze(ReduceSum<keepdims = 0>(x, axes), axes)  ->  ReduceSum<keepdims = 1>(x, axes), and the other way round
ValueRefs reshape_into_reduction(const Node& node, Builder& b) {
  const Node* reduction = node.input(0)->producer();
  if (reduction == nullptr || !is_reduction(*reduction) || !has_one_reader(node.input(0))) return {};
  const auto axes = reduced_axes(*reduction);
  if (!axes) return {};
  const bool will_keep = reduction->attr<int64_t>("keepdims") == 0;
  Shape other = *reduction->input(0)->fact.shape;
  for (const int64_t axis : *axes | std::views::reverse) {
    other[axis] = 1;
    if (!will_keep) other.erase(other.begin() + axis);
  }
  if (node.output()->fact.shape != other) return {};
  return {b.op(reduction->op, {b.ref(reduction->input(0)), b.ref(reduction->input(1))},
               reduction->attributes.with({{"keepdims", int64_t{will_keep}}}))};
}

// ReduceMean(ReduceMean(x, 3), 2)  ->  ReduceMean(x, [2,3])
ValueRefs merge_reductions(const Node& node, Builder& b) {
  const Node* first = sole(node.input(0), node.op);
  const bool keeps_axes = node.attr<int64_t>("keepdims") != 0;
  if (first == nullptr || (first->attr<int64_t>("keepdims") != 0) != keeps_axes) return {};
  if (node.is("ReduceMean") && !is_float(node.output()->fact.type)) return {};  // integers round at each step
  const auto earlier = reduced_axes(*first), later = reduced_axes(node);
  if (!earlier || !later) return {};
  Dims left = sequence(0, first->input(0)->fact.rank());
  if (!keeps_axes) std::erase_if(left, [&](int64_t axis) { return std::ranges::contains(*earlier, axis); });
  std::set<int64_t> axes(earlier->begin(), earlier->end());
  for (const int64_t axis : *later) axes.insert(left[axis]);
  return {reduce(node.op, b.ref(first->input(0)), {axes.begin(), axes.end()}, keeps_axes)};
}

/// A Slice's starts, ends, axes and steps, if all are constant.
std::optional<std::array<Dims, 4>> operands_of_slice(const Node* node) {
  if (node == nullptr || node->input(0)->fact.rank() < 0) return std::nullopt;
  std::array<Dims, 4> operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value* operand = node->input(i + 1);
    if (operand != nullptr && !operand->is_constant()) return std::nullopt;
    const int64_t count = std::ssize(operands[0]);
    operands[i] = operand != nullptr ? operand->fact.constant->ints() : i == 2 ? sequence(0, count) : Dims(count, 1);
  }
  for (int64_t& axis : operands[2]) axis += axis < 0 ? node->input(0)->fact.rank() : 0;
  return operands;
}

// x[:, 1:][..., ::2]  ->  x[:, 1:, ::2]
ValueRefs merge_slices(const Node& node, Builder& b) {
  const Node* first = node.input(0)->produced_by("Slice");
  // If all its readers are Slices then each takes it in, and it goes too.
  const auto is_slice = [](Use use) { return use.node->is("Slice") && use.position == 0; };
  if (first == nullptr || !std::ranges::all_of(first->output()->uses(), is_slice)) return {};
  auto earlier = operands_of_slice(first);
  const auto later = operands_of_slice(&node);
  if (!earlier || !later || std::ranges::find_first_of((*earlier)[2], (*later)[2]) != (*earlier)[2].end()) return {};
  ValueRefs operands{b.ref(first->input(0))};
  for (size_t i = 0; i < later->size(); ++i) {
    (*earlier)[i].append_range((*later)[i]);
    operands.push_back(b.ints((*earlier)[i]));
  }
  return {b.op("Slice", operands)};
}

// Concat(Split(x)), along the same axis and in order
ValueRefs drop_split_and_concat(const Node& node, Builder& b) {
  const Node* split = node.input(0)->produced_by("Split");
  if (split == nullptr || split->attr<int64_t>("axis") != node.attr<int64_t>("axis")) return {};
  return std::ranges::equal(split->outputs(), node.inputs()) ? ValueRefs{b.ref(split->input(0))} : ValueRefs();
}

}  // namespace

const Rules& chain_fusions() {
  static const Rules fusions = {
      {"merge-factors", {"Mul", "Div"}, Exactness::rounding, "one product", merge_factors},
      {"merge-integer-steps", {"Add", "Mul"}, Exactness::exact, "one step", merge_integer_steps},
      {"drop-repeat", {"Abs", "Ceil", "Floor", "Relu", "Round", "Sign"}, Exactness::exact, "its operand", drop_repeat},
      {"merge-clamps", {"Relu", "Clip", "Max", "Min"}, Exactness::exact, "one Clip", merge_clamps},
      {"reshape-into-reduction",
       {"Unsqueeze", "Squeeze", "Reshape", "Flatten"},
       Exactness::exact,
       "a reduction that keeps or drops the axes itself",
       reshape_into_reduction},
      {"merge-reductions",
       {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"},
       Exactness::rounding,
       "one reduction",
       merge_reductions},
      {"merge-slices", {"Slice"}, Exactness::exact, "one Slice", merge_slices},
      {"drop-split-and-concat", {"Concat"}, Exactness::exact, "what was split", drop_split_and_concat},
  };
  return fusions;
}

}  // namespace onnxfit
