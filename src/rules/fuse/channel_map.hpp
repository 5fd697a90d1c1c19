#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace onnxfit {

/// input * scale + shift, with one finite number of each for every position along an axis.
struct ChannelMap {
  Value* input = nullptr;
  std::vector<double> scale, shift;

  bool scales() const;
  bool shifts() const;
};

/// The operand of a BatchNormalization, or the variable one of an Add, Sub, Mul or Div with a constant. Else null.
Value* mapped_input(const Node& node);

/// What that node does along `axis`, if that is all that it does. The axis has `channels` positions.
std::optional<ChannelMap> channel_map_of(const Node& node, int64_t axis, int64_t channels);

/// Each run of `run` elements is multiplied by the next factor, and the factors repeat. Declines on overflow.
Tensor scaled(const Tensor& weights, int64_t run, std::span<const double> factors);

/// Declines if a value does not stay finite in that type.
Tensor finite_tensor(Type type, Dims dims, const std::vector<double>& values);

}  // namespace onnxfit
