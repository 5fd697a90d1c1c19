// CumSum and CumProd.
#include <cmath>

#include "rules/lower/numerics.hpp"
#include "rules/lower/special_values.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

int64_t axis_of(Builder& b) { return b.input(0).axis(b.input(1).ints().at(0)); }
bool is_set(const Node& node, std::string_view flag) { return node.attr<int64_t>(flag) != 0; }
double neutral_of(const Node& node) { return node.is("CumSum") ? 0 : 1; }

void require_plain(const Node& node) {
  require(!is_set(node, "exclusive") && !is_set(node, "reverse"), "needs an inclusive sum from the front");
}

ValueRef cumulative_sum(ValueRef x, int64_t axis) {
  return x.builder().op("CumSum", {x, x.builder().scalar(Type::i64, axis)});
}

/// Bounds on a sum of up to `count` elements of `x`.
Range sums_of(ValueRef x, int64_t count) {
  const Range range = x.range();
  return {std::min(range.low, 0.0) * count, std::max(range.high, 0.0) * count, range.whole};
}

/// Moves the elements `distance` places towards the end, or towards the front.
ValueRef shifted(ValueRef x, int64_t axis, int64_t distance, bool to_front, double filler) {
  if (x.size(axis) == distance) return x.builder().full(x.type(), x.shape(), filler);
  if (!provably_at_most(distance, x.size(axis)) && !to_front) {
    return slice(pad_axis(x, axis, distance, 0, filler), axis, 0, x.size(axis));
  }
  return to_front ? pad_axis(slice(x, axis, distance, x.size(axis)), axis, 0, distance, filler)
                  : pad_axis(slice(x, axis, 0, x.size(axis) - distance), axis, distance, 0, filler);
}

ValueRefs scan_made_plain(const Node& node, Builder& b) {
  const int64_t axis = axis_of(b);
  const bool is_reversed = is_set(node, "reverse");
  only_if(is_reversed || is_set(node, "exclusive"));
  ValueRef x = is_reversed ? reverse(b.input(0), axis) : b.input(0);
  if (is_set(node, "exclusive")) x = shifted(x, axis, 1, false, neutral_of(node));
  const ValueRef scanned = b.op(node.op, {x, b.scalar(Type::i64, axis)});
  return {is_reversed ? reverse(scanned, axis) : scanned};
}

// After the round with distance d, each element holds the total of the 2 d elements up to it.
ValueRefs scan_by_shifts(const Node& node, Builder& b) {
  ValueRef x = b.input(0);
  const int64_t axis = axis_of(b), size = x.dim(axis);
  const bool is_reversed = is_set(node, "reverse");
  const Range range = sums_of(x, size);
  if (is_set(node, "exclusive")) x = shifted(x, axis, 1, is_reversed, neutral_of(node));
  for (int64_t distance = 1; distance < size; distance *= 2) {
    const ValueRef earlier = shifted(x, axis, distance, is_reversed, neutral_of(node));
    x = node.is("CumSum") ? promise(x + earlier, range) : x * earlier;
  }
  return {x};
}

/// [i, j] is 1 where element j counts towards sum i.
ValueRef triangle(const Node& node, Builder& b, Type type, int64_t size) {
  require(size <= 1024, "its axis is longer than 1,024");
  Dims table;
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j < size; ++j)
      table.push_back(i == j ? !is_set(node, "exclusive") : (j < i) != is_set(node, "reverse"));
  }
  return b.table(type, {size, size}, table);
}

ValueRefs cumsum_by_matmul(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t axis = axis_of(b), size = x.dim(axis);
  const Type type = is_float(x.type()) ? x.type() : Type::f32;
  require(type == x.type() || holds_exactly(b, type, sums_of(x, size)), "its sums do not fit the device's floats");
  const ValueRef ones = triangle(node, b, type, size);
  const bool is_last = x.shape().part(axis + 1, x.rank()).count() == 1;
  const ValueRef numbers =
      is_last ? reshape(carry(x, type), {x.shape().with(axis, 1).count(), size}) : around_axis(carry(x, type), axis);
  const ValueRef sums = without_spreading(
      numbers, [&](ValueRef terms) { return is_last ? matmul(terms, swap_last_axes(ones)) : matmul(ones, terms); });
  return {carry(promise(reshape(sums, x.shape()), sums_of(x, size)), x.type())};
}

