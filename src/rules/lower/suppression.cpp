// Lowerings of BoundedNms, which ops/families/padding.cpp defines. Each keeps the same boxes as NonMaxSuppression, in
// the same order, for any input.
#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

/// A table of every box against every box stops at this many entries.
constexpr int64_t most_pairs = int64_t{1} << 24;

/// Tensors of one shape, with an element for each box.
struct Boxes {
  std::array<ValueRef, 2> low, high;
  ValueRef area;
  /// The node's optional operands. The spacing is one number.
  ValueRef group, spacing;

  template <class Function>
  Boxes each(Function how) const {
    return {{how(low[0]), how(low[1])}, {how(high[0]), how(high[1])}, how(area), group ? how(group) : group, spacing};
  }
};

/// Areas in pixels pass FP16's largest number, and areas in fractions of the image its smallest. A power of two that
/// is chosen from the longest side moves them into range and changes no ratio by a bit.
ValueRef scale_for_half(ValueRef width, ValueRef height) {
  constexpr double factor = 64, long_side = 32, short_side = 0.5;
  Builder& b = width.builder();
  const ValueRef longest = reduce("ReduceMax", unary("Relu", maximum(width, height)), {0, 1, 2}, true);
  const ValueRef usual = where(less(longest, short_side), b.scalar(Type::f32, factor), 1);
  return where(greater(longest, long_side), 1 / factor, usual);
}

/// 1 in place of 0, so that no union is 0. A box with no area still overlaps nothing.
ValueRef area_of(const Boxes& boxes) {
  const ValueRef width = boxes.high[0] - boxes.low[0], area = width * (boxes.high[1] - boxes.low[1]);
  return area + cast(~greater(area, 0), area.type());
}

/// Each is [b,1,n].
Boxes boxes_of(const Node& node, Builder& b) {
  const ValueRef coordinates = swap_last_axes(b.input(0));
  Boxes boxes{.group = b.input(4) ? unsqueeze(b.input(4), {1}) : ValueRef(), .spacing = b.input(5)};
  for (const int64_t axis : {0, 1}) {
    const ValueRef first = slice(coordinates, 1, axis, axis + 1), second = slice(coordinates, 1, axis + 2, axis + 3);
    const bool is_centred = node.attr<int64_t>("center_point_box") != 0;
    boxes.low[axis] = is_centred ? first - second * 0.5 : minimum(first, second);
    boxes.high[axis] = is_centred ? first + second * 0.5 : maximum(first, second);
  }
  const auto side = [&](int64_t axis) { return boxes.high[axis] - boxes.low[axis]; };
  if (b.options().half_floats) {
    const ValueRef scale = scale_for_half(side(0), side(1));
    for (ValueRef* length : {&boxes.low[0], &boxes.low[1], &boxes.high[0], &boxes.high[1], &boxes.spacing}) {
      if (*length) *length = *length * scale;
    }
  }
  boxes.area = area_of(boxes);
  return boxes;
}

/// It divides, as ONNX Runtime does, so that an overlap of exactly the limit falls on the same side.
ValueRef overlaps(const Boxes& x, const Boxes& y, ValueRef limit) {
  // Only the distance between two groups counts. Within a group it is 0, so no coordinate loses a bit to it.
  const ValueRef distance = x.spacing ? (x.group - y.group) * x.spacing : ValueRef();
  const auto moved = [&](ValueRef edge) { return distance ? edge + distance : edge; };
  const auto shared = [&](int64_t axis) {
    const ValueRef end = minimum(moved(x.high[axis]), y.high[axis]);
    return unary("Relu", end - maximum(moved(x.low[axis]), y.low[axis]));
  };
  const ValueRef width = shared(0), both = width * shared(1);
  const ValueRef is_past_limit = greater(both / (x.area + y.area - both), limit);
  return x.group && !x.spacing ? is_past_limit & equal(x.group, y.group) : is_past_limit;
}

