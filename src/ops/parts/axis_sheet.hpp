#pragma once

#include "ops/axis_roles.hpp"

namespace onnxfit::ops {

/// The roles of one node while they are being written. Labels below `spare` are, by custom, axes of the first result.
class AxisSheet {
 public:
  static constexpr int spare = 1000;

  explicit AxisSheet(const Node& described) : node(described) {
    const auto axes = [](const Value* value) { return value ? std::max<int64_t>(value->fact.rank(), 0) : 0; };
    for (const Value* input : node.inputs()) roles.inputs.emplace_back(axes(input));
    for (const Value* output : node.outputs()) {
      std::vector<int>& labels = roles.outputs.emplace_back();
      for (int axis = 0; axis < axes(output); ++axis) labels.push_back(axis);
    }
  }

  int64_t rank(size_t input = 0) const { return input < roles.inputs.size() ? std::ssize(roles.inputs[input]) : 0; }
  int64_t result_rank() const { return std::ssize(roles.outputs[0]); }
  int64_t axis() const { return node.attr<int64_t>("axis"); }
  const Expr& size(size_t input, int64_t axis) const { return (*node.input(input)->fact.shape)[axis]; }

  void set(size_t input, int64_t axis, int64_t label, Neutral neutral = Neutral::any, bool slides = false) {
    if (axis >= 0 && axis < rank(input)) roles.inputs[input][axis] = {static_cast<int>(label), neutral, slides};
  }
  /// Axes `begin` to `end - 1` of the operand become those of the result from `first` on.
  void carry(size_t input, int64_t begin, int64_t end, int64_t first) {
    for (int64_t axis = begin; axis < end; ++axis) set(input, axis, first + axis - begin);
  }
  void carry_all(size_t input = 0) { carry(input, 0, rank(input), result_rank() - rank(input)); }
  void forget(size_t input, int64_t axis) { set(input, axis < 0 ? axis + rank(input) : axis, AxisRole::unknown); }

  std::optional<Dims> ints(size_t input) const {
    const Value* value = node.input(input);
    return value && value->is_constant() ? std::optional(value->fact.constant->ints()) : std::nullopt;
  }

  const Node& node;
  AxisRoles roles;
};

// Roles that several families share.
inline void elementwise_axes(AxisSheet& s) {
  for (size_t input = 0; input < s.node.inputs().size(); ++input) s.carry_all(input);
}

inline void all_but_axis(AxisSheet& s) {
  s.carry_all();
  s.forget(0, s.axis());
}

template <Neutral neutral>
void mixes_axis(AxisSheet& s) {
  s.carry_all();
  s.set(0, s.axis(), s.axis(), neutral);
}

inline void only_batch_axis(AxisSheet& s) { s.set(0, 0, 0); }

inline void leading_axes_of_matrices(AxisSheet& s) { s.carry(0, 0, s.rank() - 2, 0); }

}  // namespace onnxfit::ops
