// Products of matrices.
#include "ops/family.hpp"
#include "support/text.hpp"

namespace onnxfit::ops {
namespace {

// MatMul

template <size_t second>
void product_shape(Inference& c) {
  c.set_shape(matmul_shape(c, c.shape(0), c.shape(second), second));
}

void matmul_range(Inference& c) {
  const Range a = c.range(0);
  if (!std::isfinite(a.magnitude()) || (is_float(c.type(0)) && a.magnitude() > 0x1p100)) return;
  c.set_range(sum_of(c, a * c.range(1), range_of(c.size(0, -1))));
}

void matmul_axes(AxisSheet& s) {
  const int64_t left = s.rank(0), right = s.rank(1);
  const int64_t batch = s.result_rank() - (left > 1 ? 1 : 0) - (right > 1 ? 1 : 0);
  s.carry(0, 0, left - 1, batch - (left - 2));
  s.carry(1, 0, right - 2, batch - (right - 2));
  if (right > 1) s.set(1, right - 1, s.result_rank() - 1);
  s.set(0, left - 1, AxisSheet::spare, Neutral::zero);
  s.set(1, std::max<int64_t>(right - 2, 0), AxisSheet::spare, Neutral::zero);
}

// Gemm and Einsum

void gemm_shape(Inference& c) {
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

void gemm_range(Inference& c) {
  c.set_range(layer_of(c, c.size(1, c.attr("transB", 0) != 0 ? 1 : 0), c.node.attr<float>("alpha", 1),
                       c.node.attr<float>("beta", 1)));
}

void gemm_axes(AxisSheet& s) {
  const int64_t a = s.node.attr<int64_t>("transA") != 0 ? 1 : 0, b = s.node.attr<int64_t>("transB") != 0 ? 1 : 0;
  s.set(0, a, 0);
  s.set(0, 1 - a, AxisSheet::spare, Neutral::zero);
  s.set(1, b, AxisSheet::spare, Neutral::zero);
  s.set(1, 1 - b, 1);
  s.carry_all(2);
}

double contraction_multiply_adds(const Node& node) {
  return std::sqrt(typical_count(node.output()) * typical_count(node.input(0)) * typical_count(node.input(1)));
}

void export_gemm(Draft& draft) {
  if (draft.opset >= 11 || draft.input(2) != nullptr) return;
  const Fact& result = draft.node.output()->fact;
  if (!is_numeric(result.type)) return draft.refuse_before(11, "needs its input 'C'");
  const int64_t columns = result.rank() == 2 && result.shape->back().is_number() ? result.shape->back().number() : 1;
  draft.set_constant(2, Tensor::filled(result.type, {columns}, 0));
}

void einsum_shape(Inference& c) {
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

void einsum_axes(AxisSheet& s) {
  std::string equation = s.node.attr<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos || equation.contains('.')) return;
  const std::string_view result = std::string_view(equation).substr(arrow + 2);
  size_t input = 0;
  for (const std::string_view term : split_at(std::string_view(equation).substr(0, arrow), ',')) {
    for (int64_t axis = 0; axis < std::ssize(term); ++axis) {
      if (std::ranges::count(term, term[axis]) > 1) continue;
      if (result.contains(term[axis])) {
        s.set(input, axis, static_cast<int64_t>(result.find(term[axis])));
      } else {
        s.set(input, axis, AxisSheet::spare + term[axis], Neutral::zero);
      }
    }
    ++input;
  }
}

}  // namespace

Shape matmul_shape(Inference& c, const Shape& a, const Shape& b, int operand) {
  c.require(!a.empty() && !b.empty(), "a scalar is no matrix");
  const auto batch_of = [](const Shape& shape) { return shape.part(0, std::max<int64_t>(shape.rank() - 2, 0)); };
  c.need_equal(a.back(), b[std::max<int64_t>(b.rank() - 2, 0)], "features", operand);
  Shape shape = c.broadcast(batch_of(a), batch_of(b), operand);
  if (a.rank() > 1) shape.push_back(a[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.back());
  return shape;
}

double matmul_multiply_adds(const Node& node) {
  return typical_count(node.output()) * typical_last_size(node.input(0));
}

Definitions matrix_ops() {
  return {
      {.name = "MatMul",
       .traits = multiplies_matrices | ring | has_weights,
       .shape = product_shape<1>,
       .range = matmul_range,
       .axes = matmul_axes,
       .multiply_adds = matmul_multiply_adds},
      {.name = "MatMulInteger",
       .traits = multiplies_matrices,
       .type = gives<Type::i32>,
       .shape = product_shape<1>,
       .multiply_adds = matmul_multiply_adds},
      {.name = "QLinearMatMul",
       .operands = {scale_operand(1), scale_operand(4), scale_operand(6)},
       .type = type_of_input<7>,
       .shape = product_shape<3>,
       .multiply_adds = matmul_multiply_adds},
      {.name = "Gemm",
       .traits = has_weights,
       .shape = gemm_shape,
       .range = gemm_range,
       .axes = gemm_axes,
       .multiply_adds = contraction_multiply_adds,
       .on_export = export_gemm},
      {.name = "Einsum",
       .traits = ring,
       .shape = einsum_shape,
       .axes = einsum_axes,
       .multiply_adds = contraction_multiply_adds},
      {.name = "Det",
       .shape = [](Inference& c) { c.set_shape(c.shape_from_rank(0, 2).part(0, c.rank(0) - 2)); },
       .axes = leading_axes_of_matrices},
  };
}

}  // namespace onnxfit::ops
