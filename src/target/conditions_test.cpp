#include "target/conditions.hpp"

#include <fmt/ranges.h>

#include "helpers/testing.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

Target refusing(std::string_view when) {
  return parse_target(fmt::format("operators.takes = ['*']\nrefuses = [{{when = {{{}}}}}]", when), "test.toml");
}

class Conditions : public testing::Test {
 protected:
  void given(std::string_view text) { model = test::model_of(text); }

  /// The first outputs of the nodes for which the condition holds, with spaces between.
  std::string picks(std::string_view when) const {
    const Target target = refusing(when);
    std::vector<std::string> names;
    for (const Node* node : model.graph->all_nodes()) {
      if (!target.causes(*node, {model.opset, true}).empty()) names.push_back(node->output()->name);
    }
    return fmt::to_string(fmt::join(names, " "));
  }

  Model model;
};

TEST_F(Conditions, NumbersAndLists) {
  given(R"(g (float[1,1,8,8] x) => (a, b) {
    a = MaxPool<kernel_shape = [2,2]>(x)
    b = MaxPool<kernel_shape = [3,4], pads = [0,1,1,1], strides = [1,2]>(x) })");
  EXPECT_EQ(picks("attr.kernel_shape = 4"), "b");
  EXPECT_EQ(picks("attr.kernel_shape = [2, 3]"), "a b");
  EXPECT_EQ(picks("attr.kernel_shape = {above = 2, below = 4}"), "b");
  EXPECT_EQ(picks("attr.kernel_shape.every.multiple_of = 2"), "a");
  EXPECT_EQ(picks("attr.kernel_shape = {at0 = 3, at-1 = 4, length = 2, product = 12}"), "b");
  EXPECT_EQ(picks("attr.kernel_shape.at2.min = 0"), "");
  EXPECT_EQ(picks("attr.kernel_shape.not.equals = [2, 2]"), "b");
  EXPECT_EQ(picks("attr.strides.not = 1"), "b");
  EXPECT_EQ(picks("attr.strides.uniform = true"), "a");
  EXPECT_EQ(picks("attr.pads.symmetric = false"), "b");
  EXPECT_EQ(picks("attr.auto_pad.contains = 'NOT'"), "a b");
  EXPECT_EQ(picks("has_attr = 'pads'"), "b");
}

TEST_F(Conditions, SizesAroundANode) {
  given(R"(g (float[1,3,4,4] x, float[2,1,4,5] w, float[4,5] v) => (a, b, c, d, e) <int64[4] s = {1,3,8,6}> {
    a = Concat<axis = 1>(x, x)  b = Concat<axis = 3>(x, x)  c = Resize(x, "", "", s)
    d = MatMul(x, w)  e = MatMul(x, v) })");
  EXPECT_EQ(picks("outer_size = 1"), "a");
  EXPECT_EQ(picks("outer_size = 12"), "b");
  EXPECT_EQ(picks("op = 'Resize', scale_factors.equals = [1, 1, 2, 1.5]"), "c");
  EXPECT_EQ(picks("op = 'MatMul', batch_broadcast = 'both'"), "d");
  EXPECT_EQ(picks("op = 'MatMul', batch_broadcast = 'second'"), "e");
}

TEST_F(Conditions, AnEquationMatchesWhateverItsLetters) {
  given(R"(g (float[3,3] x) => (a, b) {
    a = Einsum<equation = "qk, kd->qd">(x, x)  b = Einsum<equation = "ij,kj->ik">(x, x) })");
  EXPECT_EQ(picks("equation = 'ab,bc->ac'"), "a");
}

TEST_F(Conditions, ShapeDoesNotCountAsReading) {
  given("g (float[3] x, float[3] y) => (a, b, c) { a = Shape(x)  b = Shape(y)  c = Relu(y) }");
  EXPECT_EQ(picks("input0.unread = true"), "a");
}

TEST_F(Conditions, BranchShapes) {
  given(R"(g (bool c, float[1,3] x) => (a, b) {
    a = If<then_branch = t () => (p) { p = Relu(x) }, else_branch = e () => (q) { q = Neg(x) }>(c)
    b = If<then_branch = t () => (r) { r = Relu(x) }, else_branch = e () => (s) { s = Squeeze(x) }>(c) })");
  EXPECT_EQ(picks("mixed_branch_shapes = true"), "b");
}

