#include "ops/traits.hpp"

#include <algorithm>
#include <unordered_set>

namespace onnxfit {
namespace {

using Names = std::unordered_set<std::string_view>;

bool is_among(const Node& node, const Names& names) { return node.domain.empty() && names.contains(node.op); }

/// What an open axis is taken to be when costs are compared.
constexpr double typical_size = 64;

double estimate(const Expr& size) {
  if (size.is_number()) return static_cast<double>(size.number());
  const Expr guess = size.bound().value_or(size).substitute([](const Expr&) { return Expr(typical_size); });
  return guess.is_number() ? std::max(static_cast<double>(guess.number()), 1.0) : typical_size;
}

double elements(const Value* value, size_t first_axis = 0) {
  if (value == nullptr) return 0;
  if (!value->fact.shape) return typical_size;
  const Shape& shape = *value->fact.shape;
  double count = 1;
  for (size_t axis = first_axis; axis < shape.size(); ++axis) count *= estimate(shape[axis]);
  return count;
}

double last_size(const Value* value) { return value->fact.rank() > 0 ? estimate(value->fact.shape->back()) : 1; }

}  // namespace

double multiply_adds(const Node& node) {
  if (node.outputs().empty() || node.inputs().size() < 2) return 0;
  const std::string_view op = node.op;
  const double results = elements(node.output());
  if (op == "Conv" || op == "ConvInteger" || op == "DeformConv") return results * elements(node.input(1), 1);
  if (op == "QLinearConv") return results * elements(node.input(3), 1);
  if (op == "ConvTranspose") return elements(node.input(0)) * elements(node.input(1), 1);
  if (op.contains("MatMul")) return results * last_size(node.input(0));
  if (op == "Gemm" || op == "Einsum") return std::sqrt(results * elements(node.input(0)) * elements(node.input(1)));
  if (op == "Attention") return 2 * results * elements(node.input(1), 2) / last_size(node.input(1));
  if (op == "LSTM" || op == "GRU" || op == "RNN") {
    const double steps = elements(node.input(0)) / last_size(node.input(0));
    return steps * (elements(node.input(1)) + elements(node.input(2)));
  }
  return 0;
}

bool is_elementwise(const Node& node) {
  static const Names names = {
      // clang-format off
      "Abs", "Acos", "Acosh", "Add", "And", "Asin", "Asinh", "Atan", "Atanh", "BitShift", "BitwiseAnd", "BitwiseNot",
      "BitwiseOr", "BitwiseXor", "Cast", "Ceil", "Celu", "Clip", "Cos", "Cosh", "Div", "Elu", "Equal", "Erf", "Exp",
      "Floor", "Gelu", "Greater", "GreaterOrEqual", "HardSigmoid", "HardSwish", "IsInf", "IsNaN", "LeakyRelu", "Less",
      "LessOrEqual", "Log", "Max", "Mean", "Min", "Mish", "Mod", "Mul", "Neg", "Not", "Or", "PRelu", "Pow",
      "Reciprocal", "Relu", "Round", "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt",
      "Sub", "Sum", "Swish", "Tan", "Tanh", "ThresholdedRelu", "Where", "Xor",
      // clang-format on
  };
  return is_among(node, names);
}

bool is_reduction(const Node& node) { return node.domain.empty() && node.op.starts_with("Reduce"); }

bool only_reshapes(const Node& node) {
  static const Names names = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"};
  return is_among(node, names) && node.input(0)->fact.container == Container::tensor;
}

bool only_moves(const Node& node) {
  static const Names names = {
      // clang-format off
      "CenterCropPad", "Compress", "Concat", "DepthToSpace", "Expand", "Gather", "GatherElements", "GatherND", "Pad",
      "ReverseSequence", "Slice", "SpaceToDepth", "Split", "TensorScatter", "Tile", "Transpose", "Trilu", "Where",
      // clang-format on
  };
  const bool overwrites = node.op.starts_with("Scatter") && node.attr<std::string>("reduction", "none") == "none";
  return overwrites || only_reshapes(node) || is_among(node, names);
}

Numerics numerics_of(const Node& node) {
  // clang-format off
  static const Names exact = {
      "Abs", "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual", "Neg", "OneHot", "Shape",
      "Size", "ConstantOfShape", "EyeLike"};
  static const Names orders = {
      "ArgMax", "ArgMin", "Ceil", "Clip", "Floor", "Hardmax", "FlatHardmax", "Max", "Min",
      "NonZero", "ReduceMax", "ReduceMin", "Relu", "Round", "Sign", "ThresholdedRelu", "TopK", "Unique"};
  static const Names arithmetic = {"Add", "Div", "Mul", "Reciprocal", "Sqrt", "Sub"};
  static const Names approximates = {
      "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Celu", "Cos", "Elu", "Erf", "Exp", "Attention", "FlatLogSoftmax", "FlatSoftmax",
      "Gelu", "GRU", "HardSigmoid", "HardSwish", "Log", "LogSoftmax", "LSTM", "Mish", "ReduceLogSum", "ReduceLogSumExp",
      "RNN", "Selu", "Sigmoid", "Sin", "Sinh", "Softmax", "Softplus", "Swish", "Tan", "Tanh", "BiasGelu", "FastGelu",
      "QuickGelu", "SoftmaxCrossEntropyLoss"};
  // clang-format on
  if (node.is("Cast")) return is_float(node.output()->fact.type) ? Numerics::exact : Numerics::orders;
  const bool passes_on = !node.subgraphs().empty() || node.op.contains("Sequence") || node.op.starts_with("Optional");
  if (passes_on || only_moves(node) || exact.contains(node.op)) return Numerics::exact;
  if (orders.contains(node.op)) return Numerics::orders;
  if (arithmetic.contains(node.op)) return Numerics::arithmetic;
  if (node.is("DFT") || node.is("STFT")) return Numerics::transforms;
  // MaxPool falls to `rounds`, as ONNX Runtime gives the lowest float for a window of -inf.
  return approximates.contains(node.op) ? Numerics::approximates : Numerics::rounds;
}

bool quantizes_activations(const Graph& graph) {
  return std::ranges::any_of(graph.all_nodes(), [](const Node* node) {
    return (node->is("QuantizeLinear") || node->is("DynamicQuantizeLinear")) && !node->input(0)->is_constant();
  });
}

bool is_unpredictable(const Node& node) {
  if (!node.domain.empty()) return node.domain != internal_domain;
  if (node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial") return true;
  if (node.op == "Dropout" && node.input(2) != nullptr) {
    const auto& is_training = node.input(2)->fact.constant;
    return !is_training || is_training->uniform() != 0;
  }
  return std::ranges::any_of(node.subgraphs(), [](const Subgraph& subgraph) {
    return std::ranges::any_of(subgraph.graph->nodes(), is_unpredictable);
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

double work_of(const Node& node) {
  // A processor does about this many multiply-adds in the time that it takes to move one element.
  constexpr double multiply_adds_per_move = 16;
  if (node.is("Shape") || node.is("Size") || only_reshapes(node)) return 0;
  double written = 0, read = 0;
  for (const Value* output : node.outputs()) written += elements(output);
  for (const Value* input : node.inputs()) read += elements(input);
  if (node.op.starts_with("Gather") || node.is("Slice")) read = std::min(read, 2 * written);
  double work = (written + read) / 2 + multiply_adds(node) / multiply_adds_per_move;
  for (const Subgraph& subgraph : node.subgraphs()) {
    for (const Node& inner : subgraph.graph->nodes()) work += work_of(inner);
  }
  return work;
}

}  // namespace onnxfit
