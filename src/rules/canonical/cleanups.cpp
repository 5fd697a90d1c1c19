#include <algorithm>

#include "ops/traits.hpp"
#include "rewrite/canonicalize.hpp"
#include "rewrite/idioms.hpp"
#include "rewrite/materialization.hpp"
#include "rules/canonical/canonical.hpp"
#include "rules/canonical/scatter_chains.hpp"
#include "rules/canonical/strides.hpp"

namespace onnxfit {
namespace {

bool keeps_shape(const Node& node, size_t operand = 0) {
  const Fact& result = node.output()->fact;
  return result.shape && result.shape == node.input(operand)->fact.shape;
}

bool is_everywhere(const Value* value, double number) {
  return value != nullptr && value->is_constant() && value->fact.constant->uniform() == number;
}

ValueRefs drop_identity(const Node&, Builder& b) { return {b.input(0)}; }

ValueRefs drop_dropout(const Node& node, Builder& b) {
  return is_unpredictable(node) || node.is_used(1) ? ValueRefs() : ValueRefs{b.input(0)};
}

ValueRefs drop_whole_copy(const Node& node, Builder& b) {
  if (node.outputs().size() != 1 || !keeps_shape(node)) return {};
  if (node.is("Pad") && !is_everywhere(node.input(1), 0)) return {};
  if (node.is("Slice") && node.input(4) != nullptr && node.input(4)->fact.range().low <= 0) return {};
  return {b.input(0)};
}

ValueRefs drop_neutral_operand(const Node& node, Builder& b) {
  const double neutral = node.is("Add") || node.is("Sub") || node.is("Or") || node.is("Xor") ? 0 : 1;
  if (keeps_shape(node, 0) && is_everywhere(node.input(1), neutral)) return {b.input(0)};
  if (has_trait(node, Trait::commutes) && keeps_shape(node, 1) && is_everywhere(node.input(0), neutral))
    return {b.input(1)};
  return {};
}

ValueRefs drop_double_negation(const Node& node, Builder& b) {
  const Node* first = node.input(0)->produced_by(node.op);
  return first != nullptr ? ValueRefs{b.ref(first->input(0))} : ValueRefs();
}

ValueRefs settle_where(const Node& node, Builder& b) {
  if (keeps_shape(node, 1) && is_everywhere(node.input(0), 1)) return {b.input(1)};
  if (keeps_shape(node, 2) && is_everywhere(node.input(0), 0)) return {b.input(2)};
  const Node* negation = node.input(0)->produced_by("Not");
  if (negation == nullptr || negation->output()->only_user() == nullptr) return {};
  return {where(b.ref(negation->input(0)), b.input(2), b.input(1))};
}

// Less(ArgMax(x), 0)  ->  false.  Exporters guard each division of integers with such a test.
ValueRefs settle_test(const Node& node, Builder& b) {
  const Fact& result = node.output()->fact;
  const Range range = result.range();
  if (is_float(node.input(0)->fact.type) || range.low != range.high || !result.is_static() ||
      result.shape->count().number() > b.options().fold_bytes)
    return {};
  return {b.constant(Tensor::filled(Type::boolean, result.shape->dims(), range.low))};
}

ValueRefs cast_like_as_cast(const Node& node, Builder& b) {
  if (!is_numeric(node.input(1)->fact.type)) return {};
  return {cast(b.input(0), b.input(1).type())};
}

/// How many materializations lie on the chain that ends in `value`, as far back as `head`.
int materializations_between(const Value* head, const Value* value) {
  int count = 0;
  for (; value != head && value->producer() != nullptr && materializes(*value->producer()); ++count) {
    value = value->producer()->input(0);
  }
  return count;
}

ValueRefs collapse_materializations(const Node& node, Builder& b) {
  const Fact &from = node.input(0)->fact, &to = node.output()->fact;
  if (from.type == Type::unknown) return {};
  if (from.type == to.type && (node.is("Cast") || keeps_shape(node))) return {b.input(0)};
  const Node* producer = node.input(0)->producer();
  if (producer == nullptr || !materializes(*producer) || !to.shape) return {};
  if (!materializes(node)) {
    const bool skips_cast = producer->is("Cast") && !(is_float(producer->input(0)->fact.type) && is_integer(to.type));
    return skips_cast && is_numeric(to.type) ? ValueRefs{cast(b.input(0), to.type)} : ValueRefs();
  }
  Value* head = behind_materializations(node.input(0));
  const bool reshapes = head->fact.shape != to.shape;
  if (reshapes && !constant_reshape_operand(head->fact, *to.shape)) {
    const auto added = head->fact.shape ? added_unit_axes(*head->fact.shape, *to.shape) : std::nullopt;
    return added && head->fact.type == to.type ? ValueRefs{b.op("Unsqueeze", {b.ref(head), b.ints(*added)})}
                                               : ValueRefs();
  }
  const int needed = (reshapes ? 1 : 0) + (head->fact.type != to.type ? 1 : 0);
  if (needed >= materializations_between(head, node.output())) return {};
  return {needed == 0 ? b.ref(head) : materialize(b.input(0), to.type, *to.shape)};
}

// Reshape(x[N,T,64], Concat(N, T, 4, 16))  ->  Reshape(x, [0,0,4,16])
ValueRefs store_reshape_operand(const Node& node, Builder& b) {
  const auto& shape = node.output()->fact.shape;
  if (!shape || node.input(1)->is_constant() || shape->depends_on(Source::analysis)) return {};
  const auto operand = constant_reshape_operand(node.input(0)->fact, *shape);
  return operand ? ValueRefs{b.op("Reshape", {b.input(0), b.ints(*operand)})} : ValueRefs();
}

ValueRefs merge_transposes(const Node& node, Builder& b) {
  if (!node.attributes.has("perm")) return {};
  const Dims& order = node.attr<Dims>("perm");
  if (std::ranges::is_sorted(order)) return {b.input(0)};
  const Node* earlier = node.input(0)->produced_by("Transpose");
  if (earlier == nullptr || !earlier->attributes.has("perm")) return {};
  return {transpose(b.input(0), order)};
}

// A nest of Concats is merged once, from its outermost, or a chain of n would copy n * n operands.
ValueRefs merge_concats(const Node& node, Builder& b) {
  if (node.inputs().size() == 1) return {b.input(0)};
  const auto axis = node.attr<int64_t>("axis");
  const auto is_empty = [&](const Value* part) {
    return axis >= 0 && axis < part->fact.rank() && (*part->fact.shape)[axis] == 0;
  };
  const auto is_nested = [&](const Value* part) {
    const auto joins = [&](const Node* join) {
      return join != nullptr && join->is("Concat") && join->attr<int64_t>("axis", -1) == axis;
    };
    return part->uses().size() == 1 && joins(part->producer()) && joins(part->only_user());
  };
  if (std::ranges::none_of(node.inputs(), is_empty) &&
      (is_nested(node.output()) || std::ranges::none_of(node.inputs(), is_nested)))
    return {};
  ValueRefs parts;
  for (std::vector<Value*> waiting(node.inputs().rbegin(), node.inputs().rend()); !waiting.empty();) {
    Value* part = waiting.back();
    waiting.pop_back();
    if (is_nested(part) && !is_nested(node.output())) {
      waiting.append_range(part->producer()->inputs() | std::views::reverse);
    } else {
      parts.push_back(b.ref(part));
    }
  }
  return {concat(parts, axis)};
}

struct Interval {
  int64_t axis, begin, end;
};

/// The one static interval that a Slice with step 1 takes.
std::optional<Interval> interval_of(const Node& node) {
  const auto strides = strides_read_by(node);
  if (!strides || strides->size() != 1 || strides->front().step != 1) return std::nullopt;
  const auto [axis, first, step, count] = strides->front();
  return Interval{axis, first, first + count};
}

// Slice(Concat(a[4], b[6]), 5:7)  ->  Slice(b, 1:3).  Successive writes to one tensor leave such pairs.
ValueRefs slice_the_part(const Node& node, Builder& b) {
  const Node* whole = node.input(0)->producer();
  if (whole == nullptr || !(whole->is("Concat") || whole->is("Slice"))) return {};
  const auto wanted = interval_of(node);
  if (!wanted) return {};
  const auto [axis, begin, end] = *wanted;
  if (whole->is("Slice")) {
    const auto outer = interval_of(*whole);
    if (!outer || outer->axis != axis) return {};
    return {slice(b.ref(whole->input(0)), axis, outer->begin + begin, outer->begin + end)};
  }
  if (whole->attr<int64_t>("axis") != axis) return {};
  ValueRefs taken;
  int64_t offset = 0, cuts = 0;
  for (Value* value : whole->inputs()) {
    const ValueRef part = b.ref(value);
    const int64_t length = part.dim(axis), first = std::max<int64_t>(begin - offset, 0),
                  last = std::min(end - offset, length);
    offset += length;
    if (first >= last) continue;
    taken.push_back(slice(part, axis, first, last));
    cuts += taken.back() != part && !part.is_constant() ? 1 : 0;
  }
  // Beside a Concat that stays, one of ever more of its parts would make a chain of writes quadratic.
  constexpr size_t most_repeated_parts = 16;
  const bool is_no_larger =
      taken.size() == 1 ||
      (whole->output()->uses().size() == 1 ? cuts <= 1 : cuts == 0 && taken.size() <= most_repeated_parts);
  return is_no_larger ? ValueRefs{concat(taken, axis)} : ValueRefs();
}

}  // namespace

const Rules& basic_cleanups() {
  static const Rules cleanups = [] {
    Rules all = {
        {"drop-identity", {"Identity"}, Exactness::exact, "its operand", drop_identity},
        {"drop-dropout", {"Dropout"}, Exactness::exact, "its operand", drop_dropout},
        {"drop-whole-copy",
         {"Slice", "Expand", "Tile", "Pad", "Split"},
         Exactness::exact,
         "its operand",
         drop_whole_copy},
        {"drop-neutral-operand",
         {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor"},
         Exactness::exact,
         "its other operand",
         drop_neutral_operand},
        {"drop-double-negation", {"Neg", "Not"}, Exactness::exact, "what was negated", drop_double_negation},
        {"settle-where", {"Where"}, Exactness::exact, "the operand that is always chosen", settle_where},
        {"settle-test",
         {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or"},
         Exactness::exact,
         "what the ranges of its operands say",
         settle_test},
        {"cast-like-as-cast", {"CastLike"}, Exactness::exact, "a Cast", cast_like_as_cast},
        {"collapse-adapters",
         {"Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"},
         Exactness::exact,
         "at most one Cast and one Reshape",
         collapse_materializations},
        {"store-reshape-operand", {"Reshape"}, Exactness::exact, "a Reshape to a stored shape", store_reshape_operand},
        {"merge-transposes", {"Transpose"}, Exactness::exact, "one Transpose", merge_transposes},
        {"merge-concats", {"Concat"}, Exactness::exact, "one Concat", merge_concats},
        {"slice-the-part", {"Slice"}, Exactness::exact, "a Slice of the one part that it reads", slice_the_part},
    };
    all.append_range(scatter_chain_cleanups());
    return all;
  }();
  return cleanups;
}

}  // namespace onnxfit