TEST_F(Conditions, AFloatAttributeMatchesItsDecimalSpelling) {
  given("g (float[3] x) => (a, b) { a = HardSigmoid(x)  b = HardSigmoid<alpha = 0.3>(x) }");
  EXPECT_EQ(picks("attr.alpha = 0.2"), "a");
}

TEST_F(Conditions, AnOpenSizePassesNoTest) {
  given("g (float[n,4] x) => (a) { a = Relu(x) }");
  EXPECT_EQ(picks("input0.shape.at0.min = 1"), "");
  EXPECT_EQ(picks("input0.shape.at0.not = 1"), "");
  EXPECT_EQ(picks("input0.elements.min = 0"), "");
  EXPECT_EQ(picks("input0 = {static = false, shape.at1 = 4}"), "a");
}

TEST_F(Conditions, AreAskedOfTheSpellingInTheFile) {
  given(R"(<ir_version: 6, opset_import: ["" : 11]> g (float[1,3] x) => (a, b) <float low = {0}> {
    a = Squeeze<axes = [0]>(x)  b = Clip(x, low, "") })");
  EXPECT_EQ(picks("op = 'Squeeze', input_count = 1, has_attr = 'axes', opset.max = 12"), "a");
  EXPECT_EQ(picks("empty_input = 'trailing'"), "b");
  const Node& squeeze = model.graph->nodes().front();
  EXPECT_TRUE(refusing("input1 = {}").causes(squeeze, {11}).empty());
  EXPECT_FALSE(refusing("input1.values = 0").causes(squeeze, {13}).empty());
}

TEST_F(Conditions, Operands) {
  given(R"(g (float[2,3,4] x, int64[5] i) => (b, d) <int64[1] k = {-1}> {
    a = Gather(x, i)  n = Neg(k)  b = Gather<axis = -1>(a, n)  m = Abs(i)  d = Gather(x, m) })");
  EXPECT_EQ(picks("input_type = 'signed'"), "n m");
  EXPECT_EQ(picks("input_type.not = 'integer', mixed_types = true"), "a b d");
  EXPECT_EQ(picks("input1 = {constant = true, initializer = false, values = 1}"), "b");
  EXPECT_EQ(picks("all_constant = true"), "n");
  EXPECT_EQ(picks("input1.may_be_negative = true"), "a");
  EXPECT_EQ(picks("every_input.graph_input = true"), "a m");
  EXPECT_EQ(picks("any_output.graph_output = true"), "b d");
  EXPECT_EQ(picks("input0.rows = 15"), "b");
  EXPECT_EQ(picks("axes = 2, axes_from_end = -1, axis_sizes = 4, resized_axes.equals = [2]"), "b");
  EXPECT_EQ(picks("any = [{op = 'Abs'}, {op = 'Neg'}], not.all_constant = true"), "m");
}

TEST_F(Conditions, KindsOfBroadcast) {
  given(R"(g (float[3,4] m, float[4] row, float[3,1] column, float s) => (none, scalar, first, second, both) {
    none = Add(m, m)  scalar = Add(s, m)  first = Add(row, m)  second = Add(m, column)  both = Add(row, column) })");
  for (const std::string kind : {"none", "scalar", "first", "second", "both"}) {
    EXPECT_EQ(picks("broadcast = '" + kind + "'"), kind);
  }
}

TEST_F(Conditions, TheLastWindowOfAPool) {
  given(R"(<ir_version: 10, opset_import: ["" : 22]> g (float[1,1,4] x) => (fits, overhangs, dropped) {
    fits = MaxPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(x)
    overhangs = MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(x)
    dropped = MaxPool<kernel_shape = [1], strides = [2], ceil_mode = 1>(x) })");
  EXPECT_EQ(picks("last_window = 'overhangs'"), "overhangs");
  EXPECT_EQ(picks("last_window = 'dropped'"), "dropped");
}

