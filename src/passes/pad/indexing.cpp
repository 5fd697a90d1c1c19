// Gathers and scatters. Each is brought to one form: one axis of the data, and for each access the row that it touches.
#include <algorithm>

#include "ops/traits.hpp"
#include "passes/pad/translator.hpp"

namespace onnxfit {
namespace {

/// The rows of one axis of `data` that these indices mean. They are in range even where the indices are dead.
ValueRef rows_of(const Padded& indices, const Padded& data, int64_t axis, Translator& t) {
  const Layout* layout = data.layout(axis);
  if (indices.indices && indices.indices->into == layout)
    return clamped_index(indices.indices->rows, data.data.size(axis));
  ValueRef positions = indices.data;
  if (positions.range().low < 0) {
    const ValueRef length = reshape(cast(t.layouts.count(layout, data.data.size(axis)), positions.type()), {});
    positions = where(less(positions, 0), positions + length, positions);
  }
  positions = clamped_index(positions, data.most(axis));
  if (!layout || layout->is_prefix) return positions;
  const Expr needed = positions.is_constant() ? static_cast<int64_t>(positions.range().high) + 1 : layout->most;
  return gather(t.layouts.rows_holding(layout, needed), positions);
}

/// The row, with these axes of `data` flattened, that each access touches. `columns` has a coordinate for each axis.
ValueRef flat_rows(const Paddeds& columns, const Padded& data, const Dims& axes, Translator& t) {
  ValueRef flat;
  for (size_t i = 0; i < axes.size(); ++i) {
    const ValueRef rows = rows_of(columns[i], data, axes[i], t);
    flat = flat ? flat * reshape(t.layouts.count(nullptr, data.data.size(axes[i])), {}) + rows : rows;
  }
  return flat;
}

/// Whether access p touches row p, for every row of these axes flattened: x[mask], or x[arange(len(x))].
bool touches_each_in_turn(const Paddeds& columns, const Padded& data, const Dims& axes) {
  Shape grid;
  for (const int64_t axis : axes) grid.push_back(data.data.size(axis));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Padded& column = columns[i];
    const auto& indices = column.indices;
    if (column.data.shape() != columns[0].data.shape() || column.data.shape().count() != grid.count()) return false;
    if (column.data.is_constant() && axes.size() == 1 && !data.layout(axes[0])) {
      return column.data.ints() == sequence(0, column.data.count());
    }
    if (!indices || indices->grid != grid || indices->coordinate != static_cast<int64_t>(i)) return false;
    if (indices->into != data.layout(axes[i])) return false;
  }
  return true;
}

/// `data` with a run of its axes replaced by the accesses, which are laid out as `columns` are.
Padded gathered(const Padded& data, const Dims& axes, const Paddeds& columns, Translator& t) {
  const Shape shape = data.data.shape();
  const int64_t begin = axes.front(), end = axes.back() + 1;
  const auto around = [&](const Shape& middle) {
    return joined(joined(shape.part(0, begin), middle), shape.part(end, shape.rank()));
  };
  AxisLayouts layouts = data.all_layouts();
  const AxisLayouts accesses = columns[0].all_layouts();
  layouts.insert(layouts.erase(layouts.begin() + begin, layouts.begin() + end), accesses.begin(), accesses.end());
  if (touches_each_in_turn(columns, data, axes)) {
    return data.relabelled([&](ValueRef values) { return reshape(values, around(columns[0].data.shape())); }, layouts);
  }
  const ValueRef rows = flat_rows(columns, data, axes, t);
  return data.rearranged(
      [&](ValueRef values) { return gather(reshape(values, around({shape.part(begin, end).count()})), rows, begin); },
      layouts);
}

Padded without_last_axis(const Padded& x) {
  AxisLayouts layouts = x.all_layouts();
  layouts.pop_back();
  return x.relabelled([](ValueRef values) { return squeeze(values, {-1}); }, layouts);
}

/// The coordinates along the last axis of the indices of GatherND or ScatterND.
Paddeds columns_of(const Padded& indices) {
  const int64_t last = indices.data.rank() - 1, count = indices.data.dim(last);
  require(!indices.layout(last) && count > 0, "has indices of a length that depends on the data");
  Paddeds columns;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_apart = !indices.columns.empty() && indices.column_axis == last;
    columns.push_back(without_last_axis(
        is_apart
            ? indices.columns[i]
            : indices.relabelled([&](ValueRef values) { return slice(values, last, i, i + 1); }, indices.layouts)));
  }
  return columns;
}

