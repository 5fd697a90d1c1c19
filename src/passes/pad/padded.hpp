#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "passes/pad/layout.hpp"

namespace onnxfit {

/// A second reading of a tensor of indices. Its own values are true positions, which cost a prefix sum to find and a
/// compaction to use. These are the rows that hold those positions, which cost neither.
struct RowIndices {
  ValueRef rows;
  /// The layout of the axis that they index.
  const Layout* into = nullptr;
  /// Set while row p still holds coordinate `coordinate` of the p-th cell of `grid`, as NonZero and Range leave it.
  /// Indexing with all the coordinates then moves nothing.
  std::optional<Shape> grid;
  int64_t coordinate = 0;
};

/// What stands for one value of the original graph.
struct Padded {
  Padded() = default;
  explicit Padded(ValueRef values, AxisLayouts axes = {}) : data(values), layouts(std::move(axes)) {}

  ValueRef data;
  /// For each axis; may be empty if all are null.
  AxisLayouts layouts;
  std::optional<RowIndices> indices;
  /// If set, `data` is these side by side. It keeps `indices` apart for each coordinate of NonZero's or an NMS's
  /// result.
  std::vector<Padded> columns;
  int64_t column_axis = 0;

  const Layout* layout(int64_t axis) const { return layouts.empty() ? nullptr : layouts[axis]; }
  /// One for each axis.
  AxisLayouts all_layouts() const { return layouts.empty() ? AxisLayouts(data.rank()) : layouts; }
  /// The most rows that are live along the axis.
  Expr most(int64_t axis) const { return layout(axis) ? layout(axis)->most : data.size(axis); }
  bool is_plain() const;

  /// The same elements, rearranged by `how` into these layouts.
  Padded rearranged(const std::function<ValueRef(ValueRef)>& how, AxisLayouts axes) const;
  /// Likewise, where every row of a padded axis stays in its place.
  Padded relabelled(const std::function<ValueRef(ValueRef)>& how, AxisLayouts axes) const;
};
using Paddeds = std::vector<Padded>;

/// `layouts` with another for one axis.
AxisLayouts with_layout(AxisLayouts layouts, int64_t axis, const Layout* layout);
/// The one column itself, or their Concat.
Padded from_columns(Paddeds columns, int64_t axis);

}  // namespace onnxfit
