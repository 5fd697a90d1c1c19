// Where ONNX Runtime lacks an operator, the pieces around it can still be compared.
#pragma once

#include <optional>
#include <string>

#include "runtime/chain.hpp"

namespace onnxfit {

struct Pieces {
  /// The operators that were cut out: "acme.Frob, acme.Twiddle". Empty if ONNX Runtime lacks none.
  std::string lacking;
  /// The candidate has each of those nodes unchanged, and all the rest is still there to compare.
  bool cover_all = true;
};

/// Cuts the nodes that ONNX Runtime cannot load out of both. What they read becomes outputs, and what they give becomes
/// inputs. None if that leaves nothing to compare.
std::optional<Pieces> cut_around_unknown_nodes(Runnable& original, Chain& candidate);

}  // namespace onnxfit
