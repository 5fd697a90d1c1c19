// GridSample and AffineGrid, and two operators that sample in the same way: DeformConv and RoiAlign.
#include <algorithm>

#include "rules/lower/layers.hpp"
#include "rules/lower/special_values.hpp"
#include "rules/lower/window.hpp"

namespace onnxfit {
namespace {

/// The tent weights of one axis, or their product with the image, may have this many elements.
constexpr int64_t most_tent_elements = int64_t{1} << 26;

/// The pixels that samples read, and their shares, as [batch, neighbours, points]. No weight means all of it.
struct Neighbours {
  ValueRef index, weight;
};

ValueRef clamp(ValueRef x, double low, const Expr& high) {
  if (high.is_number()) return clip(x, low, static_cast<double>(high.number()));
  return x.builder().op("Clip", {x, x.builder().scalar(x.type(), low), size_like(x, high)});
}

/// Folds x into 0 .. span, as a triangle wave. The wave is continuous, so a Floor that is off by one does no harm.
ValueRef mirrored(ValueRef x, ValueRef span) {
  const ValueRef period = span * 2;
  return span - unary("Abs", x - unary("Floor", x / period) * period - span);
}

/// One spatial axis of a GridSample.
class Sampler {
 public:
  Sampler(const Node& node, ValueRef normalized, Expr size)
      : mode_(node.attr<std::string>("mode")),
        padding_(node.attr<std::string>("padding_mode")),
        aligned_(flag(node, "align_corners")),
        size_(std::move(size)) {
    require(mode_ == "nearest" || mode_ == "linear" || mode_ == "cubic", "has an unknown mode");
    const Range exact = normalized.builder().options().exact_in(normalized.type());
    require(size_.is_number() ? static_cast<double>(size_.number()) + 4 <= exact.high : exact.high > 2048,
            "its pixel coordinates do not fit FP16");
    pixel_ = normalized * (size_like(normalized, aligned_ ? size_ - 1 : size_) * 0.5) +
             size_like(normalized, size_ - 1) * 0.5;
  }

  bool pads_with_zeros() const { return padding_ == "zeros"; }

  /// Indices are in 0 .. size - 1, or in -1 .. size if the padding is zeros.
  Neighbours neighbours() const {
    const double limit = largest_of(pixel_.type()) / 4;
    // Further out nothing changes, and a bounded Floor is one that more targets can compute.
    const ValueRef pixel = padding_ == "reflection" ? clip(pixel_, -limit, limit) : clamp(pixel_, -3, size_ + 2);
    // As an index, NaN would be out of range. It stays in the weights.
    const float threshold = static_cast<float>(pixel.range().low) * 2 - 1;
    const ValueRef number = may_be_nan(pixel) && threshold < 0
                                ? pixel.builder().op("ThresholdedRelu", {pixel}, {{"alpha", threshold}})
                                : without_nan(pixel);
    if (mode_ == "nearest") return {inside(unary("Round", number), true), {}};
    const ValueRef below = unary("Floor", number), t = promise(pixel - below, {0, 1});
    const auto each = [&](const std::vector<double>& values) { return reals(t, {1, std::ssize(values), 1}, values); };
    if (mode_ == "linear") return {inside(below + each({0, 1}), true), t * each({-1, 1}) + each({1, 0})};
    const ValueRef square = t * each({-0.75, 1.25, -1.25, 0.75}) + each({1.5, -2.25, 1.5, -0.75});
    return {inside(below + each({-1, 0, 1, 2}), true),
            (square * t + each({-0.75, 0, 0.75, 0})) * t + each({0, 1, 0, 0})};
  }

  /// For points [batch, 1, n], the weight of every pixel of the axis: [batch, size, n].
  ValueRef tents() const {
    Builder& b = pixel_.builder();
    const ValueRef centers = along_axis(b.iota(pixel_.type(), size_), 1, 3);
    const auto tent = [&](ValueRef peak) { return unary("Relu", 1 - unary("Abs", peak - centers)); };
    if (mode_ == "linear") return tent(pads_with_zeros() ? pixel_ : inside(pixel_, false));
    const auto [indices, weights] = neighbours();
    ValueRef sum;
    for (int64_t k = 0; k < indices.dim(1); ++k)
      sum = plus(times(tent(slice(indices, 1, k, k + 1)), weights ? slice(weights, 1, k, k + 1) : weights), sum);
    return sum;
  }

