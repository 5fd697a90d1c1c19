// What values an input may hold, found by following it forward to the nodes that mind.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// What a tensor's readers ask of its elements.
struct Need {
  /// Outside this a node fails, or its result is undefined: an index, a size.
  Range valid;
  /// Outside this a result is NaN or infinite: the operand of Log.
  Range domain;
  /// It is an index, and may count from the end.
  bool is_index = false;
  /// It says which elements count, by 0 and 1.
  bool is_mask = false;
  bool is_divisor = false;
  /// The node that needs no two of the places to be the same. Its index may be computed from several tensors.
  const Node* distinct_for = nullptr;
  /// Values at which a reader changes its answer: 0.5 for x > 0.5.
  std::vector<double> landmarks;
  /// The only contents that are known to work: a Reshape's shape.
  std::optional<std::vector<double>> contents;

  /// Adds what another reader asks. Where the two contradict each other, the earlier stands.
  void add(const Need& other);
  bool operator==(const Need&) const = default;
};

struct Needs {
  Need all;
  /// Further needs of single positions of the last axis: the coordinates of GatherND.
  std::map<int64_t, Need> columns;
};

/// What a node asks of one of its operands for its own sake.
Needs needs_of_operand(const Node& node, size_t position);

/// For each computed value of an inferred graph. Best with the sizes of the inputs pinned.
std::unordered_map<const Value*, Needs> find_needs(const Graph& graph);

/// The size of an axis if it is known, else the least that it can be, but at least 1.
int64_t least_size(const Value* value, int64_t axis);

}  // namespace onnxfit