// Each sum is a window of ones that ends at its element. No weight is 0, so no infinity reaches a sum that lacks it.
ValueRefs cumsum_as_conv(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t axis = axis_of(b), size = x.dim(axis);
  only_if(is_float(x.type()) && size > 2 && size <= 64 && !is_set(node, "exclusive"));
  const Expr outer = x.shape().part(0, axis).count(), inner = x.shape().part(axis + 1, x.rank()).count();
  const bool is_last = inner == 1;
  Dims pads(4);
  pads[(is_last ? 1 : 0) + (is_set(node, "reverse") ? 2 : 0)] = size - 1;
  const ValueRef image = reshape(x, is_last ? Shape{1, 1, outer, size} : Shape{outer, 1, size, inner});
  const ValueRef ones = b.full(x.type(), is_last ? Shape{1, 1, 1, size} : Shape{1, 1, size, 1}, 1);
  return {promise(reshape(b.op("Conv", {image, ones}, {{"pads", pads}}), x.shape()), sums_of(x, size))};
}

// Sums within blocks, then adds to each block the total of those before it. Both sums are far shorter, and the first
// stays small enough for floats where the whole would not.
ValueRefs cumsum_in_blocks(const Node& node, Builder& b) {
  require_plain(node);
  const ValueRef x = b.input(0);
  const int64_t axis = axis_of(b), size = x.dim(axis);
  constexpr int64_t block = 64;
  only_if(size > 4 * block);
  const int64_t blocks = ceil_div(size, block);
  const ValueRef padded = pad_axis(x, axis, 0, blocks * block - size);
  const Expr outer = x.shape().part(0, axis).count(), inner = x.shape().part(axis + 1, x.rank()).count();
  // Axes of size 1 are left out, so that a vector becomes a matrix.
  const Shape before = outer == 1 ? Shape{} : Shape{outer}, after = inner == 1 ? Shape{} : Shape{inner};
  const int64_t across = before.rank();
  const ValueRef within =
      promise(cumulative_sum(reshape(padded, joined(before, joined(Shape{blocks, block}, after))), across + 1),
              sums_of(x, block));
  const ValueRef totals = shifted(slice(within, across + 1, block - 1, block), across, 1, false, 0);
  const ValueRef sums = promise(within + promise(cumulative_sum(totals, across), sums_of(x, size)), sums_of(x, size));
  return {slice(reshape(sums, padded.shape()), axis, 0, size)};
}

ValueRefs cumsum_on_last_axis(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t axis = axis_of(b);
  only_if(x.rank() != 2 || axis != 1);
  const ValueRef moved = move_axis(x, axis, -1);
  const ValueRef rows = reshape(moved, Shape{x.shape().with(axis, 1).count(), x.size(axis)});
  return {move_axis(reshape(b.repeat(node, {rows, b.scalar(Type::i64, 1)})[0], moved.shape()), -1, axis)};
}

}  // namespace

Rules prefix_sum_rules() {
  return {
      {"scan-made-plain",
       {"CumSum", "CumProd"},
       exact,
       "the inclusive form from the front, shifted or reversed",
       scan_made_plain},
      {"scan-by-shifts", {"CumSum", "CumProd"}, rounding, "rounds of Slice, Concat and Add or Mul", scan_by_shifts},
      {"cumsum-by-matmul", {"CumSum"}, rounding, "MatMul with a triangle of ones", cumsum_by_matmul},
      {"cumsum-as-conv", {"CumSum"}, rounding, "a Conv with a window of ones", cumsum_as_conv},
      {"cumsum-in-blocks", {"CumSum"}, rounding, "sums within blocks, plus a sum over the blocks", cumsum_in_blocks},
      {"cumsum-on-last-axis", {"CumSum"}, exact, "CumSum along the rows of a matrix", cumsum_on_last_axis},
  };
}

}  // namespace onnxfit
