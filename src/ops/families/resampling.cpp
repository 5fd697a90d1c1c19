// Operators that read an image between its pixels.
#include <fmt/format.h>

#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

// Resize

/// Positions of its inputs in the internal form.
constexpr size_t resize_roi = 1, resize_scales = 2, resize_sizes = 3;

Shape scaled(Inference& c, Shape shape, const Dims& axes) {
  const auto& constant = c.fact(2).constant;
  const auto fractions = constant ? std::nullopt : fractions_of(*c.node.input(2));
  c.require(!c.fact(2).is_static() || c.shape(2).count() == std::ssize(axes), "there must be one scale for each axis");
  c.require(is_float(c.type(2)) && is_numeric(c.type(2)), "scales must be floats");
  for (size_t i = 0; i < axes.size(); ++i) {
    Expr& size = shape[axes[i]];
    std::optional<Fraction> scale = constant ? fraction_of(constant->double_at(i)) : std::nullopt;
    // A scale that was rounded may give one less than its fraction does.
    if (fractions && (*fractions)[i].below == 1) scale = (*fractions)[i];
    if (scale == std::nullopt && constant && size.is_number()) {
      const float product = static_cast<float>(constant->double_at(i)) * static_cast<float>(size.number());
      c.require(product >= 0 && product < 0x1p62F, "a scale is out of range");
      size = static_cast<int64_t>(product);
    } else {
      size = scale ? floor_div(size * scale->above, scale->below) : c.size_from(2);
    }
  }
  return shape;
}

void resize_shape(Inference& c) {
  const bool has_sizes = c.has(3) && c.shape(3).count() != 0;
  if (has_sizes && !c.fact(0).shape && !c.node.attributes.has("axes")) return c.set_shape(c.sizes(3));
  Shape shape = c.shape(0);
  const Dims axes = c.axes(c.node.attr<Dims>("axes", sequence(0, shape.rank())), shape.rank());
  if (!has_sizes) return c.set_shape(scaled(c, shape, axes));

  const Shape sizes = c.fact(3).is_static() ? c.sizes(3) : c.shape_from(3, axes.size());
  c.require(sizes.size() == axes.size(), "there must be one size for each axis");
  const std::string policy = c.text_attr("keep_aspect_ratio_policy", "stretch");
  std::vector<float> ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr& size = shape[axes[i]];
    if (!size.is_number() || !sizes[i].is_number() || size == 0) continue;
    ratios.push_back(static_cast<float>(sizes[i].number()) / static_cast<float>(size.number()));
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    Expr& size = shape[axes[i]];
    if (policy == "stretch") {
      size = sizes[i];
    } else if (ratios.size() == axes.size()) {
      const float ratio = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
      size = std::llround(ratio * static_cast<float>(size.number()));
    } else {
      size = c.size_from(3);
    }
  }
  c.set_shape(std::move(shape));
}

void resize_range(Inference& c) {
  const std::string mode = c.text_attr("mode", "nearest");
  if (mode == "cubic" || c.text_attr("coordinate_transformation_mode", "") == "tf_crop_and_resize") return;
  c.set_range(mode == "nearest" ? c.range(0) : mean_of(c, c.range(0)).join(zero));
}

template <size_t position>
Needs resize_needs(const Node& node) {
  const int64_t count = least_size(node.input(position), 0);
  Dims values = position == resize_scales ? Dims(count, 1) : last_of(least_dims(node.input(0)), count);
  for (int64_t axis = count > 2 ? 2 : 0; axis < count; ++axis) values[axis] *= 2;
  return exactly(values);
}

void normalize_resize(Node& node) {
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    const Value* operand = node.input(i);
    if (operand != nullptr && operand->fact.is_static() && operand->fact.shape->count() == 0)
      node.set_input(i, nullptr);
  }
  const Value* scales = node.input(resize_scales);
  if (node.attr<std::string>("nearest_mode") != nearest_by_scale || scales == nullptr) return;
  const Range range = scales->fact.range();
  if (range.low >= 1 || node.attr<std::string>("mode") != "nearest") {
    node.attributes.set("nearest_mode", "floor");
  } else if (range.high <= 1) {
    node.attributes.set("nearest_mode", "ceil");
  }
}

void import_resize(Node& node, int opset, Origin& origin) {
  if (node.op == "Resize" && opset >= 11) return;
  if (node.op == "Upsample") refuse_first_version(node, opset, origin);
  node.attributes.set("coordinate_transformation_mode", "asymmetric");
  node.attributes.set("nearest_mode", node.op == "Upsample" ? "floor" : std::string(nearest_by_scale));
  if (node.attr<std::string>("mode", "") == "bilinear") node.attributes.set("mode", "linear");
  node.op = "Resize";
  if (node.input(1) == nullptr) return;
  node.set_inputs({node.input(0), nullptr, node.input(1)});
  origin.input_positions[1] = resize_scales;
}

