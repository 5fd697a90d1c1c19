// Conv, ConvTranspose and Col2Im.
#include <algorithm>

#include "rules/lower/axis_map.hpp"
#include "rules/lower/layers.hpp"
#include "rules/lower/special_values.hpp"
#include "rules/lower/window.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

/// The unrolled input of a Conv may have this many elements.
constexpr int64_t most_unrolled_elements = int64_t{1} << 26;

ValueRef convolve(const Node& node, const ValueRefs& operands, const Window& window) {
  return operands[0].builder().op(node.op, operands, window.written_over(node.attributes));
}

/// What tap `tap` of the window reads along one axis of a padded input, for each of `outputs` positions.
ValueRef under_tap(ValueRef x, const Window& window, int64_t axis, int64_t tap, const Expr& outputs) {
  const int64_t first = tap * window.dilations[axis];
  return slice(x, 2 + axis, first, (outputs - 1) * window.strides[axis] + first + 1, window.strides[axis]);
}

/// Takes the padding off a transposed convolution's full result. A negative pad adds zeros.
ValueRef cropped(ValueRef x, const Window& window) {
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    x = pad_axis(x, 2 + axis, 0, std::max<int64_t>(-window.after[axis], 0));
    x = slice(x, 2 + axis, window.before[axis], x.size(2 + axis) - std::max<int64_t>(window.after[axis], 0));
  }
  return x;
}

/// Attributes for a window whose `after` may be negative, which ConvTranspose spells as output_padding.
Attributes attributes_for(const Node& node, Window window) {
  if (node.op != "ConvTranspose") return window.written_over(node.attributes);
  Dims extra;
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    extra.push_back(std::max<int64_t>(-window.after[axis], 0));
    require(extra.back() < window.strides[axis], "its output is longer than output_padding can say");
    window.after[axis] += extra.back();
  }
  return window.written_over(node.attributes).with({{"output_padding", extra}});
}

ValueRefs conv_with_explicit_pads(const Node& node, Builder& b) {
  only_if(node.attr<std::string>("auto_pad") != "NOTSET" || node.attributes.has("output_shape"));
  return {b.op(node.op, b.all_inputs(), attributes_for(node, window_of(node, b.input(0))))};
}

ValueRefs conv_after_padding(const Node& node, Builder& b) {
  const auto [x, weights, bias] = b.inputs<3>();
  const Window window = window_of(node, x);
  only_if(window.is_padded());
  return {convolve(node, {padded(x, window), weights, bias}, window.unpadded())};
}

ValueRefs conv_of_image(const Node& node, Builder& b) {
  const auto [x, weights, bias] = b.inputs<3>();
  only_if(x.rank() == 3);
  const Attributes attributes = attributes_for(node, window_of(node, x).with_idle_axis(0));
  return {squeeze(b.op(node.op, {unsqueeze(x, {2}), unsqueeze(weights, {2}), bias}, attributes), {2})};
}

// Each plane of the kernel is a 2-D Conv over the planes that it meets, which are moved into the batch.
ValueRefs conv_plane_by_plane(const Node& node, Builder& b) {
  const auto [x, weights, bias] = b.inputs<3>();
  only_if(x.rank() == 5);
  const Window window = window_of(node, x);
  const Shape shape = b.result().shape();
  b.afford_nodes(5 * window.kernel[0]);
  const ValueRef deep = pad_axis(x, 2, window.before[0], window.after[0]);
  ValueRef sum;
  for (int64_t tap = 0; tap < window.kernel[0]; ++tap) {
    const ValueRef planes = reshape(move_axis(under_tap(deep, window, 0, tap, shape[2]), 2, 1),
                                    {shape[0] * shape[2], x.size(1), x.size(3), x.size(4)});
    sum = plus(convolve(node, {planes, pick(weights, 2, tap), tap == 0 ? bias : ValueRef()}, window.part(1, 3)), sum);
  }
  return {move_axis(reshape(sum, {shape[0], shape[2], shape[1], shape[3], shape[4]}), 1, 2)};
}

