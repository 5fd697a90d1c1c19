#pragma once

#include <optional>
#include <string>

#include "reference/reference.hpp"

namespace onnxfit {

/// Floats agree within 1e-3 of their own size plus 2e-4 of the tensor's largest value, times `slack`. NaN equals NaN.
/// Anything else must be equal. The types may differ, and so may axes of size 1.
struct Comparison {
  /// Empty if they agree. Completes "the tensor ...": "has shape [2,3], not [3,2]".
  std::string difference;
  /// How many elements are out of tolerance; all, if the shapes differ.
  int64_t wrong = 0;
  /// The largest gap between two elements; for floats, as a share of the largest expected value.
  double largest_error = 0;

  bool agrees() const { return difference.empty(); }
};

Comparison compare(const Tensor& expected, const Tensor& actual, double slack = 1);

/// The comparison of the first tensor that differs or, if none does, the largest error of a float.
struct NamedComparison : Comparison {
  std::string name;
};
NamedComparison compare(const NamedTensors& expected, const NamedTensors& actual, double slack = 1);

/// What a device that computes in FP16 is allowed.
inline constexpr double half_slack = 50;

bool is_finite(const Tensor& tensor);
bool is_finite(const NamedTensors& tensors);
bool has_nan(const Tensor& tensor);

}  // namespace onnxfit