void spread_resize_axes(Draft& draft) {
  const auto& shape = draft.input(0)->fact.shape;
  if (!draft.attributes.has("axes") || draft.rank() <= 0 || draft.text("keep_aspect_ratio_policy") != "stretch") return;
  for (size_t i = 1; i < draft.inputs.size(); ++i) {
    if (draft.input(i) != nullptr && draft.constant(i) == nullptr) return;
  }
  const Dims& axes = draft.node.attr<Dims>("axes");
  const int64_t rank = shape->rank();
  if (const Tensor* sizes = draft.constant(resize_sizes)) {
    std::vector<double> kept(rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (std::ranges::contains(axes, axis)) continue;
      if (!(*shape)[axis].is_number()) return;
      kept[axis] = static_cast<double>((*shape)[axis].number());
    }
    draft.set_constant(resize_sizes, over_all_axes(*sizes, axes, 1, kept));
  }
  if (const Tensor* scales = draft.constant(resize_scales)) {
    draft.set_constant(resize_scales, over_all_axes(*scales, axes, 1, std::vector<double>(rank, 1)));
  }
  if (const Tensor* roi = draft.constant(resize_roi)) {
    std::vector<double> everything(2 * rank, 1);
    std::fill_n(everything.begin(), rank, 0);
    draft.set_constant(resize_roi, over_all_axes(*roi, axes, 2, everything));
  }
  draft.attributes.erase("axes");
}

/// Replaces sizes by scales, if float scales give those sizes back.
void sizes_as_scales(Draft& draft) {
  const Fact& from = draft.input(0)->fact;
  const Fact& to = draft.node.output()->fact;
  if (draft.input(resize_sizes) == nullptr || !from.is_static() || !to.is_static() || draft.attributes.has("axes"))
    return;
  std::vector<double> scales;
  for (int64_t axis = 0; axis < from.rank(); ++axis) {
    const auto before = static_cast<float>((*from.shape)[axis].number());
    const auto after = static_cast<float>((*to.shape)[axis].number());
    const float scale = after / before;
    if (std::floor(before * scale) != after || std::floor(double{before} * scale) != after) return;
    scales.push_back(scale);
  }
  draft.set_constant(resize_scales, Tensor::from_doubles(Type::f32, {from.rank()}, scales));
  draft.set_input(resize_sizes, nullptr);
}

/// Resize-10 and Upsample: scales alone, asymmetric coordinates, and one way of rounding.
void export_old_resize(Draft& draft) {
  sizes_as_scales(draft);
  Value* scales = draft.input(resize_scales);
  if (scales == nullptr) return draft.refuse_before(11, "has no input 'sizes'");
  const Range range = scales->fact.range();
  const bool grows = range.low >= 1 || (draft.node.origin != nullptr && draft.node.origin->op == "Upsample");
  const std::string& rounding = draft.text("nearest_mode");
  draft.require_value_since("mode", "cubic", 11);
  if (draft.text("coordinate_transformation_mode") != "asymmetric") {
    draft.refuse_before(11, "has only asymmetric coordinates");
  }
  if (draft.text("mode") == "nearest" && rounding != nearest_by_scale && !(rounding == "floor" && grows) &&
      !(rounding == "ceil" && range.high <= 1)) {
    draft.refuse_before(11, fmt::format("has no nearest_mode '{}'", rounding));
  }
  if (draft.opset < 10 && !grows) draft.refuse_before(10, "cannot shrink");
  draft.attributes.erase("coordinate_transformation_mode");
  draft.attributes.erase("nearest_mode");
  if (draft.opset < 10) draft.op = "Upsample";
  // Upsample-7 has them as an attribute, which is made from the input in its newest position.
  if (draft.opset >= 9) draft.inputs = {draft.input(0), scales};
}

void export_resize(Draft& draft) {
  const std::string& mode = draft.text("mode");
  const std::string& coordinates = draft.text("coordinate_transformation_mode");
  if (mode != "nearest") draft.omit("nearest_mode");
  if (mode != "cubic") draft.omit("cubic_coeff_a");
  if (coordinates != "tf_crop_and_resize") {
    draft.omit("extrapolation_value");
    draft.set_input(resize_roi, nullptr);
  }
  if (draft.input(resize_sizes) == nullptr) draft.omit("keep_aspect_ratio_policy");
  spread_resize_axes(draft);
  draft.require_value_since("coordinate_transformation_mode", "half_pixel_symmetric", 19);
  if (draft.opset >= 13 && coordinates == "tf_half_pixel_for_nn" &&
      (draft.node.origin == nullptr || draft.node.origin->opset < 13)) {
    draft.refuse_before(0, "has no coordinate_transformation_mode 'tf_half_pixel_for_nn'");
  }
  if (draft.opset < 11) return export_old_resize(draft);

  if (mode == "nearest" && draft.text("nearest_mode") == nearest_by_scale) {
    draft.refuse_before(0, "cannot round by the scale of each axis");
  }
  if (draft.opset >= 13) return;
  for (const size_t position : {resize_roi, resize_scales}) {
    if (draft.input(position) == nullptr) draft.set_constant(position, Tensor::filled(Type::f32, {0}, 0));
  }
}

