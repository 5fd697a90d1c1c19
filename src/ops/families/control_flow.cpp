// If, Loop, Scan and SequenceMap, through their subgraphs.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

Graph& body_of(const Inference& c, std::string_view name, size_t input_count, size_t output_count) {
  Graph* body = c.node.subgraph(name);
  c.require(body != nullptr, "a subgraph is missing");
  c.require(body->inputs().size() == input_count && body->outputs().size() >= output_count,
            "a subgraph has the wrong number of inputs or outputs");
  return *body;
}

const Fact& output_of(const Graph& body, size_t position) { return body.outputs()[position]->fact; }

bool is_always(const Fact& condition, bool value) {
  const Range range = condition.range();
  return range.low == range.high && (range.low != 0) == value;
}

void if_shape(Inference& c) {
  Graph& yes = body_of(c, "then_branch", 0, c.results.size());
  Graph& no = body_of(c, "else_branch", 0, c.results.size());
  const Graph* taken = is_always(c.fact(0), true) ? &yes : is_always(c.fact(0), false) ? &no : nullptr;
  infer(yes);
  infer(no);
  const Source source = taken == nullptr && varies_with_data(*c.node.input(0)) ? Source::data : Source::analysis;
  for (size_t i = 0; i < c.results.size(); ++i) {
    c.set(taken != nullptr ? output_of(*taken, i) : either(c, output_of(yes, i), output_of(no, i), source), i);
  }
}

void export_if(Draft& draft) {
  if (!draft.goes_back_before(11)) return;
  const auto shape_of = [](const Value* output) { return output->fact.shape; };
  if (!std::ranges::equal(draft.node.subgraph("then_branch")->outputs(), draft.node.subgraph("else_branch")->outputs(),
                          {}, shape_of, shape_of)) {
    draft.refuse_before(11, "has no branches that differ in shape");
  }
}

void export_scan(Draft& draft) {
  for (const char* axes : {"scan_input_axes", "scan_output_axes"}) {
    const bool is_negative =
        std::ranges::any_of(draft.node.attr<Dims>(axes, {}), [](int64_t axis) { return axis < 0; });
    if (is_negative && draft.goes_back_before(11)) draft.refuse_before(11, "has no negative axis");
  }
}

/// What holds of a value in every round: no constant, and no range.
Fact outline_of(const Fact& fact) {
  Fact outline{.type = fact.type, .container = fact.container, .shape = fact.shape};
  if (!fact.members) return outline;
  std::vector<Fact> members = fact.members->items();
  std::ranges::transform(members, members.begin(), outline_of);
  outline.members = std::move(members);
  return outline;
}

/// A value that one round hands to the next.
struct Carried {
  const Fact* first;
  Value* input;
  size_t output;
};

/// Finds shapes that hold in every round, by giving up each size that a round changes.
class Rounds {
 public:
  Rounds(Inference& c, Graph& body, std::vector<Carried> carried) : c_(c), body_(body), carried_(std::move(carried)) {}

  void settle() {
    if (!still_hold()) {
      forget(body_);
      for (const Carried& value : carried_) value.input->fact = outline_of(*value.first);
    }
    infer(body_);
    while (widen()) {
      forget(body_);
      infer(body_);
    }
  }

 private:
  /// Whether the facts from an earlier inference fit the first values, which keeps its symbols and promises.
  bool still_hold() {
    for (const Carried& value : carried_) {
      const Fact &now = value.input->fact, &first = *value.first;
      if (now.type != first.type || now.rank() != first.rank() || now.members || first.members) return false;
      for (int64_t axis = 0; axis < now.rank(); ++axis) {
        const Expr& size = (*now.shape)[axis];
        if (size == (*first.shape)[axis]) continue;
        const Fact& next = output_of(body_, value.output);
        const bool changes = next.rank() == now.rank() && (*next.shape)[axis] != size;
        if (!changes || outermost(size).kind != Outermost::Kind::symbol || !size.depends_on(Source::data)) return false;
        given_up_.push_back(size);
      }
    }
    return true;
  }

  bool widen() {
    bool changed = false;
    for (const Carried& value : carried_) changed |= widen(value.input->fact, output_of(body_, value.output));
    return changed;
  }

