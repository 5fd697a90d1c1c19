// What the rules for network layers share.
#pragma once

#include <string>
#include <vector>

#include "rewrite/idioms.hpp"

namespace onnxfit {

/// A constant with the element type of `like`.
ValueRef reals(ValueRef like, Dims dims, const std::vector<double>& values);
/// A size as a scalar with the element type of `like`, read at run time if it is open.
ValueRef size_like(ValueRef like, const Expr& size);

/// `x * factor` and `x + bias`, or `x` itself where they are left out or change nothing.
ValueRef times(ValueRef x, ValueRef factor);
ValueRef plus(ValueRef x, ValueRef bias);
/// A vector along axis 1 of `like`. One that is left out stays so.
ValueRef per_channel(ValueRef vector, ValueRef like);

/// Equal parts of an axis.
ValueRefs chunks(ValueRef x, int64_t axis, int64_t count);
/// [batch, length, heads * depth] -> [batch, heads, length, depth], and back.
ValueRef split_heads(ValueRef x, int64_t heads);
ValueRef merge_heads(ValueRef x);

inline bool flag(const Node& node, std::string_view name) { return node.attr<int64_t>(name, 0) != 0; }
inline void require_floats(ValueRef x) { require(is_float(x.type()), "needs floats"); }

/// Whether `x * x` may overflow on the device.
bool square_may_overflow(ValueRef x);

/// sqrt(mean(x * x) + epsilon), with the mean over `axes`, which are kept. No step overflows on an FP16 device.
ValueRef root_mean_square(ValueRef x, const Dims& axes, double epsilon);
/// The number of elements along those axes.
Expr count_along(ValueRef x, const Dims& axes);

}  // namespace onnxfit
