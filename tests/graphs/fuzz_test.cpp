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

TEST(RandomPrograms, AreNeverFittedWronglyAndSeldomDeclined) {
  constexpr int graphs = 320;
  std::vector<Target> targets;
  for (const std::string& name : builtin_target_names()) targets.push_back(find_target(name));
  int fitted = 0;
  for (uint64_t seed = 0; seed < graphs; ++seed) {
    const std::span<const Target> target = target_for(seed, targets);
    const Finding finding = run_trials(seed, target)[0];
    EXPECT_FALSE(finding.is_fault()) << target[0].name << ", seed " << seed << ": " << finding.detail << "\n"
                                     << finding.model;
    fitted += finding.kind == Finding::Kind::fitted ? 1 : 0;
  }
  EXPECT_GE(fitted, graphs * 9 / 10);
}

}  // namespace
}  // namespace onnxfit::fuzz
