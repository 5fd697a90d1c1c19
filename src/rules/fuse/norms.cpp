#include "rules/fuse/norms.hpp"

#include "ops/traits.hpp"

namespace onnxfit {
namespace {

using namespace match;

std::optional<RootOfSquares> root_of_squares_ending_at(Node& root) {
  Value *x = nullptr, *squared = nullptr, *reduced = nullptr, *added = nullptr;
  const auto square = named(squared, either(op("Mul", x, x), op("Pow", x, 2)));
  const auto reduction = named(reduced, either(op("ReduceMean", square), op("ReduceSum", square)));
  if (!matches(root, op("Sqrt", either(any_order("Add", reduction, constant(added)), reduction)))) return std::nullopt;
  const auto axes = reduced_axes(*reduced->producer());
  const auto epsilon = added != nullptr ? scalar_of(added) : 0;
  if (!axes || axes->empty() || !epsilon || *epsilon < 0) return std::nullopt;
  if (!is_float(x->fact.type) || squared->fact.rank() != x->fact.rank()) return std::nullopt;
  return RootOfSquares{x, *axes, *epsilon, squared->producer(), reduced->producer(), &root};
}

}  // namespace

std::optional<RootOfSquares> root_of_squares_at(Node& node) {
  constexpr size_t steps = 4;
  for (Node* last : chain_from(node, steps)) {
    const auto found = root_of_squares_ending_at(*last);
    if (found && (&node == found->square || &node == found->reduction || &node == found->root)) return found;
  }
  return std::nullopt;
}

std::optional<WrittenOutNorm> norm_ending_at(Node& last) {
  Value *x = nullptr, *divisor = nullptr;
  const auto root = named(divisor, op("Sqrt"));
  const auto inverse = either(op("Reciprocal", root), op("Div", 1, root));
  if (!matches(last, either(op("Div", x, root), any_order("Mul", x, inverse)))) return std::nullopt;
  const auto squares = root_of_squares_ending_at(*divisor->producer());
  if (!squares || squares->x != x || last.output()->fact.rank() != x->fact.rank()) return std::nullopt;

  const auto is_mean_of_last_axes = [&](const Node* node) {
    return node != nullptr && node->is("ReduceMean") && node->attr<int64_t>("keepdims") == 1 &&
           reduced_axes(*node) == sequence(squares->axes.front(), x->fact.rank());
  };
  if (!is_mean_of_last_axes(squares->reduction)) return std::nullopt;
  const Node* difference = x->produced_by("Sub");
  const Node* mean = difference != nullptr ? difference->input(1)->producer() : nullptr;
  const bool is_centered = is_mean_of_last_axes(mean) && mean->input(0) == difference->input(0);
  return WrittenOutNorm{is_centered ? mean->input(0) : x, is_centered, squares->axes.front(), squares->epsilon, &last};
}

std::optional<WrittenOutNorm> norm_around(const RootOfSquares& root) {
  constexpr size_t steps = 3;  // the root, its reciprocal, and the product
  for (Node* last : chain_from(*root.root, steps) | std::views::drop(1)) {
    if (auto found = norm_ending_at(*last)) return found;
  }
  return std::nullopt;
}

ValueRef as_one_node(const WrittenOutNorm& norm, Builder& b) {
  const ValueRef x = b.ref(norm.input);
  const Shape row = x.shape().part(norm.axis, x.rank());
  return b.op(norm.is_centered ? "LayerNormalization" : "RMSNormalization",
              {x, b.full(x.type(), row, 1), norm.is_centered ? b.full(x.type(), row, 0) : ValueRef()},
              {{"axis", norm.axis}, {"epsilon", static_cast<float>(norm.epsilon)}});
}

}  // namespace onnxfit
