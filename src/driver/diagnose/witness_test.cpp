#include "driver/diagnose/witness.hpp"

#include <fmt/ranges.h>

#include "driver/fit/blockers.hpp"
#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "target/constraints.hpp"

namespace onnxfit {
namespace {

std::set<std::string> ids_against(const std::string& witness, const Target& target) {
  Model model = decode_model(encode_witness(witness));
  infer_what_can_be(*model.graph);
  std::set<std::string> ids;
  for (const TargetCause& cause : causes_and_hazards_in(model, target))
    ids.insert(cause.id.substr(0, cause.id.find('/')));
  return ids;
}

TEST(Witnesses, EveryMeasuredConstraintHasOne) {
  for (const std::string& name : builtin_target_names()) {
    const Target target = find_target(name);
    for (const Constraint& constraint : target.constraints->refuses) {
      if (constraint.evidence == Evidence::measured && constraint.witness.empty())
        ADD_FAILURE() << name << ": " << constraint.id << " has no witness";
    }
  }
}

// A model that two constraints refuse shows neither. One that is inherited may meet others in the heir.
TEST(Witnesses, EachIsRefusedByItsOwnConstraintAlone) {
  std::map<std::pair<std::string, std::string>, std::set<std::string>> fewest_others;
  for (const std::string& name : builtin_target_names()) {
    const Target target = find_target(name);
    // An operator that is not listed would hide the constraints on it, and a need to quantize those on floats.
    const Target lenient =
        extend_target(target, "operators.takes = ['*', '*.*']\nquantization.required = false", "test");
    for (const Constraint& constraint : target.constraints->refuses) {
      if (constraint.witness.empty()) continue;
      SCOPED_TRACE(name + ": " + constraint.id);
      EXPECT_TRUE(ids_against(constraint.witness, lenient).contains(constraint.id));
      std::set<std::string> others = ids_against(constraint.witness, target);
      std::erase_if(others, [&](const std::string& id) {
        const auto other = std::ranges::find(target.constraints->refuses, id, &Constraint::id);
        const bool is_certain = other != target.constraints->refuses.end() && other->only_if.empty();
        return id == constraint.id || (!is_certain && id != "operators");
      });
      auto& fewest = fewest_others.try_emplace({constraint.id, constraint.witness}, others).first->second;
      if (others.size() < fewest.size()) fewest = others;
    }
  }
  for (const auto& [constraint, others] : fewest_others) {
    if (!others.empty()) ADD_FAILURE() << fmt::format("the witness of {} also meets {}", constraint.first, others);
  }
}

TEST(Witnesses, KeepWeightsOutOfTheText) {
  const Model model =
      test::model_of(R"(g (float[1,2] secret) => (float[2] y) <float[2,2] w = {5,6,7,8}, int64[1] s = {2}> {
    t = MatMul(secret, w)  y = Reshape(t, s) })");
  const std::string text = witness_text(model);
  EXPECT_TRUE(text.contains("float[2,2] stored1") && text.contains("= {2}") && !text.contains("secret")) << text;
  const Model again = decode_model(encode_witness(text));
  EXPECT_EQ(again.inputs.size(), 1);
  EXPECT_EQ(again.graph->nodes().front().input(1)->fact.constant->dims(), (Dims{2, 2}));
}

}  // namespace
}  // namespace onnxfit
