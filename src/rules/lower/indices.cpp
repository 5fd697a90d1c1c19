#include "rules/lower/indices.hpp"

#include <algorithm>

#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

/// Whether all slices of a constant along `axis` are equal.
bool repeats_along(const Dims& values, const Dims& dims, int64_t axis) {
  const int64_t stride = strides_of(dims)[axis];
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (i / stride % dims[axis] != 0 && values[i] != values[i - stride]) return false;
  }
  return true;
}

}  // namespace

Dims constant_positions(ValueRef indices, int64_t size) {
  Dims positions = indices.ints();
  for (int64_t& position : positions) {
    require(-size <= position && position < size, "an index is out of range");
    if (position < 0) position += size;
  }
  return positions;
}

ValueRef take_by_slices(ValueRef x, int64_t axis, const Dims& positions, Runs kind) {
  struct Run {
    int64_t first, count, step;
  };
  std::vector<Run> runs;
  for (size_t begin = 0, end = 0; begin < positions.size(); begin = end) {
    const int64_t gap = begin + 1 < positions.size() ? positions[begin + 1] - positions[begin] : 1;
    const int64_t step = kind == Runs::strided && gap > 1 ? gap : 1;
    for (end = begin + 1; end < positions.size() && positions[end] - positions[end - 1] == step;) ++end;
    runs.push_back({positions[begin], static_cast<int64_t>(end - begin), step});
  }
  require(!runs.empty(), "it takes nothing");
  require(runs.size() <= 512, "it would take more than 512 Slices");
  require(kind == Runs::contiguous || std::ranges::any_of(runs, [](const Run& run) { return run.step > 1; }),
          "its indices have no stride");
  ValueRefs parts;
  for (const auto& [first, count, step] : runs)
    parts.push_back(slice(x, axis, first, first + (count - 1) * step + 1, step));
  return concat(parts, axis);
}

std::string_view combining_op(const Node& scatter) {
  const auto& reduction = scatter.attr<std::string>("reduction");
  if (reduction == "add") return "Add";
  if (reduction == "mul") return "Mul";
  if (reduction == "min") return "Min";
  if (reduction == "max") return "Max";
  return {};
}

ValueRef times(ValueRef x, const Expr& factor) {
  if (factor == 1) return x;
  if (factor.is_number()) return x * factor.number();
  return x * cast(reshape(x.builder().sizes(Shape{factor}), Shape{}), x.type());
}

ValueRef linear_positions(ValueRef indices, const Shape& sizes) {
  const int64_t depth = sizes.rank();
  require(depth > 0, "its index tuples are empty");
  if (depth == 1) return wrap_negative(flatten(indices), sizes[0]);
  if (indices.is_constant() && sizes.is_static()) {
    const Dims coordinates = indices.ints(), dims = sizes.dims();
    Dims positions(coordinates.size() / depth, 0);
    for (size_t i = 0; i < coordinates.size(); ++i) {
      const int64_t size = dims[i % depth];
      require(-size <= coordinates[i] && coordinates[i] < size, "an index is out of range");
      positions[i / depth] = positions[i / depth] * size + (coordinates[i] + size) % size;
    }
    return indices.builder().ints(positions);
  }
  const ValueRef tuples = reshape(indices, Shape{indices.shape().part(0, indices.rank() - 1).count(), depth});
  ValueRef sum;
  for (int64_t k = 0; k < depth; ++k) {
    if (sizes[k] == 1 && (sum || k + 1 < depth)) continue;
    const ValueRef coordinate = wrap_negative(slice(tuples, 1, k, k + 1), sizes[k]);
    sum = sum ? times(sum, sizes[k]) + coordinate : coordinate;
  }
  return flatten(sum);
}

ValueRef narrowed_indices(ValueRef indices, int64_t axis) {
  if (!indices.is_constant()) {
    const ValueRef source = before_broadcast(indices);
    return source.size(axis) == indices.size(axis) ? source : indices;
  }
  for (int64_t other = 0; other < indices.rank(); ++other) {
    if (other == axis || indices.dim(other) < 2) continue;
    if (repeats_along(indices.ints(), indices.dims(), other)) indices = slice(indices, other, 0, 1);
  }
  return indices;
}

// Each position adds a fixed offset for its other coordinates:  x[2,3], axis 1  ->  indices + [[0],[3]].
ElementRows element_rows(ValueRef x, ValueRef indices, int64_t axis) {
  Builder& b = x.builder();
  int64_t end = x.rank();
  while (end > axis + 1 && indices.size(end - 1) == 1) --end;
  const Shape leading = x.shape().part(0, end);
  const auto stride = [&](int64_t of) { return leading.part(of + 1, end).count(); };
  const ValueRef along = wrap_negative(reshape(indices, indices.shape().part(0, end)), leading[axis]);
  const bool fits_int32 = leading.is_static() && leading.count().number() <= Range::of(Type::i32).high;
  ValueRef positions = times(fits_int32 ? along : cast(along, Type::i64), stride(axis)), offsets;
  for (int64_t other = 0; other < end; ++other) {
    if (other == axis || leading[other] == 1) continue;
    const ValueRef offset = along_axis(times(b.iota(positions.type(), leading[other]), stride(other)), other, end);
    offsets = offsets ? offsets + offset : offset;
  }
  return {offsets ? positions + offsets : positions, leading.count(), x.shape().part(end, x.rank()).count()};
}

}  // namespace onnxfit