/// bool[b,n,n]
ValueRef overlap_table(const Node& node, Builder& b) {
  const Dims dims = b.input(0).dims();
  require(dims[0] * dims[1] * dims[1] <= most_pairs, "would compare too many pairs of boxes");
  const Boxes across = boxes_of(node, b);
  Boxes down = across.each(swap_last_axes);
  // Computed anew, since some optimisers take the two sides of a + transposed(a) for one tensor.
  down.area = area_of(down);
  return overlaps(down, across, b.input(2));
}

/// Boxes [b,c,k] as rows of a table over all images.
ValueRef in_all_images(ValueRef box, ValueRef scores) {
  if (scores.size(0) == 1) return box;
  Builder& b = box.builder();
  return box + along_axis(b.iota(Type::i64, scores.size(0)) * b.sizes({scores.size(2)}), 0, 3);
}

/// The node's results, from the picks of each image and class, [b,c,k], among which the live ones come first.
ValueRefs joined_picks(ValueRef box, ValueRef live, Builder& b) {
  const Shape shape = box.shape();
  const auto number = [&](int64_t axis) {
    return flatten(expand(along_axis(b.iota(Type::i32, shape[axis]), axis, 3), shape));
  };
  box = flatten(carry(box, Type::i32)), live = flatten(live);
  if (shape[0] * shape[1] == 1) return {number(0), number(1), box, live};
  const ValueRef order = b.op("onnxfit.LivePositions", {live}),
                 count = reduce("ReduceSum", carry(live, Type::i32), {0}, true);
  return {gather(number(0), order), gather(number(1), order), gather(box, order),
          less(b.iota(Type::i32, shape.count()), count)};
}

/// Picks the best box that is left, `per_class` times. `suppress` lowers to the threshold the scores of a pick and of
/// the boxes that it overlaps.
template <class Suppress>
ValueRefs pick_greedily(const Node& node, Builder& b, Suppress suppress) {
  const int64_t picks = node.attr<int64_t>("per_class");
  ValueRef scores = b.input(1);
  ValueRefs best, boxes;
  for (int64_t pick = 0; pick < picks; ++pick) {
    const ValueRefs top = b.op_with_outputs(2, "TopK", {scores, b.ints({1})}, {{"axis", int64_t{2}}});
    best.push_back(top[0]);
    boxes.push_back(top[1]);
    if (pick + 1 < picks) scores = suppress(scores, top[1]);
  }
  return joined_picks(concat(boxes, 2), greater(concat(best, 2), b.input(3)), b);
}

// Row i of the table has the highest score that each box may keep once box i is picked.
ValueRefs greedy_with_table(const Node& node, Builder& b) {
  const auto [boxes, scores, limit, threshold] = b.inputs<4>();
  b.afford_nodes(4 * node.attr<int64_t>("per_class"));
  const ValueRef overlapping = overlap_table(node, b), all = b.iota(Type::i32, scores.size(2));
  const ValueRef falls = overlapping | equal(along_axis(all, 1, 3), along_axis(all, 2, 3));
  const ValueRef table =
      reshape(where(falls, threshold, scores.range().high), {scores.size(0) * scores.size(2), scores.size(2)});
  return pick_greedily(node, b, [&](ValueRef left, ValueRef box) {
    return minimum(left, reshape(gather(table, flatten(in_all_images(box, left))), left.shape()));
  });
}

ValueRefs greedy_by_rows(const Node& node, Builder& b) {
  const auto [coordinates, scores, limit, threshold] = b.inputs<4>();
  b.afford_nodes(24 * node.attr<int64_t>("per_class"));
  const Boxes boxes = boxes_of(node, b), flat = boxes.each(flatten);
  const ValueRef all = along_axis(b.iota(Type::i32, scores.size(2)), 2, 3);
  return pick_greedily(node, b, [&](ValueRef left, ValueRef box) {
    const ValueRef row = in_all_images(box, left);
    const Boxes picked = flat.each([&](ValueRef values) { return gather(values, row); });
    return where(overlaps(picked, boxes, limit), threshold, where(equal(all, carry(box, Type::i32)), threshold, left));
  });
}

