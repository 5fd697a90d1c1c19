#include "passes/legalize/legalize.hpp"

#include "helpers/testing.hpp"
#include "rules/canonical/canonical.hpp"
#include "rules/catalogue.hpp"

namespace onnxfit::test {
namespace {

struct Legalized {
  Model model;
  Legalization result;
};

/// For a target that takes all of ONNX but what `refusals` says.
Legalized legalized(std::string_view text, const std::string& refusals) {
  Legalized outcome{model_of(text)};
  const CanonicalizeOptions clean_up{.rewrite_options = {.evaluator = &reference_evaluator}, .rules = basic_cleanups()};
  canonicalize(outcome.model, clean_up);
  outcome.result = legalize(outcome.model, parse_target("extends = 'opset-21'\n" + refusals, "test"), {clean_up});
  EXPECT_TRUE(computes_the_same(text, outcome.model));
  return outcome;
}

TEST(Legalize, RuleNamesAreUnique) {
  std::set<std::string_view> names;
  for (const Rule& rule : all_rules()) EXPECT_TRUE(names.insert(rule.name).second) << rule.name;
}

TEST(Legalize, LowersThroughSeveralRules) {
  const auto [model, result] =
      legalized("g (float[8] x) => (float[8] y) { y = Mish(x) }", "[[refuses]]\nop = ['Mish', 'Softplus', 'Tanh']");
  EXPECT_TRUE(result.blockers.empty());
  EXPECT_EQ(count_ops(model, "Mish") + count_ops(model, "Softplus") + count_ops(model, "Tanh"), 0);
}

TEST(Legalize, AConnectedGroupIsConvertedOnlyAtItsEdges) {
  const auto [model, result] =
      legalized(R"(g (float[4,9] x) => (int64[1,4] y) <int64 three = {3}> {
    i = ArgMax <axis = 1> (x)
    a = Mul(i, three)
    b = Add(a, i)
    y = Transpose(b)
  })",
                "[[refuses]]\nop = ['Mul', 'Add', 'Transpose']\nwhen = { input_type = 'int64' }");
  EXPECT_TRUE(result.blockers.empty());
  EXPECT_EQ(count_ops(model, "Cast"), 2);
}

TEST(Legalize, ChangesTheInterfaceOnlyWhereNothingElseHelps) {
  const auto text = "g (float[5] x) => (float[5] y) { a = Exp(x) y = Sigmoid(a) }";
  const auto inside =
      legalized(text, "[[refuses]]\nexcept = ['Reshape']\nwhen = { any_tensor = { rank = 1, constant = false } }");
  EXPECT_EQ(ops_of(inside.model), "Reshape Exp Sigmoid Reshape");
  const auto at_ports = legalized(text, "[[refuses]]\nwhen = { any_tensor = { rank = 1, constant = false } }");
  EXPECT_EQ(ops_of(at_ports.model), "Exp Sigmoid");
  EXPECT_EQ(at_ports.model.graph->inputs()[0]->fact.text(), "float[1,5]");
}

TEST(Legalize, BreaksARefusedChain) {
  const auto [model, result] =
      legalized("g (float[2,5] x) => (float[2,5] y) <float four = {4}> { s = Mul(x, four) y = Softmax(s) }",
                "[[refuses]]\nop = 'Softmax'\nwhen = { input0 = { producer = { op = 'Mul' } } }");
  EXPECT_TRUE(result.blockers.empty());
  EXPECT_EQ(ops_of(model), "Div Softmax");
}

TEST(Legalize, BreaksAChainInAnotherWayOnceACleanUpHasClosedIt) {
  const auto [model, result] = legalized(
      R"(g (float[1,4] x, float[1,4] z) => (float[1,4] y) <float root = {1.4142135}, float one = {1}> {
        s = Div(x, root)  e = Erf(s)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, z) })",
      "[[refuses]]\nop = 'Erf'\nwhen.pattern = 's = Div(x, _)  e = Erf(s)  g = Add(e)  p = Mul(g, x)  y = Mul(p)'");
  EXPECT_TRUE(result.blockers.empty()) << ops_of(model);
}

