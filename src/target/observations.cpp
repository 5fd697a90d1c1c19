#include "target/observations.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/traits.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

bool is_known_within(const Value& value, int& steps) {
  if (value.is_constant()) return true;
  const Node* node = value.producer();
  if (!node || --steps < 0 || !node->subgraphs().empty() || is_unpredictable(*node)) return false;
  return std::ranges::all_of(node->inputs(),
                             [&](const Value* input) { return !input || is_known_within(*input, steps); });
}

/// [3,1] is stretched to [2,3,4], and so is [4]; [3,4] is not stretched to [1,3,4].
bool is_stretched(const Shape& operand, const Shape& result) {
  for (int64_t back = 1; back <= result.rank(); ++back) {
    const Expr size = back <= operand.rank() ? operand[operand.rank() - back] : Expr(1);
    if (size == 1 && result[result.rank() - back] != 1) return true;
  }
  return false;
}

}  // namespace

std::expected<ExportedNode, std::string> ExportedNode::of(const Node& node, const Setting& setting) {
  const bool untouched = setting.as_written && node.made_by.empty() && node.origin;
  auto onnx_node = untouched ? as_written(node, setting.opset) : export_node(node, setting.opset);
  if (!onnx_node) return std::unexpected(std::move(onnx_node.error()));
  std::string name = onnx_node->domain.empty() ? onnx_node->op : onnx_node->domain + "." + onnx_node->op;
  return ExportedNode{node, std::move(*onnx_node), std::move(name)};
}

const Value* ExportedNode::input(size_t position) const {
  return position < onnx_node.inputs.size() ? onnx_node.inputs[position] : nullptr;
}

const Value* ExportedNode::output(size_t position) const {
  return position < std::min(onnx_node.output_count, node.outputs().size()) ? node.output(position) : nullptr;
}

std::vector<const Value*> ExportedNode::inputs() const {
  std::vector<const Value*> given(onnx_node.inputs.begin(), onnx_node.inputs.end());
  std::erase(given, nullptr);
  return given;
}

std::vector<const Value*> ExportedNode::outputs() const {
  std::vector<const Value*> given;
  while (const Value* next = output(given.size())) given.push_back(next);
  return given;
}

bool is_known_early(const Value& value) {
  // Weights pass through a few nodes at most. Without a limit, each question would walk the whole graph.
  int steps = 32;
  return is_known_within(value, steps);
}

std::vector<Node*> readers_of(const Value& value, const Setting& setting) {
  std::vector<Node*> readers;
  for (const Use& use : value.uses()) {
    if (!use.node->is_terminator() || !use.node->graph()->is_draft()) {
      readers.push_back(use.node);
    } else if (const Value* replaced = setting.stands_for ? setting.stands_for(value) : nullptr) {
      if (replaced == &value) continue;
      for (Node* reader : readers_of(*replaced, setting)) readers.push_back(reader);
    }
  }
  return readers;
}

bool is_model_output(const Value& value, const Setting& setting) {
  return std::ranges::any_of(readers_of(value, setting),
                             [](const Node* reader) { return reader->is_terminator() && !reader->graph()->parent(); });
}

bool has_data_dependent_size(const Value& value) {
  return value.fact.shape && value.fact.shape->depends_on(Source::data);
}

std::vector<Node*> reached_by_size(const Value& value, const Setting& setting) {
  std::vector<Node*> reached;
  std::unordered_set<const Node*> seen;
  const auto follow = [&](const Value& carrier) {
    if (!has_data_dependent_size(carrier)) return;
    for (Node* reader : readers_of(carrier, setting)) {
      if (seen.insert(reader).second) reached.push_back(reader);
    }
  };
  follow(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const Value* output : reached[next]->outputs()) follow(*output);
  }
  return reached;
}

std::optional<Dims> resized_axes(const Node& node) {
  if (!node.input(0) || node.outputs().empty()) return std::nullopt;
  const Fact &from = node.input(0)->fact, &to = node.output()->fact;
  if (!from.shape || from.rank() != to.rank()) return std::nullopt;
  Dims axes = sequence(0, from.rank());
  std::erase_if(axes, [&](int64_t axis) { return (*from.shape)[axis] == (*to.shape)[axis]; });
  return axes;
}

std::vector<std::string_view> last_windows(const Node& node) {
  if (node.attr<int64_t>("ceil_mode", 0) == 0 || node.attr<std::string>("auto_pad", "").starts_with("SAME")) return {};
  const Dims kernel = node.attr<Dims>("kernel_shape", {});
  const size_t axes = kernel.size();
  const Dims strides = node.attr("strides", Dims(axes, 1)), dilations = node.attr("dilations", Dims(axes, 1));
  const Dims pads = node.attr("pads", Dims(2 * axes, 0));
  const Fact& data = node.input(0)->fact;
  if (data.rank() != axes + 2 || strides.size() != axes || dilations.size() != axes || pads.size() != 2 * axes)
    return {};

  std::vector<std::string_view> windows;
  for (size_t i = 0; i < axes; ++i) {
    const Expr size = (*data.shape)[i + 2];
    if (!size.is_number() || strides[i] < 1) continue;
    const int64_t travel = pads[i] + size.number() + pads[axes + i] - ((kernel[i] - 1) * dilations[i] + 1);
    const int64_t last_start = ceil_div(travel, strides[i]) * strides[i];
    if (last_start > travel) windows.emplace_back(last_start >= pads[i] + size.number() ? "dropped" : "overhangs");
  }
  return windows;
}

std::optional<std::string_view> broadcast_kind(const ExportedNode& exported) {
  const auto operands = exported.inputs();
  const Value* result = exported.output(0);
  const auto has_shape = [](const Value* value) { return value && value->fact.shape; };
  if (operands.empty() || !has_shape(result) || !std::ranges::all_of(operands, has_shape)) return std::nullopt;

  const auto same_shape = [&](const Value* value) { return *value->fact.shape == *operands[0]->fact.shape; };
  const auto stretched = [&](const Value* value) { return is_stretched(*value->fact.shape, *result->fact.shape); };
  const auto whole_or_scalar = [&](const Value* value) {
    return value->fact.shape->count() == 1 || *value->fact.shape == *result->fact.shape;
  };
  if (std::ranges::all_of(operands, same_shape)) return "none";
  if (std::ranges::all_of(operands, whole_or_scalar)) return "scalar";
  if (std::ranges::all_of(operands, stretched)) return "both";
  return stretched(operands[0]) || operands[0]->fact.rank() < result->fact.rank() ? "first" : "second";
}

size_t nodes_in_graph_of(const Node& node) {
  const Graph& graph = *node.graph();
  if (!graph.is_draft()) return graph.nodes().size();
  // A draft takes the place of one node, in the graph whose values it reads.
  for (const Node& member : graph.nodes()) {
    for (const Value* input : member.inputs()) {
      if (!input || input->graph() == &graph || input->is_stored()) continue;
      const size_t around = input->producer() ? nodes_in_graph_of(*input->producer()) : input->graph()->nodes().size();
      return graph.nodes().size() + std::max<size_t>(around, 1) - 1;
    }
  }
  return graph.nodes().size();
}

}  // namespace onnxfit
