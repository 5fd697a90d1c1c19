// Operators that repeat elements, or fill around them.
#include "ops/family.hpp"
#include "support/integers.hpp"

namespace onnxfit::ops {
namespace {

// Expand and Tile

void expand_shape(Inference& c) { c.set_shape(c.broadcast(c.shape(0), c.sizes(1), 1)); }

Tensors fold_expand(const Call& call) { return {broadcast_to(call[0], call.result_dims())}; }

Needs expand_needs(const Node& node) {
  return exactly(last_of(least_dims(node.input(0)), least_size(node.input(1), 0)));
}

void tile_shape(Inference& c) {
  Shape shape = c.shape(0);
  const Shape repeats = c.fact(1).is_static() ? c.sizes(1) : c.shape_from(1, shape.rank());
  c.require(repeats.rank() == shape.rank(), "there must be one count for each axis");
  for (int64_t axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] * repeats[axis];
  c.set_shape(std::move(shape));
}

/// Each axis is read as [repeats, size], with a stride of 0 over the repeats.
Tensors fold_tile(const Call& call) {
  const Tensor& x = call[0];
  const Dims repeats = call.ints(1), own = strides_of(x.dims());
  expect(std::ssize(repeats) == x.rank());
  Dims dims, strides;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    dims.insert(dims.end(), {repeats[axis], x.dims()[axis]});
    strides.insert(strides.end(), {0, own[axis]});
  }
  expect(element_count(dims) == element_count(call.result_dims()));
  return {strided(x, dims, strides).reshaped(call.result_dims())};
}

// Pad

void pad_shape(Inference& c) {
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

void pad_range(Inference& c) {
  const bool fills = c.text_attr("mode", "constant") == "constant";
  c.set_range(fills ? c.range(0).join(c.has(2) ? c.range(2) : zero) : c.range(0));
}

/// Negative amounts crop first; the modes then read what is left.
Tensors fold_pad(const Call& call) {
  Tensor x = call[0];
  const Dims pads = call.ints(1), axes = call.has(3) ? call.ints(3) : sequence(0, x.rank());
  const std::string mode = call.node.attr<std::string>("mode", "constant");
  expect(pads.size() == 2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = from_front(axes[i], x.rank()), before = pads[i], after = pads[i + axes.size()];
    if (before == 0 && after == 0) continue;
    const int64_t first = std::max<int64_t>(-before, 0), kept = x.dims()[axis] - first + std::min<int64_t>(after, 0);
    expect(kept > 0 || (kept == 0 && mode == "constant"));
    expect(mode != "reflect" || std::max(before, after) < kept);
    Dims positions;
    for (int64_t at = -std::max<int64_t>(before, 0); at < kept + std::max<int64_t>(after, 0); ++at) {
      if (at >= 0 && at < kept) {
        positions.push_back(first + at);
      } else if (mode == "edge") {
        positions.push_back(first + (at < 0 ? 0 : kept - 1));
      } else if (mode == "reflect") {
        positions.push_back(first + (at < 0 ? -at : 2 * (kept - 1) - at));
      } else {
        positions.push_back(mode == "wrap" ? first + floor_mod(at, kept) : -1);
      }
    }
    x = take_along(x, axis, positions, call.has(2) ? call[2] : Tensor());
  }
  return {x};
}

void export_pad(Draft& draft) {
  draft.require_value_since("mode", "wrap", 19);
  if (draft.text("mode") != "constant") draft.set_input(2, nullptr);
  if (draft.constant(1) == nullptr || draft.constant(3) == nullptr || draft.rank() <= 0) return;
  const std::vector<double> zeros(2 * draft.rank());
  draft.set_constant(1, over_all_axes(*draft.constant(1), draft.constant(3)->ints(), 2, zeros));
  draft.set_input(3, nullptr);
}

void center_crop_pad_shape(Inference& c) {
  Shape shape = c.shape(0);
  const Dims axes = c.axes(c.node.attr<Dims>("axes", sequence(0, shape.rank())), shape.rank());
  const Shape sizes = c.sizes(1);
  c.require(sizes.size() == axes.size(), "there must be one size for each axis");
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  c.set_shape(std::move(shape));
}

Tensors fold_trilu(const Call& call) {
  const Tensor& x = call[0];
  expect(x.rank() >= 2 && (!call.has(1) || call[1].count() == 1));
  const int64_t rows = x.dims()[x.rank() - 2], columns = x.dims().back(), diagonal = call.has(1) ? call.ints(1)[0] : 0;
  const bool upper = call.attr("upper", 1) != 0;
  Dims positions = sequence(0, rows * columns);
  for (int64_t& position : positions) {
    const int64_t above = position % columns - position / columns;
    if (upper ? above < diagonal : above > diagonal) position = -1;
  }
  return {take_rows(x, count_between(x.dims(), 0, x.rank() - 2), 1, positions, x.dims())};
}

}  // namespace

Definitions filling_ops() {
  return {
      moving_op({.name = "Expand",
                 .operands = {{.position = 1, .role = Role::sizes, .needs = expand_needs}},
                 .shape = expand_shape,
                 .fold = fold_expand}),
      moving_op({.name = "Tile",
                 .operands = {{1, Role::extents}},
                 .shape = tile_shape,
                 .fold = fold_tile,
                 .on_import = refuse_first_version}),
      moving_op({.name = "Pad",
                 .operands = {{1, Role::extents, {.valid = {0, 1, true}}}, {3, Role::axes}},
                 .shape = pad_shape,
                 .range = pad_range,
                 .fold = fold_pad,
                 .default_axes = [](const Node& node) { return std::optional(sequence(0, rank_for_axes(node))); },
                 .normalize = [](Node& node) { retype_scalar(node, 2); },
                 .on_export = export_pad,
                 .renamed_attributes = {{"value", "constant_value"}, {"paddings", "pads"}}}),
      moving_op({.name = "CenterCropPad",
                 .operands = {{1, Role::extents}},
                 .shape = center_crop_pad_shape,
                 .range = same_range_or_zero}),
      moving_op({.name = "Trilu", .range = same_range_or_zero, .fold = fold_trilu, .axes = leading_axes_of_matrices}),
  };
}

}  // namespace onnxfit::ops
