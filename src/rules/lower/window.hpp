// The geometry that convolutions and pools share.
#pragma once

#include "rewrite/idioms.hpp"

namespace onnxfit {

/// A sliding window, with auto_pad worked out. Its axes are the spatial ones, from 0.
struct Window {
  Dims kernel, strides, dilations, before, after;

  int64_t axes() const { return std::ssize(kernel); }
  /// From the first tap to the last.
  int64_t span(int64_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// The input position under that tap of that output. It may lie in the padding.
  int64_t source(int64_t axis, int64_t output, int64_t tap) const {
    return output * strides[axis] + tap * dilations[axis] - before[axis];
  }
  bool is_padded() const;
  Window unpadded() const;
  /// Axes `begin` to `end - 1`.
  Window part(int64_t begin, int64_t end) const;
  /// With one more axis, along which it does nothing.
  Window with_idle_axis(int64_t axis) const;
  /// `attributes`, changed to describe this window.
  Attributes written_over(Attributes attributes) const;
};

/// Of a convolution, a pool or Col2Im on `x`. For ConvTranspose, a negative `after` means that the output is extended.
Window window_of(const Node& node, ValueRef x);

/// `x` with the window's padding around it.
ValueRef padded(ValueRef x, const Window& window, double value = 0);

/// Puts `step - 1` zeros between the elements of an axis: [a,b] -> [a,0,b].
ValueRef spread_out(ValueRef x, int64_t axis, int64_t step);

}  // namespace onnxfit
