#include "passes/partition/cutter.hpp"

#include <fmt/format.h>

#include <unordered_set>

#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "rewrite/materialization.hpp"

namespace onnxfit {
namespace {

/// Its name in the model. One that a rewrite has made is called after the user's node behind it: "/head/NonZero/Cast".
std::string name_for(const Value& value) {
  const Node& producer = *value.producer();
  if (!value.name.empty()) return value.name;
  return producer.origin ? fmt::format("{}/{}", producer.origin->name, producer.op) : producer.op;
}

}  // namespace

Cutter::Cutter(const Model& whole, const std::vector<Slot>& slots)
    : whole_(whole), slots_(slots), exports_(slots.size()) {
  std::unordered_map<const Node*, size_t> first_slot;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    for (const Node* node : slots[slot].nodes) first_slot.emplace(node, slot);
  }
  std::unordered_set<std::string> taken;
  for (size_t i = 0; i < whole.inputs.size(); ++i)
    taken.insert(names_[whole.graph->inputs()[i]] = whole.inputs[i].name);
  for (size_t i = 0; i < whole.outputs.size(); ++i) {
    Value* output = whole.graph->outputs()[i];
    taken.insert({whole.outputs[i].name, whole.outputs[i].name + "_shape"});  // which would mean that it is padded
    if (output->is_input()) continue;                                         // the caller has it already
    names_.emplace(output, whole.outputs[i].name);
    const size_t slot = output->producer() != nullptr ? first_slot.at(output->producer()) : slots.size() - 1;
    exports_[slot].emplace_back(whole.outputs[i].name, output);
  }
  for (const Slot& slot : slots) {
    const std::unordered_set<const Node*> members(slot.nodes.begin(), slot.nodes.end());
    for (const Node* node : slot.nodes) {
      for (Value* operand : operands_of(*node)) {
        if (operand->producer() == nullptr || members.contains(operand->producer()) || names_.contains(operand))
          continue;
        const std::string wish = name_for(*operand);
        std::string name = wish;
        for (int serial = 1; !taken.insert(name).second; ++serial) name = fmt::format("{}_{}", wish, serial);
        exports_[first_slot.at(operand->producer())].emplace_back(names_[operand] = name, operand);
      }
    }
  }
}

/// A size that the stage cannot work out for itself becomes an open axis.
Fact Cutter::as_input(const Value& value, OpenSizes& open_sizes) const {
  Fact fact{.type = value.fact.type,
            .container = value.fact.container,
            .shape = value.fact.shape,
            .bounds = value.fact.range()};
  if (value.is_input() || !fact.shape) return fact;
  for (Expr& size : *fact.shape) {
    if (size.is_number() || (outermost(size).kind == Outermost::Kind::symbol && size.depends_on(Source::input)))
      continue;
    auto known = std::ranges::find(open_sizes, size, &OpenSizes::value_type::first);
    if (known == open_sizes.end()) {
      known = open_sizes.emplace(
          known, size, Expr::symbol(fmt::format("size_{}", open_sizes.size())).bounded(size.low() > 0 ? 1 : 0));
    }
    size = known->second;
  }
  return fact;
}

Model Cutter::cut(size_t slot) const {
  Model stage{.opset = whole_.opset,
              .other_opsets = whole_.other_opsets,
              .ir_version = whole_.ir_version,
              .metadata = whole_.metadata,
              .passed_on = whole_.passed_on,
              .graph_passed_on = whole_.graph_passed_on,
              .path = whole_.path,
              .traits = {.has_external_data = whole_.traits.has_external_data}};
  stage.graph->name = fmt::format("{}_stage_{}", whole_.graph->name, slot);
  Builder b(Builder::InPlace(), stage.graph->terminator(), {}, "cut");
  ValueMap map;
  OpenSizes open_sizes;
  for (const Node* node : slots_[slot].nodes) {
    for (const Value* operand : operands_of(*node)) {
      if (operand->is_stored() || map.contains(operand)) continue;
      const std::string& name = names_.at(operand);
      const Fact fact = as_input(*operand, open_sizes);
      Fact given = fact;
      if (const auto saved = saved_forms_.find(name); saved != saved_forms_.end()) {
        given.type = saved->second.type;
        if (saved->second.is_static()) given.shape = saved->second.shape;
      }
      Value* input = stage.add_input(name, given);
      input->notes = operand->notes;
      if (operand->is_input()) stage.inputs.back() = *std::ranges::find(whole_.inputs, name, &Port::name);
      const bool is_changed = given.type != fact.type || given.shape != fact.shape;
      map[operand] = is_changed ? materialize(b.ref(input), fact.type, *fact.shape).value() : input;
    }
    Node& copy = stage.graph->add_copy(*node, map);
    if (!open_sizes.empty() && !is_unpredictable(copy)) forget(copy);
  }
  infer(*stage.graph);
  for (const auto& [name, value] : exports_[slot]) {
    stage.add_output(name, value->is_stored() ? stage.graph->add_constant(*value->fact.constant) : map.at(value));
    const auto port = std::ranges::find(whole_.outputs, name, &Port::name);
    if (port != whole_.outputs.end()) stage.outputs.back() = *port;
  }
  return stage;
}

void Cutter::note_outputs(const Model& fitted) {
  for (size_t i = 0; i < fitted.outputs.size(); ++i)
    saved_forms_[fitted.outputs[i].name] = fitted.graph->outputs()[i]->fact;
}

}  // namespace onnxfit
