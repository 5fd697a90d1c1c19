#pragma once

#include "passes/resize/sites.hpp"

namespace onnxfit::resizing {

struct Stretched {
  ValueRef ref;
  /// Some of it follows no formula, and was interpolated.
  bool is_approximate = false;
};

/// What the code that made `constant` would have made for other sizes: the same entries repeated, a longer count, a
/// finer grid, a larger triangle. `axes` has one entry for each of its axes. Declines if it follows no such formula.
Stretched stretch(ValueRef constant, const std::vector<Makeup>& axes, const Binding& bind, bool allow_approximate);

}  // namespace onnxfit::resizing
