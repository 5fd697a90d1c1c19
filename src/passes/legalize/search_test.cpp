// The rules here are made up, and compute something else. Only the choices of the search are under test.
#include "passes/legalize/search.hpp"

#include "helpers/testing.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit::test {
namespace {

using enum Exactness;

/// How often any rule here has been applied.
int drafts = 0;

ValueRefs chain(Builder& b, std::string_view op, int length = 1) {
  ++drafts;
  ValueRef x = b.input(0);
  for (int i = 0; i < length; ++i) x = b.op(op, {x});
  return {x};
}

const Rule one_node{"one-node", {"Sin"}, exact, "", [](const Node&, Builder& b) { return chain(b, "Erf"); }};
const Rule rounds{"rounds", {"Sin"}, rounding, "", one_node.apply};
const Rule three_nodes{"three-nodes", {"Sin"}, exact, "", [](const Node&, Builder& b) { return chain(b, "Erf", 3); }};
const Rule many_nodes{"many-nodes", {"Sin"}, exact, "", [](const Node&, Builder& b) { return chain(b, "Erf", 40); }};
const Rule sin_as_cos{"sin-as-cos", {"Sin"}, exact, "", [](const Node&, Builder& b) { return chain(b, "Cos"); }};
const Rule cos_as_sin{"cos-as-sin", {"Cos"}, exact, "", [](const Node&, Builder& b) { return chain(b, "Sin"); }};
const Rule cos_as_erf{"cos-as-erf", {"Cos"}, exact, "", one_node.apply};
const Rule with_table{"with-table", {"Sin"}, exact, "", [](const Node&, Builder& b) {
                        return ValueRefs{b.input(0) + b.constant(Tensor::filled(Type::f32, {64}, 2))};
                      }};

/// A refused Sin on a tensor of a new size, so that no memo key comes twice.
template <int64_t factor>
ValueRefs on_a_longer_tensor(const Node& /*node*/, Builder& b) {
  ++drafts;
  const ValueRef x = b.input(0);
  return {slice(b.op("Sin", {b.op("Tile", {x, b.ints({factor})})}), 0, 0, x.dim(0))};
}
const Rules endless = {{"twice", {"Sin"}, exact, "", on_a_longer_tensor<2>},
                       {"thrice", {"Sin"}, exact, "", on_a_longer_tensor<3>},
                       {"five-times", {"Sin"}, exact, "", on_a_longer_tensor<5>},
                       {"seven-times", {"Sin"}, exact, "", on_a_longer_tensor<7>}};

class Searching {
 public:
  explicit Searching(Rules rules, std::string_view text = "g (float[64] x) => (float[64] y) { y = Sin(x) }",
                     CostModel costs = {}, int64_t budget = Search::usual_budget, Search::Guesses* shared = nullptr)
      : rules_(std::move(rules)),
        costs_(std::move(costs)),
        model_(model_of(text)),
        search_(legality_, costs_, rules_, {}, shared != nullptr ? *shared : guesses_, budget) {}

  /// The rules that lower the node which gives that output of the model, or "none".
  std::string rules_for(size_t output = 0) {
    drafts = 0;
    Node& node = *model_.graph->outputs()[output]->producer();
    const auto found = search_.lower(node, legality_.causes(node));
    is_spent_ = !found && found.error().is_too_large;
    return found ? fmt::to_string(fmt::join(found->patch.rules | std::views::transform(&Rule::name), " ")) : "none";
  }
  bool is_spent() const { return is_spent_; }

