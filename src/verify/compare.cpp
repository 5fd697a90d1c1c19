#include "verify/compare.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace onnxfit {
namespace {

constexpr double share_of_element = 1e-3, share_of_largest = 2e-4, least_tolerance = 1e-6;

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

template <class T>
std::string describe(const Tensor& expected, int64_t wrong, int64_t first, const T& want, const T& got) {
  if (expected.count() == 1) return fmt::format("is {}, not {}", got, want);
  return fmt::format("differs in {} of {} values: at {} it is {}, not {}", wrong, expected.count(),
                     place_of(first, expected.dims()), got, want);
}

template <class T>
Comparison compare_exactly(const Tensor& expected, const std::vector<T>& want, const std::vector<T>& got) {
  Comparison result;
  const int64_t first = std::ranges::mismatch(want, got).in1 - want.begin();
  for (size_t i = first; i < want.size(); ++i) {
    if (want[i] == got[i]) continue;
    ++result.wrong;
    if constexpr (std::is_arithmetic_v<T>) {
      const double gap = std::abs(static_cast<double>(want[i]) - static_cast<double>(got[i]));
      result.largest_error = std::max(result.largest_error, gap);
    }
  }
  if (result.wrong != 0) result.difference = describe(expected, result.wrong, first, want[first], got[first]);
  return result;
}

Comparison compare_floats(const Tensor& expected, const Tensor& actual, double slack) {
  const std::vector<double> wanted = expected.doubles(), found = actual.doubles();
  const double *want = wanted.data(), *got = found.data();
  const int64_t count = std::ssize(wanted);
  double largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const double size = std::fabs(want[i]); size > largest && size != infinity) largest = size;
  }
  const double shared = share_of_largest * largest + least_tolerance;
  Comparison result;
  int64_t first = 0;
  for (int64_t i = count - 1; i >= 0; --i) {
    if (want[i] == got[i] || (std::isnan(want[i]) && std::isnan(got[i]))) continue;
    const double gap = std::isfinite(want[i]) && std::isfinite(got[i]) ? std::fabs(want[i] - got[i]) : infinity;
    if (gap > result.largest_error) result.largest_error = gap;
    if (gap != infinity && gap <= slack * (share_of_element * std::fabs(want[i]) + shared)) continue;
    ++result.wrong;
    first = i;
  }
  result.largest_error /= std::max(largest, least_tolerance);
  if (result.wrong != 0) {
    result.difference =
        describe(expected, result.wrong, first, fmt::format("{:.7g}", want[first]), fmt::format("{:.7g}", got[first]));
  }
  return result;
}

bool holds_floats(const Tensor& tensor) { return is_float(tensor.type()) && is_numeric(tensor.type()); }

}  // namespace

Comparison compare(const Tensor& expected, const Tensor& actual, double slack) {
  const auto wholly = [&](std::string how) { return Comparison{std::move(how), expected.count(), infinity}; };
  if (without_units(expected.dims()) != without_units(actual.dims())) {
    return wholly(
        fmt::format("has shape [{}], not [{}]", fmt::join(actual.dims(), ","), fmt::join(expected.dims(), ",")));
  }
  if (expected.type() == actual.type() && as_text(expected.bytes()) == as_text(actual.bytes())) {
    return {};
  }
  if (!is_numeric(expected.type()) || !is_numeric(actual.type())) {
    if (expected.type() != actual.type()) return wholly(fmt::format("is {}, not {}", actual.type(), expected.type()));
    if (expected.type() == Type::string) return compare_exactly(expected, expected.strings(), actual.strings());
    return wholly("has other bits");
  }
  if (is_float(expected.type())) return compare_floats(expected, actual, slack);
  if (is_float(actual.type())) return compare_exactly(expected, expected.doubles(), actual.doubles());
  return compare_exactly(expected, expected.ints(), actual.ints());
}

NamedComparison compare(const NamedTensors& expected, const NamedTensors& actual, double slack) {
  NamedComparison overall;
  for (const auto& [name, want] : expected) {
    const auto got = actual.find(name);
    if (got == actual.end()) return {{"is missing", want.count(), infinity}, name};
    const Comparison result = compare(want, got->second, slack);
    if (!result.agrees()) return {result, name};
    overall.largest_error = std::max(overall.largest_error, result.largest_error);
  }
  return overall;
}

bool is_finite(const Tensor& tensor) {
  return !holds_floats(tensor) || std::ranges::all_of(tensor.doubles(), [](double x) { return std::isfinite(x); });
}

bool is_finite(const NamedTensors& tensors) {
  return std::ranges::all_of(tensors, [](const auto& entry) { return is_finite(entry.second); });
}

bool has_nan(const Tensor& tensor) {
  return holds_floats(tensor) && std::ranges::any_of(tensor.doubles(), [](double x) { return std::isnan(x); });
}

}  // namespace onnxfit
