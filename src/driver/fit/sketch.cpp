#include "driver/fit/sketch.hpp"

#include <algorithm>
#include <unordered_map>

namespace onnxfit {
namespace {

constexpr size_t most_subjects = 14, most_neighbours = 5;

std::string detail_of(const Node& node) { return node.outputs().empty() ? "" : node.output()->fact.text(); }

}  // namespace

Sketch sketch_of(const std::vector<const Node*>& subjects) {
  const auto shown = std::span(subjects).first(std::min(subjects.size(), most_subjects));
  Sketch sketch{.left_out = std::ssize(subjects) - std::ssize(shown)};
  std::unordered_map<const Value*, int> box_of;
  const auto add = [&](Sketch::Box box, std::span<Value* const> operands, std::span<Value* const> results) {
    for (const Value* operand : operands) {
      const auto found = box_of.find(operand);
      if (found != box_of.end() && !std::ranges::contains(box.sources, found->second))
        box.sources.push_back(found->second);
    }
    for (const Value* result : results) box_of[result] = static_cast<int>(sketch.boxes.size());
    sketch.boxes.push_back(std::move(box));
  };

  size_t producers = 0;
  for (const Node* node : shown) {
    for (Value* const& input : node->inputs()) {
      if (input == nullptr || input->is_stored() || box_of.contains(input) || ++producers > most_neighbours) continue;
      add({input->producer() != nullptr ? input->producer()->op : input->name, input->fact.text()}, {}, {&input, 1});
    }
    add({node->op, detail_of(*node), true}, node->inputs(), node->outputs());
  }
  std::vector<const Node*> readers;
  for (const Node* node : shown) {
    for (const Value* output : node->outputs()) {
      for (const Use& use : output->uses()) {
        if (readers.size() >= most_neighbours) break;
        const bool is_subject = std::ranges::contains(shown, use.node) || use.node->origin == node->origin;
        if (!is_subject && !std::ranges::contains(readers, use.node)) readers.push_back(use.node);
      }
    }
  }
  for (const Node* reader : readers)
    add({reader->is_terminator() ? "output" : reader->op, detail_of(*reader)}, reader->inputs(), {});
  return sketch;
}

}  // namespace onnxfit
