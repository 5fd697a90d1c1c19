// Operators that pick elements by their indices, or put them in place.
#include <cstring>

#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

/// A scatter that overwrites has no defined result where two updates meet.
const Node* if_overwriting(const Node& node) { return has_trait(node, scatters) && only_moves(node) ? &node : nullptr; }

Needs index_needs(const Node& node) {
  return {index_into(least_size(node.input(0), node.attr<int64_t>("axis", 0)), if_overwriting(node))};
}

Needs coordinate_needs(const Node& node) {
  const int64_t skipped = node.attr<int64_t>("batch_dims", 0);
  Needs needs;
  for (int64_t column = 0; column < least_size(node.input(1), -1); ++column) {
    needs.columns[column] = index_into(least_size(node.input(0), skipped + column), if_overwriting(node));
  }
  return needs;
}

OperandDefinition indices_operand(Needs (*needs)(const Node&)) {
  return {.position = 1, .role = Role::indices, .needs = needs, .harmless = first_index};
}

// Kernels turn the indices into row positions in the flattened data.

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

void refuse_negative_indices(Draft& draft, size_t position) {
  if (draft.goes_back_before(11) && draft.input(position)->fact.range().low < 0)
    draft.refuse_before(11, "takes no negative index");
}

// Gather

/// Only sizes are asked about: an index that is out of range for all of them is the model's own affair.
void need_room(Inference& c, const Expr& size, int64_t lowest, const Expr& highest) {
  if (c.demands() != nullptr) c.need_at_least(size, max(highest + 1, -Expr(lowest)), "entries to pick from", 1);
}

void gather_shape(Inference& c) {
  const Shape& data = c.shape(0);
  const int64_t axis = c.axis(c.attr("axis", 0), data.rank());
  c.set_shape(joined(joined(data.part(0, axis), c.shape(1)), data.part(axis + 1, data.rank())));
  if (c.demands() == nullptr || c.shape(1).count() == 0) return;
  if (c.is_constant(1)) return need_room(c, data[axis], c.range(1).low, static_cast<int64_t>(c.range(1).high));

  // Positions 0, 1, ... that look up a table: how a model limits its sequence length.
  const Node* source = c.node.input(1)->producer();
  while (source != nullptr &&
         (source->is("Unsqueeze") || source->is("Expand") || source->is("Cast") || source->is("Reshape"))) {
    source = source->input(0)->producer();
  }
  if (source == nullptr || !source->is("Range")) return;
  const auto limit = contents_of(source->input(1)->fact), step = contents_of(source->input(2)->fact);
  if (limit && limit->size() == 1 && step == std::vector<Expr>{1})
    c.need_at_most(limit->front() * min(c.shape(1).count(), 1), data[axis], "positions", 0);
}

Tensors fold_gather(const Call& call) {
  const int64_t axis = call.axis();
  Dims positions = call.ints(1);
  for (int64_t& position : positions) position = from_front(position, call[0].dims()[axis]);
  const Tensor taken = take_along(call[0], axis, positions);
  expect(taken.count() == element_count(call.result_dims()));
  return {taken.reshaped(call.result_dims())};
}

void gather_axes(AxisSheet& s) {
  s.carry(0, 0, s.axis(), 0);
  s.carry(1, 0, s.rank(1), s.axis());
  s.carry(0, s.axis() + 1, s.rank(0), s.axis() + s.rank(1));
}

Needs before_gather(const Node& node, size_t position, const Value& output, const Needs& result) {
  const auto& indices = node.input(1)->fact.constant;
  const bool picks_columns = indices && node.attr<int64_t>("axis") == rank_for_axes(node) - 1;
  return needs_before_pick(picks_columns ? std::optional(indices->ints()) : std::nullopt, node, position, output,
                           result);
}

void export_gather(Draft& draft) {
  const auto axis = draft.node.attr<int64_t>("axis");
  if (draft.opset >= 11) return;
  if (axis >= 0 && axis < draft.rank()) {
    if (const Expr& size = (*draft.input(0)->fact.shape)[axis]; size.is_number())
      draft.count_from_front(1, size.number());
  }
  refuse_negative_indices(draft, 1);
}

// GatherElements and GatherND

void gather_elements_shape(Inference& c) {
  c.set_shape(c.shape(1));
  const Shape& data = c.shape(0, c.rank(1));
  const int64_t axis = c.axis(c.attr("axis", 0), data.rank());
  for (int64_t other = 0; other < data.rank(); ++other) {
    if (other != axis) c.need_at_least(data[other], c.shape(1)[other], "entries along an axis", 1);
  }
}