  bool widen(Fact& now, const Fact& next) {
    bool changed = false;
    if (now.members && (!next.members || next.members->size() != now.members->size())) {
      now.members.reset();
      changed = true;
    }
    if (now.members) {
      std::vector<Fact> members = now.members->items();
      for (size_t i = 0; i < members.size(); ++i) changed |= widen(members[i], (*next.members)[i]);
      now.members = std::move(members);
    }
    if (now.shape && next.rank() != now.rank()) {
      now.shape.reset();
      changed = true;
    }
    for (int64_t axis = 0; axis < now.rank(); ++axis) {
      Expr& size = (*now.shape)[axis];
      if (size == (*next.shape)[axis] || std::ranges::contains(given_up_, size)) continue;
      size = given_up_.emplace_back(c_.data_size());
      changed = true;
    }
    return changed;
  }

  Inference& c_;
  Graph& body_;
  std::vector<Carried> carried_;
  std::vector<Expr> given_up_;
};

/// Sets a subgraph's input, and drops what was inferred from another shape.
void feed(Graph& body, size_t position, Fact fact) {
  Fact& now = body.inputs()[position]->fact;
  if (now.type != fact.type || now.shape != fact.shape || !fact.bounds.within(now.bounds)) forget(body);
  now = std::move(fact);
}

/// A carried value after the last round. A size that changes from round to round is not the one that the body sees.
Fact after_rounds(Inference& c, const Carried& value, const Graph& body) {
  Fact fact = outline_of(value.input->fact);
  const Fact& last = output_of(body, value.output);
  if (fact.container == Container::optional) fact = {.type = last.type, .container = last.container};
  for (int64_t axis = 0; axis < fact.rank(); ++axis) {
    if ((*fact.shape)[axis] != (*value.first->shape)[axis]) (*fact.shape)[axis] = c.data_size();
  }
  fact.bounds = value.first->range().join(last.range());
  return fact;
}

Fact stacked(Inference& c, const Fact& each, int64_t axis, const Expr& count) {
  Fact fact{.type = each.type, .shape = each.shape, .bounds = each.range()};
  if (fact.shape) fact.shape->insert(fact.shape->begin() + c.axis(axis, each.rank() + 1), count);
  return fact;
}

/// Whether a condition that was true on entry is true at the end of the round.
bool stays_true(const Graph& body) {
  const Value* condition = body.outputs()[0];
  while (const Node* copy = condition->produced_by("Identity")) condition = copy->input(0);
  return condition == body.inputs()[1] || is_always(condition->fact, true);
}

void loop_shape(Inference& c) {
  const size_t count = std::max<size_t>(c.input_count(), 2) - 2;
  Graph& body = body_of(c, "body", count + 2, std::max(c.results.size(), count) + 1);
  std::optional<Expr> most = c.has(0) ? c.element(0) : std::nullopt;
  const bool is_counted = most.has_value();
  if (!most && c.has(0) && c.range(0).high < 0x1p31) most = static_cast<int64_t>(c.range(0).high);
  if (most) most = most->low() >= std::numeric_limits<int32_t>::max() ? std::nullopt : std::optional(max(*most, 0));

  // ONNX Runtime gives these two the rank that the body declares.
  const auto scalar = [&](size_t position, Type type) {
    return Fact::of(type, body.inputs()[position]->fact.rank() == 1 ? Shape{1} : Shape{});
  };
  Fact counter = scalar(0, Type::i64);
  counter.bounds = most ? positions_in(*most) : any_size;
  feed(body, 0, std::move(counter));
  feed(body, 1, scalar(1, Type::boolean));
  std::vector<Carried> carried;
  for (size_t i = 0; i < count; ++i) carried.push_back({&c.fact(i + 2), body.inputs()[i + 2], i + 1});
  Rounds(c, body, carried).settle();

  const bool runs_out = is_counted && most && (!c.has(1) || is_always(c.fact(1), true)) && stays_true(body);
  const Expr rounds = runs_out ? *most : c.data_size(most);
  for (size_t i = 0; i < c.results.size(); ++i) {
    c.set(i < count ? after_rounds(c, carried[i], body) : stacked(c, output_of(body, i + 1), 0, rounds), i);
  }
}

