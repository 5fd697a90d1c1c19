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
/// Goes on past the nodes that cannot run, for a model on which a runtime has the last word. Returns the first
/// objection, or nothing.
std::string infer_what_can_be(Graph& graph);

/// False if a node of this inferred subgraph cannot run on the shapes that reach it, so that no run of it ends.
bool can_run(Graph& subgraph);
/// False if a later node cannot take what `branch` gives. It is asked where the branches differ in rank.
bool can_be_followed(Node& branching, const Graph& branch);

/// infer() keeps what an output's old fact knew better: narrower bounds, a size or a constant that it cannot work out.
/// Call this first where the node no longer computes the same values: after other input sizes or other operands.
void forget(Node& node);
void forget(Graph& graph);

/// A condition on sizes, without which a node cannot run.
struct Demand {
  enum class Kind : uint8_t {
    equal,      ///< found == wanted
    at_most,    ///< found <= wanted
    at_least,   ///< found >= wanted
    multiple,   ///< found is a multiple of wanted
    broadcast,  ///< They are equal, or either is 1.
  };
  const Node* node = nullptr;
  Kind kind = Kind::equal;
  Expr found, wanted;
  /// What is counted: "channels".
  std::string_view what;
  /// The input that `wanted` comes from, or -1 for an attribute.
  int operand = -1;

  bool is_met_by(int64_t found_size, int64_t wanted_size) const;
  /// "96 channels where it needs 80"
  std::string text() const;
};
using Demands = std::vector<Demand>;

/// Also adds each demand that does not hold for all sizes. One that can never hold is added too, and not thrown.
void infer(Node& node, Demands& demands);

/// The elements of a small constant of whole numbers, or `contents`.
std::optional<std::vector<Expr>> contents_of(const Fact& fact);

}  // namespace onnxfit
