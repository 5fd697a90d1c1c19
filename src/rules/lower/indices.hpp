// Index arithmetic that gathers and scatters share.
#pragma once

#include "rewrite/idioms.hpp"

namespace onnxfit {

/// Constant indices into an axis, counted from the front. Declines if one is out of range.
Dims constant_positions(ValueRef indices, int64_t size);

enum class Runs : uint8_t { contiguous, strided };
/// Gather, as one Slice for each run of positions: {4,5,6,0} is x[4:7] and x[0:1].
ValueRef take_by_slices(ValueRef x, int64_t axis, const Dims& positions, Runs kind);

/// The operator behind a scatter's `reduction`: "Add" for "add". Empty for none.
std::string_view combining_op(const Node& scatter);

/// An integer tensor times a size, which may be known only at run time.
ValueRef times(ValueRef x, const Expr& factor);

/// The tuples along the last axis of `indices`, as a vector of row-major positions within `sizes`.
ValueRef linear_positions(ValueRef indices, const Shape& sizes);

/// The indices of a GatherElements or ScatterElements, with size 1 on other axes along which they are known to repeat.
ValueRef narrowed_indices(ValueRef indices, int64_t axis);

/// Such indices, as positions in `x` viewed as [rows, row_length]. Trailing axes along which they repeat form the row.
struct ElementRows {
  ValueRef positions;
  Expr rows, row_length;
};
/// `x` has the sizes of the full indices on every axis but `axis`.
ElementRows element_rows(ValueRef x, ValueRef indices, int64_t axis);

}  // namespace onnxfit