/// The twin of `value` as it was before it was broadcast, at the same rank.
Padded before_expand(Value* value, Translator& t) {
  const Node* expand = value->produced_by("Expand");
  if (!expand) return t[value];
  const Padded seed = before_expand(expand->input(0), t);
  const int64_t rank = t[value].data.rank();
  AxisLayouts layouts = seed.all_layouts();
  layouts.insert(layouts.begin(), rank - seed.data.rank(), nullptr);
  return seed.relabelled([&](ValueRef values) { return with_rank(values, rank); }, layouts);
}

/// Exporters write x[rows, columns] = y as a Concat of broadcast coordinates. This finds them as they were before.
Paddeds scatter_columns(Value* indices, Translator& t) {
  const Node* concat = indices->produced_by("Concat");
  if (!concat || concat->attr<int64_t>("axis") != indices->fact.rank() - 1) return columns_of(t[indices]);
  Paddeds columns;
  for (Value* part : concat->inputs()) {
    const Node* producer = part->producer();
    const bool adds_last_axis = producer && only_reshapes(*producer) && producer->input(0)->fact.shape &&
                                joined(*producer->input(0)->fact.shape, {1}) == part->fact.shape;
    std::ranges::move(
        adds_last_axis ? Paddeds{before_expand(producer->input(0), t)} : columns_of(before_expand(part, t)),
        std::back_inserter(columns));
    if (!adds_last_axis && before_expand(part, t).data.size(-1) != t[part].data.size(-1)) return columns_of(t[indices]);
  }
  return columns;
}

/// The one axis along which a column is not broadcast.
std::optional<int64_t> only_long_axis(const Padded& column) {
  std::optional<int64_t> found;
  for (int64_t axis = 0; axis < column.data.rank(); ++axis) {
    if (column.data.size(axis) == 1 && !column.layout(axis)) continue;
    if (found) return std::nullopt;
    found = axis;
  }
  return found;
}

/// The axis of the accesses along which column `i` sweeps the whole of axis `i` of the data, alone: the `:` of x[:, i].
std::optional<int64_t> swept_along(const Paddeds& columns, int64_t i, const Padded& data) {
  const std::optional<int64_t> axis = only_long_axis(columns[i]);
  if (!axis || columns[i].layout(*axis) != data.layout(i) || !touches_each_in_turn({columns[i]}, data, {i}))
    return std::nullopt;
  const auto varies = [&](const Padded& column) { return column.data.size(*axis) != 1 || column.layout(*axis); };
  return std::ranges::count_if(columns, varies) == 1 ? axis : std::nullopt;
}

/// data[rows] = updates along `axis`, for the accesses that are live.
ValueRef write_rows(ValueRef data, int64_t axis, ValueRef rows, ValueRef updates, ValueRef live,
                    const std::string& reduction) {
  if (!live && reduction == "none" && rows.is_constant()) {
    const Dims written = rows.ints();
    if (!written.empty() && written == sequence(written.front(), written.back() + 1)) {
      return concat(
          {slice(data, axis, 0, written.front()), updates, slice(data, axis, written.back() + 1, data.size(axis))},
          axis);
    }
  }
  return data.builder().op("onnxfit.MaskedScatter", {data, rows, updates, live},
                           {{"axis", axis}, {"reduction", reduction}});
}

