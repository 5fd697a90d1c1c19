// What conditions can ask about a node or a tensor, beyond what its fields show.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "target/target.hpp"

namespace onnxfit {

/// A node as the compiler would read it.
struct ExportedNode {
  /// The error says why the opset cannot express the node.
  static std::expected<ExportedNode, std::string> of(const Node& node, const Setting& setting);

  const Node& node;
  OnnxNode onnx_node;
  std::string full_name;

  /// Null where it is left out.
  const Value* input(size_t position) const;
  const Value* output(size_t position) const;
  std::vector<const Value*> inputs() const;
  std::vector<const Value*> outputs() const;
};

/// Stored, or computed from what is stored by a few nodes that have not been folded yet.
bool is_known_early(const Value& value);

/// The nodes that read the value, or will once its draft is committed. A terminator stands for being an output.
std::vector<Node*> readers_of(const Value& value, const Setting& setting);
bool is_model_output(const Value& value, const Setting& setting);
bool has_data_dependent_size(const Value& value);

/// The nodes, terminators included, that read a value whose size depends on the data because this one's does.
std::vector<Node*> reached_by_size(const Value& value, const Setting& setting);

/// The axes whose size differs between input 0 and output 0, if the two have one rank.
std::optional<Dims> resized_axes(const Node& node);

/// For each axis of a pool that ceil_mode lengthens: "overhangs" if the extra window runs past the padding, "dropped"
/// if it would start in the padding, so that ONNX leaves it out.
std::vector<std::string_view> last_windows(const Node& node);

/// "none", "scalar", "first", "second" or "both", as docs/reference/target-files.md defines them.
std::optional<std::string_view> broadcast_kind(const ExportedNode& exported);

/// How many nodes the node's graph has, or will have once its draft is committed.
size_t nodes_in_graph_of(const Node& node);

/// Whether the model's inputs of rank 4 and 5, this one among them, agree on a first size above 1, and running the
/// model on one such sample at a time would fail or compute something else.
bool mixes_batch(const Value& input);

}  // namespace onnxfit