ValueRefs conv_then_bias(const Node& node, Builder& b) {
  const auto [x, weights, bias] = b.inputs<3>();
  only_if(bias && !bias.is_constant());
  return {b.repeat(node, {x, weights}).front() + per_channel(bias, x)};
}

ValueRefs conv_group_by_group(const Node& node, Builder& b) {
  const auto [x, weights, bias] = b.inputs<3>();
  const auto groups = node.attr<int64_t>("group");
  only_if(groups > 1 && groups <= 64);
  const ValueRefs inputs = chunks(x, 1, groups);
  const ValueRefs kernels = chunks(weights, 0, groups);
  const ValueRefs biases = bias ? chunks(bias, 0, groups) : ValueRefs(groups);
  ValueRefs results;
  for (int64_t i = 0; i < groups; ++i) {
    results.push_back(b.op(node.op, {inputs[i], kernels[i], biases[i]}, node.attributes.with({{"group", 1}})));
  }
  return {concat(results, 1)};
}

ValueRefs conv_sample_by_sample(const Node& node, Builder& b) {
  const auto [x, weights, bias] = b.inputs<3>();
  only_if(x.dim(0) > 1 && x.dim(0) <= 64);
  ValueRefs results;
  for (const ValueRef sample : chunks(x, 0, x.dim(0)))
    results.push_back(b.repeat(node, {sample, weights, bias}).front());
  return {concat(results, 0)};
}

// The padded samples lie one below the other, each in a whole number of strides. A window that spans two is dropped.
ValueRefs conv_of_stacked_samples(const Node& node, Builder& b) {
  const auto [x, weights, bias] = b.inputs<3>();
  only_if(x.dim(0) > 1);
  Window window = window_of(node, x);
  const Shape given = x.shape(), wanted = b.result().shape();
  const int64_t samples = x.dim(0), stride = window.strides[0], above = window.before[0];
  const int64_t rows = ceil_div(above + x.dim(2) + window.after[0], stride), below = rows * stride - above - x.dim(2);
  const int64_t line = element_count(std::span<const int64_t>(x.dims()).subspan(3));
  const ValueRef planes = transpose(reshape(x, {1, samples, given[1], given[2] * line}), {0, 2, 1, 3});
  const ValueRef tall =
      reshape(pad_axis(planes, 3, above * line, below * line), given.with(0, 1).with(2, samples * rows * stride));
  window.before[0] = 0;
  window.after[0] = std::max<int64_t>(window.span(0) - stride, 0);
  const Expr new_line = wanted.part(3, wanted.rank()).count();
  const ValueRef all = reshape(convolve(node, {tall, weights, bias}, window), {1, wanted[1], samples, new_line * rows});
  return {reshape(transpose(slice(all, 3, 0, wanted[2] * new_line), {0, 2, 1, 3}), wanted)};
}

ValueRefs conv_without_dilation(const Node& node, Builder& b) {
  auto [x, weights, bias] = b.inputs<3>();
  Window window = window_of(node, x);
  only_if(std::ranges::max(window.dilations) > 1);
  require(weights.is_constant(), "needs constant weights");
  b.afford_constant(weights.type(), weights.count() * element_count(window.dilations));
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    weights = spread_out(weights, 2 + axis, window.dilations[axis]);
    window.kernel[axis] = window.span(axis);
    window.dilations[axis] = 1;
  }
  const Attributes attributes = attributes_for(node, window);
  if (is_finite(x)) return {b.op(node.op, {x, weights, bias}, attributes)};
  const auto convolved = [&](ValueRef terms) { return b.op(node.op, {terms, weights}, attributes); };
  return {plus(without_spreading(x, convolved), per_channel(bias, x))};
}

ValueRefs conv_then_slice(const Node& node, Builder& b) {
  const Window window = window_of(node, b.input(0));
  only_if(std::ranges::max(window.strides) > 1);
  Window dense = window;
  dense.strides.assign(window.axes(), 1);
  ValueRef y = convolve(node, b.all_inputs(), dense);
  for (int64_t axis = 0; axis < window.axes(); ++axis)
    y = slice(y, 2 + axis, 0, y.size(2 + axis), window.strides[axis]);
  return {y};
}

