// Scatters whose indices are known only at run time. Where two plain writes meet, every form keeps the later one.
#include "rules/lower/indices.hpp"
#include "rules/lower/numerics.hpp"
#include "rules/lower/special_values.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

/// A ScatterND as writes of whole rows into a matrix.
struct RowWrites {
  ValueRef matrix, positions, updates;
};

RowWrites row_writes(Builder& b) {
  const auto [x, indices, updates] = b.inputs<3>();
  const Shape leading = x.shape().part(0, indices.dim(-1));
  const Expr row_length = x.shape().part(leading.rank(), x.rank()).count();
  const ValueRef positions = linear_positions(indices, leading);
  return {reshape(x, Shape{leading.count(), row_length}), positions,
          reshape(updates, Shape{positions.size(0), row_length})};
}

Attributes reduction_of(const Node& node) { return {{"reduction", node.attr<std::string>("reduction")}}; }

ValueRefs scatter_nd_on_rows(const Node& node, Builder& b) {
  const auto [x, indices] = b.inputs<2>();
  only_if(x.rank() != 2 || indices.rank() != 2 || indices.dim(1) != 1 || indices.range().low < 0);
  const auto [matrix, positions, updates] = row_writes(b);
  return {reshape(b.repeat(node, {matrix, unsqueeze(positions, {1}), updates})[0], x.shape())};
}

ValueRefs scatter_nd_as_elements(const Node& node, Builder& b) {
  const auto [matrix, positions, updates] = row_writes(b);
  const ValueRef spread = expand(unsqueeze(positions, {1}), updates.shape());
  return {reshape(b.op("ScatterElements", {matrix, spread, updates}, reduction_of(node)), b.result().shape())};
}

/// The one value of a tensor that is a constant or a fill.
std::optional<double> fill_of(ValueRef x) {
  if (x.is_constant()) return is_uniform(x) ? std::optional(x.number()) : std::nullopt;
  const bool is_fill = x.value()->produced_by("ConstantOfShape") != nullptr || before_broadcast(x).is_constant();
  return is_fill && x.range().low == x.range().high && x.range().has_no_nan ? std::optional(x.range().low)
                                                                            : std::nullopt;
}

// Scatters only the numbers of the updates, into a map that says where each row comes from; one Gather then moves the
// rows. Data of one value, such as an empty canvas, shrinks to a single row.
ValueRefs scatter_nd_by_owner_map(const Node& node, Builder& b) {
  require(combining_op(node).empty(), "it has a reduction");
  const auto [matrix, positions, updates] = row_writes(b);
  const int64_t rows = matrix.dim(0), count = updates.dim(0);
  only_if(matrix.size(1) != 1 || matrix.type() != Type::i32);
  const std::optional<double> fill = fill_of(b.input(0));
  const ValueRef kept = fill ? b.full(matrix.type(), Shape{1, matrix.size(1)}, *fill) : matrix;
  const ValueRef unwritten = fill ? b.full(Type::i32, Shape{rows}, 0) : b.iota(Type::i32, rows);
  const ValueRef numbers = b.table(Type::i32, {count}, sequence(kept.dim(0), kept.dim(0) + count));
  const ValueRef owners =
      promise(b.op("ScatterElements", {unwritten, positions, numbers}), {0, kept.dim(0) + count - 1.0, true});
  return {reshape(gather(concat({kept, updates}, 0), owners), b.result().shape())};
}

/// Of 0/1 `hits`, keeps only the last along `axis`: the one whose number, from 1, is the largest.
ValueRef last_hits(ValueRef hits, int64_t axis) {
  Builder& b = hits.builder();
  const int64_t count = hits.dim(axis);
  if (count == 1) return hits;
  const ValueRef numbers = along_axis(b.table(hits.type(), {count}, sequence(1, count + 1)), axis, hits.rank());
  return as_number(equal(reduce("ReduceMax", hits * numbers, {axis}, true), numbers), hits.type());
}

