#include <fmt/format.h>

#include "graphs/tipping.hpp"
#include "graphs/trial.hpp"
#include "helpers/testing.hpp"

namespace onnxfit::fuzz {
namespace {

TEST(RandomPrograms, FollowFromTheirSeed) {
  const auto text_of = [](uint64_t seed) {
    const Program program = random_program(seed);
    return program.text(program.loose_ends());
  };
  EXPECT_EQ(text_of(1), text_of(1));
  EXPECT_NE(text_of(1), text_of(2));
}

TEST(Tipping, ExcusesARoundedOperandButNotAnotherTest) {
  const auto is_tipped = [](const char* factor, const char* test) {
    const auto text = [](const char* k, const char* op) {
      return fmt::format(
          "g (float[1] x) => (bool[1] y) <float k = {{{}}}, float half = {{0.5}}> {{ t = Mul(x, k)  y = {}(t, half) }}",
          k, op);
    };
    const NamedTensors inputs{{"x", Tensor::filled(Type::f32, {1}, 1)}};
    const Model candidate = test::model_of(text(factor, test));
    return is_tipped_by_rounding(test::model_of(text("0.5", "Greater")), candidate, inputs,
                                 Session::of(candidate).run(inputs));
  };
  EXPECT_TRUE(is_tipped("0.5000001", "Greater"));
  EXPECT_FALSE(is_tipped("0.6", "Greater"));
  EXPECT_FALSE(is_tipped("0.5", "GreaterOrEqual"));
}

TEST(RandomPrograms, AreNeverFittedWronglyAndSeldomDeclined) {
  constexpr int graphs = 320;
  const std::vector<Target> targets = one_target_per_family();
  int fitted = 0;
  for (uint64_t seed = 0; seed < graphs; ++seed) {
    const std::span<const Target> target = target_for(seed, targets);
    const Finding finding = run_trials(seed, target)[0];
    EXPECT_FALSE(finding.is_fault()) << target[0].name << ", seed " << seed << ": " << finding.detail << "\n"
                                     << finding.model;
    fitted += finding.kind <= Finding::Kind::tipped ? 1 : 0;
  }
  EXPECT_GE(fitted, graphs * 9 / 10);
}

}  // namespace
}  // namespace onnxfit::fuzz
