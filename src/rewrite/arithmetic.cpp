#include <algorithm>

#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

Wire wire_like(const Operand& operand, Wire other) {
  return operand.wire ? operand.wire : other.builder().scalar(other.type(), operand.number);
}

/// The operand is this number everywhere, and stretches `other` along no axis.
bool is_neutral(const Operand& operand, double number, const Operand& other) {
  if (!other.wire) return false;
  if (!operand.wire) return operand.number == number;
  const auto& constant = operand.wire.fact().constant;
  return constant && constant->count() == 1 && constant->rank() <= std::max<int64_t>(other.wire.fact().rank(), 0) &&
         constant->uniform() == number;
}

double highest(const Expr& size) {
  return size.high() == Expr::unbounded ? infinity : static_cast<double>(size.high());
}

}  // namespace

Wire unary(std::string_view op, Wire x) { return x.builder().op(op, {x}); }

Wire binary(std::string_view op, Operand a, Operand b) {
  require(a.wire || b.wire, "needs an input that is left out");
  const Wire left = wire_like(a, b.wire), right = wire_like(b, a.wire);
  return left.builder().op(op, {left, right});
}

Wire operator+(Operand a, Operand b) {
  return is_neutral(b, 0, a) ? a.wire : is_neutral(a, 0, b) ? b.wire : binary("Add", a, b);
}
Wire operator*(Operand a, Operand b) {
  return is_neutral(b, 1, a) ? a.wire : is_neutral(a, 1, b) ? b.wire : binary("Mul", a, b);
}
Wire operator-(Operand a, Operand b) { return is_neutral(b, 0, a) ? a.wire : binary("Sub", a, b); }
Wire operator/(Operand a, Operand b) { return is_neutral(b, 1, a) ? a.wire : binary("Div", a, b); }
Wire operator-(Wire x) { return unary("Neg", x); }
Wire minimum(Operand a, Operand b) { return binary("Min", a, b); }
Wire maximum(Operand a, Operand b) { return binary("Max", a, b); }
Wire matmul(Wire a, Wire b) { return binary("MatMul", a, b); }

Wire clip(Wire x, double low, double high) {
  if (x.range().within({low, high})) return x;
  return x.builder().op("Clip", {x, wire_like(low, x), wire_like(high, x)});
}

Wire reduce(std::string_view op, Wire x, const Dims& axes, bool keep_axes) {
  if (axes.empty()) return x;
  Dims positive = axes;
  for (int64_t& axis : positive) axis = x.axis(axis);
  std::ranges::sort(positive);
  return x.builder().op(op, {x, x.builder().ints(positive)}, {{"keepdims", keep_axes ? 1 : 0}});
}

Wire less(Operand a, Operand b) { return binary("Less", a, b); }
Wire greater(Operand a, Operand b) { return binary("Greater", a, b); }
Wire equal(Operand a, Operand b) { return binary("Equal", a, b); }
Wire operator&(Wire a, Wire b) { return is_neutral(b, 1, a) ? a : is_neutral(a, 1, b) ? b : binary("And", a, b); }
Wire operator|(Wire a, Wire b) { return is_neutral(b, 0, a) ? a : is_neutral(a, 0, b) ? b : binary("Or", a, b); }

Wire operator~(Wire x) {
  const Node* inverse = x.value()->produced_by("Not");
  return inverse != nullptr ? x.builder().wire(inverse->input(0)) : unary("Not", x);
}

Wire where(Wire condition, Operand yes, Operand no) {
  return condition.builder().op("Where", {condition, wire_like(yes, no.wire), wire_like(no, yes.wire)});
}

Wire valid_indices(Wire indices, const Expr& size) {
  const Range valid{-highest(size), highest(size) - 1, true};
  if (indices.is_constant()) require(indices.range().within(valid), "has an index that is out of range");
  if (indices.range().within(valid)) return indices;
  indices.builder().assume(Assumption::valid_indices);
  return promise(indices, valid);
}

Wire wrap_negative(Wire indices, const Expr& size) {
  indices = valid_indices(indices, size);
  if (indices.range().low >= 0) return indices;
  Builder& b = indices.builder();
  if (indices.is_constant() && size.is_number()) {
    Dims wrapped = indices.ints();
    for (int64_t& index : wrapped) index += index < 0 ? size.number() : 0;
    return b.table(indices.type(), indices.dims(), wrapped);
  }
  const Wire length = cast(reshape(b.sizes({size}), {}), indices.type());
  return promise(where(less(indices, 0), indices + length, indices), {0, highest(size) - 1, true});
}

}  // namespace onnxfit
