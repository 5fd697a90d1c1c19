#pragma once

#include "legalize/search.hpp"

namespace onnxfit {

/// What one node costs a device: its work, and a fixed price for starting it.
double cost_of(const Node& node);

/// The nodes of a patch, and the bytes that it adds to the file.
double cost_of(const Patch& patch);
/// What its constants take beyond those of the node that it replaces.
int64_t new_bytes_of(const Patch& patch);

/// What lowerings are compared by: the cost, weighted so that a less exact one has to be much cheaper to win.
double score_of(const Lowering& lowering);

}  // namespace onnxfit
