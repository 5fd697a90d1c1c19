#include "rules/lower/numerics.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

namespace onnxfit {

double largest_finite(const Builder& b, Type type) { return largest_of(b.options().half_floats ? Type::f16 : type); }

bool holds_exactly(const Builder& b, Type type, const Range& range) { return range.within(b.options().exact_in(type)); }

Type counting_type(const Builder& b, int64_t limit) {
  return limit <= b.options().exact_in(Type::f32).high ? Type::f32 : Type::i32;
}

bool is_uniform(ValueRef x) { return x.is_constant() && is_numeric(x.type()) && x.constant().uniform().has_value(); }

bool is_scalar_beside(ValueRef x, ValueRef other) {
  return is_uniform(x) && x.count() == 1 && (x.rank() == 0 || x.rank() <= other.rank());
}

ValueRef as_flag(ValueRef zero_or_one) { return carry(promise(zero_or_one, {0, 1, true, true}), Type::boolean); }

ValueRef as_number(ValueRef flag, Type type) { return carry(flag, type); }

double least_positive(ValueRef x) {
  return std::max(x.range().low, x.range().whole ? 1 : x.type() == Type::f16 ? 0x1p-24 : 0x1p-149);
}

// Each round multiplies what is still below 1 by the gain, until the least has reached 1.
ValueRef step(ValueRef x, double least) {
  const bool is_half = largest_finite(x.builder(), x.type()) == largest_half;
  require(x.type() != Type::f64, "needs float, not double");
  const double gain = is_half ? 0x1p15 : 0x1p50;
  double reached = std::max(least, least_positive(x));
  x = clip(x, 0, 1);
  while (reached < 1) {
    x = clip(x * gain, 0, 1);
    reached *= gain;
  }
  return promise(x, {0, 1, true});
}

ValueRef clamped_as_float(ValueRef integers, double low, double high) {
  const Range bounds{low, high, true};
  require(holds_exactly(integers.builder(), Type::f32, bounds), "the device's floats would round these integers");
  if (holds_exactly(integers.builder(), Type::f32, integers.range())) {
    return promise(clip(carry(integers, Type::f32), low, high), bounds);
  }
  return promise(clip(cast(integers, Type::f32), low, high), bounds);
}

ValueRef polynomial(ValueRef x, std::span<const double> coefficients) {
  ValueRef sum = x * coefficients.back();
  for (size_t i = coefficients.size() - 2; i > 0; --i) sum = (sum + coefficients[i]) * x;
  return sum + coefficients.front();
}

ValueRef truncate(ValueRef x) {
  if (x.range().whole) return x;
  if (x.range().low >= 0) return unary("Floor", x);
  const Range range = x.range();
  return promise(unary("Floor", unary("Relu", x)) - unary("Floor", unary("Relu", -x)),
                 {std::trunc(range.low), std::trunc(range.high), true});
}

ValueRef mirrored(ValueRef x) {
  if (is_float(x.type())) return -x;
  require(is_signed(x.type()), "needs a signed type");
  return -1 - x;
}

ValueRef positions_in(ValueRef indices, int64_t size) {
  const Type type = counting_type(indices.builder(), size);
  const Range front{0, size - 1.0, true};
  if (indices.is_constant() || type != Type::f32) return carry(wrap_negative(indices, size), type);
  const ValueRef signed_positions = carry(valid_indices(indices, size), type);
  if (signed_positions.range().low >= 0) return signed_positions;
  return promise(signed_positions - clip(signed_positions, -1, 0) * size, front);
}

ValueRef matches_along(ValueRef positions, int64_t axis, int64_t size) {
  if (positions.is_static()) afford_elements(element_count(Dims{positions.count(), size}));
  return equal(positions, along_axis(positions.builder().iota(positions.type(), size), axis, positions.rank()));
}

void afford_elements(int64_t elements) {
  require(elements <= (int64_t{1} << 26), "it would need a tensor of more than 64 million elements");
}

ValueRef around_axis(ValueRef x, int64_t axis) {
  const Shape& shape = x.shape();
  return reshape(x, Shape{shape.part(0, axis).count(), shape[axis], shape.part(axis + 1, x.rank()).count()});
}

ValueRef before_broadcast(ValueRef x) {
  const Node* producer = x.value()->producer();
  if (producer == nullptr || !(producer->is("Expand") || producer->is("Tile"))) return x;
  const ValueRef source = x.builder().ref(producer->input(0));
  if (!source.is_static() || !x.is_static()) return x;
  const int64_t added = x.rank() - source.rank();
  for (int64_t axis = 0; axis < source.rank(); ++axis) {
    if (source.dim(axis) != 1 && source.dim(axis) != x.dim(added + axis)) return x;
  }
  return with_rank(before_broadcast(source), x.rank());
}

}  // namespace onnxfit
