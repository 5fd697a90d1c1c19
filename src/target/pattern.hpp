// A few connected nodes in ONNX's text format, with no types and no graph around them:
//
//   turned = Transpose<perm = [0,2,1]>(x)   y = Softmax(turned)
#pragma once

#include <string>
#include <vector>

#include "target/conditions.hpp"

namespace onnxfit::conditions {

struct Pattern {
  /// Stands among operands for "_", which matches anything.
  static constexpr int anything = -1;

  struct Step {
    /// Of the operator and its attributes.
    NodeCondition test;
    /// Positions in `names`.
    std::vector<int> inputs, outputs;
  };
  std::vector<Step> steps;
  /// Of its tensors.
  std::vector<std::string> names;

  /// Throws Error, with the entry's line.
  static Pattern parse(const Entry& entry);
};

}  // namespace onnxfit::conditions
