#pragma once

#include <span>

#include "target/target.hpp"

namespace onnxfit {

/// A hash of all that rules and constraints are likely to read of a refused node. Nodes in the same situation, such as
/// those of a repeated block, share one search. A stale answer costs time or a missed fit, never a wrong patch, since
/// what is remembered is only which rule to run.
size_t situation_of(const Node& node, std::span<const Violation> violations, bool feeds_shape);

}  // namespace onnxfit
