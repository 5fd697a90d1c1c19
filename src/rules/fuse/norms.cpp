#include "rules/fuse/norms.hpp"

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// The one reader of the node's result, if it is this operator and in the same graph.
Node* next(const Node& node, std::string_view op) {
  Node* user = node.output()->only_user();
  return user != nullptr && user->graph() == node.graph() && user->is(op) ? user : nullptr;
}

bool is_square(const Node& node) {
  return (node.is("Mul") && node.input(0) == node.input(1)) ||
         (node.is("Pow") && scalar_of(node.input(1)) == 2 && node.input(1)->fact.rank() <= node.input(0)->fact.rank());
}

std::optional<RootOfSquares> starting_at(Node& square) {
  Node* reduction = next(square, "ReduceMean");
  if (reduction == nullptr) reduction = next(square, "ReduceSum");
  const auto axes = reduction != nullptr ? reduced_axes(*reduction) : std::nullopt;
  if (!axes || axes->empty() || !is_float(square.output()->fact.type)) return std::nullopt;
  const Node* sum = next(*reduction, "Add");
  const auto epsilon = sum != nullptr ? scalar_of(other_operand(*sum, reduction->output())) : 0;
  Node* root = next(sum != nullptr ? *sum : *reduction, "Sqrt");
  if (root == nullptr || !epsilon || *epsilon < 0) return std::nullopt;
  return RootOfSquares{square.input(0), *axes, *epsilon, &square, reduction, root};
}

/// The node that divides `x` by `root`, or multiplies it by the reciprocal.
Node* quotient(const Value* x, const Node& root) {
  Node* division = next(root, "Div");
  if (division != nullptr && division->input(0) == x) return division;
  const Node* inverse = division != nullptr && scalar_of(division->input(0)) == 1 ? division : next(root, "Reciprocal");
  Node* product = inverse != nullptr ? next(*inverse, "Mul") : nullptr;
  return product != nullptr && other_operand(*product, inverse->output()) == x ? product : nullptr;
}

}  // namespace

std::optional<double> scalar_of(const Value* value) {
  if (value == nullptr || !value->is_constant()) return std::nullopt;
  const Tensor& tensor = *value->fact.constant;
  return tensor.count() == 1 && is_numeric(tensor.type()) ? std::optional(tensor.double_at(0)) : std::nullopt;
}

Value* other_operand(const Node& node, const Value* known) { return node.input(node.input(0) == known ? 1 : 0); }

std::optional<RootOfSquares> root_of_squares_at(Node& node) {
  constexpr int steps = 4;
  Node* step = &node;
  for (int i = 0; i < steps && step != nullptr && step->input(0) != nullptr; ++i) {
    if (is_square(*step)) {
      const auto found = starting_at(*step);
      return found && (i < steps - 1 || found->root == &node) ? found : std::nullopt;
    }
    if (i > 0 && step->is("Sqrt")) break;
    const Value* earlier = step->input(0)->is_constant() ? step->input(1) : step->input(0);
    step = earlier != nullptr ? earlier->producer() : nullptr;
  }
  return std::nullopt;
}

std::optional<WrittenOutNorm> norm_around(const RootOfSquares& root) {
  const auto is_mean_of_last_axes = [&](const Node* node) {
    return node != nullptr && node->is("ReduceMean") && node->attr<int64_t>("keepdims") == 1 &&
           reduced_axes(*node) == sequence(root.axes.front(), root.x->fact.rank());
  };
  Node* last = quotient(root.x, *root.root);
  if (last == nullptr || !is_mean_of_last_axes(root.reduction) || last->output()->fact.rank() != root.x->fact.rank()) {
    return std::nullopt;
  }
  const Node* difference = root.x->produced_by("Sub");
  const Node* mean = difference != nullptr ? difference->input(1)->producer() : nullptr;
  const bool is_centered = is_mean_of_last_axes(mean) && mean->input(0) == difference->input(0);
  return WrittenOutNorm{is_centered ? mean->input(0) : root.x, is_centered, root.axes.front(), root.epsilon, last};
}

ValueRef as_one_node(const WrittenOutNorm& norm, Builder& b) {
  const ValueRef x = b.ref(norm.input);
  const Shape row = x.shape().part(norm.axis, x.rank());
  return b.op(norm.is_centered ? "LayerNormalization" : "RMSNormalization",
              {x, b.full(x.type(), row, 1), norm.is_centered ? b.full(x.type(), row, 0) : ValueRef()},
              {{"axis", norm.axis}, {"epsilon", static_cast<float>(norm.epsilon)}});
}

}  // namespace onnxfit
