#include "driver/fit/interface_record.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "passes/precision/narrowing.hpp"
#include "runtime/record.hpp"

namespace onnxfit {
namespace {

std::vector<Port> ports_of(const std::vector<Port>& declared, std::span<Value* const> values) {
  std::vector<Port> ports;
  for (size_t i = 0; i < values.size(); ++i) {
    const Fact& fact = values[i]->fact;
    const Fact& known = fact.type == Type::unknown ? declared[i].declared : fact;
    ports.push_back({declared[i].name, {.type = known.type, .container = known.container, .shape = known.shape}});
  }
  return ports;
}

bool is_changed(const Fact& before, const Fact& after) {
  const bool ranks_differ = before.shape && after.shape && before.rank() != after.rank();
  return ranks_differ || (before.type != after.type && before.type != Type::unknown);
}

/// Adds the bounds that the user has promised, and those that the fit has put on the inputs.
void add_premises(Interface& interface, const SourceModel& source, const std::set<Assumption>& assumptions) {
  Model narrowed = assumptions.contains(Assumption::finite_inputs) ? source.canonical().clone() : Model();
  assume_finite_inputs(narrowed);
  const VerifyOptions& given = source.verify_options();
  for (Port& port : interface.inputs) {
    Fact& fact = port.declared;
    if (const auto promised = given.ranges.find(port.name); promised != given.ranges.end()) {
      const Range range = promised->second;
      if (!Range::of(fact.type).within({range.low, range.high}))
        fact.bounds = fact.bounds.meet({range.low, range.high});
    }
    if (assumptions.contains(Assumption::inputs_fit_int32) && fact.type == Type::i64)
      fact.bounds = fact.bounds.meet(Range::of(Type::i32));
    const auto is_index = [&](const Value* input) { return input->name == port.name && is_open_index(*input); };
    if (assumptions.contains(Assumption::indices_not_negative) &&
        std::ranges::any_of(source.canonical().graph->inputs(), is_index))
      fact.bounds = fact.bounds.meet({.low = 0});
    const auto is_finite = [&](const Value* input) {
      return input->name == port.name && input->fact.range().is_finite();
    };
    if (is_float(fact.type) && std::ranges::any_of(narrowed.graph->inputs(), is_finite))
      fact.bounds = fact.bounds.meet(finite_floats);
  }
}

/// An integer input that has become a float takes only the values of which the float holds every one.
void add_bounds_of_floats(Interface& interface, const Interface& fitted) {
  for (Port& port : interface.inputs) {
    const auto now = std::ranges::find(fitted.inputs, port.name, &Port::name);
    if (now == fitted.inputs.end() || !is_integer(port.declared.type) || !is_float(now->declared.type)) continue;
    if (const Range exact = Range::exact_in(now->declared.type); !Range::of(port.declared.type).within(exact))
      port.declared.bounds = port.declared.bounds.meet(exact);
  }
}

}  // namespace

std::string form_of(const Fact& fact) {
  Fact shown = fact;
  for (int64_t axis = 0; axis < fact.rank(); ++axis) {
    if (!(*fact.shape)[axis].is_number()) (*shown.shape)[axis] = Expr::symbol("?");
  }
  return shown.text();
}

Interface interface_of(const Model& model) {
  return {ports_of(model.inputs, model.graph->inputs()), ports_of(model.outputs, model.graph->outputs())};
}

Interface extended_interface(const SourceModel& source, const Interface& after, const std::vector<std::string>& padded,
                             const std::set<Assumption>& assumptions) {
  const NamedTensors& pinned = source.verify_options().pinned;
  Interface before = interface_of(source.canonical());
  for (const auto& [name, value] : pinned) before.inputs.push_back({name, Fact::of(value.type(), Shape(value.dims()))});
  Interface interface = recorded_interface(source.original(), before);
  for (const auto& [name, value] : pinned) interface.freeze(name, value);
  add_premises(interface, source, assumptions);
  add_bounds_of_floats(interface, after);
  interface.steps.append_range(steps_between(before, after, padded));
  return interface;
}

std::vector<InterfaceChange> record_interface(const SourceModel& source, Fit& fit) {
  const Interface before = interface_of(source.canonical()), after = interface_of(fit.model);
  std::vector<InterfaceChange> changes = source.requested_changes();
  for (const auto& [name, tensor] : source.verify_options().pinned) {
    changes.push_back({.name = name, .is_input = true, .before = Fact::of(tensor).text()});
  }
  const auto compare = [&](const std::vector<Port>& olds, const std::vector<Port>& news, bool is_input) {
    for (const Port& port : news) {
      const auto old = std::ranges::find(olds, port.name, &Port::name);
      const bool is_padded = !is_input && std::ranges::contains(fit.padding.padded_outputs, port.name);
      if (old != olds.end() && !is_padded && !is_changed(old->declared, port.declared)) continue;
      changes.push_back(
          {port.name, is_input, old != olds.end() ? form_of(old->declared) : "", form_of(port.declared), is_padded});
    }
  };
  compare(before.inputs, after.inputs, true);
  compare(before.outputs, after.outputs, false);

  const Interface extended = extended_interface(source, after, fit.padding.padded_outputs, fit.log.assumptions);
  if (!changes.empty() || encode_record(extended) != encode_record(recorded_interface(source.original(), before)))
    set_record(fit.model, extended);
  return changes;
}

}  // namespace onnxfit
