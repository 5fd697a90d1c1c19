// The `when` of a constraint, read into a function. docs/reference/target-files.md lists the keys.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "target/entry.hpp"
#include "target/matcher.hpp"
#include "target/observations.hpp"

namespace onnxfit {

/// One asking of one condition.
struct Match {
  const Setting& setting;
  /// The node that the question is about. Null for an input or an output of the model.
  const Node* subject = nullptr;
  /// The neighbours that the condition has matched.
  std::vector<Node*> matched_nodes;
  /// The `why` of the alternative that holds, if it has one.
  std::string_view why;
};

using NodeCondition = std::function<bool(const ExportedNode&, Match&)>;
using TensorCondition = std::function<bool(const Value&, Match&)>;

/// `ops` are the operators that it will be asked of, if that is known; it catches misspelt attributes.
NodeCondition parse_node_condition(const Entry& entry, const std::vector<std::string>& ops = {});
TensorCondition parse_tensor_condition(const Entry& entry);
/// From the value of a `type` key.
TensorCondition parse_type_condition(const Entry& entry);

/// What the test under this key would be put to: "axes", "input0.shape" or "attr.mode". None if it is not known.
std::optional<Items> measured(const std::string& key, const ExportedNode& node, const Setting& setting);

}  // namespace onnxfit
