// What values an input may hold, found by following it forward to the nodes that mind.
#pragma once

#include <unordered_map>

#include "ops/needs.hpp"

namespace onnxfit {

/// For each computed value of an inferred graph. Best with the sizes of the inputs pinned. This only guides the choice
/// of inputs: a need that is lost or too strict makes verifying weaker, never wrong.
std::unordered_map<const Value*, Needs> find_needs(const Graph& graph);

}  // namespace onnxfit
