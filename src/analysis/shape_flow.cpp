#include "analysis/shape_flow.hpp"

#include <algorithm>
#include <unordered_map>

namespace onnxfit {

bool is_shape_operand(const Node& node, size_t position) {
  static const std::unordered_map<std::string_view, std::vector<size_t>> by_op = {
      {"AffineGrid", {1}},
      {"BlackmanWindow", {0}},
      {"CenterCropPad", {1}},
      {"Col2Im", {1, 2}},
      {"ConstantOfShape", {0}},
      {"DFT", {1, 2}},
      {"Expand", {1}},
      {"HammingWindow", {0}},
      {"HannWindow", {0}},
      {"MaxUnpool", {2}},
      {"MelWeightMatrix", {0, 1}},
      {"OneHot", {1}},
      {"Pad", {1, 3}},
      {"Range", {0, 1, 2}},
      {"Reshape", {1}},
      {"Resize", {2, 3}},
      {"Slice", {1, 2, 3, 4}},
      {"Split", {1}},
      {"SplitToSequence", {1}},
      {"Squeeze", {1}},
      {"STFT", {1, 3}},
      {"Tile", {1}},
      {"TopK", {1}},
      {"Unsqueeze", {1}},
  };
  if (!node.domain.empty()) return false;
  if (node.op.starts_with("Reduce")) return position == 1;
  const auto found = by_op.find(node.op);
  return found != by_op.end() && std::ranges::contains(found->second, position);
}

std::unordered_set<const Value*> shape_tensors(const Graph& graph) {
  std::unordered_set<const Value*> found;
  std::vector<const Value*> open;
  const auto reach = [&](const Value* value) {
    if (value != nullptr && !value->is_stored() && found.insert(value).second) open.push_back(value);
  };
  for (const Node* node : graph.all_nodes()) {
    for (size_t position = 0; position < node->inputs().size(); ++position) {
      if (is_shape_operand(*node, position)) reach(node->input(position));
    }
  }
  while (!open.empty()) {
    const Node* producer = open.back()->producer();
    open.pop_back();
    if (producer == nullptr || producer->is("Shape") || producer->is("Size")) continue;
    for (const Value* input : producer->inputs()) reach(input);
  }
  return found;
}

}  // namespace onnxfit
