// Arithmetic on sizes, whatever operators it was written with.
#include "ops/onnx_node.hpp"
#include "rewrite/idioms.hpp"
#include "rewrite/materialization.hpp"
#include "rewrite/sizes.hpp"

namespace onnxfit {
namespace {

// Inference knows each element as an expression over sizes, so the operator that made it does not matter:
// ScatterND([1,1,32,32], [[2],[3]], Shape(x)[2:4])  ->  Concat([1,1], Shape(x)[2], Shape(x)[3])
ValueRefs restate(const Node& node, Builder& b) {
  if (node.is("Shape") && node.output()->fact.contents == node.input(0)->fact.shape) return {};
  Shape needed;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const auto& contents = node.output(i)->fact.contents;
    if (node.is_used(i) && !contents) return {};
    if (contents) needed.append_range(*contents);
  }
  SizeReader reader = reader_near_anchor(b, needed);
  ValueRefs results;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    results.push_back(node.is_used(i) ? reader.like(node.output(i)->fact) : ValueRef());
  }
  return results;
}

// A 0 stays where it copies a 0. Of the others, -1 gives the first, if no 0 stays. The rest become 1, and Expand takes
// them back to 0:   x[0,6] to [3,0,0,2]  ->  Expand(Reshape(x, [3,-1,1,2]), [1,0,0,1])
ValueRefs reshape_without_allowzero(const Node& node, Builder& b) {
  only_if(node.attr<int64_t>("allowzero") != 0 && needs_allowzero(b.input(0).fact(), b.result().shape()));
  const ValueRef x = b.input(0);
  const Shape shape = b.result().shape();
  Shape operand = shape, reshaped = shape, expanded(shape.size(), Expr(1));
  Dims others;
  Expr none_is_zero = 1;
  for (int64_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis].low() > 0) continue;
    if (axis < x.rank() && provably_empty_with(shape[axis], x.size(axis))) {
      none_is_zero = min(none_is_zero, shape[axis]);
    } else {
      others.push_back(axis);
    }
  }
  for (const int64_t axis : others) {
    const Expr is_first_zero = max(none_is_zero - shape[axis], 0);
    operand[axis] = max(shape[axis], 1) - 2 * is_first_zero;
    reshaped[axis] = (max(shape[axis], 1) - is_first_zero).at_least(0);
    expanded[axis] = shape[axis];
    none_is_zero = min(none_is_zero, shape[axis]);
  }
  const ValueRef y = b.op("Reshape", {x, b.sizes(operand)});
  if (!y.is_constant()) y.value()->fact.shape = reshaped;
  return {reshaped == shape ? y : b.op("Expand", {y, b.sizes(expanded)})};
}

// Reshape(x[n,t], [n,1,1,t])  ->  Unsqueeze(x, [1,2]), which has no 0 and no -1 to mind.
ValueRefs reshape_by_unit_axes(const Node& node, Builder& b) {
  only_if(node.attr<int64_t>("allowzero") != 0);
  const ValueRef x = b.input(0);
  const auto added = added_unit_axes(x.shape(), b.result().shape());
  const auto removed = added_unit_axes(b.result().shape(), x.shape());
  only_if(added || removed);
  return {b.op(added ? "Unsqueeze" : "Squeeze", {x, b.ints(added ? *added : *removed)})};
}

}  // namespace

Rules shape_tensor_rules() {
  return {{"restate-sizes", {}, Exactness::exact, "the same sizes from Shape, Gather, Concat and arithmetic", restate},
          {"reshape-without-allowzero",
           {"Reshape"},
           Exactness::exact,
           "a Reshape with a -1 for an empty axis, and an Expand",
           reshape_without_allowzero},
          {"reshape-by-unit-axes", {"Reshape"}, Exactness::exact, "Unsqueeze or Squeeze", reshape_by_unit_axes}};
}

}  // namespace onnxfit
