// Arithmetic that stays exact beside infinities and NaN. Where value ranges rule those out, each function makes only
// the plain form.
#pragma once

#include <functional>
#include <optional>

#include "rewrite/idioms.hpp"

namespace onnxfit {

bool is_finite(ValueRef x);
bool may_be_nan(ValueRef x);

/// A Relu that gives 0 for NaN. ThresholdedRelu is the one arithmetic operator that ONNX defines to drop a NaN.
ValueRef positive_part(ValueRef x);
/// `x` with 0 in place of NaN.
ValueRef without_nan(ValueRef x);
/// `x` with 0 in place of NaN and the infinities.
ValueRef finite_or_zero(ValueRef x);
/// 1 where no operand is NaN, else 0. Empty if none can be.
ValueRef are_numbers(const ValueRefs& operands);

/// `value` where `chosen` is 1, and 0 where it is 0, whatever `value` holds there.
ValueRef masked(ValueRef chosen, ValueRef value);

/// `sum(x)`, for a weighted sum with weights of 0, such as a MatMul with a one-hot matrix. An infinity or NaN reaches
/// only the results that give it a weight. That takes the sum two more times.
ValueRef without_spreading(ValueRef x, const std::function<ValueRef(ValueRef)>& sum);

/// Numbers in the same order as some others, with room for one that loses against them all.
struct Keys {
  ValueRef keys;
  double loser;
  /// What keys that were picked have to be multiplied by, and cast to, to be the numbers again.
  double factor;
  Type type;

  ValueRef values_of(ValueRef picked) const { return cast(picked * factor, type); }
};
/// None for integers that may fill their type.
std::optional<Keys> keys_with_room(ValueRef x, bool largest_wins = true);

}  // namespace onnxfit
