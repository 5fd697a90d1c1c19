#include <algorithm>

#include "ops/traits.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

ValueRef wire_like(const Operand& operand, ValueRef other) {
  return operand.ref ? operand.ref : other.builder().scalar(other.type(), operand.number);
}

/// The operand is this number everywhere, and stretches `other` along no axis.
bool is_neutral(const Operand& operand, double number, const Operand& other) {
  if (!other.ref) return false;
  if (!operand.ref) return operand.number == number;
  const auto& constant = operand.ref.fact().constant;
  return constant && constant->count() == 1 && constant->rank() <= std::max<int64_t>(other.ref.fact().rank(), 0) &&
         constant->uniform() == number;
}

double highest(const Expr& size) {
  return size.high() == Expr::unbounded ? infinity : static_cast<double>(size.high());
}

}  // namespace

ValueRef unary(std::string_view op, ValueRef x) { return x.builder().op(op, {x}); }

ValueRef binary(std::string_view op, Operand a, Operand b) {
  require(a.ref || b.ref, "needs an input that is left out");
  const ValueRef left = wire_like(a, b.ref), right = wire_like(b, a.ref);
  return left.builder().op(op, {left, right});
}

ValueRef operator+(Operand a, Operand b) {
  return is_neutral(b, 0, a) ? a.ref : is_neutral(a, 0, b) ? b.ref : binary("Add", a, b);
}
ValueRef operator*(Operand a, Operand b) {
  return is_neutral(b, 1, a) ? a.ref : is_neutral(a, 1, b) ? b.ref : binary("Mul", a, b);
}
ValueRef operator-(Operand a, Operand b) { return is_neutral(b, 0, a) ? a.ref : binary("Sub", a, b); }
ValueRef operator/(Operand a, Operand b) { return is_neutral(b, 1, a) ? a.ref : binary("Div", a, b); }
ValueRef operator-(ValueRef x) { return unary("Neg", x); }
ValueRef minimum(Operand a, Operand b) { return binary("Min", a, b); }
ValueRef maximum(Operand a, Operand b) { return binary("Max", a, b); }
ValueRef matmul(ValueRef a, ValueRef b) { return binary("MatMul", a, b); }

ValueRef clip(ValueRef x, double low, double high) {
  if (x.range().within({low, high})) return x;
  return x.builder().op("Clip", {x, wire_like(low, x), wire_like(high, x)});
}

ValueRef reduce(std::string_view op, ValueRef x, const Dims& axes, bool keep_axes) {
  if (axes.empty()) return x;
  Dims positive = axes;
  for (int64_t& axis : positive) axis = x.axis(axis);
  std::ranges::sort(positive);
  return x.builder().op(op, {x, x.builder().ints(positive)}, {{"keepdims", keep_axes ? 1 : 0}});
}

ValueRef less(Operand a, Operand b) { return binary("Less", a, b); }
ValueRef greater(Operand a, Operand b) { return binary("Greater", a, b); }
ValueRef equal(Operand a, Operand b) { return binary("Equal", a, b); }
ValueRef operator&(ValueRef a, ValueRef b) {
  return is_neutral(b, 1, a) ? a : is_neutral(a, 1, b) ? b : binary("And", a, b);
}
ValueRef operator|(ValueRef a, ValueRef b) {
  return is_neutral(b, 0, a) ? a : is_neutral(a, 0, b) ? b : binary("Or", a, b);
}

ValueRef operator~(ValueRef x) {
  const Node* inverse = producer_with(x.value(), Trait::involution);
  return inverse != nullptr ? x.builder().ref(inverse->input(0)) : unary("Not", x);
}

ValueRef where(ValueRef condition, Operand yes, Operand no) {
  return condition.builder().op("Where", {condition, wire_like(yes, no.ref), wire_like(no, yes.ref)});
}

ValueRef valid_indices(ValueRef indices, const Expr& size) {
  const Range valid{-highest(size), highest(size) - 1, true};
  if (indices.is_constant()) require(indices.range().within(valid), "has an index that is out of range");
  if (indices.range().within(valid)) return indices;
  return promise(indices, valid);
}

ValueRef wrap_negative(ValueRef indices, const Expr& size) {
  indices = valid_indices(indices, size);
  if (indices.range().low >= 0) return indices;
  Builder& b = indices.builder();
  if (indices.is_constant() && size.is_number()) {
    Dims wrapped = indices.ints();
    for (int64_t& index : wrapped) index += index < 0 ? size.number() : 0;
    return b.table(indices.type(), indices.dims(), wrapped);
  }
  const ValueRef length = cast(reshape(b.sizes({size}), {}), indices.type());
  return promise(where(less(indices, 0), indices + length, indices), {0, highest(size) - 1, true});
}

}  // namespace onnxfit
