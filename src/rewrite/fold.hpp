#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

bool has_constant_inputs(const Node& node);

/// The size of its results in bytes, if their shapes are static.
std::optional<int64_t> result_bytes(const Node& node);

/// Its results take no more than `budget` bytes, or no more than its inputs do.
bool is_worth_folding(const Node& node, int64_t budget);

/// The results of an inferred node, if inference has found them or a kernel can within the budget.
std::optional<std::vector<Tensor>> fold(const Node& node, int64_t budget);

/// A weight that `node` has only rearranged or converted is still that weight, so its folded form gets its notes.
void pass_on_weight_notes(const Node& node, Value& folded);

}  // namespace onnxfit
