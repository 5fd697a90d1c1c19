#include "ir/annotations.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.hpp"

namespace onnxfit {
namespace {

void collect(const Graph& graph, std::set<std::string>& found) {
  const auto note = [&](const Value* value) {
    if (const TensorNotes* notes = quantization_of(value))
      found.insert(fmt::format("the quantization annotation of '{}'", printable(notes->name)));
  };
  std::ranges::for_each(graph.inputs(), note);
  for (const Value& constant : graph.constants()) {
    if (!constant.uses().empty()) note(&constant);
  }
  for (const Node& node : graph.nodes()) {
    std::ranges::for_each(node.outputs(), note);
    if (keeps_devices(node))
      found.insert(fmt::format("the device configuration of node '{}'", printable(node.label())));
    for (const Subgraph& subgraph : node.subgraphs()) collect(*subgraph.graph, found);
  }
}

}  // namespace

const TensorNotes* quantization_of(const Value* value) {
  if (value == nullptr) return nullptr;
  const auto found = std::ranges::find_if(value->notes, [](const auto& notes) { return !notes->quantization.empty(); });
  return found != value->notes.end() ? found->get() : nullptr;
}

// A pipeline stage holds for all that a node becomes. Sharding is said of the axes of its very operands.
bool keeps_devices(const Node& node) {
  if (node.origin == nullptr || node.origin->devices.empty()) return false;
  return std::ranges::all_of(node.origin->sharded_tensors, [&](const std::string& name) {
    const auto is_named = [&](const Value* value) { return value != nullptr && value->name == name; };
    return node.made_by.empty() &&
           (std::ranges::any_of(node.inputs(), is_named) || std::ranges::any_of(node.outputs(), is_named));
  });
}

std::set<std::string> annotations_in(const Model& model) {
  std::set<std::string> found;
  collect(*model.graph, found);
  return found;
}

std::string loss_of_annotations(const Model& file, const std::vector<const Model*>& results) {
  std::set<std::string> lost = file.traits.annotations;
  if (lost.empty()) return {};
  for (const Model* result : results) {
    for (const std::string& kept : annotations_in(*result)) lost.erase(kept);
  }
  if (lost.empty()) return {};
  return fmt::format(
      "{}{} would not hold for the rewritten graph; if you can do without, delete that from a copy of {}",
      *lost.begin(), lost.size() > 1 ? fmt::format(" and {} more", lost.size() - 1) : "",
      printable(file.path.filename().string()));
}

}  // namespace onnxfit
