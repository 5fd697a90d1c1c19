// For targets that limit the length of an axis: the same operator on each half of the data, and Concat.
#include <algorithm>

#include "ops/traits.hpp"
#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

/// No known limit is lower, and stopping here keeps the search from halving what is refused for another reason.
constexpr int64_t shortest_to_halve = 4097;

/// The longest axis of `x` that is worth halving and is not among `kept_whole`.
std::optional<int64_t> long_axis(ValueRef x, const Dims& kept_whole = {}) {
  if (!x || !x.is_static()) return std::nullopt;
  Dims dims = x.dims();
  for (const int64_t axis : kept_whole) dims[x.axis(axis)] = 0;
  const auto longest = std::ranges::max_element(dims);
  if (longest == dims.end() || *longest < shortest_to_halve) return std::nullopt;
  return longest - dims.begin();
}

ValueRef half_of(ValueRef x, int64_t axis, int which) {
  const int64_t size = x.dim(axis);
  return which == 0 ? slice(x, axis, 0, size / 2) : slice(x, axis, size / 2, size);
}

/// Halves the first `count` operands along an axis, counted from the end, unless they are broadcast along it.
std::array<ValueRefs, 2> on_halves(const Node& node, Builder& b, size_t count, int64_t axis_from_end) {
  std::array<ValueRefs, 2> results;
  for (const int which : {0, 1}) {
    ValueRefs operands = b.all_inputs();
    for (ValueRef& operand : std::span(operands).first(count)) {
      if (operand && operand.rank() >= -axis_from_end && operand.dim(axis_from_end) != 1)
        operand = half_of(operand, axis_from_end, which);
    }
    results[which] = b.repeat(node, operands);
  }
  return results;
}

ValueRefs joined_along(const std::array<ValueRefs, 2>& halves, int64_t axis) {
  ValueRefs results;
  for (size_t i = 0; i < halves[0].size(); ++i) results.push_back(concat({halves[0][i], halves[1][i]}, axis));
  return results;
}

ValueRefs elementwise_in_halves(const Node& node, Builder& b) {
  const auto axis = is_elementwise(node) && !node.is_materialization ? long_axis(b.result()) : std::nullopt;
  if (!axis) return {};
  return joined_along(on_halves(node, b, node.inputs().size(), *axis - b.result().rank()), *axis);
}

ValueRefs lines_in_halves(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  if (!long_axis(x)) return {};
  const int64_t own = node.is("CumSum") ? b.input(1).ints().at(0) : node.attr<int64_t>("axis");
  const auto axis = long_axis(x, {own});
  if (!axis) return {};
  const bool has_lost_an_axis = b.result().rank() < x.rank() && x.axis(own) < *axis;
  return joined_along(on_halves(node, b, node.is("Concat") ? node.inputs().size() : 1, *axis - x.rank()),
                      *axis - (has_lost_an_axis ? 1 : 0));
}

ValueRefs reduction_in_halves(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const auto axis = long_axis(x);
  const auto reduced = reduced_axes(node);
  if (!axis || !reduced) return {};
  const ValueRef first = reduce(node.op, half_of(x, *axis, 0), *reduced, true),
                 second = reduce(node.op, half_of(x, *axis, 1), *reduced, true);
  if (!std::ranges::contains(*reduced, *axis)) return {reshape(concat({first, second}, *axis), b.result().shape())};
  if (!node.is("ReduceMean"))
    return {reshape(reduce(node.op, concat({first, second}, *axis), {*axis}, true), b.result().shape())};
  require(is_float(x.type()), "needs floats");
  const double share = std::floor(x.dim(*axis) / 2.0) / x.dim(*axis);
  return {reshape(first * share + second * (1 - share), b.result().shape())};
}

ValueRefs gather_in_halves(const Node& node, Builder& b) {
  const auto [x, indices] = b.inputs<2>();
  const auto along = long_axis(indices);
  if (!along) return {};
  const auto axis = node.attr<int64_t>("axis");
  return {concat({gather(x, half_of(indices, *along, 0), axis), gather(x, half_of(indices, *along, 1), axis)},
                 axis + *along)};
}

ValueRefs slice_in_halves(const Node&, Builder& b) {
  const auto [x, starts, ends, axes, steps] = b.inputs<5>();
  const auto axis = long_axis(b.result());
  if (!axis || starts.count() != 1 || (axes ? x.axis(axes.ints()[0]) : 0) != *axis || (steps && steps.ints()[0] != 1))
    return {};
  const int64_t size = x.dim(*axis), start = starts.ints()[0], count = b.result().dim(*axis);
  const int64_t begin = std::max<int64_t>(start < 0 ? start + size : start, 0), middle = begin + count / 2;
  return {concat({slice(x, *axis, begin, middle), slice(x, *axis, middle, begin + count)}, *axis)};
}

}  // namespace

Rules halving_rules() {
  using enum Exactness;
  constexpr std::string_view becomes = "the same on each half of a long axis";
  return {
      {"elementwise-in-halves", {}, exact, becomes, elementwise_in_halves},
      {"lines-in-halves",
       {"Softmax", "LogSoftmax", "ArgMax", "ArgMin", "TopK", "CumSum", "Concat"},
       exact,
       becomes,
       lines_in_halves},
      {"reduction-in-halves",
       {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"},
       rounding,
       becomes,
       reduction_in_halves},
      {"gather-in-halves", {"Gather"}, exact, becomes, gather_in_halves},
      {"slice-in-halves", {"Slice"}, exact, becomes, slice_in_halves},
  };
}

}  // namespace onnxfit