Tensors fold_gather_elements(const Call& call) {
  return {take_rows(call[0], 1, 1, element_positions(call), call.result_dims())};
}

void gather_elements_axes(AxisSheet& s) {
  for (int64_t axis = 0; axis < std::min(s.rank(0), s.rank(1)); ++axis) {
    // Indices that are shorter than the data read its first positions, which is not broadcasting.
    if (axis != s.axis() && s.size(0, axis) != s.size(1, axis)) continue;
    s.set(1, axis, axis);
    if (axis != s.axis()) s.set(0, axis, axis);
  }
}

/// How many axes of the data each row of indices addresses.
int64_t index_depth(Inference& c, int64_t available) {
  const Expr& depth = c.shape_from_rank(1, 1).back();
  if (!depth.is_number()) throw NotKnown();
  c.require(depth.number() <= available, "the indices address more axes than there are");
  return depth.number();
}

void gather_nd_shape(Inference& c) {
  const Shape& data = c.shape(0);
  const int64_t batch = c.attr("batch_dims", 0);
  c.require(batch >= 0 && batch < c.rank(1), "batch_dims is out of range");
  const int64_t depth = index_depth(c, data.rank() - batch);
  c.set_shape(joined(c.shape(1).part(0, c.rank(1) - 1), data.part(batch + depth, data.rank())));
}

Tensors fold_gather_nd(const Call& call) {
  const Rows rows = tuple_positions(call, call.attr("batch_dims"));
  return {take_rows(call[0], 1, rows.block, rows.positions, call.result_dims())};
}

void gather_nd_axes(AxisSheet& s) {
  const int64_t batch = s.node.attr<int64_t>("batch_dims"), trailing = s.result_rank() - (s.rank(1) - 1);
  s.carry(0, 0, batch, 0);
  s.carry(1, 0, s.rank(1) - 1, 0);
  s.carry(0, s.rank(0) - trailing, s.rank(0), s.rank(1) - 1);
}

// Scatters

Trait scatter_traits(const Node& node) {
  return node.attr<std::string>("reduction", "none") == "none" ? moves_data | selects : ring;
}

void scatter_nd_shape(Inference& c) {
  same_shape(c);
  const Shape& data = c.shape(0);
  const int64_t depth = index_depth(c, data.rank());
  const Shape expected = joined(c.shape(1).part(0, c.rank(1) - 1), data.part(depth, data.rank()));
  if (c.demands() == nullptr || c.rank(2) != expected.rank()) return;
  for (int64_t axis = 0; axis < expected.rank(); ++axis) c.need_equal(c.shape(2)[axis], expected[axis], "updates", 1);
}

