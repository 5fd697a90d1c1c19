#pragma once

#include <memory>
#include <set>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// What a fit rests on. Each is printed when it was used.
enum class Assumption : uint8_t {
  // The fitted model records these three, and refuses other inputs when onnxfit runs it.
  finite_inputs,
  inputs_fit_int32,
  indices_not_negative,
  /// Granted by --allow-approximate.
  finite_values,
};
std::string_view text_of(Assumption assumption);

struct Rule;

/// What rules have done to one model, so that the user can be told and a faulty one can be found.
struct RewriteLog {
  /// By the node of the user's file that they were applied to, each rule once.
  std::unordered_map<const Origin*, std::vector<const Rule*>> rules;
  std::set<Assumption> assumptions;
};

/// New nodes that are in no model yet. Dropping a patch leaves no trace.
struct Patch {
  /// A draft whose outputs are to stand in for `replaced`, one for one.
  std::unique_ptr<Graph> graph;
  std::vector<Value*> replaced;
  /// The new nodes go before this one.
  Node* anchor = nullptr;
  std::set<Assumption> assumptions;
  /// The rule that drafted it, and then those that were applied to its own nodes.
  std::vector<const Rule*> rules;
  RewriteLog* log = nullptr;

  /// By how much its constants outweigh those that the anchor reads.
  int64_t new_bytes() const;

  /// Takes on the rules and assumptions of a patch that is committed into this one.
  void include(const Patch& inner);

  /// Moves the nodes into the anchor's graph, redirects the uses, and erases the nodes that this leaves unused.
  /// A replacement keeps the name, and what was known, of the value that it replaces, and the erased nodes count as
  /// fused into a new one. Returns the new nodes.
  std::vector<Node*> commit();
};

/// Erases `node` if nothing uses it, and then its producers likewise. Returns those that it erased.
std::vector<Node*> erase_if_unused(Node& node);

}  // namespace onnxfit
