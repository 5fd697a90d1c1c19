// ScatterND with constant indices, which is how exporters write x[a:b, c] = y.
#include <algorithm>
#include <unordered_map>

#include "rules/canonical/strides.hpp"
#include "rules/lower/axis_map.hpp"
#include "rules/lower/indices.hpp"
#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

/// Replaces the `positions` of `x` along one axis with the slices of `updates`. Of two writes, the later wins.
using Weave = ValueRef (*)(ValueRef x, ValueRef updates, int64_t axis, const Dims& positions);

/// For each place along the axis, its position in Concat(x, updates).
Dims sources_of(int64_t size, const Dims& positions) {
  Dims sources = sequence(0, size);
  for (int64_t i = 0; i < std::ssize(positions); ++i) sources[positions[i]] = size + i;
  return sources;
}

ValueRef weave_by_gather(ValueRef x, ValueRef updates, int64_t axis, const Dims& positions) {
  // A short run is left to Slices: a table for each write of a loop over the axis would add up to its square.
  only_if(even_step(positions) != 1 || x.dim(axis) < 64 * std::ssize(positions));
  x.builder().afford_constant(Type::i64, x.dim(axis));
  return gather(concat({x, updates}, axis), sources_of(x.dim(axis), positions), axis);
}

ValueRef weave_by_slices(ValueRef x, ValueRef updates, int64_t axis, const Dims& positions) {
  const int64_t size = x.dim(axis), count = std::ssize(positions), step = even_step(positions);
  // Every step-th place is one column, once a stretch of the axis is viewed as [count, step].
  if (step > 1 && count > 3 && count * step <= size) {
    const int64_t begin = std::min(positions[0], size - count * step), end = begin + count * step;
    const Expr outer = x.shape().part(0, axis).count(), inner = x.shape().part(axis + 1, x.rank()).count();
    const ValueRef stretch = slice(x, axis, begin, end);
    const ValueRef woven = weave_by_slices(reshape(stretch, Shape{outer * count, step, inner}),
                                           reshape(updates, Shape{outer * count, 1, inner}), 1, {positions[0] - begin});
    return concat({begin > 0 ? slice(x, axis, 0, begin) : ValueRef(), reshape(woven, stretch.shape()),
                   end < size ? slice(x, axis, end, size) : ValueRef()},
                  axis);
  }
  const Dims sources = sources_of(size, positions);
  ValueRefs parts;
  for (int64_t begin = 0, end = 0; begin < size; begin = end) {
    for (end = begin + 1; end < size && sources[end] == sources[end - 1] + 1 && sources[end] != size;) ++end;
    require(parts.size() < 512, "it would take more than 512 Slices");
    const int64_t first = sources[begin] - size;
    parts.push_back(first < 0 ? slice(x, axis, begin, end) : slice(updates, axis, first, first + end - begin));
  }
  return concat(parts, axis);
}

// Cuts out what the first axis names, overwrites within that along the remaining axes, and weaves it back in.
ValueRef overwrite(ValueRef x, ValueRef updates, const Grid& grid, int64_t axis, Weave weave) {
  const auto is_whole = [&](int64_t at) { return grid[at] == sequence(0, x.dim(at)); };
  const Dims later = sequence(axis + 1, std::ssize(grid));
  if (!std::ranges::all_of(later, is_whole))
    updates = overwrite(take(x, axis, grid[axis]), updates, grid, axis + 1, weave);
  return is_whole(axis) ? updates : weave(x, updates, axis, grid[axis]);
}

struct Writes {
  Dims sizes, positions;
  Shape row;
};

Writes writes_of(Builder& b) {
  const auto [x, indices] = b.inputs<2>();
  require(indices.is_constant(), "needs constant indices");
  const int64_t depth = indices.dim(-1);
  const Shape leading = x.shape().part(0, depth);
  require(leading.is_static(), "needs static sizes on the axes that it indexes");
  return {leading.dims(), linear_positions(indices, leading).ints(), x.shape().part(depth, x.rank())};
}

template <Weave How>
ValueRefs scatter_by_weaving(const Node& node, Builder& b) {
  const auto [sizes, positions, row] = writes_of(b);
  require(node.attr<std::string>("reduction") == "none", "it has a reduction");
  const ValueRef x = b.input(0), updates = b.input(2);
  if (positions.empty()) return {x};
  if (const std::optional<Grid> grid = grid_of(positions, sizes)) {
    Shape block;
    for (const Dims& along : *grid) block.emplace_back(std::ssize(along));
    return {overwrite(x, reshape(updates, joined(block, row)), *grid, 0, How)};
  }
  const ValueRef rows = reshape(x, joined(Shape{element_count(sizes)}, row));
  return {reshape(How(rows, reshape(updates, joined(Shape{std::ssize(positions)}, row)), 0, positions), x.shape())};
}

// Round k has the k-th write to each place, so that within a round it can read, combine and overwrite.
ValueRefs scatter_in_rounds(const Node& node, Builder& b) {
  const auto [sizes, positions, row] = writes_of(b);
  const std::string_view op = combining_op(node);
  require(!op.empty(), "it has no reduction");
  std::vector<Dims> rounds;
  std::unordered_map<int64_t, size_t> writes_so_far;
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    const size_t round = writes_so_far[positions[i]]++;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].push_back(i);
  }
  require(rounds.size() <= 64, "it writes to one place more than 64 times");
  const int64_t count = std::ssize(positions);
  const ValueRef tuples = reshape(b.input(1), Shape{count, std::ssize(sizes)});
  const ValueRef updates = reshape(b.input(2), joined(Shape{count}, row));
  ValueRef x = b.input(0);
  for (const Dims& writes : rounds) {
    const ValueRef places = take(tuples, 0, writes);
    x = b.op("ScatterND", {x, places, binary(op, b.op("GatherND", {x, places}), take(updates, 0, writes))});
  }
  return {x};
}

// Spelling out every coordinate keeps the grid, if the indices form one.
ValueRefs scatter_elements_by_coordinates(const Node& node, Builder& b) {
  const auto [x, indices, updates] = b.inputs<3>();
  const auto axis = node.attr<int64_t>("axis");
  const Dims along = constant_positions(indices, x.dim(axis)), dims = indices.dims(), strides = strides_of(dims);
  b.afford_constant(Type::i64, indices.count() * x.rank());
  Dims coordinates;
  for (int64_t i = 0; i < std::ssize(along); ++i) {
    for (int64_t k = 0; k < x.rank(); ++k) coordinates.push_back(k == axis ? along[i] : i / strides[k] % dims[k]);
  }
  Dims table_dims = dims;
  table_dims.push_back(x.rank());
  return {b.op("ScatterND", {x, b.table(Type::i64, table_dims, coordinates), updates},
               {{"reduction", node.attr<std::string>("reduction")}})};
}

}  // namespace

Rules constant_scatter_rules() {
  return {
      {"scatter-as-slices", {"ScatterND"}, exact, "Slices and Concat", scatter_by_weaving<weave_by_slices>},
      {"scatter-as-gather",
       {"ScatterND"},
       exact,
       "Concat and a Gather by a stored table",
       scatter_by_weaving<weave_by_gather>},
      {"scatter-in-rounds", {"ScatterND"}, exact, "plain scatters of the combined values", scatter_in_rounds},
      {"scatter-elements-by-coordinates",
       {"ScatterElements"},
       exact,
       "ScatterND with stored coordinates",
       scatter_elements_by_coordinates},
  };
}

}  // namespace onnxfit
