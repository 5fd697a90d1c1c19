#include "verify/compare.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace onnxfit {
namespace {

constexpr double share_of_element = 1e-3;
/// A gap is a jump if it passes this share of the tensor's largest value, and this size.
constexpr double share_of_largest = 2e-4, least_jump = 1e-6;
/// From here on a float has no fraction, and is more likely a mask's fill than data.
constexpr double fill_magnitude = 0x1p24;
/// Kernels may flush what is smaller to zero.
constexpr double least_normal = std::numeric_limits<float>::min();

Dims without_units(Dims dims) {
  std::erase(dims, 1);
  return dims;
}

/// "[1,0,2]"
std::string place_of(int64_t index, const Dims& dims) {
  Dims place = strides_of(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) place[axis] = index / place[axis] % dims[axis];
  return fmt::format("[{}]", fmt::join(place, ","));
}

std::string element_text(const Tensor& tensor, int64_t index) {
  if (tensor.type() == Type::string) return fmt::format("\"{}\"", tensor.strings()[index]);
  return is_float(tensor.type()) ? fmt::format("{:.7g}", tensor.double_at(index))
                                 : fmt::to_string(tensor.int_at(index));
}

template <class T>
Comparison compare_exactly(const std::vector<T>& want, const std::vector<T>& got) {
  Comparison result;
  for (int64_t i = 0; i < std::ssize(want); ++i) {
    if (want[i] == got[i]) continue;
    double gap = 1;
    if constexpr (std::is_arithmetic_v<T>) gap = std::abs(static_cast<double>(want[i]) - static_cast<double>(got[i]));
    result.gaps.push_back({i, gap, true});
    result.largest_error = std::max(result.largest_error, gap);
  }
  return result;
}

Comparison compare_floats(const std::vector<double>& want, const std::vector<double>& got, double slack) {
  double largest = 0;
  for (const double value : want) {
    if (std::abs(value) < fill_magnitude) largest = std::max(largest, std::abs(value));
  }
  const double jump = slack * (share_of_largest * largest + least_jump);
  Comparison result;
  for (int64_t i = 0; i < std::ssize(want); ++i) {
    if (want[i] == got[i] || (std::isnan(want[i]) && std::isnan(got[i]))) continue;
    const bool is_finite = std::isfinite(want[i]) && std::isfinite(got[i]);
    const double gap = is_finite ? std::abs(want[i] - got[i]) : infinity, size = is_finite ? std::abs(want[i]) : 0;
    const double allowed = slack * share_of_element * size + least_normal;
    result.largest_error = std::max(result.largest_error, gap / std::max({largest, size, least_jump}));
    if (gap > allowed) result.gaps.push_back({i, gap, gap > allowed + jump});
  }
  return result;
}

}  // namespace

bool Comparison::jumps() const { return !other_form.empty() || std::ranges::any_of(gaps, &Gap::is_jump); }

Comparison compare(const Tensor& expected, const Tensor& actual, double slack) {
  const auto unlike = [](std::string how) {
    return Comparison{.other_form = std::move(how), .largest_error = infinity};
  };
  if (without_units(expected.dims()) != without_units(actual.dims())) {
    return unlike(
        fmt::format("has shape [{}], not [{}]", fmt::join(actual.dims(), ","), fmt::join(expected.dims(), ",")));
  }
  if (expected.type() == actual.type() && as_text(expected.bytes()) == as_text(actual.bytes())) return {};
  if (!is_numeric(expected.type()) || !is_numeric(actual.type())) {
    if (expected.type() != actual.type()) return unlike(fmt::format("is {}, not {}", actual.type(), expected.type()));
    if (expected.type() == Type::string) return compare_exactly(expected.strings(), actual.strings());
    return unlike("has other bits");
  }
  if (is_float(expected.type())) return compare_floats(expected.doubles(), actual.doubles(), slack);
  if (is_float(actual.type())) return compare_exactly(expected.doubles(), actual.doubles());
  return compare_exactly(expected.ints(), actual.ints());
}

std::string describe(const Comparison& comparison, const Tensor& expected, const Tensor& actual) {
  if (!comparison.other_form.empty()) return comparison.other_form;
  const int64_t first = comparison.gaps.front().index;
  std::string values = fmt::format("is {}, not {}", element_text(actual, first), element_text(expected, first));
  if (expected.count() == 1) return values;
  return fmt::format("differs in {} of {} values: at {} it {}", comparison.gaps.size(), expected.count(),
                     place_of(first, expected.dims()), values);
}

double share_of_nan(const NamedTensors& tensors) {
  int64_t nans = 0, all = 0;
  for (const auto& [name, tensor] : tensors) {
    all += tensor.count();
    if (!is_float(tensor.type()) || !is_numeric(tensor.type())) continue;
    nans += std::ranges::count_if(tensor.doubles(), [](double x) { return std::isnan(x); });
  }
  return static_cast<double>(nans) / static_cast<double>(std::max<int64_t>(all, 1));
}

}  // namespace onnxfit
