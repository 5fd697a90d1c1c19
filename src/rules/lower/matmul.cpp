// MatMul and Gemm, and Det.
#include <bit>
#include <map>

#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

/// No rule here spreads a product out over more elements than this.
constexpr int64_t most_spread_elements = int64_t{1} << 24;

std::array<ValueRef, 2> matrices(Builder& b) {
  const auto operands = b.inputs<2>();
  only_if(operands[0].rank() >= 2 && operands[1].rank() >= 2);
  return operands;
}

Shape batch_of(ValueRef x) { return x.shape().part(0, x.rank() - 2); }
bool is_one_matrix(ValueRef x) { return batch_of(x).count() == 1; }
ValueRef as_rows(ValueRef x) { return reshape(x, {x.shape().part(0, x.rank() - 1).count(), x.size(-1)}); }
ValueRef as_result(ValueRef product) { return reshape(product, product.builder().result().shape()); }

/// The operand broadcast to the result's batch, as [batch, rows, columns].
ValueRef as_stack(ValueRef x) {
  const Shape batch = batch_of(x.builder().result());
  const Shape matrix{x.size(-2), x.size(-1)};
  const ValueRef whole = batch_of(x).count() == batch.count() ? x : expand(x, joined(batch, matrix));
  return reshape(whole, joined({batch.count()}, matrix));
}

ValueRefs matmul_of_matrices(const Node&, Builder& b) {
  const auto [left, right] = b.inputs<2>();
  only_if(left.rank() == 1 || right.rank() == 1);
  return {as_result(
      matmul(left.rank() == 1 ? unsqueeze(left, {0}) : left, right.rank() == 1 ? unsqueeze(right, {1}) : right))};
}

ValueRefs matmul_of_rows(const Node&, Builder& b) {
  const auto [left, right] = matrices(b);
  require(is_one_matrix(right), "needs one matrix on the right");
  only_if(left.rank() > 2 || right.rank() > 2);
  return {as_result(matmul(as_rows(left), as_rows(right)))};
}

template <int64_t rank>
ValueRefs matmul_of_stacks(const Node&, Builder& b) {
  const auto [left, right] = matrices(b);
  const ValueRef first = with_rank(as_stack(left), rank);
  const ValueRef second = with_rank(as_stack(right), rank);
  only_if(first.shape() != left.shape() || second.shape() != right.shape());
  return {as_result(matmul(first, second))};
}

ValueRefs matmul_one_by_one(const Node&, Builder& b) {
  const auto [left, right] = matrices(b);
  const Dims batch = b.result().dims();
  const int64_t count = element_count(std::span(batch).first(batch.size() - 2));
  require(batch.size() > 2 && count > 0 && count <= 256, "needs a batch of 1 to 256 matrices");
  const ValueRef lefts = is_one_matrix(left) ? ValueRef() : as_stack(left);
  const ValueRef rights = is_one_matrix(right) ? ValueRef() : as_stack(right);
  ValueRefs products;
  for (int64_t i = 0; i < count; ++i) {
    products.push_back(matmul(lefts ? pick(lefts, 0, i) : as_rows(left), rights ? pick(rights, 0, i) : as_rows(right)));
  }
  return {as_result(concat(products, 0))};
}

// A B = (B' A')', which moves a constant to the other side.
ValueRefs matmul_transposed(const Node&, Builder& b) {
  const auto [left, right] = matrices(b);
  require(left.is_constant() != right.is_constant(), "needs one constant operand");
  if (!is_one_matrix(right)) return {swap_last_axes(matmul(swap_last_axes(right), swap_last_axes(left)))};
  return {as_result(swap_last_axes(matmul(swap_last_axes(as_rows(right)), swap_last_axes(as_rows(left)))))};
}

/// Pixels of an image, as near to a square as their count allows, since devices limit each side.
Shape as_square(const Expr& pixels) {
  if (!pixels.is_number() || pixels.number() <= 1024) return {1, pixels};
  auto side = static_cast<int64_t>(std::sqrt(pixels.number()));
  while (pixels.number() % side != 0) --side;
  return {side, pixels.number() / side};
}

/// weights[m,k] x columns[batch,k,n], with the columns as pixels.
ValueRef pointwise_conv(ValueRef weights, ValueRef columns) {
  const ValueRef image = reshape(columns, joined(columns.shape().part(0, 2), as_square(columns.size(2))));
  return columns.builder().op("Conv", {image, unsqueeze(weights, {2, 3})});
}

ValueRefs matmul_as_conv(const Node&, Builder& b) {
  const auto [left, right] = matrices(b);
  require_floats(left);
  if (left.is_constant() && is_one_matrix(left)) return {as_result(pointwise_conv(as_rows(left), as_stack(right)))};
  require(right.is_constant() && is_one_matrix(right), "needs one constant matrix");
  const ValueRef rows = as_rows(left);
  const ValueRef image = pointwise_conv(swap_last_axes(as_rows(right)), with_rank(swap_last_axes(rows), 3));
  return {as_result(swap_last_axes(reshape(image, {right.size(-1), rows.size(0)})))};
}

ValueRefs matmul_as_gemm(const Node&, Builder& b) {
  const auto [left, right] = matrices(b);
  require_floats(left);
  require(is_one_matrix(right), "needs one matrix on the right");
  const ValueRefs operands{as_rows(left), swap_last_axes(as_rows(right)), b.full(left.type(), {right.size(-1)}, 0)};
  return {as_result(b.op("Gemm", operands, {{"transB", 1}}))};
}

