// Questions that fusions ask of a graph. Each takes null and answers null, so that they chain.
#pragma once

#include <string_view>

#include "rules/fuse/norms.hpp"

namespace onnxfit {

/// The producer, if it is this operator, gives nothing else, and has no other reader: fusing it makes it go away.
const Node* sole(const Value* value, std::string_view op);
bool has_one_reader(const Value* value);

/// As near as a float of the value's type can be, with room for a constant that was typed with fewer digits.
bool is_near(const Value* value, double number);
bool is_near(double given, double number, Type type);

/// The operands of a binary node of which exactly one is constant.
struct WithConstant {
  Value* variable = nullptr;
  Value* constant = nullptr;
  bool constant_is_first = false;
  explicit operator bool() const { return variable != nullptr; }
};
WithConstant with_constant(const Node* node);

/// For a commutative node: the other operand, if one is this number.
Value* beside(const Node* node, double number);

/// The types that every runtime has fused kernels for.
bool is_ordinary_float(const Value* value);

}  // namespace onnxfit
