#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/fit/fit.hpp"
#include "onnxfit/split.hpp"
#include "runtime/buckets.hpp"

namespace onnxfit {

struct Stage {
  Model model;
  bool on_target = false;
  /// In the units of work_of().
  double work = 0;
  std::vector<StageDescription::HostNode> host_nodes;
  /// The capacities of its variant, if the split has buckets.
  BucketSizes sizes;
};

struct Partition {
  std::vector<Stage> stages;
  std::vector<std::string> padded_outputs;
  std::set<Assumption> assumptions;
};

/// What the user has decided.
struct Cuts {
  std::vector<std::string> host_nodes, tensors;
};

/// The cheapest of: the `whole` fit if there is one, a cut around sizes that depend on the data, and a cut of the
/// padded model. Each target stage fits by itself. None if nothing can run on the target. Throws Error for an unknown
/// name.
std::optional<Partition> partition(const SourceModel& source, const Target& target, const Fit& whole, const Cuts& cuts);

/// The time that the best split would take, as a share of the `whole` fit's. None if that is no split.
std::optional<double> share_of_a_split(const SourceModel& source, const Target& target, const Fit& whole);

/// The stages of each variant in turn. The first of a variant pads the inputs, and the last crops the outputs. Throws
/// Declined if a node has no exact padded form.
std::optional<Partition> partition(const SourceModel& source, const Target& target, const Buckets& buckets,
                                   const Cuts& cuts);

}  // namespace onnxfit
