// Passes that make a graph smaller and keep what it computes. Each is linear, and reaches into subgraphs.
#pragma once

#include <functional>
#include <span>

#include "ir/model.hpp"
#include "rewrite/rule.hpp"

namespace onnxfit {

struct CanonicalizeOptions {
  RewriteOptions rewrite_options;
  /// Those that are always an improvement. They are tried on every node of their operators, so each says no cheaply.
  std::span<const Rule> rules;
  /// Tried after those. Only `accepts` can tell whether one is an improvement.
  std::span<const Rule> optimizations;
  bool fold = true;
  /// A further folding budget for integer and bool results, since many rules need their indices constant.
  int64_t fold_index_bytes = 0;
  /// If set, a clean-up is committed only where this agrees.
  std::function<bool(const Patch&)> accepts;
};

/// Infers, folds, cleans up, shares equal nodes and constants, and drops dead code, to a fixed point. Throws
/// ShapeError.
void canonicalize(Model& model, const CanonicalizeOptions& options);

void remove_dead_code(Graph& graph);

}  // namespace onnxfit
