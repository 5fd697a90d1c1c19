#include "ops/traits.hpp"

#include "ops/family.hpp"

namespace onnxfit {
namespace {

/// What an open axis is taken to be when costs are compared.
constexpr double typical_size = 64;

double estimate(const Expr& size) {
  if (size.is_number()) return static_cast<double>(size.number());
  const Expr guess = size.bound().value_or(size).substitute([](const Expr&) { return Expr(typical_size); });
  return guess.is_number() ? std::max(static_cast<double>(guess.number()), 1.0) : typical_size;
}

}  // namespace

double ops::typical_count(const Value* value, size_t first_axis) {
  if (value == nullptr) return 0;
  if (!value->fact.shape) return typical_size;
  const Shape& shape = *value->fact.shape;
  double count = 1;
  for (size_t axis = first_axis; axis < shape.size(); ++axis) count *= estimate(shape[axis]);
  return count;
}

double ops::typical_last_size(const Value* value) {
  return value->fact.rank() > 0 ? estimate(value->fact.shape->back()) : 1;
}

bool has_trait(const Node& node, Trait traits) {
  const OpDefinition& op = definition_of(node);
  const Trait all = op.traits_of_node != nullptr ? op.traits | op.traits_of_node(node) : op.traits;
  return (std::to_underlying(all) & std::to_underlying(traits)) != 0;
}

Node* producer_with(const Value* value, Trait traits) {
  return value->producer() != nullptr && has_trait(*value->producer(), traits) ? value->producer() : nullptr;
}

bool is_unpredictable(const Node& node) {
  if (!node.domain.empty()) return node.domain != internal_domain;
  return has_trait(node, Trait::draws_at_random) || std::ranges::any_of(node.subgraphs(), [](const Subgraph& subgraph) {
           return std::ranges::any_of(subgraph.graph->nodes(), is_unpredictable);
         });
}

OperandRole role_of(const Node& node, size_t position) {
  const OperandDefinition* operand = definition_of(node).operand(position);
  return operand != nullptr ? operand->role : OperandRole::data;
}

bool is_shape_operand(const Node& node, size_t position) {
  const OperandRole role = role_of(node, position);
  return role == OperandRole::sizes || role == OperandRole::extents || role == OperandRole::axes;
}

bool is_data_operand(const Node& node, size_t position) {
  const OpDefinition& op = definition_of(node);
  if (position == op.data) return true;
  if (op.schema == nullptr || op.schema->input(position) == nullptr) return false;
  return op.schema->input(position)->type_variable == op.schema->input(op.data)->type_variable;
}

Numerics numerics_of(const Node& node) {
  if (has_trait(node, Trait::converts)) return is_float(node.output()->fact.type) ? Numerics::exact : Numerics::orders;
  const bool passes_on = !node.subgraphs().empty() || has_trait(node, Trait::moves_data | Trait::on_sequences);
  return passes_on ? Numerics::exact : definition_of(node).numerics;
}

bool quantizes_activations(const Graph& graph) {
  return std::ranges::any_of(graph.all_nodes(), [](const Node* node) {
    return has_trait(*node, Trait::quantizes) && !node->input(0)->is_constant();
  });
}

std::optional<Dims> reduced_axes(const Node& node) {
  const int64_t rank = node.input(0)->fact.rank();
  const Value* given = node.input(1);
  if (rank < 0 || (given != nullptr && !given->is_constant())) return std::nullopt;
  Dims axes = given != nullptr ? given->fact.constant->ints() : Dims();
  if (axes.empty() && node.attr<int64_t>("noop_with_empty_axes", 0) == 0) return sequence(0, rank);
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

int64_t rank_for_axes(const Node& node) {
  if (node.input(0) == nullptr) return -1;
  const auto axis_rank = definition_of(node).axis_rank;
  return axis_rank != nullptr ? axis_rank(node) : node.input(0)->fact.rank();
}

std::optional<Dims> named_axes(const Node& node) {
  if (is_reduction(node)) return reduced_axes(node);
  const OpDefinition& op = definition_of(node);
  const int64_t rank = rank_for_axes(node);
  if (rank < 0) return std::nullopt;
  std::optional<Dims> axes = op.default_axes != nullptr ? op.default_axes(node) : std::nullopt;
  if (node.attributes.has("axis") && !axes) axes = Dims{node.attr<int64_t>("axis")};
  if (node.attributes.has("axes")) axes = node.attr<Dims>("axes");
  for (const OperandDefinition& operand : op.operands) {
    const Value* given = node.input(operand.position);
    if (given == nullptr || (operand.role != OperandRole::axes && operand.role != OperandRole::axis)) continue;
    if (!given->is_constant() || !is_integer(given->fact.type)) return std::nullopt;
    axes = given->fact.constant->ints();
  }
  if (!axes) return std::nullopt;
  for (int64_t& axis : *axes) axis += axis < 0 ? rank : 0;
  return axes;
}

double multiply_adds(const Node& node) {
  const auto count = definition_of(node).multiply_adds;
  return count == nullptr || node.outputs().empty() || node.inputs().size() < 2 ? 0 : count(node);
}

double work_of(const Node& node) {
  // A processor does about this many multiply-adds in the time that it takes to move one element.
  constexpr double multiply_adds_per_move = 16;
  if (has_trait(node, Trait::measures | Trait::reshapes)) return 0;
  double written = 0, read = 0;
  for (const Value* output : node.outputs()) written += ops::typical_count(output);
  for (const Value* input : node.inputs()) read += ops::typical_count(input);
  if (has_trait(node, Trait::picks)) read = std::min(read, 2 * written);
  double work = (written + read) / 2 + multiply_adds(node) / multiply_adds_per_move;
  for (const Subgraph& subgraph : node.subgraphs()) {
    for (const Node& inner : subgraph.graph->nodes()) work += work_of(inner);
  }
  return work;
}

}  // namespace onnxfit
