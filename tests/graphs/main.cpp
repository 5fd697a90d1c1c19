// Fits random graphs to targets, and prints each that comes out wrong.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <map>
#include <ranges>

#include "graphs/trial.hpp"
#include "helpers/testing.hpp"
#include "support/error.hpp"

namespace onnxfit::fuzz {
namespace {

struct Campaign {
  uint64_t first = 0, count = 100;
  std::vector<std::string> targets = builtin_target_names();
  bool spreads = false, shows_declined = false;
  Path folder;
};

int run(const Campaign& campaign) {
  std::vector<Target> targets;
  for (const std::string& name : campaign.targets) targets.push_back(find_target(name));
  const auto shown_from = campaign.shows_declined ? Finding::Kind::declined : Finding::Kind::wrong;
  std::map<std::string, std::map<Finding::Kind, int>> tally;
  bool has_faults = false;
  for (uint64_t seed = campaign.first; seed < campaign.first + campaign.count; ++seed) {
    if (!campaign.folder.empty()) {
      const Program program = random_program(seed);
      std::filesystem::create_directories(campaign.folder);
      test::write_model(program.text(program.loose_ends()), campaign.folder / fmt::format("seed{}.onnx", seed));
    }
    const std::span<const Target> chosen = campaign.spreads ? target_for(seed, targets) : targets;
    const std::vector<Finding> findings = run_trials(seed, chosen, shown_from);
    for (const auto& [target, finding] : std::views::zip(chosen, findings)) {
      ++tally["all"][finding.kind];
      ++tally[target.name][finding.kind];
      has_faults = has_faults || finding.is_fault();
      if (finding.kind < shown_from) continue;
      fmt::println("{} on {}, seed {}: {}\n{}", name_of(finding.kind), target.name, seed, finding.detail,
                   finding.model);
      std::fflush(stdout);
    }
  }
  for (const auto& [name, counts] : tally) {
    fmt::print("{:<20}", name);
    for (const auto& [kind, count] : counts) fmt::print("  {} {}", count, name_of(kind));
    fmt::println("");
  }
  return has_faults ? 1 : 0;
}

}  // namespace
}  // namespace onnxfit::fuzz

int main(int argc, char** argv) {
  onnxfit::fuzz::Campaign campaign;
  CLI::App app("Fits seeded random graphs to targets, and compares the results in ONNX Runtime.");
  app.add_option("--seed", campaign.first, "The first seed");
  app.add_option("-n,--count", campaign.count, "How many graphs");
  app.add_option("-t,--target", campaign.targets, "Targets; all if left out")->delimiter(',');
  app.add_flag("--spread", campaign.spreads, "Fit each graph to only one of the targets");
  app.add_flag("--declined", campaign.shows_declined, "Also print the graphs that could not be fitted");
  app.add_option("--save", campaign.folder, "Write each graph to this folder");
  CLI11_PARSE(app, argc, argv);
  try {
    return onnxfit::fuzz::run(campaign);
  } catch (const onnxfit::Error& error) {
    fmt::println(stderr, "error: {}", error.what());
    return 2;
  }
}
