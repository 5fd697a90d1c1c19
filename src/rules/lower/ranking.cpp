// ArgMax, ArgMin and TopK. Of equal elements, every form ranks the earlier one first.
#include "rules/lower/numerics.hpp"
#include "rules/lower/special_values.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

/// The first largest element along an axis, which is kept.
ValueRef arg_max(ValueRef x, int64_t axis) {
  return x.builder().op("ArgMax", {x}, {{"axis", axis}, {"keepdims", int64_t{1}}});
}

bool takes_last(const Node& node) { return node.attr<int64_t>("select_last_index") != 0; }

ValueRefs arg_min_by_max(const Node& node, Builder& b) {
  return {b.op("ArgMax", {mirrored(b.input(0))}, node.attributes)};
}

ValueRefs last_index_by_reversing(const Node& node, Builder& b) {
  only_if(takes_last(node));
  const auto axis = node.attr<int64_t>("axis");
  const ValueRef from_end =
      b.op(node.op, {reverse(b.input(0), axis)}, node.attributes.with({{"select_last_index", int64_t{0}}}));
  return {reshape(b.sizes(Shape{b.input(0).size(axis) - 1}), Shape{}) - from_end};
}

ValueRefs arg_extreme_of_rows(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const auto axis = node.attr<int64_t>("axis");
  only_if(x.rank() != 2 || axis != 1 || node.attr<int64_t>("keepdims") == 0);
  const ValueRef rows = reshape(move_axis(x, axis, -1), Shape{x.shape().with(axis, 1).count(), x.size(axis)});
  return {reshape(b.op(node.op, {rows}, node.attributes.with({{"axis", int64_t{1}}, {"keepdims", int64_t{1}}})),
                  b.result().shape())};
}

// Among the places that reach the extreme, the wanted one has the largest weight: n - 1 - i for the first, i for the
// last.
ValueRefs arg_extreme_by_reductions(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t axis = node.attr<int64_t>("axis"), size = x.dim(axis);
  const Type type = counting_type(b, size);
  const bool is_max = node.is("ArgMax");
  const ValueRef extreme = reduce(is_max ? "ReduceMax" : "ReduceMin", x, {axis}, true);
  const ValueRef reaches = 1 - as_number(is_max ? less(x, extreme) : less(extreme, x), type);
  const ValueRef places = along_axis(b.iota(type, size), axis, x.rank());
  const ValueRef best = reduce("ReduceMax", reaches * (takes_last(node) ? places : size - 1 - places), {axis}, true);
  const ValueRef index = promise(takes_last(node) ? best : size - 1 - best, {0, size - 1.0, true});
  return {carry(reshape(index, b.result().shape()), Type::i64)};
}

ValueRef is_place(ValueRef index, int64_t axis, int64_t size) {
  return matches_along(carry(index, counting_type(index.builder(), size)), axis, size);
}

struct Selection {
  ValueRef x;
  int64_t axis, count;
  bool is_largest;
};

Selection selection_of(const Node& node, Builder& b) {
  return {b.input(0), node.attr<int64_t>("axis"), b.input(1).ints().at(0), node.attr<int64_t>("largest") != 0};
}

Selection largest_of(const Node& node, Builder& b) {
  const Selection selection = selection_of(node, b);
  require(selection.is_largest && selection.count > 0, "needs the largest elements, and at least one");
  return selection;
}

ValueRefs top_k(ValueRef x, ValueRef count, int64_t axis) {
  return x.builder().op_with_outputs(2, "TopK", {x, count}, {{"axis", axis}});
}

ValueRefs top_k_largest_sorted(const Node& node, Builder& b) {
  const bool is_largest = node.attr<int64_t>("largest") != 0;
  only_if(!is_largest || node.attr<int64_t>("sorted") == 0);
  const ValueRefs top = top_k(is_largest ? b.input(0) : mirrored(b.input(0)), b.input(1), node.attr<int64_t>("axis"));
  return {is_largest ? top[0] : mirrored(top[0]), top[1]};
}

ValueRefs top_k_of_rows(const Node& node, Builder& b) {
  const auto [x, axis, count, is_largest] = selection_of(node, b);
  only_if(x.rank() != 2 || axis != 1);
  const ValueRef moved = move_axis(x, axis, -1),
                 rows = reshape(moved, Shape{x.shape().with(axis, 1).count(), x.size(axis)});
  ValueRefs top = b.op_with_outputs(2, "TopK", {rows, b.input(1)}, node.attributes.with({{"axis", int64_t{1}}}));
  for (ValueRef& part : top) part = move_axis(reshape(part, moved.shape().with(x.rank() - 1, count)), -1, axis);
  return top;
}

// For a target that ranks equal values in any order. Each gets its place as a lower digit:  x * n + (n - 1 - i).
ValueRefs top_k_of_distinct_keys(const Node& node, Builder& b) {
  const auto [x, axis, count, is_largest] = selection_of(node, b);
  const Range range = x.range();
  const int64_t size = x.dim(axis);
  only_if(range.whole && range.high - range.low + 1 < size && range.within(Range::of(Type::i32)));
  const double limit = (range.high - range.low + 1) * size;
  require(limit < 0x1p31, "its keys would not fit int32");
  const Type type = counting_type(b, static_cast<int64_t>(limit));
  const ValueRef places = along_axis(b.iota(type, size), axis, x.rank());
  const ValueRef digits = is_largest ? carry(x, type) - range.low : range.high - carry(x, type);
  const ValueRef indices = top_k(digits * size + (size - 1 - places), b.input(1), axis)[1];
  return {node.is_used(0) ? b.op("GatherElements", {x, indices}, {{"axis", axis}}) : ValueRef(), indices};
}

