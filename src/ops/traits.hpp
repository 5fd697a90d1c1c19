#pragma once

#include "ir/graph.hpp"

namespace onnxfit {

/// Each output element depends only on the input elements at its own place, after broadcasting.
bool is_elementwise(const Node& node);
/// ReduceSum and its kin, which take their axes as input 1.
bool is_reduction(const Node& node);
/// Reshape, Flatten, Squeeze, Unsqueeze and Identity: the same elements in the same order.
bool only_reshapes(const Node& node);
/// Each element of its result is one of an operand's.
bool only_moves(const Node& node);
/// Two runs on the same inputs may differ, or its domain is unknown: it is never folded or shared.
bool is_unpredictable(const Node& node);

/// What an operator does to floats, which decides how far two sound implementations of it may be apart.
enum class Numerics : uint8_t {
  exact,         ///< It moves or tests them, NaN included.
  orders,        ///< Exact, but ONNX does not say what it makes of NaN.
  arithmetic,    ///< One rounding, as IEEE 754 defines it.
  approximates,  ///< A function whose error does not shrink with its result. It is defined for the infinities.
  rounds,        ///< Several roundings, in any order. NaN, infinity and an overflow on the way may end anyhow.
  transforms,    ///< The same, and each result shares in the error of the largest.
};
Numerics numerics_of(const Node& node);

/// Whether a tensor that is computed at run time is quantized.
bool quantizes_activations(const Graph& graph);

/// The sorted axes that a reduction takes away, if they are known.
std::optional<Dims> reduced_axes(const Node& node);

/// An estimate for a convolution or a product of matrices; 0 for all else.
double multiply_adds(const Node& node);
/// An estimate of the cost of running it: elements moved, plus a share of the multiply-adds.
double work_of(const Node& node);

}  // namespace onnxfit
