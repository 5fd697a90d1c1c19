// Comparisons, logic, bits, and Where.
#include <cstring>

#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

/// Only integers can be shown to compare true: a NaN is within every range, and compares false.
void comparison_range(Inference& c) {
  Range a = c.range(0), b = c.range(1);
  const std::string& op = c.node.op;
  if (op.starts_with("Greater")) std::swap(a, b);
  if (!is_numeric(c.type(0)) || (!is_float(c.type(0)) && std::min(a.magnitude(), b.magnitude()) >= 0x1p53)) return;
  const bool strict = op == "Less" || op == "Greater";
  const bool never = op == "Equal" ? a.high < b.low || b.high < a.low : strict ? a.low >= b.high : a.low > b.high;
  const bool always = op != "Equal" && !is_float(c.type(0)) && (strict ? a.high < b.low : a.high <= b.low);
  if (never || always) c.set_range(always ? Range{1, 1, true} : zero);
}

template <class Compare>
OpDefinition comparison_op(std::string_view name, Expr (*sizes)(const Expr&, const Expr&), Trait traits = none) {
  return elementwise_op({.name = name,
                         .traits = traits | selects | has_steps,
                         .numerics = Numerics::exact,
                         .operands = compared_operands(),
                         .type = gives<Type::boolean>,
                         .range = comparison_range,
                         .formula = {[](Int a, Int b) -> Int { return Compare()(a, b); },
                                     [](double a, double b) -> double { return Compare()(a, b); }, sizes}});
}

OperandDefinition tested_operand() {
  return {.position = 0, .need = {.landmarks = {std::numeric_limits<double>::quiet_NaN(), infinity, -infinity}}};
}

// Bits

void bitwise_range(Inference& c) {
  const Range a = c.range(0), b = c.range(1);
  if (c.node.op == "BitwiseAnd" && (a.low >= 0 || b.low >= 0)) {
    c.set_range({0, std::min(a.low >= 0 ? a.high : infinity, b.low >= 0 ? b.high : infinity), true});
  } else if (a.low >= 0 && b.low >= 0) {
    c.set_range({0, a.high + b.high, true});
  }
}

void shift_range(Inference& c) {
  const double factor = c.text_attr("direction", "") == "LEFT" ? std::exp2(c.range(1).high) : 1;
  if (c.range(0).low >= 0) c.set_range({0, c.range(0).high * factor, true});
}

Tensors fold_shift(const Call& call) {
  const Range amounts = call.numeric(1).range();
  expect(amounts.low >= 0 && amounts.high < bits_of(call[0].type()));
  if (call.node.attr<std::string>("direction") == "LEFT") {
    return apply_in_turn(call, {[](Int a, Int b) -> Int { return Bits(a) << b; }, nullptr});
  }
  return apply_in_turn(call, {[](Int a, Int b) { return a >> b; }, nullptr});
}

// Where

/// The range of `chosen` where `condition` has this value, if that compares it with something: x < 0 ? x + n : x.
Range given_that(const Inference& c, size_t chosen, bool holds) {
  const Node* test = c.node.input(0)->producer();
  const Range plain = c.range(chosen);
  if (test == nullptr || !(test->is("Less") || test->is("Greater")) || !is_integer(test->input(0)->fact.type))
    return plain;
  const Value* tested = test->input(0);
  const Range limit = test->input(1)->fact.range();
  Range narrowed = tested->fact.range();
  if (test->is("Less") == holds) {
    narrowed.high = std::min(narrowed.high, limit.high - (holds ? 1 : 0));
  } else {
    narrowed.low = std::max(narrowed.low, limit.low + (holds ? 1 : 0));
  }
  if (narrowed.low > narrowed.high || limit.magnitude() >= 0x1p53) return plain;
  if (c.node.input(chosen) == tested) return narrowed;
  const Node* add = c.node.input(chosen)->produced_by("Add");
  if (add == nullptr || add->input(0) != tested) return plain;
  const Range shifted = narrowed + add->input(1)->fact.range();
  return shifted.within(Range::of(tested->fact.type)) ? shifted : plain;
}

void where_range(Inference& c) {
  const Range condition = c.range(0), yes = given_that(c, 1, true), no = given_that(c, 2, false);
  c.set_range(condition.low == 1 ? yes : condition.high == 0 ? no : yes.join(no));
}

