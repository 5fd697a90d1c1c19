// Arithmetic on sizes, whatever operators it was written with.
#include "rewrite/rule.hpp"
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

}  // namespace

Rules shape_tensor_rules() {
  return {{"restate-sizes", {}, Exactness::exact, "the same sizes from Shape, Gather, Concat and arithmetic", restate}};
}

}  // namespace onnxfit
