#pragma once

#include <array>
#include <map>
#include <string>

#include "rewrite/patch.hpp"

namespace onnxfit {

/// What the cost of a node is made of. docs/reference/target-files.md describes each.
constexpr std::array<std::string_view, 7> load_names = {"launch",      "images",  "traffic",   "tiles",
                                                        "image_tiles", "weights", "arithmetic"};
/// How much of each a node has, or what one of each costs.
using Loads = std::array<double, load_names.size()>;

/// What nodes cost on one target. The unit is about the time that it takes to move one element.
struct CostModel {
  /// For operators that have no row.
  Loads usual = {250, 0, 1, 0, 0, 0.5, 1.0 / 16};
  /// By row_of().
  std::map<std::string, Loads> rows;
  /// The block that the chip rounds a tensor's last axes up to.
  Dims tile;
  /// A materialization with no row often cancels against its neighbour's, so it counts for less.
  double materialization_launch = 50, materialization_share = 0.5;
  /// Each byte of constants that a rewrite adds.
  double stored_byte = 0.25;

  /// "Relu", or "Conv+Relu" for a step that a compiler may fuse into the layer before it.
  static std::string row_of(const Node& node);
  Loads loads_of(const Node& node) const;
  double launch() const { return usual[0]; }
  bool is_measured() const { return !rows.empty(); }

  double of(const Node& node) const;
  double of(const Graph& graph) const;
  double of(const Patch& patch) const;
};

}  // namespace onnxfit
