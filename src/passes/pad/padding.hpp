// Makes sizes that depend on the data static. docs/guide/data-dependent-shapes.md has the method.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.hpp"
#include "rewrite/builder.hpp"

namespace onnxfit {

struct PaddingOptions {
  RewriteOptions rewrite_options;
  /// Keep at most this many rows of each selection. The model then gains the output `overflow_output`.
  std::optional<int64_t> max_rows;
  /// Whether the target refuses this source of dynamism, or this If, Loop or Scan. Unset means that it refuses all.
  std::function<bool(const Node&)> is_refused;

  bool refuses(const Node& node) const { return !is_refused || is_refused(node); }
};

/// An int32 vector of one element: 1 if a selection had more than `max_rows` rows, else 0.
inline constexpr std::string_view overflow_output = "rows_overflowed";

/// A node whose result has a size that depends on the data, or a branch or loop that does.
struct DynamicSource {
  std::shared_ptr<const Origin> origin;
  /// "[1, 0..512]". Empty for a branch or a loop.
  std::string gives;
  /// How many later nodes have an operand or a result of that size; for a branch or a loop, the nodes in it.
  int64_t downstream_nodes = 0;
  bool padded = false;
  /// What was done ("keep all 512 rows with a mask"), or why nothing could be.
  std::string remedy_or_reason;
};

struct PaddingReport {
  std::vector<DynamicSource> sources;
  /// Each has gained an output NAME_shape.
  std::vector<std::string> padded_outputs;
  std::set<Assumption> assumptions;
};

/// Takes a canonical, inferred model and leaves it inferred. Adds the int32 outputs NAME_shape and, where `max_rows`
/// cuts a selection, `overflow_output`. A region that cannot be padded stays as it was. The result holds internal
/// operators (ops/families/padding.cpp lists them), which rules lower.
PaddingReport pad_dynamic_shapes(Model& model, const PaddingOptions& options);

}  // namespace onnxfit
