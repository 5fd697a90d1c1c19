#pragma once

#include "ir/graph.hpp"

namespace onnxfit {

/// Each output element depends only on the input elements at its own place, after broadcasting.
bool is_elementwise(const Node& node);
/// ReduceSum and its kin, which take their axes as input 1.
bool is_reduction(const Node& node);
/// Reshape, Flatten, Squeeze, Unsqueeze and Identity: the same elements in the same order.
bool only_reshapes(const Node& node);
/// Two runs on the same inputs may differ, or its domain is unknown: it is never folded or shared.
bool is_unpredictable(const Node& node);

/// The sorted axes that a reduction takes away, if they are known.
std::optional<Dims> reduced_axes(const Node& node);

/// An estimate of the cost of running it: elements moved, plus a share of the multiply-adds.
double work_of(const Node& node);

}  // namespace onnxfit
