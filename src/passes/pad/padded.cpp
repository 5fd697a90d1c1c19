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

std::optional<double> beyond(ValueRef x, int sign) {
  const double edge = sign < 0 ? x.range().low : x.range().high;
  if (!is_float(x.type())) {
    const bool has_room = Range::of(x.type()).contains(edge + sign) && Range::of(Type::i32).contains(edge + sign);
    return has_room ? std::optional(edge + sign) : std::nullopt;
  }
  const bool half = x.builder().options().half_floats || x.type() == Type::f16;
  const double limit = half ? largest_half : 3e38;
  if (std::abs(edge) < limit / 4) return edge + sign * std::max(1.0, std::abs(edge));
  x.builder().assume(Assumption::finite_values);
  return sign * limit;
}

}  // namespace onnxfit