void scan_shape(Inference& c) {
  const int64_t scanned = c.positive_attr("num_scan_inputs"), count = std::ssize(c.node.inputs()) - scanned;
  c.require(count >= 0 && count <= std::ssize(c.results), "num_scan_inputs does not fit the inputs and outputs");
  for (Fact& result : c.results) result = {};
  Graph& body = body_of(c, "body", c.input_count(), c.results.size());
  const Dims input_axes = c.list_attr("scan_input_axes", scanned, 0);
  const Dims output_axes = c.list_attr("scan_output_axes", std::ssize(c.results) - count, 0);

  std::optional<Expr> rounds;
  for (int64_t i = 0; i < scanned; ++i) {
    Fact slice{.type = c.type(count + i), .shape = c.fact(count + i).shape, .bounds = c.range(count + i)};
    if (slice.shape) {
      const auto axis = slice.shape->begin() + c.axis(input_axes[i], slice.rank());
      rounds = c.need_equal(rounds.value_or(*axis), *axis, "steps", count + i);
      slice.shape->erase(axis);
    }
    feed(body, count + i, std::move(slice));
  }
  std::vector<Carried> carried;
  for (int64_t i = 0; i < count; ++i) carried.push_back({&c.fact(i), body.inputs()[i], static_cast<size_t>(i)});
  Rounds(c, body, carried).settle();

  if (!rounds) rounds = c.mint(Source::analysis, std::nullopt);
  for (int64_t i = 0; i < std::ssize(c.results); ++i) {
    c.set(
        i < count ? after_rounds(c, carried[i], body) : stacked(c, output_of(body, i), output_axes[i - count], *rounds),
        i);
  }
}

/// Scan of opset 8: sequence lengths come first, and every other operand has a leading batch axis.
void batched_scan_shape(Inference& c) {
  const int64_t count = std::ssize(c.node.inputs()) - 1 - c.positive_attr("num_scan_inputs");
  c.require(count >= 0 && count <= std::ssize(c.results), "num_scan_inputs does not fit the inputs and outputs");
  Graph& body = body_of(c, "body", c.input_count() - 1, c.results.size());
  for (int64_t i = 0; i < std::ssize(body.inputs()); ++i) {
    const int64_t outer = i < count ? 1 : 2;
    Fact each{.type = c.type(i + 1)};
    if (c.fact(i + 1).shape) each.shape = c.shape_from_rank(i + 1, outer).part(outer, c.rank(i + 1));
    feed(body, i, std::move(each));
  }
  infer(body);
  for (size_t i = 0; i < c.results.size(); ++i) c.set_type(output_of(body, i).type, i);
  for (int64_t i = 0; i < std::ssize(c.results); ++i) {
    const auto& each = output_of(body, i).shape;
    if (each) c.set_shape(joined(c.shape(count + 1).part(0, i < count ? 1 : 2), *each), i);
  }
}

void sequence_map_shape(Inference& c) {
  Graph& body = body_of(c, "body", c.input_count(), c.results.size());
  bool members_are_alike = c.fact(0).members.has_value();
  for (size_t i = 0; i < c.input_count(); ++i) {
    const Fact& given = c.fact(i);
    Fact each{.type = given.type};
    if (given.container == Container::tensor) {
      each.shape = given.shape;
    } else if (given.members && !given.members->empty()) {
      const auto& shape = (*given.members)[0].shape;
      if (std::ranges::all_of(given.members->items(), [&](const Fact& member) { return member.shape == shape; }))
        each.shape = shape;
    }
    members_are_alike &= each.shape.has_value();
    feed(body, i, std::move(each));
  }
  infer(body);
  for (size_t i = 0; i < c.results.size(); ++i) {
    const Fact& each = output_of(body, i);
    Fact fact{.type = each.type, .container = Container::sequence};
    if (c.fact(0).members) {
      const bool is_fixed = members_are_alike && each.shape && !each.shape->depends_on(Source::data);
      fact.members = std::vector(c.fact(0).members->size(), is_fixed ? outline_of(each) : Fact{.type = each.type});
    }
    c.set(std::move(fact), i);
  }
}

}  // namespace

Definitions control_flow_ops() {
  return {
      {.name = "If", .traits = branches, .shape = if_shape, .on_export = export_if},
      {.name = "Loop",
       .traits = repeats | ends_by_condition,
       .operands = {{.position = 0, .need = {.valid = {0, 5, true}}}},
       .shape = loop_shape},
      {.name = "Scan", .traits = repeats, .shape = scan_shape, .on_export = export_scan},
      {.name = "onnxfit.BatchedScan",
       .traits = repeats,
       .shape = batched_scan_shape,
       .old_meaning = OldMeaning{"Scan", 8, 8}},
      {.name = "SequenceMap", .traits = on_sequences, .shape = sequence_map_shape},
  };
}

}  // namespace onnxfit::ops
