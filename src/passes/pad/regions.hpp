#pragma once

#include <string>
#include <vector>

#include "ops/traits.hpp"

namespace onnxfit {

/// Nodes of one graph, in order, that are linked by values whose size depends on the data or that hold such a size.
/// It is padded whole or not at all.
struct Region {
  std::vector<Node*> nodes;
  /// Where such sizes begin, in subgraphs too.
  std::vector<const Node*> sources;
};

std::vector<Region> dynamic_regions(Graph& graph);

/// Whether a size that depends on the data enters the node, leaves it, or arises in its subgraphs.
bool touches_dynamic_sizes(const Node& node);

/// How many later nodes such sizes reach from this one.
int64_t count_downstream(const Node& source);

/// The shape of the first result that has such a size: "[1, 0..512]".
std::string describe_result(const Node& source);

}  // namespace onnxfit
