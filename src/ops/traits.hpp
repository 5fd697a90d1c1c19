// What passes ask of an operator, in place of its name.
#pragma once

#include <utility>

#include "ir/graph.hpp"

namespace onnxfit {

/// Flags, which | joins.
enum class Trait : uint64_t {
  none = 0,
  /// Each result depends only on the elements at its own place, after broadcasting.
  elementwise = 1ULL << 0U,
  /// It takes away the axes that input 1 lists.
  reduces = 1ULL << 1U,
  /// Each element of its result is one of an operand's, or a zero that fills.
  moves_data = 1ULL << 2U,
  /// The same elements in the same order.
  reshapes = 1ULL << 3U,
  /// Its result is its operand, whatever kind of value that is.
  forwards = 1ULL << 4U,
  /// It orders the axes by its attribute `perm`.
  permutes_axes = 1ULL << 5U,
  /// It reads only those elements of input 0 that it gives.
  picks = 1ULL << 6U,
  /// It picks whole slices along some axes, by positions that are the same for every slice.
  takes_slices = 1ULL << 7U,
  /// It puts its operands end to end along `axis`.
  joins = 1ULL << 8U,
  /// It writes input 2 into input 0, at the places that input 1 gives.
  scatters = 1ULL << 9U,
  /// How many elements it keeps depends on their values.
  filters = 1ULL << 10U,
  /// It runs at every length of the axes that it cuts or joins.
  takes_any_length = 1ULL << 11U,
  /// It gives its operand's sizes.
  measures = 1ULL << 12U,
  /// Only the shape and type of input 0 count.
  ignores_values = 1ULL << 13U,
  /// It gives the numbers of input 0 in another type.
  converts = 1ULL << 14U,
  /// It turns floats into steps of a scale.
  quantizes = 1ULL << 15U,
  /// It turns steps of a scale into floats.
  dequantizes = 1ULL << 16U,
  /// It multiplies or divides one operand by the other.
  scales = 1ULL << 17U,
  /// It tells equal elements from unequal ones.
  tests_equality = 1ULL << 18U,
  /// Applied twice, it gives the operand back.
  involution = 1ULL << 19U,
  /// It moves, picks or compares its numbers, so any type that holds them will do.
  selects = 1ULL << 20U,
  /// It adds and multiplies them, so any type that also holds the results will do.
  ring = 1ULL << 21U,
  /// It rounds them or looks at their bits, so another integer type will do.
  integral = 1ULL << 22U,
  /// A layer whose constant operands are learnt.
  has_weights = 1ULL << 23U,
  /// It sums over the last axis of input 0, and broadcasts the leading axes.
  multiplies_matrices = 1ULL << 24U,
  /// Each result depends on all the positions along `axis`.
  mixes_along_axis = 1ULL << 25U,
  /// The same, for all the axes from `axis` on.
  mixes_from_axis = 1ULL << 26U,
  /// It combines positions of the axes after batch and channels.
  mixes_spatial_axes = 1ULL << 27U,
  /// Softmax in any of its forms: a very low element has no effect on the others.
  normalizes_exponentials = 1ULL << 28U,
  /// It interpolates between neighbouring elements.
  resamples = 1ULL << 29U,
  /// A layer that steps through a sequence with a state.
  recurrent = 1ULL << 30U,
  /// Two runs differ, unless it has a `seed`.
  draws_at_random = 1ULL << 31U,
  /// It runs one of its subgraphs.
  branches = 1ULL << 32U,
  /// It runs its `body` trip after trip, and hands values from each to the next.
  repeats = 1ULL << 33U,
  /// Its first two operands, a count and a condition, say when it ends, which may be never.
  ends_by_condition = 1ULL << 34U,
  /// It makes or reads a sequence.
  on_sequences = 1ULL << 35U,
  /// It hands on the members of input 0, with one more or fewer.
  edits_sequence = 1ULL << 36U,
  /// The last bit of an operand may change its result, or the size of that, by a whole step.
  has_steps = 1ULL << 37U,
  /// The order of its operands does not matter.
  commutes = 1ULL << 38U,
};
constexpr Trait operator|(Trait a, Trait b) { return Trait{std::to_underlying(a) | std::to_underlying(b)}; }

/// Whether it has any of these.
bool has_trait(const Node& node, Trait traits);
/// The producer, if it has any of these.
Node* producer_with(const Value* value, Trait traits);

inline bool is_elementwise(const Node& node) { return has_trait(node, Trait::elementwise); }
inline bool is_reduction(const Node& node) { return has_trait(node, Trait::reduces); }
inline bool only_moves(const Node& node) { return has_trait(node, Trait::moves_data); }
inline bool only_reshapes(const Node& node) { return has_trait(node, Trait::reshapes); }
inline bool is_selection(const Node& node) { return has_trait(node, Trait::filters); }
/// Two runs on the same inputs may differ, or its domain is unknown: it is never folded or shared.
bool is_unpredictable(const Node& node);

enum class OperandRole : uint8_t {
  data,
  indices,  ///< Positions, lengths or a mask, which say which elements are used.
  sizes,    ///< The sizes of the result: Reshape's shape.
  extents,  ///< Other numbers that decide them: Slice's ends, TopK's K.
  axes,     ///< The axes that it changes.
  axis,     ///< The axis that it runs along, which has no bearing on shapes.
};
OperandRole role_of(const Node& node, size_t position);
/// Whether the values of this operand decide the shape of a result.
bool is_shape_operand(const Node& node, size_t position);
/// It has the type of the data by definition, and not by chance as int64 indices may.
bool is_data_operand(const Node& node, size_t position);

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
/// The rank that the node's axes count in; -1 if unknown.
int64_t rank_for_axes(const Node& node);
/// The axes that an attribute or an operand names, or their default, counted from the front. None if not known.
std::optional<Dims> named_axes(const Node& node);

/// An estimate for a convolution or a product of matrices; 0 for all else.
double multiply_adds(const Node& node);
/// An estimate of the cost of running it: elements moved, plus a share of the multiply-adds.
double work_of(const Node& node);

}  // namespace onnxfit
