// Decides where each node runs, given those that have to run on the host.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// Nodes of the main graph that run on the host, each with the reason.
using HostNodes = std::unordered_map<const Node*, std::string>;

struct Slot {
  bool on_target = false;
  /// In order. A node that reads only constants is in every slot that needs it.
  std::vector<const Node*> nodes;
};

/// Its inputs and what its subgraphs capture, but for those left out.
std::vector<Value*> operands_of(const Node& node);

/// The slots, in the order in which they run. Adds to `host` what is better off there: nodes with a tensor that cannot
/// cross, stages too small to repay the copying, and cheap nodes behind which the tensors are smaller.
std::vector<Slot> place(const Graph& graph, HostNodes& host, const Target& target);

}  // namespace onnxfit
