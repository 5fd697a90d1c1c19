// What the kernels behind evaluate() share.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ops/definition.hpp"

namespace onnxfit::ops {

using Tensors = std::vector<Tensor>;

/// Thrown for operands that a kernel does not cover, and where the node would fail at run time.
struct NoResult {};
inline void expect(bool condition) {
  if (!condition) throw NoResult{};
}

/// A node whose inputs are constant and whose outputs have static shapes.
struct Call {
  const Node& node;

  bool has(size_t position) const { return node.input(position) != nullptr; }
  const Tensor& operator[](size_t position) const;
  /// An input that must be of a numeric type.
  const Tensor& numeric(size_t position) const;
  Dims ints(size_t position) const { return numeric(position).ints(); }
  int64_t attr(std::string_view name, int64_t fallback = 0) const { return node.attr<int64_t>(name, fallback); }
  /// The `axis` attribute, counted from the front of input 0.
  int64_t axis() const;

  Type result_type() const { return node.output()->fact.type; }
  Dims result_dims(size_t position = 0) const;
};

/// An index or axis in -size .. size - 1, counted from the front.
int64_t from_front(int64_t index, int64_t size);
/// The product of axes `begin` to `end - 1`.
int64_t count_between(const Dims& dims, int64_t begin, int64_t end);

// Moving elements of any type that takes whole bytes.
size_t element_size(Type type);
/// The result's element [i,j,...] is element offset + i * strides[0] + j * strides[1] + ... of `x`.
Tensor strided(const Tensor& x, const Dims& dims, const Dims& strides, int64_t offset = 0);
Tensor broadcast_to(const Tensor& x, const Dims& dims);
/// Views `x` as [outer, rows, block], and keeps the rows at `positions`. Position -1 gives a row of `filler`.
Tensor take_rows(const Tensor& x, int64_t outer, int64_t block, const Dims& positions, Dims dims,
                 const Tensor& filler = {});
Tensor take_along(const Tensor& x, int64_t axis, const Dims& positions, const Tensor& filler = {});
/// i * strides[0] + j * strides[1] + ... for each [i,j,...] within `dims`, row-major.
Dims offsets_of(const Dims& dims, const Dims& strides);

// Arithmetic. Integers are computed in int64 and floats in double; storing the result wraps or rounds it, which for
// + - * / and Sqrt gives the very bits of computing in the narrow type.
using Int = int64_t;
using Bits = uint64_t;
inline const Formula& formula_of(std::string_view op) { return definition_named(op).formula; }
Tensor apply(Formula formula, const Tensor& a, const Tensor& b, const Dims& dims, Type type);
/// On all the operands, from the first to the last.
Tensors apply_in_turn(const Call& call, Formula formula);
Tensors fold_by_formula(const Call& call);
/// The elements of an integer or bool tensor. Gives up on a uint64 that int64 does not hold.
Dims exact_ints(const Tensor& x);
/// As it would be after being stored in a float type.
double rounded_to(Type type, double value);

}  // namespace onnxfit::ops
