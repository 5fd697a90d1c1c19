// Finds the rates at which a cost model best gives a compiler's figures.
#pragma once

#include <span>
#include <vector>

#include "target/cost_model.hpp"

namespace onnxfit {

/// One form of a graph, with the compiler's figure for it.
struct MeasuredForm {
  const Graph* graph;
  double figure;
};
/// Forms that compute the same.
using Forms = std::vector<MeasuredForm>;

/// `base`, with a row for each operator that the forms have.
CostModel fitted_costs(const CostModel& base, std::span<const Forms> graphs);

}  // namespace onnxfit
