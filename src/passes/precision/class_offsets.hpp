// Detectors run one NMS for all classes by moving each class's boxes far from the others:
//
//   boxes + class * (largest coordinate + 1)
//
// In FP16 the sums lose whole pixels, so other boxes are kept. No equal form avoids them, as the original's own
// rounding of those sums decides some overlaps. These nodes belong on the host.
#pragma once

#include <vector>

#include "ir/graph.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// For each padded NMS whose boxes may be moved past 2048: the product, and all nodes from there to the NMS.
std::vector<std::vector<const Node*>> far_moved_boxes(const Graph& graph);

/// What an FP16 target holds against such a node.
TargetCause class_offsets_cause();

}  // namespace onnxfit
