#include "graphs/trial.hpp"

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

TEST(RandomPrograms, AreNeverFittedWrongly) {
  constexpr int seeds_per_target = 6;
  uint64_t seed = 0;
  int fitted = 0;
  for (const std::string& name : builtin_target_names()) {
    const Target target = find_target(name);
    for (int i = 0; i < seeds_per_target; ++i, ++seed) {
      const Finding finding = run_trial(random_program(seed), target);
      EXPECT_FALSE(finding.is_fault()) << name << ", seed " << seed << ": " << finding.detail << "\n" << finding.model;
      fitted += finding.kind == Finding::Kind::fitted ? 1 : 0;
    }
  }
  EXPECT_GT(fitted, seed / 2);
}

}  // namespace
}  // namespace onnxfit::fuzz