void where_contents(Inference& c) {
  const auto operands = broadcast_operands(c);
  if (!operands || operands->size() != 3) return;
  Contents result;
  for (size_t k = 0; k < operands->front().size(); ++k) {
    const Expr &condition = (*operands)[0][k], &yes = (*operands)[1][k], &no = (*operands)[2][k];
    if (!condition.is_number() && std::max(yes.magnitude(), no.magnitude()) > 0x1p60) return;
    result.push_back(condition == 1   ? yes
                     : condition == 0 ? no
                                      : (no + condition * (yes - no)).at_least(std::min(yes.low(), no.low())));
  }
  c.set_contents(std::move(result));
}

Tensors fold_where(const Call& call) {
  const Dims dims = call.result_dims();
  expect(call[0].type() == Type::boolean && call[1].type() == call[2].type());
  const size_t size = element_size(call[1].type());
  const Tensor condition = broadcast_to(call[0], dims), yes = broadcast_to(call[1], dims);
  const Tensor no = broadcast_to(call[2], dims);
  std::vector<std::byte> bytes(no.bytes().begin(), no.bytes().end());
  for (size_t i = 0; i < condition.bytes().size(); ++i) {
    if (condition.bytes()[i] != std::byte{0}) std::memcpy(&bytes[i * size], &yes.bytes()[i * size], size);
  }
  return {Tensor(yes.type(), dims, std::move(bytes))};
}

Need before_where(const Node&, size_t position, const Need& result) { return position == 0 ? Need{} : result; }

}  // namespace

Definitions logic_ops() {
  return {
      comparison_op<std::equal_to<>>("Equal", is_equal, tests_equality | commutes),
      comparison_op<std::less<>>("Less", is_less),
      comparison_op<std::greater<>>("Greater", [](const Expr& a, const Expr& b) { return is_less(b, a); }),
      comparison_op<std::less_equal<>>("LessOrEqual", [](const Expr& a, const Expr& b) { return 1 - is_less(b, a); }),
      comparison_op<std::greater_equal<>>("GreaterOrEqual",
                                          [](const Expr& a, const Expr& b) { return 1 - is_less(a, b); }),
      elementwise_op(
          {.name = "IsInf", .numerics = Numerics::exact, .operands = {tested_operand()}, .type = gives<Type::boolean>}),
      elementwise_op({.name = "IsNaN",
                      .numerics = Numerics::exact,
                      .operands = {tested_operand()},
                      .type = gives<Type::boolean>,
                      .formula = {.reals = [](double x, double) -> double { return std::isnan(x); }}}),
      elementwise_op({.name = "And",
                      .traits = commutes,
                      .range = extreme_range<smaller>,
                      .formula = {.ints = [](Int a, Int b) { return a & b; }, .sizes = min}}),
      elementwise_op({.name = "Or",
                      .traits = commutes,
                      .range = extreme_range<larger>,
                      .formula = {.ints = [](Int a, Int b) { return a | b; }, .sizes = max}}),
      elementwise_op({.name = "Xor",
                      .traits = commutes,
                      .formula = {.ints = [](Int a, Int b) { return a ^ b; },
                                  .sizes = [](const Expr& a, const Expr& b) { return 1 - is_equal(a, b); }}}),
      elementwise_op({.name = "Not",
                      .traits = involution,
                      .range = [](Inference& c) { c.set_range(Range{1, 1, true} + -c.range(0)); },
                      .formula = {.ints = [](Int x, Int) -> Int { return x == 0; },
                                  .sizes = [](const Expr& x, const Expr&) { return 1 - x; }}}),
      elementwise_op({.name = "BitwiseAnd", .traits = integral, .range = bitwise_range, .formula = {[](Int a, Int b) {
                                                                                          return a & b;
                                                                                        }}}),
      elementwise_op({.name = "BitwiseOr", .traits = integral, .range = bitwise_range, .formula = {[](Int a, Int b) {
                                                                                         return a | b;
                                                                                       }}}),
      elementwise_op({.name = "BitwiseXor", .traits = integral, .range = bitwise_range, .formula = {[](Int a, Int b) {
                                                                                          return a ^ b;
                                                                                        }}}),
      elementwise_op({.name = "BitwiseNot", .traits = involution, .formula = {[](Int x, Int) { return ~x; }}}),
      elementwise_op({.name = "BitShift",
                      .operands = {{.position = 1, .need = {.valid = {0, 7, true}}}},
                      .range = shift_range,
                      .fold = fold_shift}),
      elementwise_op({.name = "Where",
                      .traits = moves_data | selects,
                      .data = 1,
                      .type = type_of_input<1>,
                      .contents = where_contents,
                      .range = where_range,
                      .fold = fold_where,
                      .needs_before = each_element<before_where>}),
  };
}

}  // namespace onnxfit::ops
