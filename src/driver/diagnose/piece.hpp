#pragma once

#include <optional>
#include <vector>

#include "ir/model.hpp"
#include "verify/observe.hpp"

namespace onnxfit {

/// Cuts models out of an inferred model.
class PieceCutter {
 public:
  explicit PieceCutter(const Model& model) : model_(model) {}

  /// A model of these nodes of the main graph, which are in order. What they read from elsewhere becomes a constant if
  /// it is known, else an input. Results that none of them reads become outputs. None if that is no valid model.
  std::optional<Model> cut(const std::vector<const Node*>& nodes);

 private:
  Fact input_fact(const Value& value);

  const Model& model_;
  /// One run's worth of the tensors whose sizes inference does not know.
  std::optional<Observed> unsized_;
};

/// Makes the ports say what is known of their values, and no more. Their names stay.
void declare_ports_as_inferred(Model& model);

/// Saves untouched nodes as their file spelled them, since the spelling may be what a compiler trips over.
void save_as_written(const Model& model, const Path& path);

}  // namespace onnxfit
