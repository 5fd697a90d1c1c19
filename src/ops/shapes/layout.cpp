// Operators that lay the same elements out in another way, or more or fewer of them.
#include <algorithm>

#include "ops/shapes/families.hpp"

namespace onnxfit::shapes {
namespace {

void reshape(Inference& c) {
  const Elements wanted = c.elements(1);
  const auto& given = c.fact(0).shape;
  Shape shape;
  Dims open;
  for (int64_t axis = 0; axis < std::ssize(wanted); ++axis) {
    std::optional<Expr> size = wanted[axis];
    if (size == 0 && c.attr("allowzero", 0) == 0) size = given ? std::optional(c.size(0, axis)) : std::nullopt;
    if (size == -1) size.reset();
    if (!size) open.push_back(axis);
    shape.push_back(size.value_or(1));
  }
  c.require(std::ranges::count(wanted, Expr(-1)) <= 1, "the shape has more than one -1");
  if (given && open.empty()) {
    c.need_equal(given->count(), shape.count(), "elements", 1);
  } else if (given && open.size() == 1 && shape.count() != 0) {
    shape[open[0]] = c.need_multiple(given->count(), shape.count(), "elements", 1);
  } else {
    std::optional<Expr> bound;
    if (given && given->count().low() > 0 && shape.count() != 0) bound = floor_div(given->count(), shape.count());
    for (const int64_t axis : open) shape[axis] = c.size_from(1, bound);
  }
  c.set_shape(std::move(shape));
}

void flatten(Inference& c) {
  if (!c.fact(0).shape) return c.set_shape({c.attr("axis", 1) == 0 ? Expr(1) : c.size_from(1), c.size_from(1)});
  const Shape& shape = c.shape(0);
  const int64_t axis = c.attr("axis", 1) == shape.rank() ? shape.rank() : c.axis(c.attr("axis", 1), shape.rank());
  c.set_shape({shape.part(0, axis).count(), shape.part(axis, shape.rank()).count()});
}

void squeeze(Inference& c) {
  const Shape& given = c.shape(0);
  const bool names_axes = c.has(1) && c.shape(1).count() != 0;
  if (names_axes && !c.is_constant(1)) {
    const int64_t rank = given.rank() - std::ssize(c.elements(1));
    c.require(rank >= 0, "there are more axes to remove than there are axes");
    return c.set_shape(c.shape_from(1, rank, given.count().low() > 0 ? std::optional(given.count()) : std::nullopt));
  }
  const Dims axes = names_axes ? c.axes(c.ints(1), given.rank()) : Dims{};
  Shape shape;
  for (int64_t axis = 0; axis < given.rank(); ++axis) {
    if (!names_axes && given[axis] != 1 && !provably_different(given[axis], 1)) return;
    if (names_axes ? std::ranges::contains(axes, axis) : given[axis] == 1) {
      c.need_equal(given[axis], 1, "entries along a removed axis");
    } else {
      shape.push_back(given[axis]);
    }
  }
  c.set_shape(std::move(shape));
}

void unsqueeze(Inference& c) {
  Shape shape = c.shape(0);
  const int64_t rank = shape.rank() + std::ssize(c.elements(1));
  if (!c.is_constant(1)) {
    Expr largest = 1;
    for (const Expr& size : shape) largest = max(largest, size);
    return c.set_shape(c.shape_from(1, rank, largest));
  }
  Dims axes = c.axes(c.ints(1), rank);
  std::ranges::sort(axes);
  c.require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is named twice");
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  c.set_shape(std::move(shape));
}

void transpose(Inference& c) {
  const Shape& given = c.shape(0);
  const Dims permutation = c.node.attr<Dims>("perm", {});
  if (permutation.empty()) return c.set_shape(Shape(given.rbegin(), given.rend()));
  c.require(std::ranges::is_permutation(permutation, sequence(0, given.rank())), "perm must name each axis once");
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(given[axis]);
  c.set_shape(std::move(shape));
}

void concat(Inference& c) {
  // ONNX Runtime lets an empty operand have any shape.
  const auto is_empty = [&](size_t i) { return c.fact(i).shape && std::ranges::contains(c.shape(i), Expr(0)); };
  size_t first = 0;
  while (first < c.input_count() && (!c.fact(first).shape || is_empty(first))) ++first;
  if (first == c.input_count()) first = 0;
  Shape shape = c.shape(first);
  const int64_t axis = c.axis(c.attr("axis"), shape.rank());
  Expr length = 0;
  for (size_t i = 0; i < c.input_count(); ++i) {
    if (is_empty(i) && c.rank(i) != shape.rank()) continue;
    length = length + (c.fact(i).shape ? c.shape(i, shape.rank())[axis] : c.mint(Source::analysis, std::nullopt));
    if (!c.fact(i).shape || is_empty(i)) continue;
    for (int64_t other = 0; other < shape.rank(); ++other) {
      if (other != axis) shape[other] = c.need_equal(shape[other], c.shape(i)[other], "entries along an axis", i);
    }
  }
  c.set_shape(shape.with(axis, length));
}

void split(Inference& c) {
  const Shape& given = c.shape(0);
  const int64_t axis = c.axis(c.attr("axis", 0), given.rank()), count = std::ssize(c.results);
  Shape lengths;
  if (c.has(1) && c.shape(1).count() != 0) {
    Expr total = 0;
    for (const auto& length : c.elements(1)) {
      lengths.push_back(length ? *length : c.size_from(1, given[axis]));
      total = total + lengths.back();
    }
    c.require(lengths.rank() == count, "there must be one length for each output");
    c.need_equal(given[axis], total, "entries to split", 1);
  } else {
    c.require(count > 0, "there are no outputs");
    const Expr length = ceil_div(given[axis], count);
    lengths.assign(count, length);
    lengths.back() = given[axis] - length * (count - 1);
  }
  for (int64_t i = 0; i < count; ++i) c.set_shape(given.with(axis, lengths[i]), i);
}

void expand(Inference& c) { c.set_shape(c.broadcast(c.shape(0), c.sizes(1), 1)); }

void tile(Inference& c) {
  Shape shape = c.shape(0);
  const Shape repeats = c.fact(1).is_static() ? c.sizes(1) : c.shape_from(1, shape.rank());
  c.require(repeats.rank() == shape.rank(), "there must be one count for each axis");
  for (int64_t axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] * repeats[axis];
  c.set_shape(std::move(shape));
}

void pad(Inference& c) {
  Shape shape = c.shape(0);
  if (c.has(3) && !c.is_constant(3)) return c.set_shape(c.shape_from(3, shape.rank()));
  const Dims axes = c.has(3) ? c.axes(c.ints(3), shape.rank()) : sequence(0, shape.rank());
  const Elements pads = c.fact(1).is_static() ? c.elements(1) : Elements(2 * axes.size());
  c.require(pads.size() == 2 * axes.size(), "there must be two pads for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto &before = pads[i], &after = pads[i + axes.size()];
    Expr& size = shape[axes[i]];
    if (before && after) {
      size = size + *before + *after;
    } else {
      const double most = c.range(1).high;
      size = c.size_from(1, most < 0x1p30 ? std::optional(size + 2 * static_cast<int64_t>(most)) : std::nullopt);
    }
  }
  c.set_shape(std::move(shape));
}

void center_crop_pad(Inference& c) {
  Shape shape = c.shape(0);
  const Dims axes = c.axes(c.node.attr<Dims>("axes", sequence(0, shape.rank())), shape.rank());
  const Shape sizes = c.sizes(1);
  c.require(sizes.size() == axes.size(), "there must be one size for each axis");
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  c.set_shape(std::move(shape));
}

void depth_to_space(Inference& c) {
  const Shape& x = c.shape(0, 4);
  const Expr block = c.positive_attr("blocksize");
  c.set_shape({x[0], c.need_multiple(x[1], block * block, "channels"), x[2] * block, x[3] * block});
}

void space_to_depth(Inference& c) {
  const Shape& x = c.shape(0, 4);
  const Expr block = c.positive_attr("blocksize");
  c.set_shape(
      {x[0], x[1] * block * block, c.need_multiple(x[2], block, "rows"), c.need_multiple(x[3], block, "columns")});
}

}  // namespace

Steps layout_steps() {
  return {
      {"Reshape", reshape},
      {"Flatten", flatten},
      {"Squeeze", squeeze},
      {"Unsqueeze", unsqueeze},
      {"Transpose", transpose},
      {"Concat", concat},
      {"Split", split},
      {"Expand", expand},
      {"Tile", tile},
      {"Pad", pad},
      {"CenterCropPad", center_crop_pad},
      {"DepthToSpace", depth_to_space},
      {"SpaceToDepth", space_to_depth},
      {"Trilu ReverseSequence", same_shape},
  };
}

}  // namespace onnxfit::shapes