ValueRefs matmul_as_sum_of_products(const Node&, Builder& b) {
  const auto [left, right] = matrices(b);
  require(b.result().count() <= most_spread_elements / std::max<int64_t>(left.dim(-1), 1),
          "is too large to spread out");
  if (left.dim(-1) == 1) return {left * right};
  return {reduce("ReduceSum", unsqueeze(left, {left.rank()}) * unsqueeze(right, {right.rank() - 2}), {-2})};
}

/// Cuts the longest of the three sizes in two. The search repeats it until the target takes the pieces.
ValueRefs matmul_in_halves(const Node&, Builder& b) {
  const auto [left, right] = matrices(b);
  const int64_t longest = std::max({left.dim(-2), left.dim(-1), right.dim(-1)});
  only_if(longest > 2048);
  const auto first = [&](ValueRef x, int64_t axis) { return slice(x, axis, 0, longest / 2); };
  const auto second = [&](ValueRef x, int64_t axis) { return slice(x, axis, longest / 2, longest); };
  if (longest == left.dim(-2)) return {concat({matmul(first(left, -2), right), matmul(second(left, -2), right)}, -2)};
  if (longest == right.dim(-1)) return {concat({matmul(left, first(right, -1)), matmul(left, second(right, -1))}, -1)};
  return {matmul(first(left, -1), first(right, -2)) + matmul(second(left, -1), second(right, -2))};
}

struct GemmOperands {
  ValueRef left, right, bias;
};

/// With the transposes and both factors applied.
GemmOperands plain_operands(const Node& node, Builder& b) {
  auto [left, right, bias] = b.inputs<3>();
  const double alpha = node.attr<float>("alpha");
  const double beta = node.attr<float>("beta");
  require(is_float(left.type()) || (alpha == 1 && beta == 1), "scales integers");
  if (flag(node, "transA")) left = swap_last_axes(left);
  if (flag(node, "transB")) right = swap_last_axes(right);
  ValueRef& scaled = left.is_constant() ? left : right;
  scaled = scaled * alpha;
  return {left, right, bias && beta != 0 ? bias * beta : ValueRef()};
}

ValueRefs gemm_as_matmul(const Node& node, Builder& b) {
  const auto [left, right, bias] = plain_operands(node, b);
  return {plus(matmul(left, right), bias)};
}

// What every exporter writes for a dense layer: transB, no factors, and a bias for each column.
ValueRefs gemm_as_dense_layer(const Node& node, Builder& b) {
  const auto [left, right, bias] = plain_operands(node, b);
  const Shape columns{right.size(1)};
  const bool is_plain = !flag(node, "transA") && flag(node, "transB") && node.attr<float>("alpha") == 1 &&
                        node.attr<float>("beta") == 1 && bias && bias.is_constant() && bias.shape() == columns;
  only_if(!is_plain);
  const bool fits = bias && bias.is_constant() && (bias.rank() < 2 || bias.size(0) == 1);
  const ValueRef inner_bias = fits ? expand(flatten(bias), columns) : b.full(left.type(), columns, 0);
  const ValueRef product = b.op("Gemm", {left, swap_last_axes(right), inner_bias}, {{"transB", 1}});
  return {fits ? product : plus(product, bias)};
}

// Laplace's expansion along each row in turn. A minor is named by the set of its columns, and made once.
ValueRefs det_by_minors(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t size = x.dim(-1);
  require(size >= 1 && size <= 6, "needs a matrix of at most 6 rows");
  const ValueRef entries = reshape(x, {batch_of(x).count(), size * size});
  std::map<unsigned, ValueRef> minors;
  for (unsigned columns = 1; columns < 1U << size; ++columns) {
    const int64_t row = size - std::popcount(columns);
    ValueRef sum;
    bool is_even = true;
    for (unsigned column = 0; column < size; ++column) {
      if ((columns >> column & 1U) == 0) continue;
      const int64_t position = row * size + column;
      const ValueRef term = times(slice(entries, 1, position, position + 1), minors[columns ^ 1U << column]);
      sum = !sum ? term : is_even ? sum + term : sum - term;
      is_even = !is_even;
    }
    minors[columns] = sum;
  }
  return {as_result(minors.rbegin()->second)};
}

}  // namespace

Rules matmul_rules() {
  using enum Exactness;
  return {
      {"matmul-of-matrices", {"MatMul"}, rounding, "one with each vector as a matrix", matmul_of_matrices},
      {"matmul-of-rows", {"MatMul"}, rounding, "one of rank 2, with the batch among the rows", matmul_of_rows},
      {"matmul-at-rank-3", {"MatMul"}, rounding, "one with a single, equal batch axis", matmul_of_stacks<3>},
      {"matmul-at-rank-4", {"MatMul"}, rounding, "one of rank 4 with equal batches", matmul_of_stacks<4>},
      {"matmul-one-by-one", {"MatMul"}, rounding, "one for each matrix of the batch", matmul_one_by_one},
      {"matmul-transposed", {"MatMul"}, rounding, "one with its operands swapped and transposed", matmul_transposed},
      {"matmul-as-conv", {"MatMul"}, rounding, "a 1x1 Conv", matmul_as_conv},
      {"matmul-as-gemm", {"MatMul"}, rounding, "a Gemm", matmul_as_gemm},
      {"matmul-as-sum-of-products", {"MatMul"}, rounding, "Mul and ReduceSum", matmul_as_sum_of_products},
      {"matmul-in-halves", {"MatMul"}, rounding, "two of half the size", matmul_in_halves},
      {"gemm-as-matmul", {"Gemm"}, rounding, "MatMul and Add", gemm_as_matmul},
      {"gemm-as-dense-layer", {"Gemm"}, rounding, "one with transB, no factors and a plain bias", gemm_as_dense_layer},
      {"det-by-minors", {"Det"}, rounding, "its expansion in minors", det_by_minors},
  };
}

}  // namespace onnxfit
