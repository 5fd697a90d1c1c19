#include "rules/canonical/strides.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/traits.hpp"

namespace onnxfit {

std::optional<std::vector<Stride>> strides_read_by(const Node& node) {
  const auto is_known = [](const Value* operand) { return operand == nullptr || operand->is_constant(); };
  if (!(node.is("Slice") || node.is("Gather")) || !std::ranges::all_of(node.inputs().subspan(1), is_known))
    return std::nullopt;
  const auto axes = named_axes(node);
  if (!axes || !node.output()->fact.shape) return std::nullopt;
  Dims positions = node.input(1)->fact.constant->ints();
  std::vector<Stride> strides;
  for (const int64_t axis : *axes) {
    const Expr& length = (*node.input(0)->fact.shape)[axis];
    if (!length.is_number() || positions.empty()) return std::nullopt;
    for (int64_t& position : node.is("Gather") ? std::span(positions) : std::span(positions).subspan(strides.size(), 1))
      position += position < 0 ? length.number() : 0;
    if (node.is("Gather")) {
      if (positions.front() < 0 || positions.back() >= length.number()) return std::nullopt;
      strides.push_back({axis, positions.front(), even_step(positions), std::ssize(positions)});
    } else {
      const Expr& count = (*node.output()->fact.shape)[axis];
      if (!count.is_number()) return std::nullopt;
      const int64_t step = node.input(4) != nullptr ? node.input(4)->fact.constant->int_at(strides.size()) : 1;
      const int64_t first = std::clamp<int64_t>(positions[strides.size()], 0, length.number());
      strides.push_back({axis, first, std::min(step, length.number()), count.number()});
    }
    if (strides.back().step <= 0) return std::nullopt;
  }
  return strides;
}

int64_t even_step(const Dims& positions) {
  const int64_t step = positions.size() < 2 ? 1 : positions[1] - positions[0];
  const auto is_uneven = [&](int64_t a, int64_t next) { return next - a != step; };
  return step > 0 && std::ranges::adjacent_find(positions, is_uneven) == positions.end() ? step : 0;
}

std::optional<Grid> grid_of(const Dims& positions, const Dims& sizes) {
  const Dims strides = strides_of(sizes);
  Grid grid(sizes.size());
  Dims exported{0};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    std::unordered_set<int64_t> seen;
    for (const int64_t position : positions) {
      const int64_t coordinate = position / strides[axis] % sizes[axis];
      if (seen.insert(coordinate).second) grid[axis].push_back(coordinate);
    }
    if (exported.size() * grid[axis].size() > positions.size()) return std::nullopt;
    Dims longer;
    for (const int64_t base : exported) {
      for (const int64_t coordinate : grid[axis]) longer.push_back(base + coordinate * strides[axis]);
    }
    exported = std::move(longer);
  }
  return exported == positions ? std::optional(grid) : std::nullopt;
}

}  // namespace onnxfit
