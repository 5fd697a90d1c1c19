#include "analysis/relations.hpp"

#include "helpers/testing.hpp"
#include "ops/infer.hpp"

namespace onnxfit::test {
namespace {

std::string relations_in(std::string_view text) {
  Model model = model_of(text);
  const AxisRelations relations = relate_axes(model);
  return fmt::format("{}", fmt::join(relations.required | std::views::transform(&AxisRelation::condition), "; "));
}

TEST(Relations, FollowFromWhatNodesNeed) {
  EXPECT_EQ(relations_in(R"(g (float[past,4] cache, float[new,4] x, float[1,total] weights) => (float[1,4] y) {
    all = Concat<axis=0>(cache, x)  y = MatMul(weights, all) })"),
            "total = new + past");
  EXPECT_EQ(relations_in("g (float[n,4] x) => (float[4] y) <int64 first = {0}> { y = Gather(x, first) }"), "n >= 1");
  EXPECT_EQ(relations_in("g (float[n,2,3] x) => (float[n,6] y) <int64[2] s = {0,-1}> { y = Reshape(x, s) }"), "n >= 1");
  EXPECT_EQ(relations_in(R"(g (float[n] x, float[512,2] table) => (float[n,2] y) <int64 zero = {0}, int64 one = {1}> {
    count = Size(x)  places = Range(zero, count, one)  y = Gather(table, places) })"),
            "n <= 512");
}

TEST(Relations, AMaskThatCannotStretchTheDataLeavesItsSize) {
  Model model =
      model_of(R"(g (float[n,4] x, float[n,1] mask) => (float[n,4] y) <int64[1] rest = {-1}, int64 first = {0}> {
    row = Gather(mask, first)  masked = Add(x, mask)  n = Shape<end=1>(x)  sizes = Concat<axis=0>(n, rest)
    same = Reshape(masked, sizes)  sum = Add(same, x)  y = Add(sum, row) })");
  EXPECT_EQ(relate_axes(model).required.at(0).condition, "mask:0 <= x:0");
  infer(*model.graph);
  EXPECT_EQ(model.graph->outputs()[0]->fact.shape, model.graph->inputs()[0]->fact.shape);
}

TEST(Relations, DoNotFollowFromABranch) {
  EXPECT_EQ(relations_in(R"(g (float[n] x, bool c) => (float y) <int64 first = {0}> {
    y = If(c) <then_branch = p () => (float a) { a = Gather(x, first) },
               else_branch = q () => (float b) { b = ReduceSum<keepdims=0>(x) }> })"),
            "");
}

TEST(Relations, OneNameIsOneSizeOnlyWhereANodeSaysSo) {
  for (const auto& [node, is_confirmed] : {std::pair("Concat<axis=1>", true), {"Add", false}}) {
    Model model = model_of(fmt::format("g (float[n,2] a, float[n,2] b) => (float[] y) {{ y = {}(a, b) }}", node));
    EXPECT_EQ(relate_axes(model).unconfirmed.empty(), is_confirmed);
    EXPECT_EQ(model.graph->inputs()[0]->fact.shape == model.graph->inputs()[1]->fact.shape, is_confirmed);
  }
}

TEST(Relations, ADeclaredSizeCountsOnlyOnceItIsTrusted) {
  Model model = model_of(R"(<ir_version: 10, opset_import: ["" : 21, "vendor" : 1]>
    g (float[3,4] x) => (int64[2] y) <float[1,4] t> { t = vendor.Thing(x)  y = Shape(t) })");
  relate_axes(model);
  infer(*model.graph);
  EXPECT_FALSE(model.graph->outputs()[0]->is_constant());
  EXPECT_TRUE(trust_declared_sizes(model));
  infer(*model.graph);
  EXPECT_EQ(model.graph->outputs()[0]->fact.constant, Tensor::list({1, 4}));
}

}  // namespace
}  // namespace onnxfit::test
