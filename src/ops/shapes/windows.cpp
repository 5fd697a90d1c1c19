// Operators over spatial axes: convolutions, pools, resizing and sampling.
#include <algorithm>

#include "ops/shapes/families.hpp"

namespace onnxfit::shapes {
namespace {

/// The attributes of a sliding window.
struct Window {
  Window(const Inference& c, Shape kernel_sizes)
      : kernel(std::move(kernel_sizes)),
        strides(c.list_attr("strides", kernel.rank(), 1)),
        dilations(c.list_attr("dilations", kernel.rank(), 1)),
        pads(c.list_attr("pads", 2 * kernel.rank(), 0)),
        auto_pad(c.text_attr("auto_pad", "NOTSET")) {
    const auto is_positive = [](int64_t number) { return number > 0; };
    c.require(std::ranges::all_of(strides, is_positive) && std::ranges::all_of(dilations, is_positive),
              "strides and dilations must be positive");
    if (auto_pad == "VALID") std::ranges::fill(pads, 0);
  }

  bool keeps_size() const { return auto_pad.starts_with("SAME"); }
  Expr extent(int64_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  Expr padding(int64_t axis) const { return Expr(pads[axis]) + pads[axis + kernel.rank()]; }

  Shape kernel;
  Dims strides, dilations, pads;
  std::string auto_pad;
};

/// The first operand, with new symbols for its sizes if only other operands tell its rank.
Shape image_of(Inference& c, int64_t rank) {
  if (c.fact(0).shape) return c.shape(0, rank);
  Shape shape;
  for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(c.mint(Source::analysis, std::nullopt));
  return shape;
}

Expr window_count(Inference& c, const Window& window, int64_t axis, const Expr& size) {
  if (window.keeps_size()) return ceil_div(size, window.strides[axis]);
  const Expr smallest = window.extent(axis) - window.padding(axis);
  c.need_at_least(size, smallest, "entries under its window");
  return (floor_div(size - smallest, window.strides[axis]) + 1).at_least(1);
}

Expr pooled_size(Inference& c, const Window& window, int64_t axis, const Expr& size) {
  const int64_t stride = window.strides[axis];
  const Expr smallest = window.extent(axis) - window.padding(axis);
  if (window.keeps_size()) return ceil_div(size, stride);
  if (c.attr("ceil_mode", 0) != 0) {
    // A last window that would start in the padding is dropped.
    c.need_at_least(size, smallest - stride + 1, "entries under its window");
    return ceil_div(size + min(stride - smallest, window.pads[axis]), stride);
  }
  // ONNX Runtime rounds towards zero, so a window that is a little larger than its input still gives one result.
  if (size.is_number() && size.number() < smallest.high()) return (size - smallest).number() / stride + 1;
  return window_count(c, window, axis, size);
}

void conv_transpose(Inference& c) {
  const Shape& weights = c.shape_from_rank(1, 3);
  const Shape x = image_of(c, weights.rank());
  const Window window(c, weights.part(2, weights.rank()));
  const int64_t axes = window.kernel.rank();
  const Dims extra = c.list_attr("output_padding", axes, 0), fixed = c.node.attr<Dims>("output_shape", {});
  c.require(fixed.empty() || std::ssize(fixed) >= axes, "output_shape is too short");
  c.need_equal(x[1], weights[0], "channels", 1);
  Shape shape{x[0], weights[1] * c.attr("group", 1)};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Expr full = (x[axis + 2] - 1) * window.strides[axis] + window.extent(axis) + extra[axis];
    shape.push_back(!fixed.empty()        ? Expr(fixed[fixed.size() - axes + axis])
                    : window.keeps_size() ? min(full, x[axis + 2] * window.strides[axis])
                                          : full - window.padding(axis));
  }
  c.set_shape(std::move(shape));
}

void max_pool_indices(Inference& c) {
  c.set_type(Type::i64, 1);
  if (c.results.size() < 2) return;
  c.set_shape(c.result_shape(), 1);
  c.set_range(positions_in(c.shape(0).count()), 1);
}

void max_unpool(Inference& c) {
  if (c.has(2)) return c.set_shape(c.sizes(2));
  const Window window(c, c.node.attr<Dims>("kernel_shape"));
  Shape shape = c.shape(0, window.kernel.rank() + 2);
  for (int64_t axis = 0; axis < window.kernel.rank(); ++axis) {
    shape[axis + 2] = (shape[axis + 2] - 1) * window.strides[axis] + window.kernel[axis] - window.padding(axis);
  }
  c.set_shape(std::move(shape));
}

void col2im(Inference& c) {
  const Shape& x = c.shape(0, 3);
  c.set_shape(joined({x[0], c.need_multiple(x[1], c.sizes(2).count(), "channels", 2)}, c.sizes(1)));
}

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

void resize(Inference& c) {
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

void grid_sample(Inference& c) {
  const Shape &x = c.shape_from_rank(0, 3), &grid = c.shape(1, x.rank());
  c.set_shape(joined({c.need_equal(x[0], grid[0], "batch entries", 1), x[1]}, grid.part(1, grid.rank() - 1)));
}

void affine_grid(Inference& c) {
  const Shape sizes = c.sizes(1);
  c.require(sizes.rank() > 2, "the size must have spatial axes");
  c.set_shape(joined(joined({c.size(0, 0)}, sizes.part(2, sizes.rank())), {sizes.rank() - 2}));
}

void roi_align(Inference& c) {
  c.set_shape({c.size(1, 0), c.shape(0, 4)[1], c.attr("output_height", 1), c.attr("output_width", 1)});
}

void max_roi_pool(Inference& c) {
  c.set_shape(joined({c.size(1, 0), c.shape(0, 4)[1]}, c.list_attr("pooled_shape", 2, 1)));
}

}  // namespace

void convolution_shape(Inference& c, size_t weights, size_t bias) {
  const Shape& filter = c.shape_from_rank(weights, 3);
  const Shape x = image_of(c, filter.rank());
  const Window window(c, filter.part(2, filter.rank()));
  c.need_equal(x[1], filter[1] * c.attr("group", 1), "channels", weights);
  if (c.has(bias) && c.fact(bias).rank() == 1) c.need_equal(filter[0], c.size(bias, 0), "filters", bias);
  Shape shape{x[0], filter[0]};
  for (int64_t axis = 0; axis < window.kernel.rank(); ++axis)
    shape.push_back(window_count(c, window, axis, x[axis + 2]));
  c.set_shape(std::move(shape));
}

void pool_shape(Inference& c) {
  const Window window(c, c.node.attr<Dims>("kernel_shape"));
  Shape shape = image_of(c, window.kernel.rank() + 2);
  const int64_t first = c.attr("channels_last", 0) != 0 ? 1 : 2;
  for (int64_t axis = 0; axis < window.kernel.rank(); ++axis) {
    shape[first + axis] = pooled_size(c, window, axis, shape[first + axis]);
  }
  c.set_shape(std::move(shape));
}

void global_pool_shape(Inference& c) {
  Shape shape = c.shape_from_rank(0, 2);
  std::fill_n(shape.begin() + (c.attr("channels_last", 0) != 0 ? 1 : 2), shape.rank() - 2, 1);
  c.set_shape(std::move(shape));
}

Steps window_steps() {
  return {
      {"Conv", [](Inference& c) { convolution_shape(c, 1, 2); }},
      {"DeformConv", [](Inference& c) { convolution_shape(c, 1, 3); }},
      {"ConvInteger", [](Inference& c) { convolution_shape(c, 1, 4); }},
      {"ConvInteger", [](Inference& c) { c.set_type(Type::i32); }},
      {"QLinearConv", [](Inference& c) { convolution_shape(c, 3, 8); }},
      {"QLinearConv", [](Inference& c) { c.set_type(c.type(7)); }},
      {"ConvTranspose", conv_transpose},
      {"AveragePool LpPool MaxPool", pool_shape},
      {"MaxPool", max_pool_indices},
      {"GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool_shape},
      {"MaxUnpool", max_unpool},
      {"Col2Im", col2im},
      {"Resize", resize},
      {"GridSample com.microsoft.GridSample", grid_sample},
      {"AffineGrid", affine_grid},
      {"RoiAlign", roi_align},
      {"MaxRoiPool", max_roi_pool},
  };
}

}  // namespace onnxfit::shapes
