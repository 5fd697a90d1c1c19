// Operators that make a tensor from a description.
#include <algorithm>

#include "ops/kernels/kernels.hpp"

namespace onnxfit::kernels {
namespace {

Tensors constant_of_shape(const Call& call) {
  const Tensor value = call.node.attr<Tensor>("value", Tensor::filled(Type::f32, {1}, 0));
  expect(value.count() == 1);
  return {broadcast_to(value.reshaped({}), call.result_dims())};
}

/// Floats are stepped by repeated addition, as the specification's loop does it.
Tensors range(const Call& call) {
  const Tensor &start = call.numeric(0), &delta = call.numeric(2);
  const Dims dims = call.result_dims();
  const Type type = start.type();
  expect(start.count() == 1 && delta.count() == 1);
  if (!is_float(type)) {
    const Combiner add = combiner_of("Add");
    const int64_t step = delta.int_at(0);
    Dims values(element_count(dims), start.int_at(0));
    for (size_t i = 1; i < values.size(); ++i) values[i] = add.ints(values[i - 1], step);
    return {Tensor::from_ints(type, dims, values)};
  }
  expect(bits_of(type) >= 32);
  const double step = delta.double_at(0);
  std::vector<double> values(element_count(dims), start.double_at(0));
  for (size_t i = 1; i < values.size(); ++i) values[i] = rounded_to(type, values[i - 1] + step);
  return {Tensor::from_doubles(type, dims, values)};
}

Tensors eye_like(const Call& call) {
  const Dims dims = call.result_dims();
  expect(dims.size() == 2 && is_numeric(call.result_type()));
  const int64_t diagonal = call.attr("k");
  Dims values(element_count(dims));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i % dims[1] - i / dims[1] == diagonal ? 1 : 0;
  return {Tensor::from_ints(call.result_type(), dims, values)};
}

/// An index out of range gives a row with nothing on.
Tensors one_hot(const Call& call) {
  const Dims indices = call.ints(0), dims = call.result_dims();
  const int64_t axis = from_front(call.attr("axis", -1), std::ssize(dims));
  const int64_t depth = dims[axis], inner = count_between(dims, axis + 1, std::ssize(dims));
  Dims is_on(element_count(dims), 0);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] < -depth || indices[i] >= depth) continue;
    is_on[(i / inner * depth + from_front(indices[i], depth)) * inner + i % inner] = 1;
  }
  return {take_rows(call[2], 1, 1, is_on, dims)};
}

Tensors shape(const Call& call) {
  const Tensor& x = call[0];
  const auto place = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + x.rank() : at, 0, x.rank()); };
  const int64_t start = place(call.attr("start")), end = std::max(start, place(call.attr("end", x.rank())));
  return {Tensor::list(Dims(x.dims().begin() + start, x.dims().begin() + end))};
}

Tensors size(const Call& call) { return {Tensor::from_ints(Type::i64, {}, {call[0].count()})}; }

}  // namespace

Kernels generator_kernels() {
  return {{"ConstantOfShape", constant_of_shape},
          {"Range", range},
          {"EyeLike", eye_like},
          {"OneHot", one_hot},
          {"Shape", shape},
          {"Size", size}};
}

}  // namespace onnxfit::kernels