// With H[r, k] = 1 where update k goes to row r, adding is x + H U. Overwriting first drops each update that a later
// one replaces, and clears the rows that are hit.
ValueRefs scatter_nd_by_matmul(const Node& node, Builder& b) {
  const std::string_view op = combining_op(node);
  require(op.empty() || op == "Add", "its reduction is not a sum");
  const auto [matrix, indices, updates] = row_writes(b);
  const Type type = is_float(matrix.type()) ? matrix.type() : Type::f32;
  const int64_t rows = matrix.dim(0), count = updates.dim(0);
  const Range range = op.empty() ? matrix.range().join(updates.range()) : b.result().range();
  require(type == matrix.type() || holds_exactly(b, type, range), "its results do not fit the device's floats");
  const ValueRef positions = unsqueeze(positions_in(indices, rows), {0});
  ValueRef hits = as_number(matches_along(positions, 0, rows), type), kept = carry(matrix, type);
  if (op.empty()) {
    if (count < rows) {
      afford_elements(count * count);
      const ValueRef same = as_number(equal(swap_last_axes(positions), positions), type);
      const ValueRef order = b.iota(counting_type(b, count), count);
      const ValueRef is_later = as_number(less(unsqueeze(order, {0}), unsqueeze(order, {1})), type);
      hits = hits * (1 - clip(reduce("ReduceSum", same * is_later, {0}, true), 0, 1));
    } else {
      hits = last_hits(hits, 1);
    }
    kept = expand(masked(1 - promise(reduce("ReduceSum", hits, {1}, true), {0, 1, true}), kept), matrix.shape());
  }
  const auto spread = [&](ValueRef terms) { return matmul(hits, terms); };
  const ValueRef sum = promise(kept + without_spreading(carry(updates, type), spread), range);
  return {reshape(carry(sum, matrix.type()), b.result().shape())};
}

ValueRefs scatter_elements_from_front(const Node& node, Builder& b) {
  const auto [x, indices, updates] = b.inputs<3>();
  require(indices.range().low < 0, "its indices are not negative");
  return b.repeat(node, {x, wrap_negative(indices, x.size(node.attr<int64_t>("axis"))), updates});
}

// Cuts the data to the indices' size on one other axis, and puts the rest back afterwards.
ValueRefs scatter_elements_cropped(const Node& node, Builder& b) {
  const auto [x, indices, updates] = b.inputs<3>();
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other == node.attr<int64_t>("axis") || x.size(other) == indices.size(other)) continue;
    const ValueRef written = b.repeat(node, {slice(x, other, 0, indices.dim(other)), indices, updates})[0];
    return {concat({written, slice(x, other, indices.dim(other), x.dim(other))}, other)};
  }
  return {};
}

// Repeated indices may outnumber the cells. Spare cells, which none of them names, make up the difference.
ValueRefs scatter_elements_with_spare_cells(const Node& node, Builder& b) {
  const auto [x, indices, updates] = b.inputs<3>();
  const int64_t axis = node.attr<int64_t>("axis"), size = x.dim(axis);
  only_if(indices.dim(axis) > size);
  const ValueRef longer = pad_axis(x, axis, 0, indices.dim(axis) - size);
  return {slice(b.repeat(node, {longer, wrap_negative(indices, size), updates})[0], axis, 0, size)};
}

int64_t axis_of_uncropped(const Node& node, Builder& b) {
  const auto axis = node.attr<int64_t>("axis");
  require(b.input(0).shape().with(axis, 1) == b.input(1).shape().with(axis, 1),
          "its indices cover only part of the data");
  return axis;
}

ValueRefs scatter_elements_as_nd(const Node& node, Builder& b) {
  const auto [x, indices, updates] = b.inputs<3>();
  const int64_t axis = axis_of_uncropped(node, b);
  const auto [positions, rows, row_length] = element_rows(x, narrowed_indices(indices, axis), axis);
  const Expr count = positions.shape().count();
  const ValueRef written =
      b.op("ScatterND",
           {reshape(x, Shape{rows, row_length}), cast(reshape(positions, Shape{count, 1}), Type::i64),
            reshape(updates, Shape{count, row_length})},
           reduction_of(node));
  return {reshape(written, x.shape())};
}

