#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/model.hpp"
#include "passes/partition/placement.hpp"

namespace onnxfit {

/// Makes a model of each slot, in order. Every value that crosses gets a name that no other has.
class Cutter {
 public:
  Cutter(const Model& whole, const std::vector<Slot>& slots);

  Model cut(size_t slot) const;
  /// Fitting a stage may change its outputs' types and ranks. Later stages take them as they have become.
  void note_outputs(const Model& fitted);

 private:
  /// Sizes of the whole model, each with the axis that stands for it in a stage.
  using OpenSizes = std::vector<std::pair<Expr, Expr>>;
  Fact as_input(const Value& value, OpenSizes& open_sizes) const;

  const Model& whole_;
  const std::vector<Slot>& slots_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_map<std::string, Fact> saved_forms_;
  /// For each slot, what it gives and under which name.
  std::vector<std::vector<std::pair<std::string, Value*>>> exports_;
};

}  // namespace onnxfit
