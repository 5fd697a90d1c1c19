#include "passes/precision/index_bounds.hpp"

#include <unordered_set>

#include "ops/needs.hpp"
#include "ops/traits.hpp"
#include "rewrite/materialization.hpp"
#include "rules/control_flow/loops.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

/// Coordinates have a range for each axis, and one range has to hold them all.
Range valid_indices(const Node& lookup, size_t position) {
  const Needs needs = needs_of_operand(lookup, position);
  if (needs.all.is_index) return needs.all.valid;
  if (needs.columns.empty() || !lookup.input(position)->fact.is_static()) return {};
  Range valid = needs.columns.begin()->second.valid;
  for (const auto& [axis, need] : needs.columns) valid = valid.join(need.valid);
  return valid;
}

/// The numbers that `value` can hold if the nodes that look up all its elements are not to fail.
Range valid_as_index(const Value& value);

/// The rows of `value` that `lookup` is sure to pick, if it picks one at a time: x[2], or x[trip] in a Loop.
Dims rows_picked(const Node& lookup, const Value& value, int64_t rows) {
  const Value* row = has_trait(lookup, Trait::takes_slices) ? lookup.input(1) : nullptr;
  if (row == nullptr || row->fact.rank() != 0 || named_axes(lookup) != Dims{0}) return {};
  if (lookup.graph() == value.graph())
    return row->is_constant() ? Dims{floor_mod(row->fact.constant->int_at(0), rows)} : Dims{};
  const Node* loop = lookup.graph()->parent();
  const bool picks_every_row = loop != nullptr && loop->graph() == value.graph() &&
                               has_trait(*loop, Trait::ends_by_condition) && row == lookup.graph()->inputs()[0] &&
                               loop->input(0) != nullptr && loop->input(0)->fact.range().low >= rows &&
                               never_stops_early(*loop);
  return picks_every_row ? sequence(0, rows) : Dims{};
}

/// valid_as_index() of a value whose rows are all picked, one by one.
Range valid_row_by_row(const Value& value) {
  const int64_t rows = value.fact.is_static() && value.fact.rank() > 0 ? value.fact.shape->dims().front() : 0;
  if (rows == 0) return {};
  std::unordered_set<int64_t> picked;
  std::optional<Range> valid;
  for (const auto [reader, position] : value.uses()) {
    const Dims some = position == 0 ? rows_picked(*reader, value, rows) : Dims{};
    const Range part = some.empty() ? Range() : valid_as_index(*reader->output());
    if (part.magnitude() == infinity) continue;
    picked.insert_range(some);
    valid = valid.value_or(part).join(part);
  }
  return std::ssize(picked) == rows ? *valid : Range();
}

Range valid_as_index(const Value& value) {
  Range valid = valid_row_by_row(value);
  for (const auto [reader, position] : value.uses()) {
    if (reader->is_terminator() || reader->graph() != value.graph()) continue;
    if (position == 0 && (materializes(*reader) || has_trait(*reader, Trait::permutes_axes))) {
      valid = valid.meet(valid_as_index(*reader->output()));
    } else if (has_trait(*reader, Trait::picks | Trait::scatters) && reader->input(0)->fact.is_static()) {
      valid = valid.meet(valid_indices(*reader, position));
    }
  }
  return valid;
}

}  // namespace

bool bound_index_inputs(Model& model) {
  bool has_changed = false;
  for (Value* input : model.graph->inputs()) {
    const Range known = input->fact.range(), both = known.meet(valid_as_index(*input));
    if (!is_integer(input->fact.type) || both == known || both.low > both.high) continue;
    input->fact.bounds = both;
    has_changed = true;
  }
  return has_changed;
}

}  // namespace onnxfit