// Unrolls the input one axis at a time, each tap becoming a block of channels, so that a kernel of h x w takes h + w
// Slices. The weights may be computed at run time.
ValueRefs conv_as_matmul(const Node& node, Builder& b) {
  const auto [x, weights, bias] = b.inputs<3>();
  const Window window = window_of(node, x);
  const Shape shape = b.result().shape();
  const auto groups = node.attr<int64_t>("group");
  const Expr pixels = shape.part(2, shape.rank()).count();
  const int64_t depth = weights.dim(1) * element_count(window.kernel);
  require((shape[0] * pixels * depth * groups).low() <= most_unrolled_elements, "is too large to unroll");

  ValueRef columns = padded(x, window);
  columns = reshape(columns, columns.shape().with(0, shape[0] * groups).with(1, weights.dim(1)));
  Dims order{0};
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    b.afford_nodes(window.kernel[axis]);
    ValueRefs taps;
    for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
      taps.push_back(under_tap(columns, window, axis, tap, shape[2 + axis]));
    }
    columns = concat(taps, 1);
    order.push_back(x.rank() - 1 - axis);
  }
  order.push_back(1);
  const Shape grouping = groups == 1 ? Shape{} : Shape{groups};
  const ValueRef rows = reshape(transpose(weights, order), joined(grouping, {weights.dim(0) / groups, depth}));
  const ValueRef product = matmul(rows, reshape(columns, joined(joined({shape[0]}, grouping), {depth, pixels})));
  return {plus(reshape(product, shape), per_channel(bias, x))};
}

ValueRefs conv_transpose_then_crop(const Node& node, Builder& b) {
  const auto [x, weights, bias] = b.inputs<3>();
  const Window window = window_of(node, x);
  only_if(window.is_padded());
  return {plus(cropped(convolve(node, {x, weights}, window.unpadded()), window), per_channel(bias, x))};
}

// It is a Conv over the input spread out by the strides, with the kernel mirrored and its channel axes swapped.
ValueRefs conv_transpose_as_conv(const Node& node, Builder& b) {
  auto [x, weights, bias] = b.inputs<3>();
  const Window window = window_of(node, x);
  const auto groups = node.attr<int64_t>("group");
  const int64_t members = weights.dim(0) / groups;
  const ValueRef grouped = reshape(weights, {groups, members, weights.dim(1), element_count(window.kernel)});
  const ValueRef mirrored = transpose(reverse(grouped, 3), {0, 2, 1, 3});
  weights = reshape(mirrored, joined({groups * weights.dim(1), members}, window.kernel));

  Window plain = window;
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t before = window.span(axis) - 1 - window.before[axis];
    const int64_t after = window.span(axis) - 1 - window.after[axis];
    x = spread_out(x, 2 + axis, window.strides[axis]);
    x = slice(x, 2 + axis, std::max<int64_t>(-before, 0), x.size(2 + axis) + std::min<int64_t>(after, 0));
    plain.strides[axis] = 1;
    plain.before[axis] = std::max<int64_t>(before, 0);
    plain.after[axis] = std::max<int64_t>(after, 0);
  }
  return {b.op("Conv", {x, weights, bias}, plain.written_over({{"group", groups}}))};
}

/// The number of blocks along each axis of Col2Im's image.
Dims blocks_of(const Window& window, const Dims& image) {
  Dims blocks;
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t room = image.at(axis) + window.before[axis] + window.after[axis] - window.span(axis);
    blocks.push_back(room / window.strides[axis] + 1);
  }
  return blocks;
}

