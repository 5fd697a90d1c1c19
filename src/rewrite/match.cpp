#include "rewrite/match.hpp"

#include <cmath>

#include "ir/annotations.hpp"

namespace onnxfit {
namespace {

void multiply(Product& product, Value* value, int depth) {
  constexpr int deepest = 3;
  const Node* node = depth == 0 || (depth < deepest && has_one_reader(value)) ? value->producer() : nullptr;
  if (const auto number = scalar_of(value)) {
    product.coefficient *= *number;
  } else if (node != nullptr && node->is("Mul")) {
    multiply(product, node->input(0), depth + 1);
    multiply(product, node->input(1), depth + 1);
  } else if (node != nullptr && node->is("Div") && is_float(value->fact.type) && scalar_of(node->input(1))) {
    product.coefficient /= *scalar_of(node->input(1));
    multiply(product, node->input(0), depth + 1);
  } else if (node != nullptr && node->is("Pow") && scalar_of(node->input(1)) == 3) {
    product.factors.insert(product.factors.end(), 3, node->input(0));
  } else {
    product.factors.push_back(value);
  }
}

}  // namespace

std::optional<double> scalar_of(const Value* value) {
  if (value == nullptr || !value->is_constant()) return std::nullopt;
  const Tensor& tensor = *value->fact.constant;
  return tensor.count() == 1 && is_numeric(tensor.type()) ? std::optional(tensor.double_at(0)) : std::nullopt;
}

bool is_near(double given, double number, Type type) {
  return std::abs(given - number) <= (type == Type::f16 ? 1e-3 : 3e-6) * std::abs(number);
}

Value* other_operand(const Node& node, const Value* known) { return node.input(node.input(0) == known ? 1 : 0); }

bool is_ordinary_float(const Value* value) { return value->fact.type == Type::f32 || value->fact.type == Type::f16; }

bool has_one_reader(const Value* value) {
  // A reader inside a loop would take the fused work in there with it.
  const Node* reader = value->uses().size() <= 2 ? value->only_user() : nullptr;
  return reader != nullptr && reader->graph() == value->graph() && quantization_of(value) == nullptr;
}

const Node* sole(const Value* value, std::string_view op) {
  const Node* producer = value != nullptr ? value->produced_by(op) : nullptr;
  if (producer == nullptr || !has_one_reader(value)) return nullptr;
  const auto is_idle = [&](const Value* output) { return output == value || output->uses().empty(); };
  return value->position() == 0 && std::ranges::all_of(producer->outputs(), is_idle) ? producer : nullptr;
}

std::vector<Node*> chain_from(Node& first, size_t most) {
  std::vector<Node*> chain{&first};
  while (chain.size() < most && has_one_reader(chain.back()->output())) {
    Node* reader = chain.back()->output()->only_user();
    if (reader->outputs().empty()) break;
    chain.push_back(reader);
  }
  return chain;
}

WithConstant with_constant(const Node* node) {
  if (node == nullptr || node->inputs().size() != 2) return {};
  Value *first = node->input(0), *second = node->input(1);
  if (first->is_constant() == second->is_constant()) return {};
  const WithConstant operands = first->is_constant() ? WithConstant{second, first, true} : WithConstant{first, second};
  return is_numeric(operands.constant->fact.type) ? operands : WithConstant{};
}

Product product_of(Value* value) {
  Product product;
  if (value != nullptr) multiply(product, value, 0);
  return product;
}

const Node* match::producer_in_pattern(const Value* value, std::string_view op, bool may_be_shared) {
  return may_be_shared && value != nullptr ? value->produced_by(op) : sole(value, op);
}

}  // namespace onnxfit
