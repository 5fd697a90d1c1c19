// The conditions `pattern`, `loose_pattern` and `only_in`: whether a node is one of the nodes of a pattern, and the
// others lie around it.
#include <map>

#include "ops/traits.hpp"
#include "target/condition_table.hpp"
#include "target/pattern.hpp"

namespace onnxfit::conditions {
namespace {

/// What has been matched so far, by position in the pattern. The rest is null.
struct Binding {
  std::vector<Node*> nodes;
  std::vector<const Value*> tensors;
};

enum class Reach { direct, every_reader, past_copies };

/// A backtracking search that grows the match by one neighbour at a time.
class Search {
 public:
  Search(const Pattern& pattern, const Condition<Binding>& where, Reach reach, Match& match)
      : pattern_(pattern), where_(where), reach_(reach), match_(match) {}

  bool starts_at(const ExportedNode& node) {
    const Binding empty{std::vector<Node*>(pattern_.steps.size()), std::vector<const Value*>(pattern_.names.size())};
    for (size_t step = 0; step < pattern_.steps.size(); ++step) {
      if (completes(node, step, empty)) return true;
    }
    return false;
  }

 private:
  /// Whether the whole pattern matches once `node` takes the place of this step.
  bool completes(const ExportedNode& node, size_t step, const Binding& before) {
    const Pattern::Step& wanted = pattern_.steps[step];
    if (node.node.outputs().empty() || !wanted.test(node, match_)) return false;
    const auto completes_in_order = [&](bool is_swapped) {
      Binding bound = before;
      bound.nodes[step] = node.node.output()->producer();
      for (size_t i = 0; i < wanted.outputs.size(); ++i) {
        if (!bind(wanted.outputs[i], node.output(i), bound)) return false;
      }
      for (size_t i = 0; i < wanted.inputs.size(); ++i) {
        if (!bind(wanted.inputs[i], node.input(is_swapped && i < 2 ? 1 - i : i), bound)) return false;
      }
      return grows(bound);
    };
    return completes_in_order(false) || (has_trait(node.node, Trait::commutes) && completes_in_order(true));
  }

  bool completes(const Node* node, size_t step, const Binding& bound) {
    if (node == nullptr || node->is_terminator() || std::ranges::contains(bound.nodes, node)) return false;
    const auto exported = ExportedNode::of(*node, match_.setting);
    return exported && completes(*exported, step, bound);
  }

  bool bind(int tensor, const Value* value, Binding& bound) const {
    if (tensor == Pattern::anything) return true;
    if (reach_ == Reach::past_copies && value != nullptr) value = before_copies(value);
    if (bound.tensors[tensor] == nullptr) bound.tensors[tensor] = value;
    return value != nullptr && will_be(bound.tensors[tensor], value);
  }

  /// The readers of a draft's result still read the value that it is going to replace.
  bool will_be(const Value* drafted, const Value* seen) const {
    if (drafted == seen) return true;
    const Value* replaced = match_.setting.stands_for ? match_.setting.stands_for(*drafted) : nullptr;
    return replaced != nullptr && replaced != drafted && will_be(replaced, seen);
  }

  /// A tensor has one producer, so steps that make a known tensor are tried before those that read one.
  bool grows(const Binding& bound) {
    const auto is_known = [&](int tensor) { return tensor != Pattern::anything && bound.tensors[tensor] != nullptr; };
    std::map<int, std::vector<size_t>> reading_steps;
    for (size_t step = 0; step < pattern_.steps.size(); ++step) {
      if (bound.nodes[step] != nullptr) continue;
      for (const int made : pattern_.steps[step].outputs) {
        if (is_known(made)) return completes(bound.tensors[made]->producer(), step, bound);
      }
      for (const int read : pattern_.steps[step].inputs) {
        if (is_known(read)) reading_steps[read].push_back(step);
      }
    }
    if (reading_steps.empty()) return is_accepted(bound);
    const auto inner = std::ranges::find_if(reading_steps, [&](const auto& row) { return is_result(row.first); });
    const auto& [tensor, steps] = inner != reading_steps.end() ? *inner : *reading_steps.begin();

    std::vector<Node*> readers =
        (reach_ == Reach::past_copies ? sinks_of : readers_of)(*bound.tensors[tensor], match_.setting);
    std::erase_if(readers, [&](const Node* reader) { return std::ranges::contains(bound.nodes, reader); });
    const auto continues = [&](const Node* reader) {
      return std::ranges::any_of(steps, [&](size_t step) { return completes(reader, step, bound); });
    };
    if (reach_ == Reach::every_reader && is_result(tensor))
      return !readers.empty() && std::ranges::all_of(readers, continues);
    return std::ranges::any_of(readers, continues);
  }

  bool is_result(int tensor) const {
    return std::ranges::any_of(pattern_.steps,
                               [&](const Pattern::Step& step) { return std::ranges::contains(step.outputs, tensor); });
  }

  bool is_accepted(const Binding& bound) {
    Match inner{match_.setting, match_.subject, bound.nodes, match_.why};
    if (where_ && !where_(bound, inner)) return false;
    match_.why = inner.why;
    for (Node* node : inner.matched_nodes) {
      if (!std::ranges::contains(match_.matched_nodes, node)) match_.matched_nodes.push_back(node);
    }
    return true;
  }

  const Pattern& pattern_;
  const Condition<Binding>& where_;
  Reach reach_;
  Match& match_;
};

/// Its keys are the names of the pattern's tensors, each with a tensor condition.
Condition<Binding> parse_where(const Entry& entry, const Pattern& pattern) {
  const auto on_tensor = [&](const Entry& field) -> Condition<Binding> {
    const size_t tensor = std::ranges::find(pattern.names, field.key) - pattern.names.begin();
    if (tensor == pattern.names.size()) field.fail_unknown("tensor of the pattern", field.key, pattern.names);
    return [tensor, condition = parse_tensor_condition(field)](const Binding& bound, Match& match) {
      return condition(*bound.tensors[tensor], match);
    };
  };
  return parse_table<Binding>(entry, {}, {}, on_tensor,
                              [&](const Entry& nested) { return parse_where(nested, pattern); });
}

}  // namespace

bool copies(const Node& node) { return only_reshapes(node) || has_trait(node, Trait::forwards); }

const Value* before_copies(const Value* value) {
  while (value->producer() != nullptr && copies(*value->producer())) value = value->producer()->input(0);
  return value;
}

std::vector<Node*> sinks_of(const Value& value, const Setting& setting) {
  std::vector<Node*> sinks;
  for (Node* reader : readers_of(value, setting)) {
    if (reader->is_terminator() || !copies(*reader)) {
      sinks.push_back(reader);
    } else {
      sinks.append_range(sinks_of(*reader->output(), setting));
    }
  }
  return sinks;
}

NodeCondition parse_pattern(const Entry& entry, const Entry* where) {
  std::vector<std::pair<Pattern, Condition<Binding>>> choices;
  for (const Entry& text : entry.elements()) {
    const Pattern pattern = Pattern::parse(text);
    choices.emplace_back(pattern, where != nullptr ? parse_where(*where, pattern) : nullptr);
  }
  const Reach reach = entry.key == "only_in"   ? Reach::every_reader
                      : entry.key == "pattern" ? Reach::direct
                                               : Reach::past_copies;
  return [choices = std::move(choices), reach](const ExportedNode& node, Match& match) {
    return std::ranges::any_of(
        choices, [&](const auto& choice) { return Search(choice.first, choice.second, reach, match).starts_at(node); });
  };
}

}  // namespace onnxfit::conditions
