#pragma once

#include <vector>

#include "ir/graph.hpp"
#include "onnxfit/cause.hpp"

namespace onnxfit {

/// These nodes, which are in order, with what they read and what reads them. Its size is bounded.
Sketch sketch_of(const std::vector<const Node*>& subjects);

}  // namespace onnxfit
