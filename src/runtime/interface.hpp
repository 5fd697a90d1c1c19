// Between the interface of an original model and that of its fitted form, in which an input or output may have another
// element type or other axes of size 1, an input may be a constant, and an output X may be padded.
#pragma once

#include <expected>
#include <optional>
#include <string>
#include <vector>

#include "runtime/session.hpp"

namespace onnxfit {

/// The output that --max-rows adds. Nonzero if rows were dropped.
inline constexpr std::string_view overflow_flag = "rows_overflowed";
/// The output that holds the true sizes of a padded one.
inline std::string sizes_output_of(const std::string& padded) { return padded + "_shape"; }

/// The bounds of an input that takes no infinity and no NaN.
inline constexpr Range finite_floats{std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max()};

/// What a caller feeds and gets, however the models behind it were changed.
struct Interface {
  /// An input's `bounds` are the values that the user has promised.
  std::vector<Port> inputs, outputs;
  /// Inputs that have become constants. A value is missing where the record does not have it.
  std::map<std::string, std::optional<Tensor>> frozen;
  /// Outputs that the models fill up with zeros.
  std::vector<std::string> padded;
};

/// `dims` with axes of size 1 added or dropped so as to fit `pattern`, whose open axes take any size:
/// [5,3] fits [1,n,3] as [1,5,3].
std::optional<Dims> aligned(const Dims& dims, const Shape& pattern);

/// `tensor` in the type and rank that `port` declares, as far as it fits.
Tensor conformed(const Tensor& tensor, const Fact& port);

/// The arrays that a caller gave, conformed to the interface and without the frozen ones. Some may be missing. Fails
/// if one would go unused or lose its values; the error completes "the model ...".
std::expected<NamedTensors, std::string> admit(const NamedTensors& given, const Interface& interface);

/// Those of `known` that `ports` name, each conformed. Fails as admit() does, and if one is missing.
std::expected<NamedTensors, std::string> feed_for(const NamedTensors& known, const std::vector<Port>& ports);

/// The interface's outputs among `results`, each cropped if it is padded. Fails if padding is not zero.
std::expected<NamedTensors, std::string> outputs_among(const NamedTensors& results, const Interface& interface);

/// Whether these results say that --max-rows cut them short.
bool has_overflowed(const NamedTensors& results, const Interface& interface);

}  // namespace onnxfit
