// Materializations are nodes that change how numbers are held and not what they are: lossless Casts, and anything that
// only reshapes. Rules put them around their results, and a chain of them collapses to at most one Cast and one
// Reshape:
//
//   a:int32 -> Cast int64 -> Reshape [6] | Reshape [1,6] -> Cast int32 -> Mul     is     a -> Reshape [1,6] -> Mul
#pragma once

#include "rewrite/builder.hpp"

namespace onnxfit {

bool materializes(const Node& node);

/// The value at the head of the chain of materializations that ends in `value`.
Value* behind_materializations(Value* value);

/// The numbers of `x` in this type and shape. The caller answers for the type holding them.
ValueRef materialize(ValueRef x, Type type, const Shape& shape);

/// Every element of `x` keeps its value in `type`, where that holds the whole numbers in `exact`.
bool fits_in(const Fact& x, Type type, const Range& exact);

/// A Reshape's second operand, using 0 ("as the input") and one -1 for sizes that are no numbers, if that is enough
/// at every size.
std::optional<Dims> constant_reshape_operand(const Fact& from, const Shape& to);

/// The axes of size 1 that `to` has and `from` lacks, if there are some and nothing else differs.
std::optional<Dims> added_unit_axes(const Shape& from, const Shape& to);

/// An Identity that is there only to carry a fact, and that clean-up removes.
bool only_holds_a_promise(const Node& node);

}  // namespace onnxfit
