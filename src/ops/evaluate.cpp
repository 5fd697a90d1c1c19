#include "ops/evaluate.hpp"

#include <algorithm>

#include "ops/parts/kernels.hpp"

namespace onnxfit {

std::optional<std::vector<Tensor>> evaluate(const Node& node) {
  const auto kernel = definition_of(node).fold;
  const auto is_known = [](const Value* input) { return input == nullptr || input->is_constant(); };
  if (kernel == nullptr || node.outputs().empty() || !std::ranges::all_of(node.inputs(), is_known)) return std::nullopt;
  try {
    const ops::Call call{node};
    const Dims dims = call.result_dims();
    if (node.outputs().size() == 1 && element_count(dims) == 0 && is_numeric(call.result_type())) {
      return std::vector{Tensor::filled(call.result_type(), dims, 0)};
    }
    std::vector<Tensor> results = kernel(call);
    ops::expect(results.size() == node.outputs().size());
    for (size_t i = 0; i < results.size(); ++i) {
      ops::expect(results[i].type() == node.output(i)->fact.type && results[i].dims() == call.result_dims(i));
    }
    return results;
  } catch (const ops::NoResult&) {
    return std::nullopt;
  }
}

}  // namespace onnxfit