// Every update meets every place along the axis, as [outer, update, place, inner]; a mask says which belong together.
ValueRefs scatter_elements_by_masks(const Node& node, Builder& b) {
  const int64_t axis = axis_of_uncropped(node, b);
  const ValueRef x = unsqueeze(around_axis(b.input(0), axis), {1}),
                 updates = unsqueeze(around_axis(b.input(2), axis), {2});
  afford_elements(element_count(Dims{x.count(), updates.dim(1)}));
  ValueRef indices = narrowed_indices(b.input(1), axis);
  const bool writes_rows = indices.shape().count() == indices.size(axis);
  indices = unsqueeze(around_axis(writes_rows ? indices : b.input(1), axis), {2});
  const ValueRef hits = matches_along(positions_in(indices, x.dim(2)), 2, x.dim(2));
  const std::string_view op = combining_op(node);
  const auto over_updates = [](std::string_view reduction, ValueRef all) { return reduce(reduction, all, {1}, true); };
  ValueRef written;
  if (op == "Add") {
    written = x + over_updates("ReduceSum", where(hits, updates, 0));
  } else if (op == "Mul") {
    written = x * over_updates("ReduceProd", where(hits, updates, 1));
  } else if (!op.empty()) {
    written = over_updates(op == "Min" ? "ReduceMin" : "ReduceMax", concat({x, where(hits, updates, x)}, 1));
  } else {
    const ValueRef last = last_hits(as_number(hits, counting_type(b, updates.dim(1))), 1);
    const ValueRef picked =
        promise(over_updates("ReduceSum", where(as_flag(last), updates, 0)), updates.range().join({0, 0, true}));
    written = where(as_flag(over_updates("ReduceSum", last)), picked, x);
  }
  return {reshape(written, b.result().shape())};
}

// Batch i writes its rows from write_indices[i] on.
ValueRefs tensor_scatter_as_elements(const Node& node, Builder& b) {
  const auto [cache, updates, starts] = b.inputs<3>();
  const int64_t axis = cache.axis(node.attr<int64_t>("axis"));
  ValueRef positions = along_axis(b.iota(Type::i64, updates.size(axis)), axis, cache.rank());
  if (starts) positions = positions + along_axis(starts, 0, cache.rank());
  if (node.attr<std::string>("mode") == "circular") {
    positions = binary("Mod", positions, reshape(b.sizes(Shape{cache.size(axis)}), Shape{}));
  }
  const ValueRef valid = promise(valid_indices(positions, cache.size(axis)), {0, infinity, true});
  return {b.op("ScatterElements", {cache, expand(valid, updates.shape()), updates}, {{"axis", axis}})};
}

}  // namespace

Rules scatter_rules() {
  return {
      {"scatter-nd-on-rows", {"ScatterND"}, exact, "ScatterND of the rows of a matrix", scatter_nd_on_rows},
      {"scatter-nd-as-elements", {"ScatterND"}, exact, "ScatterElements on the flattened data", scatter_nd_as_elements},
      {"scatter-nd-by-owner-map",
       {"ScatterND"},
       exact,
       "ScatterElements of row numbers, then Gather",
       scatter_nd_by_owner_map},
      {"scatter-nd-by-matmul", {"ScatterND"}, rounding, "MatMul with a one-hot matrix", scatter_nd_by_matmul},
      {"scatter-elements-from-front",
       {"ScatterElements"},
       exact,
       "the same with negative indices counted from the front",
       scatter_elements_from_front},
      {"scatter-elements-cropped",
       {"ScatterElements"},
       exact,
       "the same on data cut to the indices' sizes",
       scatter_elements_cropped},
      {"scatter-elements-with-spare-cells",
       {"ScatterElements"},
       exact,
       "the same on data as long as its indices",
       scatter_elements_with_spare_cells},
      {"scatter-elements-as-nd", {"ScatterElements"}, exact, "ScatterND on the flattened data", scatter_elements_as_nd},
      {"scatter-elements-by-masks",
       {"ScatterElements"},
       rounding,
       "a reduction under one-hot masks",
       scatter_elements_by_masks},
      {"tensor-scatter-as-elements", {"TensorScatter"}, exact, "ScatterElements", tensor_scatter_as_elements},
  };
}

}  // namespace onnxfit
