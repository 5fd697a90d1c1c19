#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace onnxfit {

/// The model's results depend on no more than this many leading rows of `value` along `axis`, because every path from
/// it ends in a Slice: keep[:300]. None if some path shows all rows, or their number.
std::optional<int64_t> rows_demanded(const Value& value, int64_t axis);

}  // namespace onnxfit
