// The vocabulary of rules. Each function makes no node where its operand is already what is asked for.
#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// A value, or a number that takes the type of the value beside it.
struct Operand {
  Operand(ValueRef value) : ref(value) {}
  Operand(double value) : number(value) {}
  ValueRef ref;
  double number = 0;
};

// Arithmetic, with ONNX's broadcasting. Integer division truncates.
ValueRef operator+(Operand a, Operand b);
ValueRef operator-(Operand a, Operand b);
ValueRef operator*(Operand a, Operand b);
ValueRef operator/(Operand a, Operand b);
ValueRef operator-(ValueRef x);
/// Any operator of one operand: unary("Exp", x).
ValueRef unary(std::string_view op, ValueRef x);
ValueRef binary(std::string_view op, Operand a, Operand b);
ValueRef minimum(Operand a, Operand b);
ValueRef maximum(Operand a, Operand b);
ValueRef clip(ValueRef x, double low, double high);
ValueRef matmul(ValueRef a, ValueRef b);
/// reduce("ReduceSum", x, {1}). No axes means no reduction.
ValueRef reduce(std::string_view op, ValueRef x, const Dims& axes, bool keep_axes = false);

// Logic.
ValueRef less(Operand a, Operand b);
ValueRef greater(Operand a, Operand b);
ValueRef equal(Operand a, Operand b);
ValueRef operator&(ValueRef a, ValueRef b);
ValueRef operator|(ValueRef a, ValueRef b);
ValueRef operator~(ValueRef x);
/// At least one of `yes` and `no` is a value.
ValueRef where(ValueRef condition, Operand yes, Operand no);

// Types and ranges.
/// ONNX's Cast: it may round or truncate.
ValueRef cast(ValueRef x, Type type);
/// The same numbers in another type, as a materialization that cancels against its neighbours. Declines unless the
/// range of `x` shows that the type holds them exactly on the device. A bool is carried as 0 or 1.
ValueRef carry(ValueRef x, Type type);
/// Records what the rule knows of a value that it has made, where inference cannot see it.
ValueRef promise(ValueRef x, const Range& range);
/// Indices into an axis of `size`, known from here on to be in -size .. size - 1, as the original fails on any other.
ValueRef valid_indices(ValueRef indices, const Expr& size);
/// The same, in 0 .. size - 1.
ValueRef wrap_negative(ValueRef indices, const Expr& size);

// Layout. Sizes may be symbolic, and axes negative.
/// `shape` holds true sizes: no -1, and 0 means empty.
ValueRef reshape(ValueRef x, const Shape& shape);
ValueRef flatten(ValueRef x);
ValueRef unsqueeze(ValueRef x, const Dims& axes);
ValueRef squeeze(ValueRef x, const Dims& axes);
/// Adds leading axes of size 1.
ValueRef with_rank(ValueRef x, int64_t rank);
/// A vector, laid along one axis of a tensor of that rank: [n] -> [1,n,1,1].
ValueRef along_axis(ValueRef vector, int64_t axis, int64_t rank);
ValueRef transpose(ValueRef x, const Dims& permutation);
ValueRef move_axis(ValueRef x, int64_t from, int64_t to);
ValueRef swap_last_axes(ValueRef x);
/// Broadcasts to exactly this shape.
ValueRef expand(ValueRef x, const Shape& shape);
/// Elements begin, begin + step, ... before `end`, with 0 <= begin <= end and a positive step.
ValueRef slice(ValueRef x, int64_t axis, const Expr& begin, const Expr& end, int64_t step = 1);
/// One position, with the axis taken away.
ValueRef pick(ValueRef x, int64_t axis, int64_t position);
ValueRef reverse(ValueRef x, int64_t axis);
/// Leaves out empty values and parts of length 0.
ValueRef concat(const ValueRefs& parts, int64_t axis);
ValueRef stack(const ValueRefs& parts, int64_t axis);
/// Concat with blocks of `value`.
ValueRef pad_axis(ValueRef x, int64_t axis, int64_t before, int64_t after, double value = 0);
ValueRef gather(ValueRef x, ValueRef indices, int64_t axis = 0);
ValueRef gather(ValueRef x, const Dims& positions, int64_t axis = 0);

/// The permutation that undoes `permutation`.
Dims inverse_of(const Dims& permutation);

}  // namespace onnxfit
