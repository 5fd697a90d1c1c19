#include "target/geometry.hpp"

#include <algorithm>
#include <cctype>

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// Whether the batch axes of `operand` must grow to meet those of `other`.
bool is_repeated(const Shape& operand, const Shape& other) {
  for (int64_t back = 3; back <= other.rank(); ++back) {
    const bool is_single = back > operand.rank() || operand[operand.rank() - back] == 1;
    if (is_single && other[other.rank() - back] != 1) return true;
  }
  return false;
}

bool cannot_be_equal(const Fact& a, const Fact& b) {
  if (!a.shape || !b.shape) return false;
  return !std::ranges::equal(*a.shape, *b.shape,
                             [](const Expr& x, const Expr& y) { return !provably_different(x, y); });
}

}  // namespace

std::optional<std::vector<double>> scale_factors_of(const Node& node) {
  if (!node.input(0) || node.outputs().empty()) return std::nullopt;
  const Fact &from = node.input(0)->fact, &to = node.output()->fact;
  if (!from.is_static() || !to.is_static() || from.rank() != to.rank()) return std::nullopt;
  std::vector<double> factors;
  for (int64_t axis = 0; axis < from.rank(); ++axis) {
    const auto before = static_cast<double>((*from.shape)[axis].number());
    factors.push_back(before == 0 ? 1 : static_cast<double>((*to.shape)[axis].number()) / before);
  }
  return factors;
}

std::optional<std::string_view> batch_broadcast_of(const Node& node) {
  if (!node.input(0) || !node.input(1)) return std::nullopt;
  const auto &left = node.input(0)->fact.shape, &right = node.input(1)->fact.shape;
  if (!left || !right) return std::nullopt;
  if (is_repeated(*left, *right)) return is_repeated(*right, *left) ? "both" : "first";
  return is_repeated(*right, *left) ? "second" : "none";
}

std::string with_letters_in_order(std::string_view equation) {
  std::string letters, renamed;
  for (const char symbol : equation) {
    if (symbol == ' ') continue;
    const bool is_letter = std::isalpha(static_cast<unsigned char>(symbol)) != 0;
    if (is_letter && !letters.contains(symbol)) letters += symbol;
    renamed += is_letter ? static_cast<char>('a' + letters.find(symbol)) : symbol;
  }
  return renamed;
}

std::vector<std::string> features_of_equation(std::string_view equation) {
  bool capital = false, diagonal = false;
  std::string operand;
  for (const char letter : equation.substr(0, equation.find('-'))) {
    if (letter == ',') operand.clear();
    if (letter < 'A') continue;
    capital |= letter <= 'Z';
    diagonal |= operand.contains(letter);
    operand += letter;
  }
  std::vector<std::string> features;
  if (capital) features.emplace_back("capital");
  if (diagonal) features.emplace_back("diagonal");
  return features;
}

bool state_changes_shape(const Node& node) {
  if (!has_trait(node, Trait::ends_by_condition)) return false;
  const Graph& body = *node.subgraphs()[0].graph;
  // The body reads the round and the condition before the state, and gives only the condition before it.
  for (size_t i = 2; i < body.inputs().size() && i <= body.outputs().size(); ++i) {
    if (cannot_be_equal(body.inputs()[i]->fact, body.outputs()[i - 1]->fact)) return true;
  }
  return false;
}

bool branches_differ_in_shape(const Node& node) {
  if (node.subgraphs().size() != 2) return false;
  const auto alike = [](const Value* a, const Value* b) { return !cannot_be_equal(a->fact, b->fact); };
  return !std::ranges::equal(node.subgraphs()[0].graph->outputs(), node.subgraphs()[1].graph->outputs(), alike);
}

}  // namespace onnxfit
