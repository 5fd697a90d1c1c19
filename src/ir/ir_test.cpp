#include "helpers/testing.hpp"

namespace onnxfit::test {
namespace {

TEST(Tensor, ConvertsAsCastDoes) {
  EXPECT_EQ(Tensor::from_doubles(Type::i32, {3}, {-1.7, 0.5, 2.9}).ints(), (Dims{-1, 0, 2}));
  EXPECT_EQ(Tensor::from_ints(Type::u8, {2}, {256 + 7, -1}).ints(), (Dims{7, 255}));
  EXPECT_EQ(Tensor::from_ints(Type::i4, {3}, {-8, 7, -1}).ints(), (Dims{-8, 7, -1}));
  EXPECT_EQ(Tensor::from_doubles(Type::f16, {2}, {2049, 1e5}).doubles(), (std::vector<double>{2048, infinity}));
  EXPECT_EQ(Tensor::from_strings({2}, {"", "ab"}).strings(), (std::vector<std::string>{"", "ab"}));
}

TEST(Tensor, KnowsItsRangeAndWhetherItIsUniform) {
  EXPECT_EQ(Tensor::from_doubles(Type::f32, {2}, {3, -2}).range(), (Range{-2, 3, true, true}));
  EXPECT_FALSE(Tensor::from_doubles(Type::f32, {2}, {3, 0.5}).range().whole);
  EXPECT_EQ(Tensor::filled(Type::f32, {2, 2}, 0.5).uniform(), 0.5);
  EXPECT_EQ(Tensor::list({1, 1, 2}).uniform(), std::nullopt);
}

TEST(Graph, KeepsUsesInStepWithInputs) {
  Graph graph;
  Value *x = graph.add_input("x", {}), *y = graph.add_input("y", {});
  Node& sum = graph.add("Sum", {x, x, y});
  graph.add_output(x);
  x->replace_uses_with(y);
  EXPECT_TRUE(x->uses().empty());
  EXPECT_EQ(y->uses().size(), 4);
  graph.erase(sum);
  ASSERT_EQ(y->uses().size(), 1);
  EXPECT_TRUE(y->is_output());
}

TEST(Graph, ADraftLeavesNoTraceUntilItIsAbsorbed) {
  Graph graph, draft(Graph::Kind::draft);
  Value* x = graph.add_input("x", {});
  const Node& relu = draft.add("Relu", {x});
  EXPECT_TRUE(x->uses().empty());
  graph.absorb(draft, graph.terminator());
  EXPECT_EQ(x->only_user(), &relu);
}

TEST(Graph, ACloneReadsItsOwnOuterValues) {
  const Model model = model_of(R"(g (bool c, float[2] x) => (float[2] y) {
    r = Relu(x)
    y = If(c) <then_branch = a () => (float[2] t) { t = Neg(r) }, else_branch = b () => (float[2] e) { e = Abs(r) }>
  })");
  const Model copy = model.clone();
  EXPECT_EQ(copy.graph->nodes().back().captures(), std::vector{copy.graph->nodes().front().output()});
  EXPECT_EQ(text_of(*copy.graph), text_of(*model.graph));
}

TEST(PersistentList, EveryVersionStaysAsItWas) {
  Rng rng(1);
  std::vector<std::pair<PersistentList<int64_t>, Dims>> versions(1);
  for (int64_t step = 0; step < 300; ++step) {
    auto [list, expected] = versions[rng.between(std::max<int64_t>(step - 2, 0), step)];
    const int64_t position = rng.between(0, std::ssize(expected));
    if (position < std::ssize(expected) && step % 3 == 0) {
      expected.erase(expected.begin() + position);
      versions.emplace_back(list.without(position), expected);
    } else {
      expected.insert(expected.begin() + position, step);
      versions.emplace_back(list.with(position, step), expected);
    }
  }
  for (const auto& [list, expected] : versions) EXPECT_EQ(list.items(), expected);
}

TEST(Origin, FindsTheUsersInnermostLine) {
  const SourceLine traced =
      source_of({.notes = {.metadata = {{"namespace", ": Net/head.0: Linear/linear: aten.linear.default"},
                                        {"pkg.torch.onnx.stack_trace", R"(File "train.py", line 3, in main
    net(x)
  File "model.py", line 61, in forward
    y = self.head(x)
  File "/site-packages/torch/nn/linear.py", line 125, in forward
    return F.linear(x))"}}}});
  EXPECT_EQ(std::tie(traced.file, traced.line, traced.code, traced.module),
            std::tuple("model.py", 61, "y = self.head(x)", "head.0"));

  const SourceLine scripted =
      source_of({.name = "/decoder/layers.0/Add", .notes = {"torch/nn/module.py(15): call\nnet.py(7): forward\n"}});
  EXPECT_EQ(std::tie(scripted.file, scripted.line, scripted.module), std::tuple("net.py", 7, "decoder.layers.0"));
}

}  // namespace
}  // namespace onnxfit::test
