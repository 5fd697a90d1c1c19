// Gathers and scatters. Each turns its indices into row positions in the flattened data.
#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/kernels/kernels.hpp"

namespace onnxfit::kernels {
namespace {

/// For GatherElements and ScatterElements.
Dims element_positions(const Call& call) {
  const Tensor &x = call[0], &indices = call.numeric(1);
  const int64_t axis = call.axis();
  expect(indices.rank() == x.rank());
  for (int64_t other = 0; other < x.rank(); ++other) expect(other == axis || indices.dims()[other] <= x.dims()[other]);
  Dims strides = strides_of(x.dims());
  const int64_t stride = std::exchange(strides[axis], 0);
  Dims positions = offsets_of(indices.dims(), strides);
  const Dims along = indices.ints();
  for (size_t i = 0; i < positions.size(); ++i) positions[i] += from_front(along[i], x.dims()[axis]) * stride;
  return positions;
}

struct Rows {
  Dims positions;
  int64_t block = 1;
};

/// For GatherND and ScatterND.
Rows tuple_positions(const Call& call, int64_t batch_axes) {
  const Dims& dims = call[0].dims();
  const Tensor& indices = call.numeric(1);
  expect(batch_axes >= 0 && indices.rank() > batch_axes);
  const int64_t depth = indices.dims().back();
  expect(batch_axes + depth <= std::ssize(dims));
  const int64_t per_batch = count_between(indices.dims(), batch_axes, indices.rank() - 1);
  const Dims coordinates = indices.ints();
  Rows rows{Dims(count_between(indices.dims(), 0, indices.rank() - 1)),
            count_between(dims, batch_axes + depth, std::ssize(dims))};
  for (int64_t i = 0; i < std::ssize(rows.positions); ++i) {
    int64_t position = i / per_batch;
    for (int64_t k = 0; k < depth; ++k) {
      position = position * dims[batch_axes + k] + from_front(coordinates[i * depth + k], dims[batch_axes + k]);
    }
    rows.positions[i] = position;
  }
  return rows;
}

Tensors gather(const Call& call) {
  const int64_t axis = call.axis();
  Dims positions = call.ints(1);
  for (int64_t& position : positions) position = from_front(position, call[0].dims()[axis]);
  const Tensor taken = take_along(call[0], axis, positions);
  expect(taken.count() == element_count(call.result_dims()));
  return {taken.reshaped(call.result_dims())};
}

Tensors gather_elements(const Call& call) {
  return {take_rows(call[0], 1, 1, element_positions(call), call.result_dims())};
}

Tensors gather_nd(const Call& call) {
  const Rows rows = tuple_positions(call, call.attr("batch_dims"));
  return {take_rows(call[0], 1, rows.block, rows.positions, call.result_dims())};
}

template <class T, class Combine>
std::vector<T> combined(std::vector<T> data, const std::vector<T>& updates, const Rows& rows, Combine combine) {
  auto update = updates.begin();
  for (const int64_t position : rows.positions) {
    for (T& element : std::span(data).subspan(position * rows.block, rows.block)) element = combine(element, *update++);
  }
  return data;
}

/// Of updates to one place, the last wins.
Tensors scatter(const Call& call, const Rows& rows) {
  const Tensor &x = call[0], &updates = call[2];
  expect(updates.type() == x.type() && updates.count() == std::ssize(rows.positions) * rows.block);
  const std::string reduction = call.node.attr<std::string>("reduction", "none");
  if (reduction == "none") {
    const size_t length = rows.block * element_size(x.type());
    std::vector<std::byte> bytes(x.bytes().begin(), x.bytes().end());
    for (size_t i = 0; i < rows.positions.size(); ++i) {
      std::memcpy(&bytes[rows.positions[i] * length], &updates.bytes()[i * length], length);
    }
    return {Tensor(x.type(), x.dims(), std::move(bytes))};
  }
  expect(is_numeric(x.type()));
  const Combiner step = combiner_of(reduction == "add"   ? "Add"
                                    : reduction == "mul" ? "Mul"
                                    : reduction == "min" ? "Min"
                                                         : "Max");
  if (!is_float(x.type())) {
    return {Tensor::from_ints(x.type(), x.dims(), combined(exact_ints(x), exact_ints(updates), rows, step.ints))};
  }
  const auto rounded_step = [&](double a, double b) { return rounded_to(x.type(), step.reals(a, b)); };
  return {Tensor::from_doubles(x.type(), x.dims(), combined(x.doubles(), updates.doubles(), rows, rounded_step))};
}

}  // namespace

Kernels indexing_kernels() {
  return {{"Gather", gather},
          {"GatherElements", gather_elements},
          {"GatherND", gather_nd},
          {"ScatterElements", [](const Call& call) { return scatter(call, {element_positions(call)}); }},
          {"ScatterND", [](const Call& call) { return scatter(call, tuple_positions(call, 0)); }}};
}

}  // namespace onnxfit::kernels
