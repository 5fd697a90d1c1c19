#include "passes/pad/padded.hpp"

#include <algorithm>
#include <cmath>

namespace onnxfit {

bool Padded::is_plain() const {
  return std::ranges::all_of(layouts, [](const Layout* layout) { return layout == nullptr; });
}

Padded Padded::relabelled(const std::function<ValueRef(ValueRef)>& how, AxisLayouts axes) const {
  Padded result(how(data), std::move(axes));
  result.indices = indices;
  if (indices) result.indices->rows = indices->rows == data ? result.data : how(indices->rows);
  return result;
}

Padded Padded::rearranged(const std::function<ValueRef(ValueRef)>& how, AxisLayouts axes) const {
  Padded result = relabelled(how, std::move(axes));
  if (result.indices) result.indices->grid.reset();
  return result;
}

AxisLayouts with_layout(AxisLayouts layouts, int64_t axis, const Layout* layout) {
  layouts[axis] = layout;
  return layouts;
}

Padded from_columns(Paddeds columns, int64_t axis) {
  if (columns.size() == 1) return columns[0];
  ValueRefs parts;
  for (const Padded& column : columns) parts.push_back(column.data);
  Padded whole(concat(parts, axis), columns[0].layouts);
  whole.columns = std::move(columns);
  whole.column_axis = axis;
  return whole;
}

}  // namespace onnxfit
