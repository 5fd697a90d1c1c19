// Elementwise operators, with their operands stretched beforehand.
#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

/// The same operator with `change` applied to each operand.
template <class Change>
ValueRefs with_operands(const Node& node, Builder& b, Change change) {
  const ValueRefs before = b.all_inputs();
  ValueRefs after;
  for (const ValueRef& operand : before) after.push_back(change(operand, after.size()));
  only_if(after != before);
  return b.repeat(node, after);
}

ValueRefs broadcast_ranks(const Node& node, Builder& b) {
  return with_operands(node, b, [&](ValueRef x, size_t) { return with_rank(x, b.result().rank()); });
}

ValueRefs broadcast_first(const Node& node, Builder& b) {
  return with_operands(node, b,
                       [&](ValueRef x, size_t position) { return position == 0 ? expand(x, b.result().shape()) : x; });
}

ValueRefs broadcast_all(const Node& node, Builder& b) {
  return with_operands(node, b, [&](ValueRef x, size_t) { return expand(x, b.result().shape()); });
}

ValueRefs scalar_as_vector(const Node& node, Builder& b) {
  require(b.result().rank() > 0, "its result is a scalar");
  const Shape last{b.result().dim(-1)};
  return with_operands(node, b, [&](ValueRef x, size_t) {
    return is_scalar_beside(x, b.result()) ? expand(x, x.rank() == 0 ? last : x.shape().with(x.rank() - 1, last[0]))
                                           : x;
  });
}

ValueRefs operands_swapped(const Node& node, Builder& b) {
  require(node.inputs().size() == 2, "needs two operands");
  const auto [x, y] = b.inputs<2>();
  only_if(x.is_constant() || x.shape() != b.result().shape());
  require(!y.is_constant() && y.shape() == b.result().shape(), "its second operand is no better placed first");
  return b.repeat(node, {y, x});
}

}  // namespace

Rules broadcasting_rules() {
  const std::vector<std::string_view> symmetric{"Add", "Mul", "Min", "Max", "And", "Or", "Xor", "Equal"};
  std::vector<std::string_view> all = symmetric;
  all.insert(all.end(), {"Sub", "Div", "Pow", "Mod", "Sum", "Mean", "Where", "PRelu", "Less", "Greater", "LessOrEqual",
                         "GreaterOrEqual", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift"});
  return {
      {"broadcast-ranks", all, exact, "the same on operands of one rank", broadcast_ranks},
      {"broadcast-first", all, exact, "the same with its first operand at full size", broadcast_first},
      {"broadcast-all", all, exact, "the same on operands of one shape", broadcast_all},
      {"scalar-as-vector",
       {"Add", "Sub", "Mul", "Div"},
       exact,
       "the same with the constant as a vector",
       scalar_as_vector},
      {"operands-swapped", symmetric, exact, "the same with the full-size operand first", operands_swapped},
  };
}

}  // namespace onnxfit
