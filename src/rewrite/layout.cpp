#include <algorithm>
#include <limits>

#include "ops/traits.hpp"
#include "rewrite/idioms.hpp"
#include "rewrite/materialization.hpp"

namespace onnxfit {
namespace {

// Several importers narrow a Slice's bounds to int32 without clamping them first.
constexpr int64_t past_the_end = std::numeric_limits<int32_t>::max();

/// Keeps what the rule knows of a shape where inference would only find an equal, longer form.
ValueRef with_shape(ValueRef x, const Shape& shape) {
  if (!x.is_static()) x.value()->fact.shape = shape;
  return x;
}

/// A Slice's bound, counted from the end where that makes it a number.
ValueRef slice_bound(ValueRef x, int64_t axis, const Expr& bound) {
  const Expr from_end = bound - x.size(axis);
  if (bound.is_number() || !from_end.is_number()) return x.builder().sizes({bound});
  return x.builder().ints({from_end.number() >= 0 ? past_the_end : from_end.number()});
}

bool is_easy_reshape(ValueRef x, const Shape& shape) { return constant_reshape_operand(x.fact(), shape).has_value(); }

}  // namespace

ValueRef flatten(ValueRef x) { return reshape(x, {x.shape().count()}); }

ValueRef unsqueeze(ValueRef x, const Dims& axes) {
  Dims sorted = axes;
  for (int64_t& axis : sorted) axis += axis < 0 ? x.rank() + std::ssize(axes) : 0;
  std::ranges::sort(sorted);
  Shape shape = x.shape();
  for (const int64_t axis : sorted) {
    require(0 <= axis && axis <= shape.rank(), "needs a tensor of higher rank");
    shape.insert(shape.begin() + axis, 1);
  }
  if (axes.empty() || is_easy_reshape(x, shape)) return reshape(x, shape);
  return x.builder().op("Unsqueeze", {x, x.builder().ints(sorted)});
}

ValueRef squeeze(ValueRef x, const Dims& axes) {
  Dims sorted = axes;
  for (int64_t& axis : sorted) axis = x.axis(axis);
  std::ranges::sort(sorted);
  Shape shape = x.shape();
  for (const int64_t axis : sorted | std::views::reverse) shape.erase(shape.begin() + axis);
  if (axes.empty() || is_easy_reshape(x, shape)) return reshape(x, shape);
  return x.builder().op("Squeeze", {x, x.builder().ints(sorted)});
}

ValueRef with_rank(ValueRef x, int64_t rank) { return unsqueeze(x, sequence(0, rank - x.rank())); }

ValueRef along_axis(ValueRef vector, int64_t axis, int64_t rank) {
  return reshape(vector, Shape(Dims(rank, 1)).with(axis < 0 ? axis + rank : axis, vector.shape().count()));
}

ValueRef transpose(ValueRef x, const Dims& permutation) {
  require(std::ssize(permutation) == x.rank(), "needs a tensor of another rank");
  Dims order = permutation;
  for (int64_t& axis : order) axis = x.axis(axis);
  if (const Node* earlier = producer_with(x.value(), Trait::permutes_axes);
      earlier != nullptr && earlier->attributes.has("perm")) {
    for (int64_t& axis : order) axis = earlier->attr<Dims>("perm")[axis];
    x = x.builder().ref(earlier->input(0));
  }
  Shape shape;
  Dims moved;
  for (const int64_t axis : order) {
    shape.push_back(x.size(axis));
    if (x.size(axis) != 1) moved.push_back(axis);
  }
  if (std::ranges::is_sorted(order)) return x;
  if (std::ranges::is_sorted(moved) && is_easy_reshape(x, shape)) return reshape(x, shape);
  return x.builder().op("Transpose", {x}, {{"perm", order}});
}

ValueRef move_axis(ValueRef x, int64_t from, int64_t to) {
  Dims order = sequence(0, x.rank());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

ValueRef swap_last_axes(ValueRef x) { return move_axis(x, -1, -2); }

ValueRef expand(ValueRef x, const Shape& shape) {
  if (x.shape().count() == shape.count() && x.rank() <= shape.rank()) return with_rank(x, shape.rank());
  Shape operand = shape;
  for (int64_t back = 1; back <= std::min(x.rank(), shape.rank()); ++back) {
    Expr& size = operand[shape.rank() - back];
    if (!size.is_number() && size == x.size(-back)) size = 1;
  }
  return with_shape(x.builder().op("Expand", {x, x.builder().sizes(operand)}), shape);
}

ValueRef slice(ValueRef x, int64_t axis, const Expr& begin, const Expr& end, int64_t step) {
  axis = x.axis(axis);
  const Expr stop = end.is_number() && x.size(axis).is_number() ? min(end, x.size(axis)) : end;
  if (begin == 0 && stop == x.size(axis) && (step == 1 || stop == 1)) return x;
  Builder& b = x.builder();
  const ValueRef part =
      b.op("Slice", {x, slice_bound(x, axis, begin), slice_bound(x, axis, stop), b.ints({axis}), b.ints({step})});
  return with_shape(part, x.shape().with(axis, ceil_div(stop - begin, Expr(step))));
}

ValueRef pick(ValueRef x, int64_t axis, int64_t position) {
  const Expr begin = position < 0 ? x.size(axis) + position : Expr(position);
  return squeeze(slice(x, axis, begin, begin + 1), {axis});
}

ValueRef reverse(ValueRef x, int64_t axis) {
  if (x.size(axis) == 1) return x;
  Builder& b = x.builder();
  return with_shape(b.op("Slice", {x, b.ints({-1}), b.ints({-past_the_end}), b.ints({x.axis(axis)}), b.ints({-1})}),
                    x.shape());
}

ValueRef concat(const ValueRefs& parts, int64_t axis) {
  ValueRefs kept;
  std::ranges::copy_if(parts, std::back_inserter(kept), [&](ValueRef part) { return part && part.size(axis) != 0; });
  if (kept.size() == 1) return kept[0];
  if (!kept.empty()) return kept[0].builder().op("Concat", kept, {{"axis", kept[0].axis(axis)}});
  const auto empty = std::ranges::find_if(parts, [](ValueRef part) { return static_cast<bool>(part); });
  require(empty != parts.end(), "has nothing to join");
  return *empty;
}

ValueRef stack(const ValueRefs& parts, int64_t axis) {
  ValueRefs raised;
  for (const ValueRef part : parts) raised.push_back(unsqueeze(part, {axis}));
  return concat(raised, axis);
}

ValueRef pad_axis(ValueRef x, int64_t axis, int64_t before, int64_t after, double value) {
  const auto block = [&](int64_t length) {
    return length > 0 ? x.builder().full(x.type(), x.shape().with(x.axis(axis), length), value) : ValueRef();
  };
  return concat({block(before), x, block(after)}, axis);
}

ValueRef gather(ValueRef x, ValueRef indices, int64_t axis) {
  return x.builder().op("Gather", {x, indices}, {{"axis", x.axis(axis)}});
}

ValueRef gather(ValueRef x, const Dims& positions, int64_t axis) {
  const int64_t count = std::ssize(positions);
  if (x.size(axis) == count && positions == sequence(0, count)) return x;
  // int32 halves the table, and more devices have it.
  const bool is_small = std::ranges::all_of(positions, [](int64_t at) { return std::abs(at) < past_the_end; });
  return gather(x, x.builder().table(is_small ? Type::i32 : Type::i64, {count}, positions), axis);
}

Dims inverse_of(const Dims& permutation) {
  Dims inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

}  // namespace onnxfit