 private:
  bool is_spent_ = false;
  Search::Guesses guesses_;
  Rules rules_;
  CostModel costs_;
  Model model_;
  Target target_ =
      parse_target("extends = 'opset-21'\n[[refuses]]\nop = ['Sin', 'Cos', 'Tan', 'Sinh', 'Cosh', 'Pow']", "test");
  LegalityChecker legality_{target_, 21};
  Search search_;
};

TEST(Search, TakesTheCheapestWhateverTheOrderOfTheRules) {
  EXPECT_EQ(Searching({three_nodes, one_node}).rules_for(), "one-node");
  EXPECT_EQ(Searching({one_node, three_nodes}).rules_for(), "one-node");
}

TEST(Search, PrefersExactOnlyAtAboutTheSameCost) {
  EXPECT_EQ(Searching({rounds, one_node}).rules_for(), "one-node");
  EXPECT_EQ(Searching({three_nodes, rounds}).rules_for(), "rounds");
}

TEST(Search, TakesItsCostsFromTheTarget) {
  const auto text = "g (float[64] x) => (float[64] y) { y = Sin(x) }";
  EXPECT_EQ(Searching({three_nodes, with_table}, text, {.stored_byte = 0}).rules_for(), "with-table");
  EXPECT_EQ(Searching({three_nodes, with_table}, text, {.stored_byte = 100}).rules_for(), "three-nodes");
}

TEST(Search, LooksDeeperWhenTheFirstLoweringIsCostly) {
  EXPECT_EQ(Searching({many_nodes, sin_as_cos, cos_as_erf}).rules_for(), "sin-as-cos cos-as-erf");
}

TEST(Search, AppliesOnlyTheWinnersToANodeThatIsAlike) {
  Searching searching({many_nodes, sin_as_cos, cos_as_sin, cos_as_erf},
                      "g (float[64] a, float[64] b) => (float[64] y, float[64] z) { y = Sin(a) z = Sin(b) }");
  EXPECT_EQ(searching.rules_for(0), "sin-as-cos cos-as-erf");
  EXPECT_GT(drafts, 4);
  EXPECT_EQ(searching.rules_for(1), "sin-as-cos cos-as-erf");
  EXPECT_EQ(drafts, 2);
}

TEST(Search, AppliesTheWinnersOfAnotherSearch) {
  const Rules rules = {many_nodes, sin_as_cos, cos_as_sin, cos_as_erf};
  const auto text = "g (float[64] x) => (float[64] y) { y = Sin(x) }";
  Search::Guesses shared;
  Searching first(rules, text, {}, Search::usual_budget, &shared),
      second(rules, text, {}, Search::usual_budget, &shared);
  EXPECT_EQ(first.rules_for(), "sin-as-cos cos-as-erf");
  EXPECT_GT(drafts, 4);
  EXPECT_EQ(second.rules_for(), "sin-as-cos cos-as-erf");
  EXPECT_EQ(drafts, 2);
}

TEST(Search, GivesUpEarlyOnACycleOfRules) {
  EXPECT_EQ(Searching({sin_as_cos, cos_as_sin}).rules_for(), "none");
  EXPECT_LT(drafts, 20);
}

TEST(Search, StopsAtItsBudgetAndSpendsItOnceOnEqualNodes) {
  const auto text = "g (float[2] a, float[2] b) => (float[2] y, float[2] z) { y = Sin(a) z = Sin(b) }";
  Searching small(endless, text, {}, 200), large(endless, text, {}, 2000);
  EXPECT_EQ(small.rules_for(0), "none");
  EXPECT_LT(drafts, 200);
  EXPECT_EQ(large.rules_for(0), "none");
  EXPECT_GT(drafts, 200);
  EXPECT_EQ(large.rules_for(1), "none");
  EXPECT_EQ(drafts, endless.size());
}

TEST(Search, TellsALackOfBudgetFromALackOfRules) {
  Searching cut_short(endless, "g (float[2] a) => (float[2] y) { y = Sin(a) }", {}, 200), ruleless({cos_as_erf});
  EXPECT_EQ(cut_short.rules_for(), "none");
  EXPECT_TRUE(cut_short.is_spent());
  EXPECT_EQ(ruleless.rules_for(), "none");
  EXPECT_FALSE(ruleless.is_spent());
}

TEST(Search, AFailureTakesNoBudgetFromLaterNodes) {
  Rules rules = endless;
  rules.push_back({"tan-as-cos", {"Tan"}, exact, "", sin_as_cos.apply});
  rules.push_back(cos_as_erf);
  Searching searching(rules, "g (float[2] a) => (float[2] y, float[2] z) { y = Sin(a) z = Tan(a) }", {}, 20);
  EXPECT_EQ(searching.rules_for(0), "none");
  EXPECT_EQ(searching.rules_for(1), "tan-as-cos cos-as-erf");
}

TEST(Search, AFailureSaysNothingOfANodeWithOtherWeights) {
  const Rule needs_ones{"needs-ones", {"Pow"}, exact, "", [](const Node&, Builder& b) {
                          require(b.input(1).number() == 1, "needs ones");
                          return chain(b, "Erf");
                        }};
  Searching searching({needs_ones}, R"(g (float[9] x) => (float[9] y, float[9] z)
    <float[9] twos = {2,2,2,2,2,2,2,2,2}, float[9] ones = {1,1,1,1,1,1,1,1,1}> { y = Pow(x, twos) z = Pow(x, ones) })");
  EXPECT_EQ(searching.rules_for(0), "none");
  EXPECT_EQ(searching.rules_for(1), "needs-ones");
  EXPECT_EQ(searching.rules_for(0), "none");
}

TEST(Search, AFailureSaysNothingOfANodeWithOtherDistantNeighbours) {
  const Rule far_from_neg{"far-from-neg", {"Sin"}, exact, "", [](const Node& node, Builder& b) {
                            only_if(node.input(0)->producer()->input(0)->produced_by("Neg") != nullptr);
                            return chain(b, "Erf");
                          }};
  Searching searching({far_from_neg}, R"(g (float[4] x) => (float[4] y, float[4] z) {
    a = Identity(x) b = Neg(a) y = Sin(b)
    c = Neg(x) d = Neg(c) z = Sin(d) })");
  EXPECT_EQ(searching.rules_for(0), "none");
  EXPECT_EQ(searching.rules_for(1), "far-from-neg");
}

TEST(Search, GoesOnPastWhereAnEarlierSearchStopped) {
  // Sin settles for three nodes before it has followed Cos to its end. Tan has no such way out.
  const Rules rules = {three_nodes,
                       sin_as_cos,
                       {"tan-as-cos", {"Tan"}, exact, "", sin_as_cos.apply},
                       {"cos-as-sinh", {"Cos"}, exact, "", [](const Node&, Builder& b) { return chain(b, "Sinh"); }},
                       {"sinh-as-cosh", {"Sinh"}, exact, "", [](const Node&, Builder& b) { return chain(b, "Cosh"); }},
                       {"cosh-as-erf", {"Cosh"}, exact, "", one_node.apply}};
  Searching searching(rules, "g (float[4] x) => (float[4] y, float[4] z) { y = Sin(x) z = Tan(x) }");
  EXPECT_EQ(searching.rules_for(0), "three-nodes");
  EXPECT_EQ(searching.rules_for(1), "tan-as-cos cos-as-sinh sinh-as-cosh cosh-as-erf");
}

}  // namespace
}  // namespace onnxfit::test