// Each element of a block is a channel, and its kernel has a single 1 where that element belongs.
ValueRefs col2im_as_conv_transpose(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  require_floats(x);
  Window window = window_of(node, x);
  const Dims image = b.input(1).ints();
  const Dims blocks = blocks_of(window, image);
  const int64_t taps = element_count(window.kernel);
  b.afford_constant(Type::f64, taps * taps);
  std::vector<double> identity(taps * taps);
  for (int64_t tap = 0; tap < taps; ++tap) identity[tap * taps + tap] = 1;
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    window.after[axis] = window.source(axis, blocks[axis] - 1, window.kernel[axis] - 1) + 1 - image[axis];
  }
  const ValueRef kernel = reshape(reals(x, {taps, taps}, identity), joined({taps, 1}, window.kernel));
  const ValueRef full = without_spreading(
      reshape(x, joined({x.size(0) * (x.dim(1) / taps), taps}, blocks)),
      [&](ValueRef terms) { return b.op("ConvTranspose", {terms, kernel}, window.unpadded().written_over({})); });
  return {reshape(cropped(full, window), b.result().shape())};
}

// With the taps and blocks of each axis side by side, adding them up is a linear map along that axis.
ValueRefs col2im_axis_by_axis(const Node& node, Builder& b) {
  ValueRef x = b.input(0);
  const Window window = window_of(node, x);
  const Dims image = b.input(1).ints();
  const Dims blocks = blocks_of(window, image);
  Expr done = x.size(0) * (x.dim(1) / element_count(window.kernel));
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t taps = window.kernel[axis];
    const int64_t later_taps = element_count(std::span(window.kernel).subspan(axis + 1));
    const int64_t later_blocks = element_count(std::span(blocks).subspan(axis + 1));
    const ValueRef paired = transpose(reshape(x, {done * taps, later_taps, blocks[axis], later_blocks}), {0, 2, 1, 3});
    AxisMap map(taps * blocks[axis], image[axis]);
    for (int64_t i = 0; i < map.inputs(); ++i) {
      const int64_t pixel = window.source(axis, i % blocks[axis], i / blocks[axis]);
      if (pixel >= 0 && pixel < image[axis]) map.add(pixel, i, 1);
    }
    x = map.by_matmul(reshape(paired, {done, map.inputs(), later_taps * later_blocks}), 1);
    done = done * image[axis];
  }
  return {reshape(x, b.result().shape())};
}

}  // namespace

Rules convolution_rules() {
  using enum Exactness;
  const std::vector<std::string_view> both{"Conv", "ConvTranspose"};
  return {
      {"conv-with-explicit-pads", both, exact, "one with its pads written out", conv_with_explicit_pads},
      {"conv-after-padding", {"Conv"}, rounding, "a Pad and a Conv with no padding", conv_after_padding},
      {"conv-of-image", both, rounding, "one over an image of height 1", conv_of_image},
      {"conv-plane-by-plane", {"Conv"}, rounding, "a sum of 2-D Convs", conv_plane_by_plane},
      {"conv-then-bias", both, rounding, "one with no bias, and an Add", conv_then_bias},
      {"conv-group-by-group", both, rounding, "one for each group", conv_group_by_group},
      {"conv-sample-by-sample", both, rounding, "one for each sample of the batch", conv_sample_by_sample},
      {"conv-of-stacked-samples", {"Conv"}, rounding, "one over a single, taller sample", conv_of_stacked_samples},
      {"conv-without-dilation", both, rounding, "one with zeros in its kernel", conv_without_dilation},
      {"conv-then-slice", {"Conv"}, rounding, "one with no stride, and Slices", conv_then_slice},
      {"conv-as-matmul", {"Conv"}, rounding, "Slices and a MatMul", conv_as_matmul},
      {"conv-transpose-then-crop",
       {"ConvTranspose"},
       rounding,
       "one with no padding, and Slices",
       conv_transpose_then_crop},
      {"conv-transpose-as-conv",
       {"ConvTranspose"},
       rounding,
       "a Conv over the input with zeros between",
       conv_transpose_as_conv},
      {"col2im-as-conv-transpose", {"Col2Im"}, rounding, "a ConvTranspose", col2im_as_conv_transpose},
      {"col2im-as-matmuls", {"Col2Im"}, rounding, "a MatMul for each axis", col2im_axis_by_axis},
  };
}

}  // namespace onnxfit
