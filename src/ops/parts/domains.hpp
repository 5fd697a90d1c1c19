// What the domains of operands are written with.
#pragma once

#include "ops/definition.hpp"

namespace onnxfit::ops {

inline constexpr Range positive{0.01, infinity};
inline constexpr Harmless any_positive{{1e-30, infinity}, 1}, first_index{{0, 0}, 0};

Needs whole(int64_t low, int64_t high);
Needs exactly(const Dims& values);
Need index_into(int64_t size, const Node* distinct_for = nullptr);
/// Two operands that are held against each other: the answer turns at the elements of a small constant among them.
std::vector<OperandDefinition> compared_operands();
/// The size of one step of a quantized tensor.
inline OperandDefinition scale_operand(size_t position) { return {.position = position, .need = {.valid = {0.02, 2}}}; }

/// least_size() of each axis, of at least one axis.
Dims least_dims(const Value* value);
/// The last `count` of `dims`, with ones in front where there are too few.
Dims last_of(Dims dims, int64_t count);

// Carrying needs back from a result.
/// What both ask, or the earlier where they contradict each other.
Range narrowed(const Range& earlier, const Range& later);
/// An index that is computed is taken to count from the front.
Need computed(Need need);
/// The same for a rounding or a limit, after which an index may still be negative.
Need computed_with_its_sign(Need need);
/// Rounding gives a whole number whatever goes in.
Need before_rounding(const Need& result);
Need all_columns_together(const Needs& needs);

using ElementNeed = Need (*)(const Node& node, size_t position, const Need& result);
Needs needs_by_column(ElementNeed before, const Node& node, size_t position, const Value& output, const Needs& result);
template <ElementNeed before>
Needs each_element(const Node& node, size_t position, const Value& output, const Needs& result) {
  return needs_by_column(before, node, position, output, result);
}

Needs needs_before_move(const Node& node, size_t position, const Value& output, const Needs& result);
/// For a node whose result is these positions of the last axis of input 0, where they are known.
Needs needs_before_pick(const std::optional<Dims>& columns, const Node& node, size_t position, const Value& output,
                        const Needs& result);

}  // namespace onnxfit::ops
