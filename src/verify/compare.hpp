#pragma once

#include <string>
#include <vector>

#include "runtime/session.hpp"

namespace onnxfit {

/// How far two tensors are apart. Whether rounding explains it is for the Oracle to say.
struct Comparison {
  /// An element that is off by more than a thousandth of its own size.
  struct Gap {
    int64_t index;
    double size;
    /// No build-up of rounding errors is this large: only a threshold, a tie or an overflow could explain it. Any
    /// difference in an integer is a jump, and so is one between a number, an infinity and NaN.
    bool is_jump;
  };
  /// In the order of the elements.
  std::vector<Gap> gaps;
  /// Set if the elements cannot be paired. Completes "the tensor ...": "has shape [2,3], not [3,2]".
  std::string other_form;
  /// The largest difference; for floats, as a share of the largest expected value that is no mask's fill.
  double largest_error = 0;

  bool agrees() const { return gaps.empty() && other_form.empty(); }
  bool jumps() const;
};

/// The types may differ, and so may axes of size 1. `slack` multiplies the bounds.
Comparison compare(const Tensor& expected, const Tensor& actual, double slack = 1);

/// Completes "the tensor ...": "differs in 2 of 8 values: at [0,3] it is 1.5, not 2".
std::string describe(const Comparison& comparison, const Tensor& expected, const Tensor& actual);

/// The slack of a device that computes in FP16, and of a runtime that has other kernels throughout.
inline constexpr double half_slack = 50, runtime_slack = 10;

/// The share of all elements that are NaN.
double share_of_nan(const NamedTensors& tensors);

}  // namespace onnxfit
