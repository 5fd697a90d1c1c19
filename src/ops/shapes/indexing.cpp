// Operators that pick elements, or put them in place.
#include <algorithm>

#include "ops/shapes/families.hpp"

namespace onnxfit::shapes {
namespace {

/// Exporters write "to the end" as any number from here on.
constexpr int64_t past_every_size = std::numeric_limits<int32_t>::max();

/// Where a start or an end of a Slice comes to lie, between `low` and `high`.
Expr clamped(const Expr& index, const Expr& size, int64_t low, const Expr& high) {
  if (index.low() >= past_every_size) return high;
  if (index.high() <= -past_every_size) return min(low, high);
  return min(max(index + size * is_less(index, 0), low), high);
}

Expr slice_length(const Expr& size, const Expr& start, const Expr& end, int64_t step) {
  if (size == 0) return 0;
  if (step > 0) return max(ceil_div(clamped(end, size, 0, size) - clamped(start, size, 0, size), step), 0);
  // ONNX Runtime reads the largest int32 or int64 as "to the end" in either direction.
  const Expr last = end == past_every_size || end == Expr::unbounded ? -1 : clamped(end, size, -1, size - 1);
  return max(ceil_div(clamped(start, size, 0, size - 1) - last, -Expr(step)), 0);
}

void slice(Inference& c) {
  Shape shape = c.shape(0);
  if (c.has(3) ? !c.is_constant(3) : !c.fact(1).is_static()) {
    for (Expr& size : shape) size = c.size_from(c.has(3) ? 3 : 1, size);
    return c.set_shape(std::move(shape));
  }
  const Dims axes = c.axes(c.has(3) ? c.ints(3) : sequence(0, std::ssize(c.elements(1))), shape.rank());
  const auto per_axis = [&](size_t input) {
    Elements found = c.fact(input).is_static() ? c.elements(input) : Elements(axes.size());
    c.require(found.size() == axes.size(), "starts, ends, axes and steps must be equally long");
    return found;
  };
  const Elements starts = per_axis(1), ends = per_axis(2), steps = c.has(4) ? per_axis(4) : Elements(axes.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    Expr& size = shape[axes[i]];
    c.require(steps[i] != 0, "a step is 0");
    if (!steps[i] || !steps[i]->is_number()) {
      size = c.size_from(4, size);
    } else if (starts[i] && ends[i]) {
      size = slice_length(size, *starts[i], *ends[i], steps[i]->number());
    } else {
      size = c.size_from(ends[i] ? 1 : 2, steps[i]->number() > 0 ? ceil_div(size, *steps[i]) : size);
    }
  }
  c.set_shape(std::move(shape));
}

/// Only sizes are asked about: an index that is out of range for all of them is the model's own affair.
void need_room(Inference& c, const Expr& size, int64_t lowest, const Expr& highest) {
  if (c.demands() != nullptr) c.need_at_least(size, max(highest + 1, -Expr(lowest)), "entries to pick from", 1);
}

void gather(Inference& c) {
  const Shape& data = c.shape(0);
  const int64_t axis = c.axis(c.attr("axis", 0), data.rank());
  c.set_shape(joined(joined(data.part(0, axis), c.shape(1)), data.part(axis + 1, data.rank())));
  if (c.demands() == nullptr || c.shape(1).count() == 0) return;
  if (c.is_constant(1)) return need_room(c, data[axis], c.range(1).low, static_cast<int64_t>(c.range(1).high));

  // Positions 0, 1, ... that look up a table: how a model limits its sequence length.
  const Node* source = c.node.input(1)->producer();
  while (source != nullptr &&
         (source->is("Unsqueeze") || source->is("Expand") || source->is("Cast") || source->is("Reshape"))) {
    source = source->input(0)->producer();
  }
  if (source == nullptr || !source->is("Range")) return;
  const auto limit = contents_of(source->input(1)->fact), step = contents_of(source->input(2)->fact);
  if (limit && limit->size() == 1 && step == std::vector<Expr>{1})
    c.need_at_most(limit->front(), data[axis], "positions", 0);
}

void gather_elements(Inference& c) {
  c.set_shape(c.shape(1));
  const Shape& data = c.shape(0, c.rank(1));
  const int64_t axis = c.axis(c.attr("axis", 0), data.rank());
  for (int64_t other = 0; other < data.rank(); ++other) {
    if (other != axis) c.need_at_least(data[other], c.shape(1)[other], "entries along an axis", 1);
  }
}

/// How many axes of the data each row of indices addresses.
int64_t index_depth(Inference& c, int64_t available) {
  const Expr& depth = c.shape_from_rank(1, 1).back();
  if (!depth.is_number()) throw NotKnown();
  c.require(depth.number() <= available, "the indices address more axes than there are");
  return depth.number();
}

void gather_nd(Inference& c) {
  const Shape& data = c.shape(0);
  const int64_t batch = c.attr("batch_dims", 0);
  c.require(batch >= 0 && batch < c.rank(1), "batch_dims is out of range");
  const int64_t depth = index_depth(c, data.rank() - batch);
  c.set_shape(joined(c.shape(1).part(0, c.rank(1) - 1), data.part(batch + depth, data.rank())));
}

void scatter_nd(Inference& c) {
  same_shape(c);
  const Shape& data = c.shape(0);
  const int64_t depth = index_depth(c, data.rank());
  const Shape expected = joined(c.shape(1).part(0, c.rank(1) - 1), data.part(depth, data.rank()));
  if (c.demands() == nullptr || c.rank(2) != expected.rank()) return;
  for (int64_t axis = 0; axis < expected.rank(); ++axis) c.need_equal(c.shape(2)[axis], expected[axis], "updates", 1);
}

void compress(Inference& c) {
  const bool has_axis = c.node.attributes.has("axis");
  const Shape shape = has_axis ? c.shape(0) : Shape{c.fact(0).shape ? c.shape(0).count() : Expr(Expr::unbounded)};
  const int64_t axis = c.axis(c.attr("axis", 0), shape.rank());
  if (c.is_constant(1) && shape[axis].is_number()) {
    Dims keep = c.ints(1);
    keep.resize(std::min(std::ssize(keep), shape[axis].number()));
    return c.set_shape(shape.with(axis, std::ssize(keep) - std::ranges::count(keep, 0)));
  }
  c.set_shape(shape.with(axis, c.size_from(1, c.fact(1).shape ? min(shape[axis], c.shape(1).count()) : shape[axis])));
}

void non_zero(Inference& c) {
  c.set_type(Type::i64);
  if (!c.fact(0).shape) return c.set_shape({c.mint(Source::analysis, std::nullopt), c.size_from(0)});
  const Expr rows = std::max<int64_t>(c.rank(0), 1), count = c.shape(0).count();
  if (c.is_constant(0) && is_numeric(c.type(0))) {
    return c.set_shape({rows, count - std::ranges::count(c.fact(0).constant->doubles(), 0.0)});
  }
  // Old exporters spell arange(n) as NonZero of n ones.
  c.set_shape({rows, c.range(0).contains(0) ? c.size_from(0, count) : count});
}

void unique(Inference& c) {
  for (size_t output = 1; output < 4; ++output) c.set_type(Type::i64, output);
  const Shape shape = c.node.attributes.has("axis") ? c.shape(0) : Shape{c.shape(0).count()};
  const int64_t axis = c.axis(c.attr("axis", 0), shape.rank());
  const Expr found = c.size_from(0, shape[axis]);
  c.set_shape(shape.with(axis, found));
  c.set_shape({found}, 1);
  c.set_shape({shape[axis]}, 2);
  c.set_shape({found}, 3);
  c.set_range(positions_in(shape[axis]), 1);
  c.set_range(positions_in(shape[axis]), 2);
  c.set_range({0, range_of(shape[axis]).high, true}, 3);
}

void non_max_suppression(Inference& c) {
  c.set_type(Type::i64);
  if (!c.fact(0).shape || !c.fact(1).shape) return c.set_shape({c.data_size(), 3});
  const Shape &boxes = c.shape(0, 3), &scores = c.shape(1, 3);
  Expr each = c.need_equal(boxes[1], scores[2], "boxes", 1);
  c.set_range(positions_in(max(max(scores[0], scores[1]), each)));
  if (!c.has(2)) {
    each = 0;
  } else if (const auto most = c.element(2)) {
    each = min(each, max(*most, 0));
  }
  c.set_shape({c.data_size(scores[0] * scores[1] * each), 3});
}

void one_hot(Inference& c) {
  c.set_type(c.type(2));
  Shape shape = c.shape(0);
  const Expr depth = c.is_constant(1) && c.ints(1).size() == 1 ? Expr(c.ints(1)[0]) : c.one_size(1);
  shape.insert(shape.begin() + c.axis(c.attr("axis", -1), shape.rank() + 1), depth);
  c.set_shape(std::move(shape));
}

}  // namespace

Steps indexing_steps() {
  return {
      {"Slice", slice},
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"ScatterND", scatter_nd},
      {"ScatterElements TensorScatter", same_shape},
      {"Compress", compress},
      {"NonZero", non_zero},
      {"Unique", unique},
      {"NonMaxSuppression", non_max_suppression},
      {"OneHot", one_hot},
  };
}

}  // namespace onnxfit::shapes
