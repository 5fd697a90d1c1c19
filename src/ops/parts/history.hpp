// What an operator's changes between opsets are written with.
#pragma once

#include <optional>
#include <string>

#include "ops/definition.hpp"
#include "ops/onnx_node.hpp"

namespace onnxfit::ops {

/// A spelling under way. It starts as a copy of the internal form.
struct Draft : OnnxNode {
  const Node& node;
  int opset;
  /// Why the opset cannot express the node.
  std::optional<std::string> problem;
  /// It gives its optional outputs together or not at all.
  bool keeps_unused_outputs = false;

  /// It is written before that opset, and the user's file was not. What a file has at its own opset is its own affair.
  bool goes_back_before(int first_opset) const {
    return opset < first_opset && (node.origin == nullptr || node.origin->opset >= first_opset);
  }
  int64_t rank() const { return input(0)->fact.rank(); }
  const std::string& text(std::string_view attribute) const { return node.attr<std::string>(attribute); }
  Value* input(size_t position) const { return position < inputs.size() ? inputs[position] : nullptr; }
  /// Null unless that input is there and constant.
  const Tensor* constant(size_t position) const;
  void set_input(size_t position, Value* value);
  void set_constant(size_t position, Tensor tensor) { set_input(position, make_constant(std::move(tensor))); }
  /// Leaves out an attribute that has no effect on this node, unless the user's file spells it out.
  void omit(std::string_view attribute);
  /// `what` completes "Pad ... before opset 19". The first problem is the one that is kept.
  void refuse_before(int first_opset, std::string_view what);
  void require_value_since(std::string_view attribute, std::string_view value, int first_opset);
  /// Rewrites a constant input of axes or indices, which count in `size`, so that none is negative.
  void count_from_front(size_t position, int64_t size);
};

/// Spreads an operand with `halves` entries for each of `axes` over all axes: [4,5] on axis 1 of 2 -> [0,4,0,5].
Tensor over_all_axes(const Tensor& operand, const Dims& axes, int64_t halves, std::vector<double> whole);
/// For an operator whose input 1 holds axes of input 0.
inline void export_axes(Draft& draft) { draft.count_from_front(1, draft.rank()); }

/// The position among the inputs of `newest` that an old attribute has moved to.
std::optional<size_t> moved_to(const Schema& newest, std::string_view attribute);

/// Throws the Error for a form that ended before the oldest opset that onnxfit writes.
[[noreturn]] void too_old(const Node& node, int opset);
/// For an operator whose first version has such a form.
void refuse_first_version(Node& node, int opset, Origin& origin);

/// -1 if it is left out or unknown.
inline int64_t rank_of(const Value* value) { return value != nullptr ? value->fact.rank() : -1; }
/// A float attribute that became an input has the type of the data, which import_node() does not know.
void retype_scalar(Node& node, size_t position);

}  // namespace onnxfit::ops
