#include "rules/fuse/matching.hpp"

#include <algorithm>
#include <cmath>

#include "ir/annotations.hpp"

namespace onnxfit {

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

bool is_near(double given, double number, Type type) {
  return std::abs(given - number) <= (type == Type::f16 ? 1e-3 : 2e-6) * std::abs(number);
}

bool is_near(const Value* value, double number) {
  const auto given = scalar_of(value);
  return given && is_near(*given, number, value->fact.type);
}

WithConstant with_constant(const Node* node) {
  if (node == nullptr || node->inputs().size() != 2) return {};
  Value *first = node->input(0), *second = node->input(1);
  if (first->is_constant() == second->is_constant()) return {};
  const WithConstant operands = first->is_constant() ? WithConstant{second, first, true} : WithConstant{first, second};
  return is_numeric(operands.constant->fact.type) ? operands : WithConstant{};
}

Value* beside(const Node* node, double number) {
  const WithConstant operands = with_constant(node);
  return operands && is_near(operands.constant, number) ? operands.variable : nullptr;
}

bool is_ordinary_float(const Value* value) { return value->fact.type == Type::f32 || value->fact.type == Type::f16; }

}  // namespace onnxfit
