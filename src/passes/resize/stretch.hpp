#pragma once

#include "passes/resize/site.hpp"

namespace onnxfit::resizing {

struct StretchOptions {
  bool allow_approximate = false;
  /// Where two formulas fit, take the less usual one.
  bool takes_second = false;
  /// The traced sizes of the moving axes so far.
  Dims traced_sizes;
};

struct Stretched {
  ValueRef ref;
  /// Some of it follows no formula, and was interpolated.
  bool is_approximate = false;
  /// It may fit its formula by chance, as the weights 1, 2, 3, 4 do.
  bool is_doubtful = false;
  /// Empty unless two formulas fit. Then it says which was taken: "continued at its end".
  std::string_view formula;
};

/// What the code that made `constant` would have made for other sizes: the same entries repeated, a longer count, a
/// finer grid, a larger triangle. `axes` has one entry for each of its axes. Declines if it follows no such formula.
Stretched stretch(ValueRef constant, const std::vector<Composition>& axes, const Binding& bind,
                  const StretchOptions& options);

}  // namespace onnxfit::resizing
