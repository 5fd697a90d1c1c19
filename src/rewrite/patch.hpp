#pragma once

#include <memory>
#include <set>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// What a rewrite may take for granted. Each is printed when it was used.
enum class Assumption : uint8_t { finite_values, valid_indices, inputs_fit_int32 };
std::string_view text_of(Assumption assumption);

/// New nodes that are in no model yet. Dropping a patch leaves no trace.
struct Patch {
  /// A draft whose outputs are to stand in for `replaced`, one for one.
  std::unique_ptr<Graph> graph;
  std::vector<Value*> replaced;
  /// The new nodes go before this one.
  Node* anchor = nullptr;
  std::set<Assumption> assumptions;

  /// Moves the nodes into the anchor's graph, redirects the uses, and erases the nodes that this leaves unused.
  /// A replacement keeps the name, and what was known, of the value that it replaces, and the erased nodes count as
  /// fused into a new one. Returns the new nodes.
  std::vector<Node*> commit();
};

/// Erases `node` if nothing uses it, and then its producers likewise. Returns those that it erased.
std::vector<Node*> erase_if_unused(Node& node);

}  // namespace onnxfit
