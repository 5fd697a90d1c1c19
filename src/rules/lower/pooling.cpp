// MaxPool, AveragePool, LpPool, their global forms, and MaxUnpool.
#include <algorithm>
#include <bit>

#include "rules/lower/axis_map.hpp"
#include "rules/lower/layers.hpp"
#include "rules/lower/window.hpp"

namespace onnxfit {
namespace {

/// The window with ceil_mode worked out: `after` reaches to the end of the last window.
Window covering_window(const Node& node, ValueRef x) {
  Window window = window_of(node, x);
  for (int64_t axis = 0; flag(node, "ceil_mode") && axis < window.axes(); ++axis) {
    const int64_t last = window.source(axis, x.builder().result().dim(2 + axis) - 1, window.kernel[axis] - 1);
    window.after[axis] = std::max<int64_t>(last + 1 - x.dim(2 + axis), 0);
  }
  return window;
}

ValueRef pool(const Node& node, ValueRef x, const Window& window) {
  return x.builder().op(node.op, {x}, window.written_over(node.attributes));
}

ValueRef pool_rounding_down(const Node& node, ValueRef x, const Window& window) {
  return x.builder().op(node.op, {x}, window.written_over(node.attributes.with({{"ceil_mode", 0}})));
}

void require_no_indices(const Node& node) { require(!node.is_used(1), "its indices are read"); }

/// How many taps of that output an AveragePool divides by. The overhang of ceil_mode never counts.
double divisor(const Node& node, const Window& window, int64_t axis, int64_t size, int64_t output) {
  const bool counts_pads = flag(node, "count_include_pad");
  const int64_t low = counts_pads ? -window.before[axis] : 0;
  const int64_t high = counts_pads ? size + window.after[axis] : size;
  double count = 0;
  for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
    const int64_t position = window.source(axis, output, tap);
    if (position >= low && position < high) ++count;
  }
  return std::max(count, 1.0);
}

/// What the taps of a sum are divided by to keep it in range. A power of two loses no bit, so a mean that is exact in
/// the original, and may tie with another number, stays exact.
double exact_scale(int64_t taps) { return static_cast<double>(std::bit_ceil(static_cast<uint64_t>(taps))); }

/// Turns sums over whole windows, zeros and all, that were divided by `scale` into what the node computes.
ValueRef averaged(const Node& node, ValueRef x, ValueRef sums, double scale) {
  const Window window = window_of(node, x);
  if (!flag(node, "ceil_mode") && (flag(node, "count_include_pad") || !window.is_padded())) {
    const auto taps = static_cast<double>(element_count(window.kernel));
    return taps == scale ? sums : sums / (taps / scale);
  }
  ValueRef divisors;
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    std::vector<double> line(sums.dim(2 + axis));
    for (int64_t output = 0; output < std::ssize(line); ++output)
      line[output] = divisor(node, window, axis, x.dim(2 + axis), output) / (axis == 0 ? scale : 1);
    divisors = times(along_axis(reals(x, {std::ssize(line)}, line), 2 + axis, x.rank()), divisors);
  }
  return sums / divisors;
}

ValueRefs pool_with_explicit_pads(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  only_if(node.attr<std::string>("auto_pad") != "NOTSET" || flag(node, "ceil_mode"));
  require_no_indices(node);
  const Window window = covering_window(node, x);
  const Dims counted = window_of(node, x).after;
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    require(std::max(window.before[axis], window.after[axis]) < window.kernel[axis], "needs pads below the kernel");
    require(!flag(node, "count_include_pad") || window.after[axis] <= counted[axis], "would count the overhang");
  }
  return {pool_rounding_down(node, x, window)};
}

// A window that reaches into the padding holds the nearest edge too, so copies of the edge never change its maximum.
ValueRefs max_pool_after_padding(const Node& node, Builder& b) {
  ValueRef x = b.input(0);
  require_no_indices(node);
  const Window window = covering_window(node, x);
  only_if(window.is_padded());
  if (const double least = std::min(x.range().low, 0.0); least >= -largest_half) {
    return {pool_rounding_down(node, padded(x, window, least), window.unpadded())};
  }
  require(std::ranges::max(window.dilations) == 1, "needs a lower bound on its input, or no dilation");
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    const Expr size = x.size(2 + axis);
    ValueRefs parts{x};
    if (window.before[axis] > 0) parts.insert(parts.begin(), window.before[axis], slice(x, 2 + axis, 0, 1));
    if (window.after[axis] > 0) parts.insert(parts.end(), window.after[axis], slice(x, 2 + axis, size - 1, size));
    x = concat(parts, 2 + axis);
  }
  return {pool_rounding_down(node, x, window.unpadded())};
}