TEST_F(Conditions, AChainNamesItsOtherNodes) {
  given("g (float[3,3] x) => (c, d) { a = Transpose(x)  b = Neg(a)  c = Softmax(b)  d = Softmax(x) }");
  const auto chain = "op = 'Softmax', input0.producer = {op = 'Neg', input0.producer.op = 'Transpose'}";
  EXPECT_EQ(picks(chain), "c");
  EXPECT_EQ(picks("output0.every_consumer.op = 'Softmax'"), "b");
  const auto nodes = model.graph->all_nodes();
  EXPECT_EQ(refusing(chain).causes(*nodes[2], {21}).at(0).matched_nodes, (std::vector{nodes[0], nodes[1]}));
  EXPECT_TRUE(
      refusing("not.input0.producer = {op = 'Neg', rank = 9}").causes(*nodes[2], {21}).at(0).matched_nodes.empty());
}

TEST_F(Conditions, WhereADataDependentSizeReaches) {
  given("g (float[4] x) => (y) { i = NonZero(x)  s = ReduceSum(i)  y = Neg(s) }");
  EXPECT_EQ(picks("output0.size_reaches.op = 'ReduceSum'"), "i");
  EXPECT_EQ(picks("output0.size_reaches.op = 'Neg'"), "");
  EXPECT_EQ(picks("output0.size_reaches_output = true"), "");
}

TEST_F(Conditions, ADraftIsJudgedInThePlaceThatItWillTake) {
  given("g (float[4] x) => (y) { a = Relu(x)  y = Abs(a) }");
  Node& last = model.graph->nodes().back();
  Builder b(last, {}, "test");
  const Patch patch = b.finish({unary("Exp", unary("Sin", b.input(0)))});
  const Node& drafted = patch.graph->nodes().back();
  const Target target = refusing("output0.graph_output = true, graph_nodes = 3");
  EXPECT_TRUE(target.causes(drafted, {21}).empty());
  EXPECT_FALSE(
      target.causes(drafted, {.opset = 21, .stands_for = [&](const Value&) { return last.output(); }}).empty());
}

TEST(MixesBatch, OnlyWhereOneSampleAtATimeWouldDiffer) {
  const auto mixes = [](std::string_view other_inputs, std::string_view constants, std::string_view body) {
    const Model model =
        test::model_of(fmt::format("g (float[2,3,4,5] x {}) => (y) {} {{ {} }}", other_inputs, constants, body));
    return mixes_batch(*model.graph->inputs()[0]);
  };
  EXPECT_FALSE(mixes("", "", "r = Relu(x)  y = Softmax<axis = 1>(r)"));
  EXPECT_FALSE(mixes("", "<int64[2] s = {0,60}>", "y = Reshape(x, s)"));
  EXPECT_FALSE(mixes(", float[3,4,5] b", "", "y = Add(x, b)"));
  EXPECT_FALSE(mixes(", float[1,3,4,5] b", "", "y = Concat<axis = 0>(x, b)"));  // The inputs have no common batch.
  EXPECT_TRUE(mixes("", "<int64[2] s = {2,60}>", "y = Reshape(x, s)"));
  EXPECT_TRUE(mixes("", "", "r = Relu(x)  y = Softmax<axis = 0>(r)"));
  EXPECT_TRUE(mixes("", "", "y = Transpose(x)"));
  EXPECT_TRUE(mixes("", "<float[2,1,1,1] b = {1,2}>", "y = Add(x, b)"));
}

TEST_F(Conditions, CountsAgainstSizes) {
  given(R"(g (bool[9] flags, float[9] x, int64[4] few, int64[12] many) => (a, b, c, d) <int64[1] k = {2}> {
    bits = Cast<to = 1>(flags)  a, p = TopK(bits, k)  b, q = TopK(x, k)
    c = GatherElements(x, few)  d = GatherElements(x, many) })");
  EXPECT_EQ(picks("must_tie = true"), "a");
  EXPECT_EQ(picks("indices_outnumber = true"), "d");
  given("g (bool[3] c, float[3] x, float k) => (a, b) { a = Where(c, k, k)  b = Where(c, k, x) }");
  EXPECT_EQ(picks("smaller_inputs.equals = [1, 2]"), "a");
}

TEST_F(Conditions, SeeThroughReshapes) {
  given("g (float[1,4,1] x) => (a, b) { r = Relu(x)  f = Flatten(r)  a = Neg(f)  t = MatMul(f, x)  b = Abs(t) }");
  EXPECT_EQ(picks("op = ['Neg', 'Abs'], input0.source.op = 'Relu'"), "a");
  EXPECT_EQ(picks("op = ['Neg', 'Abs'], input0.long_axes = 1"), "a");
}

}  // namespace
}  // namespace onnxfit
