#include "verify/write_order.hpp"

#include <limits>

#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "verify/compare.hpp"

namespace onnxfit {
namespace {

/// Whether it had any.
bool reverse_writes(Graph& graph) {
  bool has_any = false;
  for (Node* node : graph.all_nodes()) {
    if (!has_trait(*node, Trait::scatters) || !only_moves(*node) || node->input(1)->is_constant()) continue;
    // Without an axis, a vector of indices is one place.
    if (!node->attributes.has("axis") && node->input(1)->fact.rank() <= 1) continue;
    const auto stored = [&](int64_t number) { return node->graph()->add_constant(Tensor::list({number})); };
    for (const size_t operand : {1, 2}) {
      const std::vector operands{node->input(operand), stored(-1), stored(std::numeric_limits<int64_t>::min()),
                                 stored(node->attr<int64_t>("axis", 0)), stored(-1)};
      Node& reversal = node->graph()->add("Slice", operands, 1, {}, node);
      infer(reversal);
      node->set_input(operand, reversal.output());
    }
    has_any = true;
  }
  return has_any;
}

}  // namespace

std::set<size_t> depending_on_write_order(const Model& model, const std::vector<NamedTensors>& inputs,
                                          const std::vector<NamedTensors>& results) {
  std::set<size_t> positions;
  try {
    Model reversed = model.clone();
    infer(*reversed.graph);
    if (results.empty() || !reverse_writes(*reversed.graph)) return {};
    const Session session = Session::of(reversed);
    for (size_t i = 0; i < results.size(); ++i) {
      for (const auto& [name, tensor] : session.run(inputs[i])) {
        if (!results[i].contains(name) || compare(results[i].at(name), tensor).jumps()) positions.insert(i);
      }
    }
  } catch (const Error&) {
    return positions;
  } catch (const ReferenceError&) {
    return positions;
  }
  return positions;
}

}  // namespace onnxfit
