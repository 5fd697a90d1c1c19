// What spell.cpp, which follows the schemas, shares with spell_changes.cpp, which knows single operators.
#pragma once

#include <optional>
#include <string>

#include "ops/history.hpp"
#include "ops/onnx_node.hpp"

namespace onnxfit::history {

/// A spelling under way. It starts as a copy of the internal form.
struct Draft : OnnxNode {
  const Node& node;
  int opset;
  /// Why the opset cannot express the node.
  std::optional<std::string> problem;

  Value* input(size_t position) const { return position < inputs.size() ? inputs[position] : nullptr; }
  /// Null unless that input is there and constant.
  const Tensor* constant(size_t position) const;
  void set_input(size_t position, Value* value);
  void set_constant(size_t position, Tensor tensor) { set_input(position, make_constant(std::move(tensor))); }
  /// Leaves out an attribute that has no effect on this node, unless the user's file spells it out.
  void omit(std::string_view attribute);
  /// `what` completes "Pad ... before opset 19". The first problem is the one that is kept.
  void refuse_before(int first_opset, std::string_view what);
};

/// Applies what the schemas do not show: changes of meaning, and attributes that have no effect on this node.
void spell_changes(Draft& draft);

}  // namespace onnxfit::history
