// The domains of operands: what values a node asks of them, and what it asks on behalf of its own readers.
#pragma once

#include <map>
#include <optional>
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

  bool operator==(const Needs&) const = default;
};

/// What a node asks of one of its operands for its own sake.
Needs needs_of_operand(const Node& node, size_t position);

/// What is asked of an operand, given what is asked of one result. An index a * 16 + b into 128 rows asks for a in 0..7
/// and b in 0..15. This only guides the choice of inputs, so it may be lost or too strict.
Needs needs_before(const Node& node, size_t position, const Value& output, const Needs& result);

/// For an operand on some values of which the node fails or gives NaN or infinity, a value on which it does not: 1 for
/// a divisor, 0 for an index. None if every value in `range` is harmless.
std::optional<double> harmless_value(const Node& node, size_t position, const Range& range);

/// The size of an axis if it is known, else the least that it can be, but at least 1.
int64_t least_size(const Value* value, int64_t axis);

}  // namespace onnxfit