TEST(Legalize, StoresAConstantThatIsTooLargeToFoldOtherwise) {
  const auto text = R"(g (float[1] x) => (float[600,600] y) <int64[2] size = {600,600}, float two = {2}> {
    big = Expand(two, size)
    y = Mul(x, big)
  })";
  EXPECT_TRUE(holds(rule_named("store-result"), text));
  EXPECT_TRUE(holds(rule_named("store-operands"), text));
  EXPECT_EQ(
      ops_of(
          legalized(
              text,
              "[[refuses]]\nop = 'Mul'\nwhen = { input1 = { initializer = false }, input0 = { initializer = false } }")
              .model),
      "Mul");
}

TEST(Legalize, SaysWhyEachRuleWasNoUseAndChangesNothing) {
  const auto [model, result] =
      legalized("g (int64[4] a) => (int64[4] y) { y = Mul(a, a) }", "[[refuses]]\nwhen = { input_type = 'int64' }");
  EXPECT_EQ(ops_of(model), "Mul");
  ASSERT_EQ(result.blockers.size(), 1);
  EXPECT_TRUE(std::ranges::any_of(result.blockers[0].failure.refusals, [](const Refusal& refusal) {
    return refusal.rule->name == "whole-numbers-as-int32" && refusal.reason.contains("cannot show");
  }));
}

TEST(Legalize, AnInputWhoseBatchIsMixedGainsALeadingAxis) {
  const auto [model, result] =
      legalized("g (float[2,3,4,5] x) => (float[3,2,4,5] y) { y = Transpose<perm = [1,0,2,3]>(x) }",
                "[[refuses]]\ngraph_input.mixes_batch = true");
  EXPECT_TRUE(result.blockers.empty());
  EXPECT_EQ(model.graph->inputs()[0]->fact.text(), "float[1,2,3,4,5]");
}

TEST(Legalize, CleanUpKeepsAnIdentityThatAReaderNeeds) {
  const auto [model, result] = legalized("g (float[4] x) => (float[4] y) { y = Erf(x) }",
                                         "[[refuses]]\nop = 'Erf'\nwhen.input0 = { graph_input = true, uses = 1 }");
  EXPECT_TRUE(result.blockers.empty());
  EXPECT_EQ(ops_of(model), "Identity Erf");
}

TEST(Legalize, TiesAnOutputThatLoweringHasMadeConstant) {
  const auto [model, result] = legalized("g (float[4] x) => (float[4] y, bool[4] mask) { y, mask = Dropout(x) }",
                                         "[[refuses]]\nop = 'Dropout'\n[[refuses]]\ngraph_output.constant = true");
  EXPECT_TRUE(result.blockers.empty());
  EXPECT_FALSE(model.graph->outputs()[1]->is_constant());
}

TEST(Legalize, ABoolOutputThatNoReshapeMayWriteBecomesAFloat) {
  const auto [model, result] = legalized(
      "g (float[6] x) => (bool[2,3] y) <float z = {0}, int64[2] s = {2,3}> { b = Less(x, z) y = Reshape(b, s) }",
      "[[refuses]]\nexcept = ['Less']\nwhen.output0 = { type = 'bool', graph_output = true }");
  EXPECT_TRUE(result.blockers.empty());
  EXPECT_EQ(model.graph->outputs()[0]->fact.type, Type::f32);
}

TEST(Legalize, ACopyBetweenOutputsIsNotLoweredToMaterializationsThatCancel) {
  const auto [model, result] = legalized(
      "g (int32[3] x) => (int32[3] a, int32[3] b) { a = Neg(x) b = Identity(a) }",
      "[[refuses]]\nop = ['Identity', 'Reshape']\nwhen = { input0.graph_output = true, output0.graph_output = true }");
  EXPECT_TRUE(result.blockers.empty());
  EXPECT_EQ(ops_of(model), "Neg Mul");
}

}  // namespace
}  // namespace onnxfit::test
