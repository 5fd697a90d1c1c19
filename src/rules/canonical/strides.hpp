// The places that a read or a write with constant positions covers.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// Evenly spaced, rising positions along one axis.
struct Stride {
  int64_t axis, first, step, count;
};
/// What a Slice or a Gather takes, if that is a stride along each of some axes of static size.
std::optional<std::vector<Stride>> strides_read_by(const Node& node);

/// The common distance of rising positions, or 0.
int64_t even_step(const Dims& positions);

/// The positions along each of the leading axes. The places are all their combinations, row-major.
using Grid = std::vector<Dims>;
/// The grid that the positions within `sizes` spell out, if they do: {1, 2, 5, 6} in [3,4] is {0,1} x {1,2}.
std::optional<Grid> grid_of(const Dims& positions, const Dims& sizes);

}  // namespace onnxfit
