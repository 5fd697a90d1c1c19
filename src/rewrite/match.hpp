// Finds a small graph that ends in a given node. A pattern is written as the formula is:
//
//     Value* x = nullptr;
//     if (matches(node, any_order("Mul", x, op("Sigmoid", x)))) ...   // x is now the operand of a SiLU
//
// In a pattern, a null `Value*` variable captures any value, and one that is set stands for that value alone. An
// integer stands for a scalar constant that equals it, and a double for one that is the same up to rounding.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// The value of a constant with one element. Takes null.
std::optional<double> scalar_of(const Value* value);
/// As near as a float of that type can be, with room for a constant that was typed with six digits.
bool is_near(double given, double number, Type type);
/// The operand of a binary node that is not `known`.
Value* other_operand(const Node& node, const Value* known);
/// The types that every runtime has fused kernels for.
bool is_ordinary_float(const Value* value);

bool has_one_reader(const Value* value);
/// The producer, if it is this operator, gives nothing else, and has no other reader: fusing it makes it go away.
/// Takes null.
const Node* sole(const Value* value, std::string_view op);
/// `first`, its only reader, that one's only reader, and so on: the nodes at which a pattern that holds `first` may
/// end.
std::vector<Node*> chain_from(Node& first, size_t most);

/// The operands of a binary node of which exactly one is constant. Takes null.
struct WithConstant {
  Value* variable = nullptr;
  Value* constant = nullptr;
  bool constant_is_first = false;
  explicit operator bool() const { return variable != nullptr; }
};
WithConstant with_constant(const Node* node);

/// coefficient * factors[0] * factors[1] * ..., however the file groups it: (x / 2) * y has the factors x and y.
struct Product {
  double coefficient = 1;
  std::vector<Value*> factors;
};
Product product_of(Value* value);

namespace match {

// A pattern is a function of the value, of whether that may have other readers, and of the rest of the match. It calls
// `rest` for each way in which it matches, until that agrees, so a wrong first choice of operand order is undone.

inline auto pattern(Value*& captured) {
  return [&captured](Value* value, bool /*may_be_shared*/, const auto& rest) -> bool {
    if (captured != nullptr || value == nullptr) return value != nullptr && value == captured && rest();
    captured = value;
    if (!rest()) captured = nullptr;
    return captured != nullptr;
  };
}

inline auto pattern(int number) {
  return [=](Value* value, bool, const auto& rest) -> bool { return scalar_of(value) == number && rest(); };
}

inline auto pattern(double number) {
  return [=](Value* value, bool, const auto& rest) -> bool {
    const auto given = scalar_of(value);
    return given && is_near(*given, number, value->fact.type) && rest();
  };
}

template <std::invocable<Value*, bool, bool (*)()> Pattern>
Pattern pattern(const Pattern& already) {
  return already;
}

/// Matches each of a tuple of patterns against `value_at(its position)`.
template <size_t Next = 0, class... Patterns>
bool match_each(const std::tuple<Patterns...>& patterns, const auto& value_at, const auto& rest) {
  if constexpr (Next == sizeof...(Patterns)) {
    return rest();
  } else {
    const auto later = [&] { return match_each<Next + 1>(patterns, value_at, rest); };
    return std::get<Next>(patterns)(value_at(Next), false, later);
  }
}

const Node* producer_in_pattern(const Value* value, std::string_view op, bool may_be_shared);

/// The result of that operator, whose first operands match these. Inside a pattern it must have no other reader.
auto op(std::string_view name, auto&&... operands) {
  return
      [name, patterns = std::tuple(pattern(operands)...)](Value* value, bool may_be_shared, const auto& rest) -> bool {
        const Node* node = producer_in_pattern(value, name, may_be_shared);
        return node != nullptr && match_each(patterns, [&](size_t i) { return node->input(i); }, rest);
      };
}

/// The same for an operator that has just these two operands, either way round.
auto any_order(std::string_view name, auto&& a, auto&& b) {
  return [name, patterns = std::tuple(pattern(a), pattern(b))](Value* value, bool may_be_shared,
                                                               const auto& rest) -> bool {
    const Node* node = producer_in_pattern(value, name, may_be_shared);
    return node != nullptr && node->inputs().size() == 2 && std::ranges::any_of(std::array{0U, 1U}, [&](size_t first) {
             return match_each(patterns, [&](size_t i) { return node->input(i ^ first); }, rest);
           });
  };
}

auto either(auto&& a, auto&& b) {
  return [first = pattern(a), second = pattern(b)](Value* value, bool may_be_shared, const auto& rest) -> bool {
    return first(value, may_be_shared, rest) || second(value, may_be_shared, rest);
  };
}

/// Captures the value that `inner` matches.
auto named(Value*& captured, auto&& inner) {
  return [name = pattern(captured), test = pattern(inner)](Value* value, bool may_be_shared, const auto& rest) -> bool {
    return name(value, may_be_shared, [&] { return test(value, may_be_shared, rest); });
  };
}

/// Captures a constant.
inline auto constant(Value*& captured) {
  return named(captured, [](Value* value, bool, const auto& rest) -> bool { return value->is_constant() && rest(); });
}

/// The product of these factors, in any order and grouping, and of any number, which it captures.
auto multiple_of(double& coefficient, auto&&... factors) {
  return [&coefficient, patterns = std::tuple(pattern(factors)...)](Value* value, bool, const auto& rest) -> bool {
    const Product found = product_of(value);
    std::array<size_t, sizeof...(factors)> order{};
    if (found.factors.size() != order.size()) return false;
    std::ranges::generate(order, [next = size_t{0}] mutable { return next++; });
    coefficient = found.coefficient;
    do {
      if (match_each(patterns, [&](size_t i) { return found.factors[order[i]]; }, rest)) return true;
    } while (std::ranges::next_permutation(order).found);
    return false;
  };
}

/// The same with a given number.
auto product(double coefficient, auto&&... factors) {
  return [coefficient, ... patterns = pattern(factors)](Value* value, bool may_be_shared, const auto& rest) -> bool {
    double found = 0;
    const auto is_right = [&] { return is_near(found, coefficient, value->fact.type) && rest(); };
    return multiple_of(found, patterns...)(value, may_be_shared, is_right);
  };
}

/// Whether the node's first result matches. If not, the captures are as they were.
bool matches(const Node& last, const auto& whole) {
  return !last.outputs().empty() && whole(last.output(), true, [] { return true; });
}

}  // namespace match
}  // namespace onnxfit
