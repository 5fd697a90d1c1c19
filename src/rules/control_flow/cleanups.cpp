// Each reader of a sequence of known length, or of an optional, reads the tensors that went into it instead.
#include <algorithm>
#include <deque>

#include "ops/infer.hpp"
#include "rewrite/idioms.hpp"
#include "rules/control_flow/control_flow.hpp"
#include "rules/control_flow/loops.hpp"

namespace onnxfit {
namespace {

int64_t length_of(const Value& sequence) {
  require(sequence.fact.members.has_value(), "needs a sequence of known length");
  return std::ssize(*sequence.fact.members);
}

/// Operand `input` as a place in the node's first operand, or `fallback` if it is left out.
int64_t place_of(const Node& node, size_t input, int64_t fallback, Builder& b) {
  const int64_t place = node.input(input) ? b.ref(node.input(input)).ints().at(0) : fallback;
  return place < 0 ? place + length_of(*node.input(0)) : place;
}

ValueRef part_of_split(const Node& split, int64_t place, Builder& b) {
  const ValueRef whole = b.ref(split.input(0));
  const int64_t axis = whole.axis(split.attr<int64_t>("axis"));
  if (!split.input(1) && split.attr<int64_t>("keepdims") == 0) return pick(whole, axis, place);
  const auto length = [&](int64_t part) {
    const Fact& member = (*split.output()->fact.members)[part];
    require(member.shape && !member.shape->depends_on(Source::data), "needs parts of known length");
    return (*member.shape)[axis];
  };
  const bool are_alike = !split.input(1) || split.input(1)->fact.rank() == 0;
  Expr begin = are_alike ? length(0) * place : Expr(0);
  for (int64_t part = 0; !are_alike && part < place; ++part) begin = begin + length(part);
  return slice(whole, axis, begin, begin + length(place));
}

/// Follows one member back to where it entered the sequence.
ValueRef member_of(const Value* sequence, int64_t place, Builder& b) {
  require(place >= 0 && place < length_of(*sequence), "reads outside its sequence");
  for (;;) {
    const Node* node = sequence->producer();
    require(node != nullptr, "needs a sequence that is made in the graph");
    if (node->is("SequenceConstruct")) return b.ref(node->input(place));
    if (node->is("SplitToSequence")) return part_of_split(*node, place, b);
    if (node->is("SequenceInsert")) {
      const int64_t inserted = place_of(*node, 2, length_of(*node->input(0)), b);
      if (place == inserted) return b.ref(node->input(1));
      place -= place > inserted ? 1 : 0;
    } else if (node->is("SequenceErase")) {
      place += place >= place_of(*node, 1, -1, b) ? 1 : 0;
    } else {
      require(node->is("Identity"), "needs a sequence whose members can be traced");
    }
    sequence = node->input(0);
  }
}

/// Replays the edits that led to the sequence.
ValueRefs members_of(const Value* sequence, Builder& b) {
  require(length_of(*sequence) > 0, "needs a sequence with members");
  std::vector<const Node*> edits;
  for (const Node* edit = sequence->producer(); edit != nullptr; edit = sequence->producer()) {
    if (!edit->is("SequenceInsert") && !edit->is("SequenceErase") && !edit->is("Identity")) break;
    edits.push_back(edit);
    sequence = edit->input(0);
  }
  std::deque<ValueRef> members;
  for (int64_t place = 0; place < length_of(*sequence); ++place) members.push_back(member_of(sequence, place, b));
  for (const Node* edit : edits | std::views::reverse) {
    if (edit->is("SequenceInsert"))
      members.insert(members.begin() + place_of(*edit, 2, std::ssize(members), b), b.ref(edit->input(1)));
    if (edit->is("SequenceErase")) members.erase(members.begin() + place_of(*edit, 1, -1, b));
  }
  return {members.begin(), members.end()};
}

ValueRefs read_member(const Node& node, Builder& b) {
  if (b.input(1).is_constant()) return {member_of(node.input(0), place_of(node, 1, 0, b), b)};
  const ValueRefs members = members_of(node.input(0), b);
  require(std::ranges::all_of(members, [&](ValueRef member) { return member.shape() == members[0].shape(); }),
          "needs a constant position, or members of one shape");
  return {gather(stack(members, 0), reshape(b.input(1), {}))};
}

ValueRefs join_members(const Node& node, Builder& b) {
  const ValueRefs members = members_of(node.input(0), b);
  const int64_t axis = node.attr<int64_t>("axis");
  return {node.attr<int64_t>("new_axis") != 0 ? stack(members, axis) : concat(members, axis)};
}

ValueRefs map_members(const Node& node, Builder& b) {
  std::vector<ValueRefs> mapped(node.outputs().size());
  const int64_t length = length_of(*node.input(0));
  afford_trips(node, length, b);
  std::vector<ValueRefs> operands;
  for (Value* input : node.inputs()) {
    operands.push_back(input->fact.container == Container::sequence ? members_of(input, b)
                                                                    : ValueRefs(length, b.ref(input)));
    require(std::ssize(operands.back()) == length, "needs sequences of one length");
  }
  for (int64_t place = 0; place < length; ++place) {
    ValueRefs arguments;
    for (const ValueRefs& operand : operands) arguments.push_back(operand[place]);
    const ValueRefs results = b.inline_graph(*node.subgraph("body"), arguments);
    for (size_t i = 0; i < mapped.size(); ++i) mapped[i].push_back(results[i]);
  }
  ValueRefs sequences;
  for (const ValueRefs& members : mapped) sequences.push_back(b.op("SequenceConstruct", members));
  return sequences;
}

ValueRefs unwrap_optional(const Node& node, Builder& b) {
  const Node* wrapper = node.input(0)->produced_by("Optional");
  if (wrapper && wrapper->input(0)) return {b.op("Identity", {b.ref(wrapper->input(0))})};
  return node.input(0)->fact.container == Container::optional ? ValueRefs{} : ValueRefs{b.op("Identity", {b.input(0)})};
}

// A branch that cannot run on these sizes is never taken by a run that ends. Left in, it would keep the model from
// loading, since runtimes infer the shapes of both branches. Nor is one taken that gives a rank which later nodes
// refuse.
ValueRefs take_known_branch(const Node& node, Builder& b) {
  Graph &yes = *node.subgraph("then_branch"), &no = *node.subgraph("else_branch");
  const Range condition = b.input(0).range();
  if (condition.low == condition.high) return b.inline_graph(condition.low != 0 ? yes : no, {});
  const bool has_ranks = std::ranges::all_of(node.outputs(), [](Value* result) { return result->fact.rank() >= 0; });
  const auto runs = [&](Graph& branch) {
    return can_run(branch) && (has_ranks || can_be_followed(b.anchor(), branch));
  };
  const bool yes_runs = runs(yes);
  return yes_runs == runs(no) ? ValueRefs() : b.inline_graph(yes_runs ? yes : no, {});
}

}  // namespace

const Rules& control_flow_cleanups() {
  static const Rules all = {
      {"read-member", {"SequenceAt"}, Exactness::exact, "the tensor that was put there", read_member},
      {"join-members", {"ConcatFromSequence"}, Exactness::exact, "a Concat", join_members},
      {"map-members", {"SequenceMap"}, Exactness::exact, "its body, once for each member", map_members},
      {"unwrap-optional", {"OptionalGetElement"}, Exactness::exact, "the tensor that was wrapped", unwrap_optional},
      {"take-known-branch", {"If"}, Exactness::exact, "the branch that is taken", take_known_branch},
      {"counting-loop-as-range", {"Loop"}, Exactness::rounding, "a Range", counting_loop_as_range}};
  return all;
}

}  // namespace onnxfit
