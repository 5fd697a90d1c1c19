#include "ops/parts/kernels.hpp"

#include <algorithm>

namespace onnxfit::ops {
namespace {

/// Borrows elements `begin` to `begin + count - 1`.
Tensor part_of(const Tensor& x, int64_t begin, int64_t count) {
  const size_t size = element_size(x.type());
  return {x.type(), {count}, x.bytes().subspan(begin * size, count * size), nullptr};
}

Tensor apply_to_vectors(Formula formula, const Tensor& a, const Tensor& b, Type type) {
  if (is_float(a.type())) {
    expect(formula.reals != nullptr);
    std::vector<double> values = a.doubles();
    std::ranges::transform(values, b.doubles(), values.begin(), formula.reals);
    return Tensor::from_doubles(type, a.dims(), values);
  }
  expect(formula.ints != nullptr && is_float(b.type()) == is_float(a.type()));
  Dims values = exact_ints(a);
  std::ranges::transform(values, exact_ints(b), values.begin(), formula.ints);
  return Tensor::from_ints(type, a.dims(), values);
}

}  // namespace

const Tensor& Call::operator[](size_t position) const {
  expect(has(position));
  return *node.input(position)->fact.constant;
}

const Tensor& Call::numeric(size_t position) const {
  expect(is_numeric((*this)[position].type()));
  return (*this)[position];
}

int64_t Call::axis() const { return from_front(attr("axis"), (*this)[0].rank()); }

Dims Call::result_dims(size_t position) const {
  expect(node.output(position)->fact.is_static());
  return node.output(position)->fact.shape->dims();
}

int64_t from_front(int64_t index, int64_t size) {
  expect(-size <= index && index < size);
  return index < 0 ? index + size : index;
}

int64_t count_between(const Dims& dims, int64_t begin, int64_t end) {
  return element_count(std::span(dims).subspan(begin, end - begin));
}

/// Large weights go a piece at a time, so that they are never all held as doubles.
Tensor apply(Formula formula, const Tensor& a, const Tensor& b, const Dims& dims, Type type) {
  constexpr int64_t piece = 1 << 14;
  expect(is_numeric(a.type()) && is_numeric(b.type()) && is_numeric(type));
  const Tensor left = broadcast_to(a, dims), right = broadcast_to(b, dims);
  const int64_t count = left.count();
  if (count <= piece) return apply_to_vectors(formula, left, right, type);
  std::vector<std::byte> bytes;
  bytes.reserve(count * element_size(type));
  for (int64_t begin = 0; begin < count; begin += piece) {
    const int64_t length = std::min(piece, count - begin);
    const Tensor done = apply_to_vectors(formula, part_of(left, begin, length), part_of(right, begin, length), type);
    bytes.insert(bytes.end(), done.bytes().begin(), done.bytes().end());
  }
  return {type, dims, std::move(bytes)};
}

Tensors apply_in_turn(const Call& call, Formula formula) {
  const Dims dims = call.result_dims();
  const bool is_unary = definition_of(call.node).schema->input(1) == nullptr;
  if (is_unary) return {apply(formula, call[0], call[0], dims, call.result_type())};
  Tensor result = call[0];
  for (size_t i = 1; i < call.node.inputs().size(); ++i)
    result = apply(formula, result, call[i], dims, call.result_type());
  return {result};
}

Tensors fold_by_formula(const Call& call) { return apply_in_turn(call, definition_of(call.node).formula); }

Dims exact_ints(const Tensor& x) {
  Dims values = x.ints();
  if (x.type() == Type::u64) expect(std::ranges::all_of(values, [](Int value) { return value >= 0; }));
  return values;
}

double rounded_to(Type type, double value) {
  if (type == Type::f32) return static_cast<float>(value);
  return type == Type::f64 ? value : Tensor::filled(type, {}, value).double_at(0);
}

}  // namespace onnxfit::ops
