#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace onnxfit {

/// The model's results stay the same if a NonMaxSuppression keeps no more than this many boxes of each class, because
/// every path from it ends in keep[:300], or in a TopK of the boxes' own scores. None if some path shows them all, or
/// their number.
std::optional<int64_t> boxes_demanded(const Node& suppression);

}  // namespace onnxfit
