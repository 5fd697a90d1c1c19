// Between the interface of an original model and that of its fitted form, in which an input or output may have another
// element type or other axes of size 1, and an output X may be padded, with its true sizes in X_shape.
#pragma once

#include <expected>
#include <optional>
#include <string>
#include <vector>

#include "reference/reference.hpp"

namespace onnxfit {

/// The output that --max-rows adds. Nonzero if rows were dropped.
inline constexpr std::string_view overflow_flag = "rows_overflowed";

/// `dims` with axes of size 1 added or dropped so as to fit `pattern`, whose open axes take any size:
/// [5,3] fits [1,n,3] as [1,5,3].
std::optional<Dims> aligned(const Dims& dims, const Shape& pattern);

/// `tensor` in the type and rank that `port` declares, as far as it fits.
Tensor conformed(const Tensor& tensor, const Fact& port);

/// Those of `given` that `ports` name, each conformed. The error completes "the model ...".
std::expected<NamedTensors, std::string> adapt_inputs(const NamedTensors& given, const std::vector<Port>& ports);

/// The outputs of a fitted model without their padding, and without the X_shape that describes it. `original` names
/// the outputs that are wanted as they are, should one be called X_shape. Fails if padding is not zero.
std::expected<NamedTensors, std::string> without_padding(NamedTensors outputs, const std::vector<Port>& original);

/// without_padding(), then each output conformed to the original's.
std::expected<NamedTensors, std::string> restore_outputs(NamedTensors outputs, const std::vector<Port>& original);

/// Whether these outputs of a fitted model say that --max-rows cut them short.
bool overflowed(const NamedTensors& outputs);

}  // namespace onnxfit
