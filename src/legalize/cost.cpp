#include "legalize/cost.hpp"

#include "ops/traits.hpp"
#include "rewrite/adapters.hpp"

namespace onnxfit {

double cost_of(const Node& node) {
  if (node.is_adapter && node.is("Identity")) return 0;
  return adapts(node) ? 50 + work_of(node) / 2 : 250 + work_of(node);
}

int64_t new_bytes_of(const Patch& patch) {
  int64_t bytes = 0;
  for (const Value& constant : patch.graph->constants()) {
    if (!constant.uses().empty()) bytes += std::ssize(constant.fact.constant->bytes());
  }
  for (const Value* input : patch.anchor->inputs()) {
    if (input != nullptr && input->is_constant()) bytes -= std::ssize(input->fact.constant->bytes());
  }
  return std::max<int64_t>(bytes, 0);
}

double cost_of(const Patch& patch) {
  double cost = static_cast<double>(new_bytes_of(patch)) / 4;
  for (const Node& node : patch.graph->nodes()) cost += cost_of(node);
  return cost;
}

double score_of(const Lowering& lowering) {
  double weight = lowering.exactness == Exactness::exact         ? 1
                  : lowering.exactness == Exactness::approximate ? 1e6
                                                                 : 1.25;
  if (lowering.patch.assumptions.contains(Assumption::finite_values)) weight *= 3;
  if (lowering.strands_input) weight *= 6;
  if (lowering.strands_output) weight *= 6;
  return (lowering.work + 1) * weight;
}

}  // namespace onnxfit
