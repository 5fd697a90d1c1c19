#include "rules/catalogue.hpp"
#include "testing/testing.hpp"

namespace onnxfit {
namespace {

using namespace test;

TEST(BehindIdentity, PutsANodeBetweenTheInputAndItsReader) {
  constexpr auto text = "g (int32[3] x) => (float[3] y) { y = Cast<to = 1>(x) }";
  EXPECT_TRUE(holds(rule_named("behind-identity"), text));
  Model model = model_of(text);
  try_rule(rule_named("behind-identity"), model.graph->nodes().front(), {})->commit();
  EXPECT_EQ(ops_of(model), "Identity Cast");
  EXPECT_FALSE(try_rule(rule_named("behind-identity"), model.graph->nodes().back(), {}));
}

TEST(RecurrentWithAllResults, UsesEveryResultWhicheverWereRead) {
  for (const auto& [written, read] : {std::pair("y", "y"), {"s, y", "y"}, {"y, s, c", "y, c"}}) {
    const std::string text = fmt::format(
        R"(g (float[5,2,3] x, float[2,8,3] w, float[2,8,2] r) => ({}) {{
             {} = LSTM<hidden_size = 2, direction = "bidirectional">(x, w, r) }})",
        read, written);
    EXPECT_TRUE(holds(rule_named("recurrent-with-all-results"), text));
    Model model = model_of(text);
    try_rule(rule_named("recurrent-with-all-results"), model.graph->nodes().front(), {})->commit();
    const Node& lstm = model.graph->nodes().front();
    EXPECT_TRUE(lstm.is_used(0) && lstm.is_used(1) && lstm.is_used(2)) << written;
  }
}

}  // namespace
}  // namespace onnxfit
