// The vocabulary of rules. Each function makes no node where its operand is already what is asked for.
#pragma once

#include "rewrite/rule.hpp"

namespace onnxfit {

/// A wire, or a number that takes the type of the wire beside it.
struct Operand {
  Operand(Wire value) : wire(value) {}
  Operand(double value) : number(value) {}
  Wire wire;
  double number = 0;
};

// Arithmetic, with ONNX's broadcasting. Integer division truncates.
Wire operator+(Operand a, Operand b);
Wire operator-(Operand a, Operand b);
Wire operator*(Operand a, Operand b);
Wire operator/(Operand a, Operand b);
Wire operator-(Wire x);
/// Any operator of one operand: unary("Exp", x).
Wire unary(std::string_view op, Wire x);
Wire binary(std::string_view op, Operand a, Operand b);
Wire minimum(Operand a, Operand b);
Wire maximum(Operand a, Operand b);
Wire clip(Wire x, double low, double high);
Wire matmul(Wire a, Wire b);
/// reduce("ReduceSum", x, {1}). No axes means no reduction.
Wire reduce(std::string_view op, Wire x, const Dims& axes, bool keep_axes = false);

// Logic.
Wire less(Operand a, Operand b);
Wire greater(Operand a, Operand b);
Wire equal(Operand a, Operand b);
Wire operator&(Wire a, Wire b);
Wire operator|(Wire a, Wire b);
Wire operator~(Wire x);
/// At least one of `yes` and `no` is a wire.
Wire where(Wire condition, Operand yes, Operand no);

// Types and ranges.
/// ONNX's Cast: it may round or truncate.
Wire cast(Wire x, Type type);
/// The same numbers in another type, as an adapter that cancels against its neighbours. Declines unless the range of
/// `x` shows that the type holds them exactly on the device. A bool is carried as 0 or 1.
Wire carry(Wire x, Type type);
/// Records what the rule knows of a value that it has made, where inference cannot see it.
Wire promise(Wire x, const Range& range);
/// Indices into an axis of `size`, in -size .. size - 1, known to be so from here on. Assumes that they are valid.
Wire valid_indices(Wire indices, const Expr& size);
/// The same, in 0 .. size - 1.
Wire wrap_negative(Wire indices, const Expr& size);

// Layout. Sizes may be symbolic, and axes negative.
/// `shape` holds true sizes: no -1, and 0 means empty.
Wire reshape(Wire x, const Shape& shape);
Wire flatten(Wire x);
Wire unsqueeze(Wire x, const Dims& axes);
Wire squeeze(Wire x, const Dims& axes);
/// Adds leading axes of size 1.
Wire with_rank(Wire x, int64_t rank);
/// A vector, laid along one axis of a tensor of that rank: [n] -> [1,n,1,1].
Wire along_axis(Wire vector, int64_t axis, int64_t rank);
Wire transpose(Wire x, const Dims& permutation);
Wire move_axis(Wire x, int64_t from, int64_t to);
Wire swap_last_axes(Wire x);
/// Broadcasts to exactly this shape.
Wire expand(Wire x, const Shape& shape);
/// Elements begin, begin + step, ... before `end`, with 0 <= begin <= end and a positive step.
Wire slice(Wire x, int64_t axis, const Expr& begin, const Expr& end, int64_t step = 1);
/// One position, with the axis taken away.
Wire pick(Wire x, int64_t axis, int64_t position);
Wire reverse(Wire x, int64_t axis);
/// Leaves out empty wires and parts of length 0.
Wire concat(const Wires& parts, int64_t axis);
Wire stack(const Wires& parts, int64_t axis);
/// Concat with blocks of `value`.
Wire pad_axis(Wire x, int64_t axis, int64_t before, int64_t after, double value = 0);
Wire gather(Wire x, Wire indices, int64_t axis = 0);
Wire gather(Wire x, const Dims& positions, int64_t axis = 0);

/// The permutation that undoes `permutation`.
Dims inverse_of(const Dims& permutation);

}  // namespace onnxfit