// Grids

void grid_sample_shape(Inference& c) {
  const Shape &x = c.shape_from_rank(0, 3), &grid = c.shape(1, x.rank());
  c.set_shape(joined({c.need_equal(x[0], grid[0], "batch entries", 1), x[1]}, grid.part(1, grid.rank() - 1)));
}

void grid_sample_axes(AxisSheet& s) {
  s.carry(0, 0, 2, 0);
  s.set(1, 0, 0);
  s.carry(1, 1, s.rank(1) - 1, 2);
}

void import_grid_sample(Node& node, int, Origin&) {
  const auto mode = node.attr<std::string>("mode", "linear");
  node.attributes.set("mode", mode.starts_with("bi") ? mode.substr(2) : mode);
}

void export_grid_sample(Draft& draft) {
  if (draft.opset >= 20) return;
  if (draft.text("mode") != "nearest") draft.attributes.set("mode", "bi" + draft.text("mode"));
  if (draft.rank() >= 0 && draft.rank() != 4) draft.refuse_before(20, "takes only images of rank 4");
}

void affine_grid_shape(Inference& c) {
  const Shape sizes = c.sizes(1);
  c.require(sizes.rank() > 2, "the size must have spatial axes");
  c.set_shape(joined(joined({c.size(0, 0)}, sizes.part(2, sizes.rank())), {sizes.rank() - 2}));
}

// Regions

void roi_align_shape(Inference& c) {
  c.set_shape({c.size(1, 0), c.shape(0, 4)[1], c.attr("output_height", 1), c.attr("output_width", 1)});
}

void roi_align_axes(AxisSheet& s) {
  s.set(0, 1, 1);
  s.set(1, 0, 0);
  s.set(2, 0, 0);
}

Needs image_index_needs(const Node& node) { return whole(0, least_size(node.input(0), 0) - 1); }

void import_roi_align(Node& node, int opset, Origin&) {
  if (opset < 16) node.attributes.set("coordinate_transformation_mode", "output_half_pixel");
}

void export_roi_align(Draft& draft) {
  if (draft.opset >= 16) return;
  draft.require_value_since("coordinate_transformation_mode", "half_pixel", 16);
  draft.attributes.erase("coordinate_transformation_mode");
}

void max_roi_pool_shape(Inference& c) {
  c.set_shape(joined({c.size(1, 0), c.shape(0, 4)[1]}, c.list_attr("pooled_shape", 2, 1)));
}

}  // namespace

Definitions resampling_ops() {
  return {
      {.name = "Resize",
       .traits = resamples | has_steps,
       .operands = {{.position = resize_scales, .role = Role::extents, .needs = resize_needs<resize_scales>},
                    {.position = resize_sizes, .role = Role::sizes, .needs = resize_needs<resize_sizes>}},
       .shape = resize_shape,
       .range = resize_range,
       .normalize = normalize_resize,
       .on_import = import_resize,
       .on_export = export_resize},
      {.name = "Upsample", .on_import = import_resize},
      // Far enough out, a pixel and its neighbour are one float, and ONNX Runtime gives both no weight.
      {.name = "GridSample",
       .traits = resamples,
       .operands = {{.position = 1, .need = {.domain = {-1e3, 1e3}}}},
       .shape = grid_sample_shape,
       .axes = grid_sample_axes,
       .on_import = import_grid_sample,
       .on_export = export_grid_sample},
      {.name = "com.microsoft.GridSample", .traits = resamples, .shape = grid_sample_shape},
      {.name = "AffineGrid", .operands = {{1, Role::extents}}, .shape = affine_grid_shape},
      {.name = "RoiAlign",
       .operands = {{.position = 1, .harmless = Harmless{{-largest_half, largest_half}, 0}},
                    {.position = 2, .role = Role::indices, .needs = image_index_needs, .harmless = first_index}},
       .shape = roi_align_shape,
       .axes = roi_align_axes,
       .on_import = import_roi_align,
       .on_export = export_roi_align},
      {.name = "MaxRoiPool", .traits = mixes_spatial_axes, .shape = max_roi_pool_shape},
  };
}

}  // namespace onnxfit::ops