 private:
  ValueRef inside(ValueRef position, bool is_whole) const {
    if (padding_ == "reflection" && size_ != 1) {
      position = aligned_ ? mirrored(position, size_like(position, max(size_ - 1, 1)))
                          : mirrored(position + 0.5, size_like(position, size_)) - 0.5;
    }
    position = pads_with_zeros() ? clamp(position, -1, size_) : clamp(position, 0, size_ - 1);
    return is_whole ? promise(position, {-1, static_cast<double>(size_.high()), true}) : position;
  }

  std::string mode_, padding_;
  bool aligned_;
  Expr size_;
  ValueRef pixel_;
};

/// One for each spatial axis of the image, in its order, over points [batch, 1, n]. The grid lists them backwards.
std::vector<Sampler> samplers_of(const Node& node, Builder& b) {
  const auto [x, grid] = b.inputs<2>();
  require_floats(x);
  const int64_t axes = x.rank() - 2;
  const ValueRef points = reshape(cast(grid, x.type()), {grid.size(0), grid.shape().part(1, axes + 1).count(), axes});
  const ValueRef coordinates = swap_last_axes(points);
  std::vector<Sampler> samplers;
  for (int64_t axis = 0; axis < axes; ++axis) {
    samplers.emplace_back(node, slice(coordinates, 1, axes - 1 - axis, axes - axis), x.size(2 + axis));
  }
  return samplers;
}

/// `op` of each neighbour along one axis with each along the next. Takes an empty `first`.
ValueRef paired(std::string_view op, ValueRef first, ValueRef second) {
  if (!first || !second) return second;
  const ValueRef pairs = binary(op, unsqueeze(first, {2}), unsqueeze(second, {1}));
  return reshape(pairs, {second.size(0), first.size(1) * second.size(1), second.size(2)});
}

// Reads all neighbours from the image laid out as [channels, pixels]. A frame of zeros takes the place of any mask.
ValueRefs grid_sample_as_gathers(const Node& node, Builder& b) {
  const std::vector<Sampler> samplers = samplers_of(node, b);
  const bool is_framed = samplers.front().pads_with_zeros();
  ValueRef x = b.input(0);
  for (int64_t axis = 2; is_framed && axis < x.rank(); ++axis) x = pad_axis(x, axis, 1, 1);
  const Expr count = x.size(0) * x.shape().part(2, x.rank()).count();
  const ValueRef pixels = reshape(move_axis(x, 1, 0), {x.size(1), count});

  // The flat index is formed in integers unless floats hold it exactly.
  const bool floats_suffice = static_cast<double>(count.high()) <= b.options().exact_in(x.type()).high;
  const Type type = floats_suffice ? x.type() : Type::i32;
  Neighbours all;
  for (const auto& [axis, sampler] : std::views::enumerate(samplers)) {
    const auto [index, weight] = sampler.neighbours();
    const ValueRef place = cast(is_framed ? index + 1 : index, type);
    const ValueRef offset = times(place, size_like(place, x.shape().part(3 + axis, x.rank()).count()));
    all = {paired("Add", all.index, offset), paired("Mul", all.weight, weight)};
  }
  if (x.size(0) != 1) {
    const ValueRef images = along_axis(b.iota(type, x.size(0)), 0, 3);
    all.index = all.index + images * size_like(images, x.shape().part(2, x.rank()).count());
  }
  const Range valid{0, static_cast<double>(count.high()) - 1, true};
  ValueRef samples = gather(pixels, cast(promise(flatten(all.index), valid), Type::i32), 1);
  if (all.weight) {
    const ValueRef shares = samples * reshape(all.weight, {1, samples.size(1)});
    samples = reduce("ReduceSum", reshape(shares, all.index.shape().with(0, x.size(1) * x.size(0))), {1});
  }
  const Shape shape = b.result().shape();
  return {move_axis(reshape(samples, shape.with(0, shape[1]).with(1, shape[0])), 0, 1)};
}

// The weight of pixel i for a point at p is Relu(1 - |p - i|). This needs no Gather and no integer, but its cost is
// points x pixels.
ValueRefs grid_sample_by_tents(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t batch = x.dim(0);
  const Dims result = b.result().dims();
  const int64_t points = element_count(std::span(result).subspan(2));
  const int64_t lines = x.count() / std::max<int64_t>(batch * x.dim(-1), 1);
  require(element_count(Dims{batch, std::max(lines, x.dim(-1)), points}) <= most_tent_elements,
          "has too many pixels to weigh each");
  ValueRefs tents;
  for (const Sampler& sampler : samplers_of(node, b)) tents.push_back(sampler.tents());
  const auto weighed = [&](ValueRef image) {
    ValueRef sum = matmul(reshape(image, {batch, lines, x.dim(-1)}), tents.back());
    for (int64_t axis = x.rank() - 2; axis >= 2; --axis) {
      const ValueRef split = reshape(sum, {batch, sum.dim(1) / x.dim(axis), x.dim(axis), points});
      sum = reduce("ReduceSum", split * unsqueeze(tents[axis - 2], {1}), {2});
    }
    return reshape(sum, result);
  };
  // A sum along the first axis that overflowed would spread along the next.
  const double headroom = x.range().magnitude() > largest_of(x.type()) / 4 ? 4 : 1;
  return {without_spreading(x * (1 / headroom), weighed) * headroom};
}

ValueRefs grid_sample_one_by_one(const Node& node, Builder& b) {
  const auto [x, grid] = b.inputs<2>();
  const int64_t batch = x.dim(0);
  only_if(batch > 1 && batch <= 64);
  const ValueRefs images = chunks(x, 0, batch), grids = chunks(grid, 0, batch);
  ValueRefs results;
  for (int64_t i = 0; i < batch; ++i) results.push_back(b.repeat(node, {images[i], grids[i]}).front());
  return {concat(results, 0)};
}

ValueRefs affine_grid_as_matmul(const Node& node, Builder& b) {
  const ValueRef theta = b.input(0);
  const int64_t axes = theta.dim(1);
  const Shape extent = b.result().shape().part(1, axes + 1);
  if (extent.is_static()) b.afford_constant(theta.type(), (extent.count() * axes).number());
  ValueRefs rows;
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const ValueRef span = size_like(theta, flag(node, "align_corners") ? max(extent[axis] - 1, 1) : extent[axis]);
    const ValueRef steps = b.iota(theta.type(), extent[axis]) * 2;
    const ValueRef line = (flag(node, "align_corners") ? steps : steps + 1) / span - 1;
    rows.push_back(reshape(expand(along_axis(line, axis, axes), extent), {1, extent.count()}));
  }
  const ValueRef moved = matmul(slice(theta, 2, 0, axes), concat(rows, 0)) + slice(theta, 2, axes, axes + 1);
  return {reshape(swap_last_axes(moved), b.result().shape())};
}

/// GridSample's coordinate for that pixel, with corners not aligned.
ValueRef normalized(ValueRef pixel, const Expr& size) {
  const ValueRef step = 1 / size_like(pixel, size);
  return pixel * (step * 2) + (step - 1);
}

// Samples the image at every tap of every window, as a Conv's unrolled input, and multiplies by the weights.
ValueRefs deform_conv_as_grid_sample(const Node& node, Builder& b) {
  const auto [x, weights, offsets, bias, mask] = b.inputs<5>();
  require(x.rank() == 4, "needs an image of rank 4");
  const Window window = window_of(node, x);
  const int64_t taps = element_count(window.kernel);
  const int64_t height = offsets.dim(2);
  const int64_t width = offsets.dim(3);
  const int64_t points = taps * height * width;
  const auto groups = node.attr<int64_t>("group");
  const Expr images = x.size(0) * node.attr<int64_t>("offset_group");

  b.afford_constant(Type::f64, 2 * points);
  const ValueRef shifts = reshape(offsets, {images, taps, 2, height * width});
  ValueRefs coordinates;
  for (const int64_t axis : {1, 0}) {
    std::vector<double> resting;
    for (int64_t i = 0; i < points; ++i) {
      const int64_t tap = i / (height * width);
      resting.push_back(static_cast<double>(axis == 0 ? window.source(0, i / width % height, tap / window.kernel[1])
                                                      : window.source(1, i % width, tap % window.kernel[1])));
    }
    const ValueRef shift = reshape(slice(shifts, 2, axis, axis + 1), {images, taps, height * width, 1});
    coordinates.push_back(normalized(shift + reals(x, {1, taps, height * width, 1}, resting), x.size(2 + axis)));
  }
  const ValueRef planes = reshape(x, {images, x.dim(1) / node.attr<int64_t>("offset_group"), x.size(2), x.size(3)});
  ValueRef samples = b.op("GridSample", {planes, concat(coordinates, 3)});
  if (mask) samples = samples * reshape(mask, {images, 1, taps, height * width});
  const int64_t depth = x.dim(1) / groups * taps;
  const ValueRef product = matmul(reshape(weights, {1, groups, weights.dim(0) / groups, depth}),
                                  reshape(samples, {x.size(0), groups, depth, height * width}));
  return {plus(reshape(product, b.result().shape()), per_channel(bias, x))};
}

/// Where a RoiAlign samples along one axis of an image that starts at `origin`, as [rois, samples]. A sample that is
/// too far out to count goes to where GridSample reads only zeros.
ValueRef roi_samples(const Node& node, ValueRef rois, int64_t column, int64_t samples, const Expr& size,
                     ValueRef origin) {
  const bool is_shifted = node.attr<std::string>("coordinate_transformation_mode") == "half_pixel";
  const ValueRef corners = rois * node.attr<float>("spatial_scale");
  const ValueRef begin = slice(corners, 1, column, column + 1);
  const ValueRef length = slice(corners, 1, column + 2, column + 3) - begin;
  const ValueRef fractions =
      (unsqueeze(rois.builder().iota(rois.type(), samples), {0}) + 0.5) / static_cast<double>(samples);
  const ValueRef position = is_shifted ? begin - 0.5 + length * fractions : begin + maximum(length, 1) * fractions;
  const ValueRef is_far = less(position, -1) | greater(position, size_like(rois, size));
  return where(is_far, -3, plus(clamp(position, 0, size - 1), origin));
}

// The images are stacked into one tall image, so that one grid serves every box. A row of zeros keeps them apart.
ValueRefs roi_align_as_grid_sample(const Node& node, Builder& b) {
  const auto [x, rois, owners] = b.inputs<3>();
  const auto ratio = node.attr<int64_t>("sampling_ratio");
  require(ratio > 0, "its number of samples depends on each box");
  require(node.attr<std::string>("mode") == "avg", "needs mode avg");
  const int64_t rows = node.attr<int64_t>("output_height") * ratio;
  const int64_t columns = node.attr<int64_t>("output_width") * ratio;
  const int64_t gap = x.size(0) == 1 ? 0 : 1;
  const ValueRef tops = gap == 0 ? ValueRef() : unsqueeze(cast(owners, x.type()), {1}) * size_like(x, x.size(2) + gap);
  const ValueRef across = roi_samples(node, rois, 0, columns, x.size(3), {});
  const ValueRef down = roi_samples(node, rois, 1, rows, x.size(2), tops);
  const Expr tall = x.size(0) * (x.size(2) + gap);
  const Shape plane{rois.size(0), rows, columns};
  const Shape flat{1, rois.size(0) * rows, columns, 1};
  const ValueRef grid = concat({reshape(expand(unsqueeze(normalized(across, x.size(3)), {1}), plane), flat),
                                reshape(expand(unsqueeze(normalized(down, tall), {2}), plane), flat)},
                               3);
  const ValueRef image = reshape(move_axis(pad_axis(x, 2, 0, gap), 1, 0), {1, x.size(1), tall, x.size(3)});
  const ValueRef samples = b.op("GridSample", {image, grid});
  const ValueRef bins =
      b.op("AveragePool", {samples}, {{"kernel_shape", Dims{ratio, ratio}}, {"strides", Dims{ratio, ratio}}});
  return {move_axis(reshape(bins, {x.size(1), rois.size(0), rows / ratio, columns / ratio}), 0, 1)};
}

}  // namespace

Rules grid_sample_rules() {
  using enum Exactness;
  return {
      {"grid-sample-as-gathers",
       {"GridSample"},
       rounding,
       "a Gather of the neighbouring pixels, and their weighted sum",
       grid_sample_as_gathers},
      {"grid-sample-by-tents",
       {"GridSample"},
       rounding,
       "a MatMul with a weight for every pixel",
       grid_sample_by_tents},
      {"grid-sample-one-by-one", {"GridSample"}, exact, "one for each image of the batch", grid_sample_one_by_one},
      {"affine-grid-as-matmul", {"AffineGrid"}, rounding, "a MatMul with the resting grid", affine_grid_as_matmul},
      {"deform-conv-as-grid-sample", {"DeformConv"}, rounding, "a GridSample and a MatMul", deform_conv_as_grid_sample},
      {"roi-align-as-grid-sample", {"RoiAlign"}, rounding, "a GridSample and an AveragePool", roi_align_as_grid_sample},
  };
}

}  // namespace onnxfit
