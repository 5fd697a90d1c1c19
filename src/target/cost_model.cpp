#include "target/cost_model.hpp"

#include <cmath>
#include <numeric>

#include "ops/family.hpp"
#include "rewrite/materialization.hpp"

namespace onnxfit {
namespace {

using ops::typical_count;

/// With a tile of [4,32], a [2,5,3] takes the room of a [2,8,32]. An image is held with its channels last.
double tiled_count(const Value& value, const Dims& tile, bool as_image) {
  if (!value.fact.is_static()) return typical_count(&value);
  Dims dims = value.fact.shape->dims();
  if (as_image && dims.size() > 2) std::ranges::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  if (dims.size() < tile.size()) dims.insert(dims.begin(), tile.size() - dims.size(), 1);
  double count = 1;
  for (size_t from_end = 1; from_end <= dims.size(); ++from_end) {
    const double block = from_end <= tile.size() ? static_cast<double>(tile[tile.size() - from_end]) : 1;
    count *= std::ceil(static_cast<double>(dims[dims.size() - from_end]) / block) * block;
  }
  return count;
}

/// Half of all that the node reads and writes at run time, so that a copy of n elements is n.
double traffic_of(const Node& node, const auto& count) {
  double written = 0, read = 0;
  for (const Value* output : node.outputs()) written += count(*output);
  for (const Value* input : node.inputs()) read += input != nullptr && !input->is_constant() ? count(*input) : 0;
  return (written + (has_trait(node, Trait::picks) ? std::min(read, 2 * written) : read)) / 2;
}

double weights_of(const Node& node) {
  double count = 0;
  for (const Value* input : node.inputs()) count += input != nullptr && input->is_constant() ? typical_count(input) : 0;
  return has_trait(node, Trait::picks) ? std::min(count, 2 * typical_count(node.output())) : count;
}

}  // namespace

std::string CostModel::row_of(const Node& node) {
  const auto is_variable = [](const Value* input) { return input != nullptr && !input->is_constant(); };
  if (!is_elementwise(node) || std::ranges::count_if(node.inputs(), is_variable) != 1) return node.full_name();
  const Value* operand = *std::ranges::find_if(node.inputs(), is_variable);
  const Node* layer = operand->uses().size() <= 1 ? operand->producer() : nullptr;
  return layer != nullptr && multiply_adds(*layer) > 0 ? layer->full_name() + "+" + node.op : node.full_name();
}

Loads CostModel::loads_of(const Node& node) const {
  const auto tiles = [&](bool as_image) {
    return tile.empty() ? 0 : traffic_of(node, [&](const Value& value) { return tiled_count(value, tile, as_image); });
  };
  const Value* first = node.input(0);
  const bool is_batch = first != nullptr && first->fact.rank() > 2 && first->fact.shape->front().is_number();
  return {1,
          is_batch ? std::max(static_cast<double>(first->fact.shape->front().number()) - 1, 0.0) : 0,
          traffic_of(node, [](const Value& value) { return typical_count(&value); }),
          tiles(false),
          tiles(true),
          weights_of(node),
          multiply_adds(node)};
}

double CostModel::of(const Node& node) const {
  if (only_holds_a_promise(node)) return 0;
  const auto at = [&](const Loads& rates) {
    return std::inner_product(rates.begin(), rates.end(), loads_of(node).begin(), 0.0);
  };
  if (is_measured()) {
    for (const std::string& name : {row_of(node), node.full_name()}) {
      if (const auto row = rows.find(name); row != rows.end()) return at(row->second);
    }
  }
  double cost = has_trait(node, Trait::measures | Trait::reshapes) ? launch() : at(usual);
  for (const Subgraph& subgraph : node.subgraphs()) cost += of(*subgraph.graph);
  return materializes(node) ? materialization_launch + materialization_share * (cost - launch()) : cost;
}

double CostModel::of(const Graph& graph) const {
  double cost = 0;
  for (const Node& node : graph.nodes()) cost += of(node);
  return cost;
}

double CostModel::of(const Patch& patch) const {
  return stored_byte * static_cast<double>(patch.new_bytes()) + of(*patch.graph);
}

}  // namespace onnxfit
