// Passes that make a graph smaller and keep what it computes. Each is linear, and reaches into subgraphs.
#pragma once

#include <functional>
#include <span>

#include "ir/model.hpp"
#include "rewrite/builder.hpp"

namespace onnxfit {

/// A rewrite that is always an improvement. Unlike a Rule it is tried on every node, so it says no cheaply: by
/// returning nothing, before it builds. It may still decline.
struct Cleanup {
  std::string_view name;
  std::vector<std::string_view> ops;
  Wires (*apply)(const Node& node, Builder& b);
};
using Cleanups = std::vector<Cleanup>;

/// Operators that do nothing, and pairs that cancel or merge.
const Cleanups& basic_cleanups();

struct TidyOptions {
  Latitude latitude;
  std::span<const Cleanup> cleanups = basic_cleanups();
  bool fold = true;
  /// A further folding budget for integer and bool results, since many rules need their indices constant.
  int64_t fold_index_bytes = 0;
  /// If set, a clean-up is committed only where this agrees.
  std::function<bool(const Patch&)> accepts;
};

/// Infers, folds, cleans up, shares equal nodes and constants, and drops dead code, to a fixed point. Throws
/// ShapeError.
void tidy(Model& model, const TidyOptions& options = {});

void remove_dead_code(Graph& graph);

}  // namespace onnxfit
