// Small models that show what a compiler takes.
#pragma once

#include <string>
#include <vector>

#include "target/target.hpp"

namespace onnxfit {

struct ProbeModel {
  /// "Add(int32[3,4], const int32[4])"
  std::string label;
  /// The operator of a generated model, which has no other node. Empty for any other model.
  std::string op;
  /// The encoded file.
  std::string bytes;
  /// The id of the constraint that it is the witness of, if any.
  std::string constraint;
};

/// Each form in probes.txt of these operators, or of all if none is given: with each element type, at each rank, and
/// with its later operands constant and not. Only those that the target's opsets express and ONNX Runtime runs.
std::vector<ProbeModel> generated_probes(const Target& target, const std::vector<std::string>& ops);

/// The witnesses of the target's constraints on these operators, or of all. Throws Error for one that is no model.
std::vector<ProbeModel> witness_probes(const Target& target, const std::vector<std::string>& ops);

/// One Relu with an open axis.
ProbeModel open_shape_probe(const Target& target);

Model inferred(const ProbeModel& probe);

}  // namespace onnxfit
