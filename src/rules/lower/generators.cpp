// Operators whose result follows from positions: masks, one-hot vectors, ranges and fills.
#include <algorithm>

#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

/// For each place in a matrix, its column less its row.
ValueRef diagonal_numbers(Builder& b, const Expr& rows, const Expr& columns) {
  return unsqueeze(b.iota(Type::i64, columns), {0}) - unsqueeze(b.iota(Type::i64, rows), {1});
}

ValueRefs trilu_by_mask(const Node& node, Builder& b) {
  const auto [x, k] = b.inputs<2>();
  const ValueRef numbers = diagonal_numbers(b, x.size(-2), x.size(-1));
  const ValueRef diagonal = k ? reshape(k, Shape{}) : b.scalar(Type::i64, 0);
  const ValueRef is_cut = node.attr<int64_t>("upper") != 0 ? less(numbers, diagonal) : less(diagonal, numbers);
  return {x.type() == Type::boolean ? x & ~is_cut : where(is_cut, 0, x)};
}

ValueRefs eye_like_by_mask(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  return {carry(equal(diagonal_numbers(b, x.size(0), x.size(1)), node.attr<int64_t>("k")), b.result().type())};
}

// Place i is on for the indices i and i - depth. No place is on for an index out of range.
ValueRefs one_hot_by_equal(const Node& node, Builder& b) {
  const auto [given, depth, values] = b.inputs<3>();
  const int64_t axis = b.result().axis(node.attr<int64_t>("axis"));
  const ValueRef indices = unsqueeze(is_float(given.type()) ? truncate(given) : cast(given, Type::i64), {axis});
  const Expr size = b.result().size(axis);
  const ValueRef places = along_axis(b.iota(indices.type(), size), axis, indices.rank());
  ValueRef is_on = equal(indices, places);
  if (given.range().low < 0) is_on = is_on | equal(indices, places - cast(b.sizes(Shape{size}), indices.type()));
  if (values.is_constant() && is_numeric(values.type()) && values.constant().doubles() == std::vector<double>{0, 1}) {
    return {carry(is_on, values.type())};
  }
  return {where(is_on, pick(values, 0, 1), pick(values, 0, 0))};
}

ValueRefs range_by_iota(const Node&, Builder& b) {
  const auto [start, limit, delta] = b.inputs<3>();
  return {b.iota(start.type(), b.result().dim(0)) * reshape(delta, Shape{}) + reshape(start, Shape{})};
}

ValueRefs fill_as_expand(const Node& node, Builder& b) {
  const Tensor value = node.attr<Tensor>("value", Tensor::filled(Type::f32, {1}, 0));
  return {b.op("Expand", {b.constant(value.reshaped({})), b.input(0)})};
}

ValueRefs shape_part_by_slice(const Node& node, Builder& b) {
  const int64_t rank = b.input(0).rank(), start = node.attr<int64_t>("start"), count = b.result().dim(0);
  only_if(start != 0 || node.attributes.has("end"));
  const int64_t first = std::clamp<int64_t>(start < 0 ? start + rank : start, 0, rank);
  return {slice(b.op("Shape", {b.input(0)}), 0, first, first + count)};
}

ValueRefs size_by_shape(const Node&, Builder& b) { return {reduce("ReduceProd", b.op("Shape", {b.input(0)}), {0})}; }

bool is_empty(const Value* value) { return value != nullptr && value->fact.shape && value->fact.shape->count() == 0; }

// An empty result needs no computing; a sum over nothing is 0; and writing nothing changes nothing.
ValueRefs without_empty_tensors(const Node& node, Builder& b) {
  only_if(!node.outputs().empty() && std::ranges::any_of(node.inputs(), is_empty));
  require(node.domain.empty() && node.subgraphs().empty(), "its effect is not known");
  if (std::ranges::all_of(node.outputs(), is_empty)) {
    ValueRefs results;
    for (size_t i = 0; i < node.outputs().size(); ++i)
      results.push_back(b.full(b.result(i).type(), b.result(i).dims(), 0));
    return results;
  }
  if (node.op.starts_with("Scatter")) return {b.input(0)};
  const bool is_sum = node.is("ReduceSum") || node.is("ReduceL1") || node.is("ReduceL2") ||
                      node.is("ReduceSumSquare") || node.is("MatMul");
  require(is_empty(node.input(0)) && (is_sum || node.is("ReduceProd")), "its result does not follow from that alone");
  return {b.full(b.result().type(), b.result().shape(), is_sum ? 0 : 1)};
}

}  // namespace

Rules generator_rules() {
  return {
      {"trilu-by-mask", {"Trilu"}, exact, "Where with a triangular mask", trilu_by_mask},
      {"eye-like-by-mask", {"EyeLike"}, exact, "a comparison of rows with columns", eye_like_by_mask},
      {"one-hot-by-equal", {"OneHot"}, exact, "Equal with every place", one_hot_by_equal},
      {"range-by-iota", {"Range"}, rounding, "a stored sequence, scaled and shifted", range_by_iota},
      {"fill-as-expand", {"ConstantOfShape"}, exact, "Expand of the value", fill_as_expand},
      {"shape-part-by-slice", {"Shape"}, exact, "Slice of the whole shape", shape_part_by_slice},
      {"size-by-shape", {"Size"}, exact, "the product of the shape", size_by_shape},
      {"without-empty-tensors", {}, exact, "its result, which needs no computing", without_empty_tensors},
  };
}

}  // namespace onnxfit
