// Arithmetic that stands in for comparing and selecting, and the conditions under which it may.
#pragma once

#include <span>

#include "rewrite/idioms.hpp"

namespace onnxfit {

/// The largest finite value of a float type on the device.
double largest_finite(const Builder& b, Type type);
bool holds_exactly(const Builder& b, Type type, const Range& range);
/// The type to count from 0 to `limit` in: float, which every target computes in, while that is exact; else int32.
Type counting_type(const Builder& b, int64_t limit);
/// Whether a constant is one number, however many times.
bool is_uniform(ValueRef x);
/// Whether `x` is a constant of one element that adds no axis to `other`.
bool is_scalar_beside(ValueRef x, ValueRef other);

ValueRef as_flag(ValueRef zero_or_one);
/// A bool as 0 or 1.
ValueRef as_number(ValueRef flag, Type type = Type::f32);
/// No element of the float `x` lies between 0 and this.
double least_positive(ValueRef x);
/// 1 where the float `x` is above 0, else 0, from Mul and Clip alone. No element is between 0 and `least`.
ValueRef step(ValueRef x, double least = 0);
/// Integers as floats, held within whole bounds that a float holds exactly. Casting keeps order, so what it rounds or
/// overflows lies outside the bounds and is cut off.
ValueRef clamped_as_float(ValueRef integers, double low, double high);

/// c[0] + c[1] x + c[2] x^2 + ...
ValueRef polynomial(ValueRef x, std::span<const double> coefficients);
/// Rounds towards zero.
ValueRef truncate(ValueRef x);
/// Turns the order of the values around; twice is the identity. For integers it is -1 - x, which cannot overflow.
ValueRef mirrored(ValueRef x);

/// Valid indices into an axis, counted from the front, in counting_type().
ValueRef positions_in(ValueRef indices, int64_t size);
/// Bools that are true where `positions`, whose `axis` has size 1, names the place along that axis.
ValueRef matches_along(ValueRef positions, int64_t axis, int64_t size);
/// Declines if a rewrite's working tensor of this many elements would be beyond a device's memory.
void afford_elements(int64_t elements);

/// `x` as [outer, size, inner] around one axis.
ValueRef around_axis(ValueRef x, int64_t axis);
/// What `x` is an Expand or Tile of, at the same rank, or else `x`.
ValueRef before_broadcast(ValueRef x);

}  // namespace onnxfit