void scatter_range(Inference& c) {
  const std::string reduction = c.text_attr("reduction", "none");
  if (reduction == "mul") return;
  if (reduction != "add") return c.set_range(c.range(0).join(c.range(2)));
  // Each element takes at most one update for each row of indices.
  const Expr most = c.node.op == "ScatterND" ? c.shape(1).part(0, c.rank(1) - 1).count() : c.size(1, c.attr("axis", 0));
  const Range data = c.range(0), added = sum_of(c, c.range(2), {0, range_of(most).high, true});
  const bool is_exact = !is_float(c.type(0)) || (data + added).within(Range::exact_in(c.type(0)));
  c.set_range(is_exact ? data + added : sum_of(c, data.join(c.range(2)), {0, range_of(most + 1).high, true}));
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
Tensors fold_scatter(const Call& call, const Rows& rows) {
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
  const Formula step = formula_of(reduction == "add"   ? "Add"
                                  : reduction == "mul" ? "Mul"
                                  : reduction == "min" ? "Min"
                                                       : "Max");
  if (!is_float(x.type())) {
    return {Tensor::from_ints(x.type(), x.dims(), combined(exact_ints(x), exact_ints(updates), rows, step.ints))};
  }
  const auto rounded_step = [&](double a, double b) { return rounded_to(x.type(), step.reals(a, b)); };
  return {Tensor::from_doubles(x.type(), x.dims(), combined(x.doubles(), updates.doubles(), rows, rounded_step))};
}

void export_reduction(Draft& draft) {
  draft.require_value_since("reduction", "max", 18);
  draft.require_value_since("reduction", "min", 18);
}

void export_scatter_elements(Draft& draft) {
  export_reduction(draft);
  if (draft.opset < 9 || draft.opset >= 11) return;
  export_gather(draft);
  draft.op = "Scatter";
}

Needs write_start_needs(const Node& node) {
  return whole(0, least_size(node.input(0), -2) - least_size(node.input(1), -2));
}

// OneHot and ReverseSequence

void one_hot_shape(Inference& c) {
  c.set_type(c.type(2));
  Shape shape = c.shape(0);
  const Expr depth = c.is_constant(1) && c.ints(1).size() == 1 ? Expr(c.ints(1)[0]) : c.one_size(1);
  shape.insert(shape.begin() + c.axis(c.attr("axis", -1), shape.rank() + 1), depth);
  c.set_shape(std::move(shape));
}

/// An index out of range gives a row with nothing on.
Tensors fold_one_hot(const Call& call) {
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

void one_hot_axes(AxisSheet& s) {
  const int64_t axis = s.axis() < 0 ? s.axis() + s.result_rank() : s.axis();
  s.carry(0, 0, axis, 0);
  s.carry(0, axis, s.rank(), axis + 1);
}

Needs class_needs(const Node& node) { return {index_into(least_size(node.output(), node.attr<int64_t>("axis", -1)))}; }
Needs length_needs(const Node& node) { return whole(1, least_size(node.input(0), node.attr<int64_t>("time_axis", 0))); }

}  // namespace

Definitions indexing_ops() {
  return {
      moving_op({.name = "Gather",
                 .traits = picks | takes_slices,
                 .operands = {indices_operand(index_needs)},
                 .shape = gather_shape,
                 .fold = fold_gather,
                 .axes = gather_axes,
                 .needs_before = before_gather,
                 .on_export = export_gather}),
      moving_op({.name = "GatherElements",
                 .traits = picks,
                 .operands = {indices_operand(index_needs)},
                 .shape = gather_elements_shape,
                 .fold = fold_gather_elements,
                 .axes = gather_elements_axes}),
      moving_op({.name = "GatherND",
                 .traits = picks,
                 .operands = {indices_operand(coordinate_needs)},
                 .shape = gather_nd_shape,
                 .fold = fold_gather_nd,
                 .axes = gather_nd_axes}),
      {.name = "com.microsoft.GatherBlockQuantized",
       .operands = {{.position = 1, .role = Role::indices, .needs = index_needs}}},
      {.name = "ScatterElements",
       .traits = scatters,
       .traits_of_node = scatter_traits,
       .operands = {indices_operand(index_needs)},
       .shape = same_shape,
       .contents = moved_contents,
       .range = scatter_range,
       .fold = [](const Call& call) { return fold_scatter(call, {element_positions(call)}); },
       .on_export = export_scatter_elements},
      {.name = "Scatter", .on_import = [](Node& node, int, Origin&) { node.op = "ScatterElements"; }},
      {.name = "ScatterND",
       .traits = scatters,
       .traits_of_node = scatter_traits,
       .operands = {indices_operand(coordinate_needs)},
       .shape = scatter_nd_shape,
       .contents = moved_contents,
       .range = scatter_range,
       .fold = [](const Call& call) { return fold_scatter(call, tuple_positions(call, 0)); },
       .on_export = export_reduction},
      {.name = "TensorScatter",
       .traits = moves_data,
       .operands = {{.position = 2, .role = Role::indices, .needs = write_start_needs}},
       .shape = same_shape,
       .range = [](Inference& c) { c.set_range(c.range(0).join(c.range(1))); }},
      {.name = "OneHot",
       .traits = selects,
       .numerics = Numerics::exact,
       .data = 2,
       .operands = {{.position = 0, .role = Role::indices, .needs = class_needs}, {1, Role::extents}},
       .shape = one_hot_shape,
       .range = [](Inference& c) { c.set_range(c.range(2)); },
       .fold = fold_one_hot,
       .axes = one_hot_axes,
       .axis_rank = [](const Node& node) { return rank_of(node.input(0)) < 0 ? -1 : rank_of(node.input(0)) + 1; },
       .on_export = [](Draft& draft) { refuse_negative_indices(draft, 0); }},
      moving_op(
          {.name = "ReverseSequence", .operands = {{.position = 1, .role = Role::indices, .needs = length_needs}}}),
  };
}

}  // namespace onnxfit::ops
