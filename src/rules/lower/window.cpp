#include "rules/lower/window.hpp"

#include <algorithm>

#include "support/integers.hpp"

namespace onnxfit {
namespace {

constexpr std::array lists{&Window::kernel, &Window::strides, &Window::dilations, &Window::before, &Window::after};

void share_out(Window& window, int64_t axis, int64_t total, bool more_after) {
  window.before[axis] = more_after ? total / 2 : total - total / 2;
  window.after[axis] = total - window.before[axis];
}

void pad_to_same_size(Window& window, ValueRef x, bool more_after) {
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t last_step = stride == 1 ? 1 : (x.dim(2 + axis) - 1) % stride + 1;
    const int64_t total = window.span(axis) - last_step;
    require(total >= -1, "runtimes disagree on auto_pad with a stride longer than the kernel");
    share_out(window, axis, std::max<int64_t>(total, 0), more_after);
  }
}

void crop_transposed(Window& window, const Node& node, ValueRef x) {
  const auto& mode = node.attr<std::string>("auto_pad");
  const Dims& extra = node.attr<Dims>("output_padding");
  for (int64_t axis = 0; axis < window.axes(); ++axis) {
    if (!node.attributes.has("output_shape") && !mode.starts_with("SAME")) {
      window.after[axis] -= extra.at(axis);
      continue;
    }
    const Expr full = (x.size(2 + axis) - 1) * window.strides[axis] + window.span(axis);
    const Expr surplus = full - x.builder().result().size(2 + axis);
    require(surplus.is_number(), "needs static shapes");
    share_out(window, axis, std::max<int64_t>(surplus.number() + extra.at(axis), 0), mode == "SAME_UPPER");
    window.after[axis] = surplus.number() - window.before[axis];
  }
}

}  // namespace

bool Window::is_padded() const {
  const auto is_zero = [](int64_t pad) { return pad == 0; };
  return !std::ranges::all_of(before, is_zero) || !std::ranges::all_of(after, is_zero);
}

Window Window::unpadded() const { return {kernel, strides, dilations, Dims(axes()), Dims(axes())}; }

Window Window::part(int64_t begin, int64_t end) const {
  Window result;
  for (const auto list : lists) result.*list = Dims((this->*list).begin() + begin, (this->*list).begin() + end);
  return result;
}

Window Window::with_idle_axis(int64_t axis) const {
  Window result = *this;
  for (const auto list : lists) {
    const bool is_pad = list == &Window::before || list == &Window::after;
    (result.*list).insert((result.*list).begin() + axis, is_pad ? 0 : 1);
  }
  return result;
}

Attributes Window::written_over(Attributes attributes) const {
  Dims pads = before;
  pads.insert(pads.end(), after.begin(), after.end());
  for (const char* name : {"auto_pad", "output_shape", "output_padding"}) attributes.erase(name);
  return attributes.with({{"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}});
}

Window window_of(const Node& node, ValueRef x) {
  require(node.op == "Col2Im" || node.attributes.has("kernel_shape"), "needs a static kernel");
  const Dims kernel = node.op == "Col2Im" ? x.builder().input(2).ints() : node.attr<Dims>("kernel_shape");
  const int64_t axes = std::ssize(kernel);
  const auto mode = node.attr<std::string>("auto_pad", "NOTSET");
  const Dims pads = mode == "NOTSET" ? node.attr<Dims>("pads", Dims(2 * axes)) : Dims(2 * axes);
  Window window{kernel, node.attr<Dims>("strides", Dims(axes, 1)), node.attr<Dims>("dilations", Dims(axes, 1))};
  require(std::ssize(pads) == 2 * axes && std::ssize(window.strides) == axes && std::ssize(window.dilations) == axes,
          "its attributes disagree on the number of axes");
  window.before.assign(pads.begin(), pads.begin() + axes);
  window.after.assign(pads.begin() + axes, pads.end());
  if (node.op == "ConvTranspose") {
    crop_transposed(window, node, x);
  } else if (mode.starts_with("SAME")) {
    pad_to_same_size(window, x, mode == "SAME_UPPER");
  }
  return window;
}

ValueRef padded(ValueRef x, const Window& window, double value) {
  if (!window.is_padded()) return x;
  Dims pads(2 * x.rank());
  std::ranges::copy(window.before, pads.begin() + x.rank() - window.axes());
  std::ranges::copy(window.after, pads.end() - window.axes());
  Builder& b = x.builder();
  return b.op("Pad", {x, b.ints(pads), value == 0 ? ValueRef() : b.scalar(x.type(), value)});
}

ValueRef spread_out(ValueRef x, int64_t axis, int64_t step) {
  if (step == 1 || x.size(axis) == 1) return x;
  axis = x.axis(axis);
  const ValueRef rows =
      reshape(x, {x.shape().part(0, axis + 1).count(), 1, x.shape().part(axis + 1, x.rank()).count()});
  const ValueRef spaced = reshape(pad_axis(rows, 1, 0, step - 1), x.shape().with(axis, x.size(axis) * step));
  return slice(spaced, axis, 0, (x.size(axis) - 1) * step + 1);
}

}  // namespace onnxfit
