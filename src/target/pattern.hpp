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

/// A reshape or an Identity, which some compilers take out before they look for a pattern.
bool copies(const Node& node);
/// The tensor that `value` is a copy of, or `value` itself.
const Value* before_copies(const Value* value);
/// The nodes that read `value`, looking on past those that copy it.
std::vector<Node*> sinks_of(const Value& value, const Setting& setting);

}  // namespace onnxfit::conditions
