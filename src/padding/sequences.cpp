#include "padding/sequences.hpp"

#include <algorithm>

#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

int64_t length_of(const Value& sequence) {
  require(sequence.fact.members.has_value(), "needs a sequence of known length");
  return std::ssize(*sequence.fact.members);
}

/// Operand `input` as a place in the node's first operand, or `fallback` if it is left out.
int64_t place_of(const Node& node, size_t input, int64_t fallback, Builder& b) {
  const int64_t place = node.input(input) ? b.wire(node.input(input)).ints().at(0) : fallback;
  return place < 0 ? place + length_of(*node.input(0)) : place;
}

Wire part_of_split(const Node& split, int64_t place, Builder& b) {
  const Wire whole = b.wire(split.input(0));
  const int64_t axis = whole.axis(split.attr<int64_t>("axis"));
  if (!split.input(1) && split.attr<int64_t>("keepdims") == 0) return pick(whole, axis, place);
  const auto length = [&](int64_t part) {
    const Fact& member = (*split.output()->fact.members)[part];
    require(member.shape && !member.shape->depends_on(Source::data), "needs parts of known length");
    return (*member.shape)[axis];
  };
  Expr begin = 0;
  for (int64_t part = 0; part < place; ++part) begin = begin + length(part);
  return slice(whole, axis, begin, begin + length(place));
}

/// Follows one member back to where it entered the sequence.
Wire member_of(const Value* sequence, int64_t place, Builder& b) {
  require(place >= 0 && place < length_of(*sequence), "reads outside its sequence");
  for (;;) {
    const Node* node = sequence->producer();
    require(node != nullptr, "needs a sequence that is made in the graph");
    if (node->is("SequenceConstruct")) return b.wire(node->input(place));
    if (node->is("SplitToSequence")) return part_of_split(*node, place, b);
    if (node->is("SequenceInsert")) {
      const int64_t inserted = place_of(*node, 2, length_of(*node->input(0)), b);
      if (place == inserted) return b.wire(node->input(1));
      place -= place > inserted ? 1 : 0;
    } else if (node->is("SequenceErase")) {
      place += place >= place_of(*node, 1, -1, b) ? 1 : 0;
    } else {
      require(node->is("Identity"), "needs a sequence whose members can be traced");
    }
    sequence = node->input(0);
  }
}

Wires members_of(const Value* sequence, Builder& b) {
  Wires members;
  for (int64_t place = 0; place < length_of(*sequence); ++place) members.push_back(member_of(sequence, place, b));
  require(!members.empty(), "needs a sequence with members");
  return members;
}

Wires read_member(const Node& node, Builder& b) {
  if (b.input(1).is_constant()) return {member_of(node.input(0), place_of(node, 1, 0, b), b)};
  const Wires members = members_of(node.input(0), b);
  require(std::ranges::all_of(members, [&](Wire member) { return member.shape() == members[0].shape(); }),
          "needs a constant position, or members of one shape");
  return {gather(stack(members, 0), reshape(b.input(1), {}))};
}

Wires join_members(const Node& node, Builder& b) {
  const Wires members = members_of(node.input(0), b);
  const int64_t axis = node.attr<int64_t>("axis");
  return {node.attr<int64_t>("new_axis") != 0 ? stack(members, axis) : concat(members, axis)};
}

Wires map_members(const Node& node, Builder& b) {
  std::vector<Wires> mapped(node.outputs().size());
  for (int64_t place = 0; place < length_of(*node.input(0)); ++place) {
    Wires arguments;
    for (Value* input : node.inputs()) {
      arguments.push_back(input->fact.container == Container::sequence ? member_of(input, place, b) : b.wire(input));
    }
    const Wires results = b.inline_graph(*node.subgraph("body"), arguments);
    for (size_t i = 0; i < mapped.size(); ++i) mapped[i].push_back(results[i]);
  }
  Wires sequences;
  for (const Wires& members : mapped) {
    require(!members.empty(), "needs a sequence with members");
    sequences.push_back(b.op("SequenceConstruct", members));
  }
  return sequences;
}

Wires unwrap_optional(const Node& node, Builder& b) {
  const Node* wrapper = node.input(0)->produced_by("Optional");
  if (wrapper && wrapper->input(0)) return {b.op("Identity", {b.wire(wrapper->input(0))})};
  return node.input(0)->fact.container == Container::optional ? Wires{} : Wires{b.op("Identity", {b.input(0)})};
}

}  // namespace

Cleanups sequence_cleanups() {
  return {{"read-member", {"SequenceAt"}, read_member},
          {"join-members", {"ConcatFromSequence"}, join_members},
          {"map-members", {"SequenceMap"}, map_members},
          {"unwrap-optional", {"OptionalGetElement"}, unwrap_optional}};
}

}  // namespace onnxfit
