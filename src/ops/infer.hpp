#pragma once

#include "ir/model.hpp"
#include "support/error.hpp"

namespace onnxfit {

/// A node that cannot run on the shapes or types that reach it.
class ShapeError : public Error {
 public:
  ShapeError(const Node& node, const std::string& cause);
  std::shared_ptr<const Origin> origin;
};

/// Results up to this size are computed during inference, since shapes may depend on them.
inline constexpr int64_t small_constant_elements = 4096;

/// Sets the facts of the node's outputs from those of its inputs, through its subgraphs: type, shape, contents, bounds
/// and small constants. An operator that onnxfit does not know keeps the facts that the file declared.
/// Throws ShapeError, but not for a node in a branch that may never run.
void infer(Node& node);
void infer(Graph& graph);

}  // namespace onnxfit
