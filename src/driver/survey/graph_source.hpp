// The graphs that a survey tries.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "driver/diagnose/example.hpp"
#include "support/rng.hpp"

namespace onnxfit {

class GraphSource {
 public:
  /// Half of the graphs are cut out of `models`, if there are any. Throws Error.
  explicit GraphSource(const std::vector<Path>& models);

  /// The same seed gives the same graph. None if it turns out not to run.
  std::optional<Example> draw(uint64_t seed, bool may_have_open_axes) const;

 private:
  std::optional<Example> cut_block(Rng& rng) const;

  std::deque<Model> models_;
};

/// The graph as it is at that opset, if the opset can express it.
std::optional<Example> at_opset(const Example& graph, int opset);
/// What `fix` makes of the graph at that opset, if it fits.
std::optional<Example> fitted(const Example& graph, const Target& target, int opset, bool optimizes = false);

}  // namespace onnxfit