// `columns` has a coordinate for each leading axis of the data, and each broadcasts to the leading axes of `updates`.
// Axes that a column sweeps need no index, so  canvas[arange(64)[:, None], cells] = features  is one write of whole
// columns. The other indexed axes are flattened into one.
Padded scattered(Padded data, Paddeds columns, Padded updates, const std::string& reduction, Translator& t) {
  const int64_t indexed = std::ssize(columns), rank = data.data.rank(), leading = columns[0].data.rank();
  for (int64_t axis = 0; axis < updates.data.rank(); ++axis) {
    std::vector<AxisOf> axes;
    if (axis >= leading) axes.push_back({&data, axis - leading + indexed});
    for (Padded& column : columns) {
      if (axis < leading) axes.push_back({&column, axis});
    }
    axes.push_back({&updates, axis});
    require(t.align(axes) == updates.layout(axis), "has one update for a number of places that depends on the data");
  }

  std::vector<std::optional<int64_t>> update_axes(rank);
  Dims kept;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const bool is_last_chance = axis == indexed - 1 && kept.empty();
    if (axis >= indexed)
      update_axes[axis] = axis - indexed + leading;
    else if (!is_last_chance)
      update_axes[axis] = swept_along(columns, axis, data);
    if (!update_axes[axis]) kept.push_back(axis);
  }
  Shape accesses = updates.data.shape().part(0, leading);
  AxisLayouts access_layouts = updates.all_layouts();
  access_layouts.resize(leading);
  Dims access_axes;
  for (int64_t axis = 0; axis < leading; ++axis) {
    if (std::ranges::contains(update_axes, axis)) {
      accesses[axis] = 1, access_layouts[axis] = nullptr;
    } else {
      access_axes.push_back(axis);
    }
  }

  Dims data_order, update_order;
  Shape flat_data, flat_updates;
  Paddeds kept_columns;
  Expr cells = 1;
  for (const int64_t axis : kept) kept_columns.push_back(columns[axis]), cells = cells * data.data.size(axis);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis != kept[0] && !update_axes[axis]) continue;
    data_order.append_range(update_axes[axis] ? Dims{axis} : kept);
    update_order.append_range(update_axes[axis] ? Dims{*update_axes[axis]} : access_axes);
    flat_data.push_back(update_axes[axis] ? data.data.size(axis) : cells);
    flat_updates.push_back(update_axes[axis] ? data.data.size(axis) : accesses.count());
  }
  const ValueRef ordered = transpose(data.data, data_order);
  const ValueRef old = reshape(ordered, flat_data),
                 fresh = reshape(transpose(updates.data, update_order), flat_updates);
  const Layout* live = t.layouts.merged(accesses, access_layouts);

  ValueRef written;
  if (reduction == "none" && accesses.count() == cells && touches_each_in_turn(kept_columns, data, kept)) {
    written = live ? select(along_axis(t.layouts.mask(live), kept[0], old.rank()), fresh, old) : fresh;
  } else {
    const ValueRef rows = flatten(expand(flat_rows(kept_columns, data, kept, t), accesses));
    written = write_rows(old, kept[0], rows, fresh, live ? t.layouts.mask(live) : ValueRef(), reduction);
  }
  return Padded(transpose(reshape(written, ordered.shape()), inverse_of(data_order)), data.layouts);
}

Paddeds gathering(const Node& node, Paddeds in, Translator& t) {
  return {take(in[0], node.attr<int64_t>("axis"), in[1], t)};
}

Paddeds gather_nd(const Node& node, Paddeds in, Translator& t) {
  if (node.attr<int64_t>("batch_dims") != 0) return t.by_roles(node, in);
  const Paddeds columns = columns_of(in[1]);
  return {gathered(in[0], sequence(0, std::ssize(columns)), columns, t)};
}

Paddeds gather_elements(const Node& node, Paddeds in, Translator& t) {
  const int64_t axis = node.attr<int64_t>("axis");
  const Padded rows(rows_of(in[1], in[0], axis, t), in[1].layouts);
  return t.by_roles(node, {Padded(in[0].data, with_layout(in[0].all_layouts(), axis, nullptr)), rows});
}

Paddeds scatter_nd(const Node& node, Paddeds in, Translator& t) {
  return {scattered(in[0], scatter_columns(node.input(1), t), in[2], node.attr<std::string>("reduction"), t)};
}

Paddeds scatter_elements(const Node& node, Paddeds in, Translator& t) {
  const int64_t rank = in[0].data.rank(), along = node.attr<int64_t>("axis");
  Paddeds columns;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Layout* layout = in[1].layout(axis);
    const auto lay_along = [&](ValueRef values) { return along_axis(values, axis, rank); };
    columns.push_back(axis == along ? before_expand(node.input(1), t)
                                    : t.counting(layout, in[1].data.size(axis), Type::i64)
                                          .relabelled(lay_along, with_layout(AxisLayouts(rank), axis, layout)));
  }
  return {scattered(in[0], columns, in[2], node.attr<std::string>("reduction"), t)};
}

}  // namespace

Padded take(const Padded& data, int64_t axis, const Padded& indices, Translator& t) {
  if (indices.is_plain() && indices.data.is_constant() && !data.layout(axis)) {
    AxisLayouts layouts = data.all_layouts();
    layouts.insert(layouts.erase(layouts.begin() + axis), indices.data.rank(), nullptr);
    return data.relabelled([&](ValueRef values) { return gather(values, indices.data, axis); }, layouts);
  }
  return gathered(data, {axis}, {indices}, t);
}

Implementations<Paddable> indexing_paddings() {
  return {{"Gather", {gathering}},
          {"GatherElements", {gather_elements}},
          {"GatherND", {gather_nd}},
          {"ScatterElements", {scatter_elements}},
          {"ScatterND", {scatter_nd}}};
}

}  // namespace onnxfit
