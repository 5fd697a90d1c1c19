#pragma once

#include "rewrite/patch.hpp"

namespace onnxfit {

/// What nodes cost on one target, in the units of work_of(): the time that it takes to move one element.
struct CostModel {
  /// Starting any node.
  double launch = 250;
  /// A materialization often cancels against its neighbour's, so it counts for less.
  double materialization_launch = 50, materialization_share = 0.5;
  /// Each byte of constants that a rewrite adds.
  double stored_byte = 0.25;

  double of(const Node& node) const;
  double of(const Graph& graph) const;
  double of(const Patch& patch) const;
};

}  // namespace onnxfit
