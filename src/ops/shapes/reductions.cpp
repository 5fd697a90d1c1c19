// Operators that work along axes: reductions, sorting, products of matrices, losses.
#include <algorithm>
#include <map>

#include "ops/shapes/families.hpp"
#include "support/text.hpp"

namespace onnxfit::shapes {

Shape matmul_shape(Inference& c, const Shape& a, const Shape& b, int operand) {
  c.require(!a.empty() && !b.empty(), "a scalar is no matrix");
  const auto batch_of = [](const Shape& shape) { return shape.part(0, std::max<int64_t>(shape.rank() - 2, 0)); };
  c.need_equal(a.back(), b[std::max<int64_t>(b.rank() - 2, 0)], "features", operand);
  Shape shape = c.broadcast(batch_of(a), batch_of(b), operand);
  if (a.rank() > 1) shape.push_back(a[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.back());
  return shape;
}

namespace {

Shape without_axes(const Shape& given, const Dims& axes, bool keep) {
  Shape shape;
  for (int64_t axis = 0; axis < given.rank(); ++axis) {
    const bool reduced = std::ranges::contains(axes, axis);
    if (keep || !reduced) shape.push_back(reduced ? 1 : given[axis]);
  }
  return shape;
}

void reduce(Inference& c) {
  const bool keep = c.attr("keepdims", 1) != 0;
  if (!c.has(1) || c.shape(1).count() == 0) {
    if (c.attr("noop_with_empty_axes", 0) != 0) return same_shape(c);
    return c.set_shape(keep ? Shape(c.rank(0), Expr(1)) : Shape{});
  }
  const Shape& given = c.shape(0);
  if (given.empty()) return same_shape(c);
  if (c.is_constant(1)) return c.set_shape(without_axes(given, c.axes(c.ints(1), given.rank()), keep));
  Shape shape = keep ? given : c.shape_from(1, given.rank() - std::ssize(c.elements(1)));
  for (Expr& size : shape) {
    if (keep && size != 1) size = c.size_from(1, max(size, 1));
  }
  c.set_shape(std::move(shape));
}

void arg_extreme(Inference& c) {
  c.set_type(Type::i64);
  const int64_t axis = c.axis(c.attr("axis", 0), c.rank(0));
  c.set_shape(without_axes(c.shape(0), {axis}, c.attr("keepdims", 1) != 0));
  c.set_range(positions_in(c.size(0, axis)));
}

void top_k(Inference& c) {
  c.set_type(Type::i64, 1);
  const int64_t axis = c.axis(c.attr("axis", -1), c.rank(0));
  const Expr& available = c.size(0, axis);
  const auto wanted = c.element(1);
  if (wanted) c.need_at_least(available, *wanted, "candidates", 1);
  const Expr most = min(available, static_cast<int64_t>(std::clamp(c.range(1).high, 0.0, 0x1p62)));
  const Shape shape =
      c.shape(0).with(axis, wanted ? *wanted : c.size_from(1, c.range(1).high < 0x1p31 ? most : available));
  c.set_shape(shape);
  c.set_shape(shape, 1);
  c.set_range(positions_in(available), 1);
}

void gemm(Inference& c) {
  const auto matrix = [&](size_t input, std::string_view flag) {
    const Shape shape =
        c.fact(input).shape ? c.shape(input) : Shape{c.mint(Source::analysis, {}), c.mint(Source::analysis, {})};
    // ONNX Runtime takes a vector as one row.
    const Shape rows = input == 0 && shape.rank() == 1 ? Shape{1, shape[0]} : shape;
    c.require(rows.rank() == 2, "both factors must have rank 2");
    return c.attr(flag, 0) != 0 ? Shape{rows[1], rows[0]} : rows;
  };
  const Shape shape = matmul_shape(c, matrix(0, "transA"), matrix(1, "transB"), 1);
  c.set_shape(shape);
  if (c.has(2)) c.broadcast(shape, c.shape(2), 2);
}

void einsum(Inference& c) {
  std::string equation = c.node.attr<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  const auto terms = split_at(left, ',');
  c.require(terms.size() == c.input_count(), "the equation must have one term for each input");

  std::map<char, Expr> sizes;
  Shape batch;
  for (size_t i = 0; i < terms.size(); ++i) {
    const size_t dots = terms[i].find("...");
    std::string letters(terms[i]);
    std::erase(letters, '.');
    Shape shape = dots == std::string::npos ? c.shape(i, letters.size()) : c.shape_from_rank(i, letters.size());
    if (dots != std::string::npos) {
      c.require(dots <= letters.size(), "the equation is malformed");
      const int64_t end = dots + shape.size() - letters.size();
      batch = c.broadcast(batch, shape.part(dots, end), i);
      shape.erase(shape.begin() + dots, shape.begin() + end);
    }
    for (size_t axis = 0; axis < letters.size(); ++axis) {
      Expr& size = sizes.try_emplace(letters[axis], 1).first->second;
      size = c.broadcast({size}, {shape[axis]}, i)[0];
    }
  }

  std::string right = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (const auto& [letter, size] : sizes) {
    if (arrow == std::string::npos && std::ranges::count(left, letter) == 1) right += letter;
  }
  Shape shape;
  for (size_t i = 0; i < right.size(); i += right[i] == '.' ? 3 : 1) {
    c.require(right[i] == '.' || sizes.contains(right[i]), "the result has a letter that no input has");
    shape = joined(shape, right[i] == '.' ? batch : Shape{sizes[right[i]]});
  }
  c.set_shape(std::move(shape));
}

void loss(Inference& c) {
  c.set_shape(c.text_attr("reduction", "mean") == "none" ? c.shape(1) : Shape{});
  c.set_shape(c.shape(0), 1);
}

}  // namespace

Steps reduction_steps() {
  return {
      {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
       "ReduceSumSquare",
       reduce},
      {"ArgMax ArgMin", arg_extreme},
      {"TopK", top_k},
      {"CumSum CumProd Softmax LogSoftmax Hardmax onnxfit.FlatSoftmax onnxfit.FlatLogSoftmax onnxfit.FlatHardmax",
       same_shape},
      {"MatMul MatMulInteger", [](Inference& c) { c.set_shape(matmul_shape(c, c.shape(0), c.shape(1), 1)); }},
      {"MatMulInteger", [](Inference& c) { c.set_type(Type::i32); }},
      {"QLinearMatMul", [](Inference& c) { c.set_type(c.type(7)); }},
      {"QLinearMatMul", [](Inference& c) { c.set_shape(matmul_shape(c, c.shape(0), c.shape(3), 3)); }},
      {"Gemm", gemm},
      {"Einsum", einsum},
      {"Det", [](Inference& c) { c.set_shape(c.shape_from_rank(0, 2).part(0, c.rank(0) - 2)); }},
      {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", loss},
  };
}

}  // namespace onnxfit::shapes