ValueRefs average_pool_after_padding(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const Window window = covering_window(node, x);
  only_if(window.is_padded() || flag(node, "count_include_pad"));
  const ValueRef means = b.op("AveragePool", {padded(x, window)}, window.unpadded().written_over({}));
  return {averaged(node, x, means, static_cast<double>(element_count(window.kernel)))};
}

ValueRefs average_pool_as_conv(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const Window window = covering_window(node, x);
  const double scale = exact_scale(element_count(window.kernel));
  require(!b.options().half_floats || scale <= 0x1p14, "its weights would vanish in FP16");
  const ValueRef weights = b.full(x.type(), joined({x.dim(1), 1}, window.kernel), 1 / scale);
  return {averaged(node, x, b.op("Conv", {x, weights}, window.written_over({{"group", x.dim(1)}})), scale)};
}

template <ValueRef (AxisMap::*apply)(ValueRef, int64_t) const>
ValueRefs average_pool_axis_by_axis(const Node& node, Builder& b) {
  ValueRef x = b.input(0);
  const Window window = window_of(node, x);
  double scale = 1;
  for (int64_t axis = window.axes() - 1; axis >= 0; --axis) {
    AxisMap map(x.dim(2 + axis), b.result().dim(2 + axis));
    const double share = 1 / exact_scale(window.kernel[axis]);
    for (int64_t output = 0; output < map.outputs(); ++output) {
      for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
        const int64_t position = window.source(axis, output, tap);
        if (position >= 0 && position < map.inputs()) map.add(output, position, share);
      }
    }
    x = (map.*apply)(x, 2 + axis);
    scale /= share;
  }
  return {averaged(node, b.input(0), x, scale)};
}

ValueRefs pool_of_one_sample(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  only_if(x.dim(0) > 1);
  require_no_indices(node);
  const ValueRef sample = reshape(x, x.shape().with(0, 1).with(1, x.size(0) * x.size(1)));
  return {reshape(b.op(node.op, {sample}, node.attributes), b.result().shape())};
}

ValueRefs pool_of_image(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  only_if(x.rank() == 3);
  const Attributes attributes = window_of(node, x).with_idle_axis(0).written_over(node.attributes);
  ValueRefs results = b.op_with_outputs(node.is_used(1) ? 2 : 1, node.op, {unsqueeze(x, {2})}, attributes);
  for (ValueRef& result : results) result = squeeze(result, {2});
  return results;
}

// Pools the last axes with the first among the channels, then the first with the others merged.
ValueRefs pool_in_two_passes(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  require_no_indices(node);
  const Window window = window_of(node, x);
  const Shape shape = b.result().shape();
  const Window first = window.part(0, 1).with_idle_axis(1);
  if (x.rank() == 4) {
    only_if(window.kernel[0] > 1 && window.kernel[1] > 1);
    return {pool(node, pool(node, x, window.part(1, 2).with_idle_axis(0)), first)};
  }
  only_if(x.rank() > 4);
  const ValueRef planes = reshape(x, joined({shape[0], shape[1] * x.size(2)}, x.shape().part(3, x.rank())));
  const ValueRef lines = reshape(pool(node, planes, window.part(1, window.axes())),
                                 {shape[0], shape[1], x.size(2), shape.part(3, x.rank()).count()});
  return {reshape(pool(node, lines, first), shape)};
}

// The maximum over 9 is the maximum over 5 of maxima over 5.
ValueRefs max_pool_of_max_pool(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  require_no_indices(node);
  const Window window = covering_window(node, x);
  only_if(std::ranges::max(window.kernel) > 3 && std::ranges::max(window.dilations) == 1);
  Window inner = window;
  Window outer = window;
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t kernel = window.kernel[axis];
    const int64_t stride = window.strides[axis];
    // Tiles of an even size that do not overlap can be halved, which also shrinks the second pass.
    const bool halves = kernel % 2 == 0 && stride % 2 == 0 && window.before[axis] + window.after[axis] == 0;
    inner.kernel[axis] = halves ? 2 : kernel / 2 + 1;
    inner.strides[axis] = halves ? 2 : 1;
    outer.kernel[axis] = halves ? kernel / 2 : kernel - kernel / 2;
    outer.strides[axis] = halves ? stride / 2 : stride;
    for (const auto pads : {&Window::before, &Window::after}) {
      (outer.*pads)[axis] = std::min((window.*pads)[axis] / 2, outer.kernel[axis] - 1);
      (inner.*pads)[axis] = (window.*pads)[axis] - (outer.*pads)[axis];
      require((inner.*pads)[axis] < inner.kernel[axis], "needs pads below the kernel");
    }
  }
  return {pool_rounding_down(node, pool_rounding_down(node, x, inner), outer)};
}

