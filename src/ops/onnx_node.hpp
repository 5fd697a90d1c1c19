// The internal form of an operator, and its spellings in each opset.
//
// The internal form is that of the newest opset, with these guarantees:
//  - Every attribute that has a default in the schema is present. One whose default depends on the operands is present
//    once their rank is known (Transpose's perm; kernel_shape, strides, dilations and pads of convolutions and pools).
//  - `axis` attributes are not negative once the rank is known. Axes given as an input may be.
//  - There are no trailing empty inputs, and an empty constant never stands for "left out" (Resize's roi and scales).
//  - There are no Constant nodes, no Upsample and no Scatter.
//  - An old meaning with no one-node equal is an operator of the internal domain, spelled as the old operator in the
//    opsets that have it: onnxfit.FlatSoftmax, FlatLogSoftmax and FlatHardmax (before opset 13), GroupNormalization18
//    and BatchedScan (opset 8).
//  - Three old forms keep an attribute that the newest opset lacks: Resize-10 may have the nearest_mode
//    `nearest_by_scale`, BatchNormalization-7 with statistics for each element has spatial=0, and Dropout-7 with a mask
//    has numeric_mask=1.
//  - With an auto_pad other than NOTSET, `pads` holds zeros and means nothing.
#pragma once

#include <expected>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

inline constexpr int oldest_opset = 7, newest_opset = 27;

/// How Resize-10 rounds: up on an axis that shrinks, else down. It becomes "floor" or "ceil" where the scales allow.
inline constexpr std::string_view nearest_by_scale = "by_scale";

/// A node as a file of one opset has it.
struct OnnxNode {
  std::string op, domain;
  /// The opset in which this form of the operator began.
  int since = 0;
  /// Only those that are written: export_node() leaves out defaults, unless the user's file or every exporter writes
  /// them.
  Attributes attributes;
  /// Null for an empty name.
  std::vector<Value*> inputs;
  size_t output_count = 0;
  /// Constants among `inputs` that are in no graph, such as the empty roi that Resize-11 demands.
  std::vector<std::shared_ptr<Value>> made_constants;

  Value* make_constant(Tensor tensor);
};

/// The error says why the opset cannot express the node: "Pad has no mode 'wrap' before opset 19".
std::expected<OnnxNode, std::string> export_node(const Node& node, int opset);

/// Whether one of these sizes may be 0 where a Reshape would copy one that is not.
bool needs_allowzero(const Fact& from, const Shape& to);

/// The spelling in the user's file, for a node that no rewrite has touched. `opset` is the file's.
OnnxNode as_written(const Node& node, int opset);

/// Turns a node just read from a file of that opset into the internal form, as far as that needs no facts, and records
/// its spelling in `origin`. The node has its inputs, outputs and subgraphs. Throws Error if its schema forbids it.
void import_node(Node& node, int opset, Origin& origin);

/// Fills in defaults and makes axes positive, as far as the facts of the inputs allow. infer() calls it first.
void normalize(Node& node);

}  // namespace onnxfit