// With no sorting and no indexing: a box is kept if no kept box beats it and overlaps it. Starting from all candidates,
// two rounds of that settle at least one more kept box and all that rank above it, so 2 (k - 1) rounds settle k.
ValueRefs by_fixed_point(const Node& node, Builder& b) {
  const auto [boxes, all_scores, limit, threshold] = b.inputs<4>();
  const Dims dims = all_scores.dims();
  const int64_t groups = dims[0] * dims[1], count = dims[2], picks = node.attr<int64_t>("per_class");
  require(groups * count * count <= most_pairs, "would compare too many pairs of boxes");
  const ValueRef all = b.iota(Type::f32, count), scores = reshape(all_scores, {groups, 1, count});
  const auto number = [](ValueRef truth) { return carry(truth, Type::f32); };

  // Entry [i,j] is about box i, seen from box j.
  const ValueRef other = swap_last_axes(scores),
                 is_earlier = number(less(along_axis(all, 1, 3), along_axis(all, 2, 3)));
  const ValueRef higher = number(greater(other, scores)), tied = 1 - higher - swap_last_axes(higher);
  const ValueRef beats = promise(higher + tied * is_earlier, {0, 1, true});
  const ValueRef overlapping = unsqueeze(number(overlap_table(node, b)), {1});
  const ValueRef suppresses = reshape(reshape(beats, {dims[0], dims[1], count, count}) * overlapping, beats.shape());

  const ValueRef candidates = number(greater(scores, threshold));
  ValueRef kept = candidates;
  for (int64_t round = 0; round < std::min(2 * (picks - 1), count - 1); ++round) {
    kept = unary("Relu", candidates - matmul(kept, suppresses));
  }
  const ValueRef place = promise(matmul(kept, beats), {0, static_cast<double>(count - 1), true});
  const ValueRef is_pick = number(equal(place, along_axis(b.iota(Type::f32, picks), 1, 3))) * kept;
  const Shape result{dims[0], dims[1], picks};
  const ValueRef box = promise(reduce("ReduceSum", is_pick * all, {2}), {0, static_cast<double>(count - 1), true});
  return joined_picks(reshape(box, result), greater(reshape(reduce("ReduceSum", is_pick, {2}), result), 0.5), b);
}

// For a target that has the operator but no sizes that vary: rows of -1 are added, and a fixed number is taken.
ValueRefs natively(const Node& node, Builder& b) {
  const auto [boxes, scores, limit, threshold] = b.inputs<4>();
  only_if(!b.input(4));
  const Expr rows = b.result().size(0);
  const ValueRef found =
      b.op("NonMaxSuppression",
           {boxes, scores, b.ints({node.attr<int64_t>("per_class")}), reshape(limit, {1}), reshape(threshold, {1})},
           {{"center_point_box", node.attr<int64_t>("center_point_box")}});
  const ValueRef triples = carry(slice(concat({found, b.full(Type::i64, {rows, 3}, -1)}, 0), 0, 0, rows), Type::i32);
  const auto column = [&](int64_t i) { return maximum(pick(triples, 1, i), 0); };
  return {column(0), column(1), column(2), greater(pick(triples, 1, 2), -1)};
}

}  // namespace

Rules suppression_rules() {
  using enum Exactness;
  return {
      {"nms-natively", {"onnxfit.BoundedNms"}, exact, "NonMaxSuppression, filled up to a fixed size", natively},
      {"nms-greedy-with-table",
       {"onnxfit.BoundedNms"},
       exact,
       "a table of overlaps and a TopK for each box kept",
       greedy_with_table},
      {"nms-greedy-by-rows",
       {"onnxfit.BoundedNms"},
       exact,
       "a TopK and a row of overlaps for each box kept",
       greedy_by_rows},
      {"nms-by-fixed-point",
       {"onnxfit.BoundedNms"},
       exact,
       "rounds of MatMul with a table of overlaps",
       by_fixed_point},
  };
}

}  // namespace onnxfit