/// What that tap reads for each output. In the padding, the nearest tap of the same window stands in for it.
Dims positions_under(const Window& window, int64_t axis, int64_t tap, int64_t size, int64_t outputs) {
  Dims positions;
  for (int64_t output = 0; output < outputs; ++output) {
    int64_t position = window.source(axis, output, tap);
    while (position < 0) position += window.dilations[axis];
    while (position >= size) position -= window.dilations[axis];
    require(position >= std::max<int64_t>(window.source(axis, output, 0), 0) &&
                position <= window.source(axis, output, window.kernel[axis] - 1),
            "has a window that lies wholly in the padding");
    positions.push_back(position);
  }
  return positions;
}

/// The number that MaxPool's second output gives each element of `x`.
ValueRef element_numbers(const Node& node, ValueRef x) {
  const ValueRef numbers = x.builder().iota(Type::i64, x.count());
  if (!flag(node, "storage_order")) return reshape(numbers, x.shape());
  Shape reversed = x.shape();
  Dims order = sequence(0, x.rank());
  std::reverse(reversed.begin() + 2, reversed.end());
  std::reverse(order.begin() + 2, order.end());
  return transpose(reshape(numbers, reversed), order);
}

// The last axis goes first and only a greater value wins, so that of equal values the first in the window is named.
ValueRefs max_pool_tap_by_tap(const Node& node, Builder& b) {
  ValueRef x = b.input(0);
  const Window window = window_of(node, x);
  ValueRef numbers = node.is_used(1) ? element_numbers(node, x) : ValueRef();
  for (int64_t axis = window.axes() - 1; axis >= 0; --axis) {
    b.afford_nodes(5 * window.kernel[axis]);
    ValueRef best;
    ValueRef best_numbers;
    for (int64_t tap = 0; tap < window.kernel[axis]; ++tap) {
      const Dims positions = positions_under(window, axis, tap, x.dim(2 + axis), b.result().dim(2 + axis));
      const ValueRef rival = take(x, 2 + axis, positions);
      if (numbers) {
        const ValueRef rival_numbers = take(numbers, 2 + axis, positions);
        best_numbers = best ? where(greater(rival, best), rival_numbers, best_numbers) : rival_numbers;
      }
      best = best ? maximum(best, rival) : rival;
    }
    x = best;
    numbers = best_numbers;
  }
  return {x, numbers};
}

ValueRefs lp_pool_as_average_pool(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const auto p = static_cast<double>(node.attr<int64_t>("p"));
  require(p >= 1, "needs a positive p");
  const Dims axes = sequence(2, x.rank());
  ValueRef magnitude = unary("Abs", x);
  ValueRef peak;
  if ((b.options().half_floats || x.type() == Type::f16) && p > 1 &&
      std::pow(x.range().magnitude(), p) > largest_half) {
    // The norm scales with its operand, so take the powers of values up to 1.
    peak = clip(reduce("ReduceMax", magnitude, axes, true), 0x1p-14, largest_half);
    magnitude = magnitude / peak;
  }
  const ValueRef powers = p == 1 ? magnitude : p == 2 ? magnitude * magnitude : binary("Pow", magnitude, p);
  ValueRef mean;
  Expr count;
  if (node.op == "GlobalLpPool") {
    mean = b.op("GlobalAveragePool", {powers});
    count = x.shape().part(2, x.rank()).count();
  } else {
    const Window window = covering_window(node, x);
    mean = b.op("AveragePool", {padded(powers, window)}, window.unpadded().written_over({}));
    count = element_count(window.kernel);
  }
  const auto root = [p](ValueRef value) {
    return p == 1 ? value : p == 2 ? unary("Sqrt", value) : binary("Pow", value, 1 / p);
  };
  return {times(root(mean) * root(size_like(x, count)), peak)};
}

