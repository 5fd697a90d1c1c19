#pragma once

#include <span>

#include "target/target.hpp"

namespace onnxfit {

/// A hash of all that rules and constraints are likely to read of a refused node. Nodes in the same memo key, such as
/// those of a repeated block, share one search. A stale answer costs time or a missed fit, never a wrong patch, since
/// what is remembered is only which rule to run.
size_t memo_key_of(const Node& node, std::span<const TargetCause> causes, bool feeds_shape);

}  // namespace onnxfit