Keys keys_of(ValueRef x) {
  const std::optional<Keys> keys = keys_with_room(x);
  require(keys.has_value(), "no value of its type is known to be below all its elements");
  return *keys;
}

// For a target that limits K: takes half, strikes those out, and takes the rest.
ValueRefs top_k_in_two(const Node& node, Builder& b) {
  const auto [x, axis, count, is_largest] = largest_of(node, b);
  only_if(count > 256);
  const Keys ranked = keys_of(x);
  const ValueRefs first = top_k(ranked.keys, b.ints({count / 2}), axis);
  const ValueRef struck = b.full(ranked.keys.type(), first[0].shape(), ranked.loser);
  const ValueRefs rest = top_k(b.op("ScatterElements", {ranked.keys, first[1], struck}, {{"axis", axis}}),
                               b.ints({count - count / 2}), axis);
  return {promise(ranked.values_of(concat({first[0], rest[0]}, axis)), x.range()), concat({first[1], rest[1]}, axis)};
}

// ONNX gives NaN no rank, so it counts as 0 and keeps no other element from its own.
ValueRefs top_k_by_maxima(const Node& node, Builder& b) {
  const auto [x, axis, count, is_largest] = largest_of(node, b);
  require(count <= 64, "its K is above 64");
  if (count == 1) return {reduce("ReduceMax", x, {axis}, true), arg_max(x, axis)};
  const Keys ranked = keys_of(x);
  ValueRef left = ranked.loser < 0 ? without_nan(ranked.keys) : ranked.keys;
  const Range range = left.range();
  ValueRefs best, indices;
  for (int64_t round = 0; round < count; ++round) {
    if (round > 0) left = where(is_place(indices.back(), axis, x.dim(axis)), ranked.loser, left);
    best.push_back(promise(reduce("ReduceMax", left, {axis}, true), range));
    indices.push_back(arg_max(left, axis));
  }
  return {ranked.values_of(concat(best, axis)), concat(indices, axis)};
}

// An element's rank is its place, plus the later elements that beat it, less the earlier ones that it beats.
// Comparing the ranks with 0 .. K - 1 gives a one-hot matrix that picks values and indices.
ValueRefs top_k_by_ranks(const Node& node, Builder& b) {
  const auto [x, axis, count, is_largest] = largest_of(node, b);
  const int64_t size = x.dim(axis);
  afford_elements(element_count(Dims{x.count(), size}));
  const Type type = counting_type(b, size);
  const ValueRef moved = move_axis(without_nan(x), axis, -1);
  const ValueRef row = reshape(moved, Shape{x.count() / size, 1, size}),
                 column = reshape(moved, Shape{x.count() / size, size, 1});
  const ValueRef places = along_axis(b.iota(type, size), 2, 3);
  const ValueRef overtaken = as_number(less(column, row), type) * as_number(less(swap_last_axes(places), places), type);
  const ValueRef ranks = places - reduce("ReduceSum", overtaken, {1}, true) +
                         reshape(reduce("ReduceSum", overtaken, {2}, true), row.shape());
  const ValueRef chosen = matches_along(promise(ranks, {0, size - 1.0, true}), 1, count);
  const auto pick_from = [&](ValueRef all) {
    const ValueRef picked = promise(reduce("ReduceSum", where(chosen, all, 0), {2}, true), all.range());
    return move_axis(reshape(picked, moved.shape().with(x.rank() - 1, count)), -1, axis);
  };
  return {node.is_used(0) ? pick_from(row) : ValueRef(),
          node.is_used(1) ? carry(pick_from(places), Type::i64) : ValueRef()};
}

}  // namespace

Rules ranking_rules() {
  const std::vector<std::string_view> args{"ArgMax", "ArgMin"};
  return {
      {"arg-min-by-max", {"ArgMin"}, exact, "ArgMax of the negatives", arg_min_by_max},
      {"last-index-by-reversing", args, exact, "the first index in the reversed data", last_index_by_reversing},
      {"arg-extreme-of-rows", args, exact, "the same along the rows of a matrix", arg_extreme_of_rows},
      {"arg-extreme-by-reductions", args, exact, "two reductions and a comparison", arg_extreme_by_reductions},
      {"top-k-largest-sorted", {"TopK"}, exact, "TopK of the largest, sorted", top_k_largest_sorted},
      {"top-k-of-rows", {"TopK"}, exact, "TopK along the rows of a matrix", top_k_of_rows},
      {"top-k-of-distinct-keys", {"TopK"}, exact, "TopK of keys that cannot tie", top_k_of_distinct_keys},
      {"top-k-in-two", {"TopK"}, exact, "two TopKs of half the size", top_k_in_two},
      {"top-k-by-maxima", {"TopK"}, exact, "K rounds of ArgMax", top_k_by_maxima},
      {"top-k-by-ranks", {"TopK"}, exact, "a comparison of all pairs", top_k_by_ranks},
  };
}

}  // namespace onnxfit