ValueRefs global_pool_as_reduction(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  return {reduce(node.op == "GlobalMaxPool" ? "ReduceMax" : "ReduceMean", x, sequence(2, x.rank()), true)};
}

ValueRefs global_pool_as_pool(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  Dims kernel;
  for (int64_t axis = 2; axis < x.rank(); ++axis) kernel.push_back(x.dim(axis));
  require(!kernel.empty(), "needs a spatial axis");
  return {b.op(node.op.substr(std::string_view("Global").size()), {x}, {{"kernel_shape", kernel}})};
}

ValueRefs global_pool_of_image(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  only_if(x.rank() != 4);
  const ValueRef image = reshape(x, {x.size(0), x.size(1), 1, x.shape().part(2, x.rank()).count()});
  return {reshape(b.repeat(node, {image}).front(), b.result().shape())};
}

ValueRefs max_unpool_as_scatter(const Node&, Builder& b) {
  const auto [x, indices] = b.inputs<2>();
  const Shape shape = b.result().shape();
  const ValueRef zeros = b.full(x.type(), {shape.count()}, 0);
  return {reshape(b.op("ScatterElements", {zeros, flatten(indices), flatten(x)}), shape)};
}

// An average that leaves out the padding is one that counts it, over the same average of ones. That needs no sizes.
ValueRefs average_pool_over_ones(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  only_if(!x.is_static() && !flag(node, "count_include_pad") && !flag(node, "ceil_mode"));
  const auto average = [&](ValueRef values) {
    return b.op("AveragePool", {values}, node.attributes.with({{"count_include_pad", 1}}));
  };
  return {average(x) / average(b.full(x.type(), x.shape().with(0, 1).with(1, 1), 1))};
}

}  // namespace

Rules pooling_rules() {
  using enum Exactness;
  const std::vector<std::string_view> pools{"MaxPool", "AveragePool", "LpPool"};
  const std::vector<std::string_view> global{"GlobalMaxPool", "GlobalAveragePool"};
  return {
      {"pool-with-explicit-pads", pools, exact, "one with its pads written out, and no ceil_mode",
       pool_with_explicit_pads},
      {"pool-of-image", pools, rounding, "one over an image of height 1", pool_of_image},
      {"pool-of-one-sample", pools, exact, "one with the batch among the channels", pool_of_one_sample},
      {"pool-in-two-passes", pools, rounding, "two pools over fewer axes", pool_in_two_passes},
      {"max-pool-after-padding",
       {"MaxPool"},
       exact,
       "one with no padding, over a padded input",
       max_pool_after_padding},
      {"max-pool-of-max-pool", {"MaxPool"}, exact, "two with smaller kernels", max_pool_of_max_pool},
      {"max-pool-tap-by-tap", {"MaxPool"}, exact, "a Max of Slices", max_pool_tap_by_tap},
      {"average-pool-after-padding",
       {"AveragePool"},
       rounding,
       "one with no padding, over a padded input",
       average_pool_after_padding},
      {"average-pool-over-ones",
       {"AveragePool"},
       rounding,
       "one that counts its padding, divided by the same of ones",
       average_pool_over_ones},
      {"average-pool-as-conv", {"AveragePool"}, rounding, "a depthwise Conv", average_pool_as_conv},
      {"average-pool-tap-by-tap",
       {"AveragePool"},
       rounding,
       "a weighted sum of Slices",
       average_pool_axis_by_axis<&AxisMap::by_gathers>},
      {"average-pool-as-matmuls",
       {"AveragePool"},
       rounding,
       "a MatMul for each axis",
       average_pool_axis_by_axis<&AxisMap::by_matmul>},
      {"lp-pool-as-average-pool",
       {"LpPool", "GlobalLpPool"},
       rounding,
       "an average of powers",
       lp_pool_as_average_pool},
      {"global-pool-as-reduction", global, rounding, "a reduction", global_pool_as_reduction},
      {"global-pool-as-pool", global, rounding, "a pool whose kernel is the whole image", global_pool_as_pool},
      {"global-pool-of-image", global, rounding, "one over an image of height 1", global_pool_of_image},
      {"max-unpool-as-scatter", {"MaxUnpool"}, exact, "a ScatterElements into zeros", max_unpool_as_scatter},
  };
}

}  // namespace onnxfit
