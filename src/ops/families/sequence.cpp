// Sequences and optionals. Their members are tracked for as long as their number is known.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

/// One node could otherwise make millions. A sequence with more is tracked only by its type.
constexpr int64_t most_parts = 4096;

const PersistentList<Fact>& members_of(const Inference& c) {
  if (!c.fact(0).members) throw NotKnown();
  return *c.fact(0).members;
}

void gives_sequence(Inference& c) {
  c.require(!c.results.empty(), "there is no output");
  c.results[0].container = Container::sequence;
}

/// Input `input` as a position among `count` members, or `fallback` if it is left out.
int64_t position_of(const Inference& c, size_t input, int64_t count, int64_t places, int64_t fallback) {
  int64_t position = fallback;
  if (c.has(input)) {
    const Dims given = c.ints(input);
    c.require(given.size() == 1, "the position must be one number");
    position = given[0] < 0 ? given[0] + count : given[0];
  }
  c.require(position >= 0 && position < places, "the position is outside the sequence");
  return position;
}

void construct(Inference& c) {
  std::vector<Fact> members;
  for (size_t i = 0; i < c.input_count(); ++i) members.push_back(c.fact(i));
  c.results[0].members = std::move(members);
}

void empty(Inference& c) {
  c.set_type(c.type_attr("dtype", Type::f32));
  construct(c);
}

void insert(Inference& c) {
  c.set_type(c.type(1));
  const int64_t count = std::ssize(members_of(c));
  c.results[0].members = members_of(c).with(position_of(c, 2, count, count + 1, count), c.fact(1));
}

void erase(Inference& c) {
  const int64_t count = std::ssize(members_of(c));
  c.results[0].members = members_of(c).without(position_of(c, 1, count, count, count - 1));
}

void at(Inference& c) {
  const auto& members = members_of(c);
  const int64_t count = std::ssize(members);
  if (c.is_constant(1)) return c.set(members[position_of(c, 1, count, count, 0)]);
  if (members.empty()) return;
  Fact any = members[0];
  for (const Fact& member : members.items()) any = either(c, any, member, Source::data);
  c.set(std::move(any));
}

void length(Inference& c) {
  c.set(Fact::of(Type::i64, {}));
  c.set_range(any_size);
  c.set_contents({std::ssize(members_of(c))});
}

void split_to_sequence(Inference& c) {
  const Shape& given = c.shape(0);
  const int64_t axis = c.axis(c.attr("axis", 0), given.rank());
  Shape lengths;
  if (c.has(1) && c.rank(1) > 0) {
    lengths = c.sizes(1);
  } else {
    const int64_t each = c.has(1) ? c.ints(1)[0] : 1;
    c.require(each > 0, "the length of a part must be positive");
    if (!given[axis].is_number() || given[axis].number() / each > most_parts) return;
    for (int64_t left = given[axis].number(); left > 0; left -= each) lengths.emplace_back(std::min(left, each));
  }
  std::vector<Fact> members;
  for (const Expr& part : lengths) {
    Shape shape = given.with(axis, part);
    if (!c.has(1) && c.attr("keepdims", 1) == 0) shape.erase(shape.begin() + axis);
    members.push_back({.type = c.type(0), .shape = std::move(shape), .bounds = c.range(0)});
  }
  c.results[0].members = std::move(members);
}

void concat_from_sequence(Inference& c) {
  const std::vector<Fact> members = members_of(c).items();
  if (members.empty() || !members[0].shape) return;
  Shape shape = *members[0].shape;
  const bool stacks = c.attr("new_axis", 0) != 0;
  const int64_t axis = c.axis(c.attr("axis"), shape.rank() + (stacks ? 1 : 0));
  Expr length = 0;
  Range range = members[0].range();
  for (const Fact& member : members) {
    if (member.rank() != shape.rank()) return;
    length = length + (stacks ? 1 : (*member.shape)[axis]);
    range = range.join(member.range());
  }
  if (stacks) shape.insert(shape.begin() + axis, 0);
  c.set_shape(shape.with(axis, length));
  c.set_range(range);
}

int64_t joined_rank(const Node& node) {
  const auto& members = node.input(0)->fact.members;
  const int64_t rank = members && !members->empty() ? (*members)[0].rank() : -1;
  return rank < 0 ? -1 : rank + node.attr<int64_t>("new_axis");
}

void optional(Inference& c) {
  Fact fact{.type = c.has(0) ? c.type(0) : Type::unknown, .container = Container::optional};
  fact.members = c.has(0) ? std::vector{c.fact(0)} : std::vector<Fact>();
  c.set(std::move(fact));
}

void optional_has_element(Inference& c) {
  c.set(Fact::of(Type::boolean, {}));
  c.set_contents({!c.has(0) ? 0 : c.fact(0).container != Container::optional ? 1 : std::ssize(members_of(c))});
}

void optional_get_element(Inference& c) {
  if (c.fact(0).container != Container::optional) return c.set(c.fact(0));
  if (!members_of(c).empty()) c.set(members_of(c)[0]);
}

}  // namespace

Definitions sequence_ops() {
  return {
      {.name = "SequenceEmpty", .traits = on_sequences, .type = gives_sequence, .shape = empty},
      {.name = "SequenceConstruct", .traits = on_sequences, .type = gives_sequence, .shape = construct},
      {.name = "SequenceInsert",
       .traits = on_sequences | edits_sequence,
       .operands = {{2, Role::indices, {.valid = zero}}},
       .type = gives_sequence,
       .shape = insert},
      {.name = "SequenceErase",
       .traits = on_sequences | edits_sequence,
       .operands = {{1, Role::indices, {.valid = {-1, 0, true}}}},
       .type = gives_sequence,
       .shape = erase},
      {.name = "SequenceAt",
       .traits = on_sequences,
       .operands = {{1, Role::indices, {.valid = {-1, 0, true}}}},
       .shape = at},
      {.name = "SequenceLength", .traits = on_sequences, .shape = length},
      {.name = "SplitToSequence",
       .traits = on_sequences,
       .operands = {{1, Role::extents}},
       .type = gives_sequence,
       .shape = split_to_sequence},
      {.name = "ConcatFromSequence", .traits = on_sequences, .shape = concat_from_sequence, .axis_rank = joined_rank},
      {.name = "Optional", .numerics = Numerics::exact, .shape = optional},
      {.name = "OptionalHasElement", .numerics = Numerics::exact, .shape = optional_has_element},
      {.name = "OptionalGetElement", .numerics = Numerics::exact, .shape = optional_get_element},
  };
}

}  // namespace onnxfit::ops
