#include "passes/resize/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "ops/onnx_node.hpp"
#include "rewrite/canonicalize.hpp"

namespace onnxfit::resizing {
namespace {

struct Axis {
  std::string name;
  int64_t position;
  Expr declared, wanted;
};

/// Gives each axis that is open or changes a symbol. Axes that go together share one.
std::vector<Axis> name_axes(Model& model, const DeclaredShapes& declared) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    auto& shape = model.graph->inputs()[i]->fact.shape;
    const auto before = declared.find(model.inputs[i].name);
    for (int64_t position = 0; shape && position < shape->rank(); ++position) {
      Expr& size = (*shape)[position];
      const Axis axis{axis_name(model.inputs[i], position), position,
                      before == declared.end() ? size : before->second[position], size};
      if (size.is_number() && (axis.declared == size || size == 0)) continue;
      const auto twin = std::ranges::find_if(axes, [&](const Axis& other) {
        const bool is_named = !axis.declared.is_number() || !axis.wanted.is_number();
        return other.declared == axis.declared && other.wanted == axis.wanted &&
               (is_named || other.position == position);
      });
      size = Expr::symbol(twin != axes.end() ? twin->name : axes.emplace_back(axis).name);
    }
  }
  return axes;
}

/// A file may call an axis open and still have one size baked in. The graph's own demands tell which size that was.
void place_open_axes(Plan& plan, const std::vector<Axis>& axes) {
  Sizes wish, other_wish, settled;
  for (const Axis& axis : axes) {
    if (axis.declared.is_number()) continue;
    wish[axis.name] = axis.wanted.is_number() ? axis.wanted.number() : sample_size + 66 * std::ssize(wish);
  }
  if (wish.empty()) return;
  const auto probe = std::make_shared<Model>(plan.model.clone());
  bind_inputs(*probe, binding_to(plan.move.from));
  const Demands demands = demands_of(*probe->graph);
  const Sizes traced = sizes_near(demands, wish).value_or(wish);

  bool is_repairable = std::ranges::all_of(demands, [&](const Demand& demand) { return is_met(demand, traced); });
  for (const Axis& axis : axes) {
    if (axis.declared.is_number()) continue;
    const int64_t size = traced.at(axis.name);
    const bool is_baked = !sizes_along(demands, axis.name, traced, limit_for(size)).is_endless();
    plan.move.from[axis.name] = size;
    if (axis.wanted.is_number()) {
      plan.move.to[axis.name] = axis.wanted.number();
      if (axis.wanted == size) settled[axis.name] = size;
      is_repairable &= axis.wanted == size || is_baked;
    } else if (axis.wanted == axis.declared || !is_baked) {
      plan.move.always_open.push_back(axis.name);
      other_wish[axis.name] = size * 2;
    }
  }
  Sizes fixed = traced;
  std::erase_if(fixed, [&](const auto& entry) { return other_wish.contains(entry.first); });
  const Sizes other = sizes_near(demands, other_wish, fixed).value_or(traced);
  for (const std::string& name : plan.move.always_open) plan.move.to[name] = other.at(name);

  // A graph that takes many sizes, but not this one, has nothing baked in that a repair could mend.
  if (!is_repairable) {
    plan.reading = {.demands = demands, .traced = probe};
    return;
  }
  bind_inputs(plan.model, binding_to(settled));
}

ReadingOptions reading_options(const ResizeOptions& options) {
  ReadingOptions parsed{.allow_approximate = options.allow_approximate};
  for (const std::string& text : options.readings) {
    const size_t colon = text.rfind(':');
    const char* end = text.data() + text.size();
    int64_t number = 0;
    if (colon == std::string::npos || std::from_chars(text.data() + colon + 1, end, number).ptr != end) {
      throw Error(fmt::format("--reading {} is no choice of a reading", text),
                  "write a node and a number, as in --reading /view:2");
    }
    if (parsed.chosen.emplace(text.substr(0, colon), number).first->second != number)
      throw Error(fmt::format("--reading {} contradicts an earlier --reading for that node", text), "give one of them");
  }
  return parsed;
}

void require_all_used(const ReadingOptions& options, const Reading& reading) {
  for (const auto& [node, number] : options.chosen) {
    if (reading.settled.contains(node)) continue;
    throw Error(fmt::format("--reading {}:{} names no node whose sizes can be read in several ways", node, number),
                "leave it out, and onnxfit says where there is a choice");
  }
}

void make_edits(Node& node, const Option& option, const Binding& bind) {
  Builder b(Builder::InPlace{}, node, {.fold_bytes = RewriteOptions().constant_bytes}, "resize");
  for (const Edit& edit : option.edits) {
    Value* made = edit.build(b, bind).value();
    if (edit.operand == Edit::whole_node) {
      node.output()->replace_uses_with(made);
      made->name = node.output()->name;
    } else {
      node.set_input(edit.operand, made);
    }
  }
}

/// New nodes, such as Range, may be younger than the file.
void raise_opset_if_needed(Model& model) {
  const auto can_be_exported = [&](const Node* node) { return export_node(*node, model.opset).has_value(); };
  const std::vector<Node*> nodes = model.graph->all_nodes();
  const int own = model.opset;
  while (model.opset <= newest_opset && !std::ranges::all_of(nodes, can_be_exported)) ++model.opset;
  require(model.opset <= newest_opset, fmt::format("the repairs need operators that opset {} lacks", own));
}

}  // namespace

std::string axis_name(const Port& input, int64_t axis) { return fmt::format("{}[{}]", input.name, axis); }

Binding Plan::to_wanted() const {
  return [wanted = wanted](const Expr& size) {
    return size.substitute([&](const Expr& symbol) {
      const auto found = wanted.find(symbol.text());
      return found == wanted.end() ? std::nullopt : std::optional(found->second);
    });
  };
}

std::vector<std::string> Plan::opened() const {
  std::vector<std::string> names;
  for (const auto& [name, size] : wanted) {
    if (!size.is_number() && !std::ranges::contains(move.always_open, name)) names.push_back(name);
  }
  return names;
}

bool Plan::needs(const Decision& decision) const {
  const auto stays_open = [&](const Edit& edit) { return !bound(edit.after, to_wanted()).is_static(); };
  return decision.option.changes > 0 || std::ranges::any_of(decision.option.edits, stays_open);
}

Reading general_reading(const Model& model, Move& move, const std::vector<std::string>& axes,
                        const ReadingOptions& options) {
  // Unequal factors tell height from width; equal ones suit a model that needs them equal.
  for (size_t i = 0; i < axes.size(); ++i) move.to[axes[i]] = move.from.at(axes[i]) * (2 + std::ssize(axes) - 1 - i);
  Reading reading = best_reading(model, move, options);
  if (reading.works || axes.empty()) return reading;
  for (const std::string& axis : axes) move.to[axis] = move.from.at(axis) * 2;
  if (axes.size() > 1) reading = best_reading(model, move, options);
  if (reading.works) return reading;

  // Its demands still tell which sizes would do.
  Move other = move;
  for (const std::string& axis : axes) other.to[axis] = move.from.at(axis);
  for (const std::string& axis : axes) {
    SizeSet sizes = sizes_along(reading.demands, axis, other.to, limit_for(move.to.at(axis)));
    std::erase(sizes.members, move.from.at(axis));
    const auto size = sizes.nearest(move.to.at(axis));
    if (!size) return reading;
    other.to[axis] = *size;
  }
  Reading second = best_reading(model, other, options);
  if (!second.works) return reading;
  move = other;
  return second;
}

Plan plan_for(const Model& model, const DeclaredShapes& declared, const ResizeOptions& options) {
  Plan plan{.model = model.clone()};
  const std::vector<Axis> axes = name_axes(plan.model, declared);
  for (const Axis& axis : axes) {
    plan.wanted[axis.name] = axis.wanted;
    if (!axis.declared.is_number()) continue;
    plan.move.from[axis.name] = axis.declared.number();
    plan.move.to[axis.name] = (axis.wanted.is_number() ? axis.wanted : axis.declared).number();
  }
  place_open_axes(plan, axes);
  const ReadingOptions chosen = reading_options(options);
  if (!plan.reading.traced) {
    for (const Axis& axis : axes) {
      if (axis.position == 0 && plan.move.from.at(axis.name) == 1) plan.move.batches.push_back(axis.name);
    }
    plan.reading = general_reading(plan.model, plan.move, plan.opened(), chosen);
  }
  if (plan.reading.works) require_all_used(chosen, plan.reading);
  return plan;
}

Model carried_out(const Plan& plan, bool keep_open) {
  Model model = plan.model.clone();
  const Binding bind = keep_open ? Binding(std::identity()) : plan.to_wanted();
  bind_inputs(model, bind);
  std::vector<Node*> nodes;
  for (Node& node : model.graph->nodes()) nodes.push_back(&node);
  auto decision = plan.reading.decisions.begin();
  for (size_t position = 0; position < nodes.size(); ++position) {
    Node& node = *nodes[position];
    const bool was_used = node.is_used();
    if (decision != plan.reading.decisions.end() && decision->position == position) {
      try {
        if (keep_open || plan.needs(*decision)) make_edits(node, decision->option, bind);
      } catch (const Declined& declined) {
        decline(fmt::format("{} '{}': {}", node.op, node.label(), declined.reason));
      }
      ++decision;
    }
    if (node.is_used() == was_used) infer(node);
  }
  remove_dead_code(*model.graph);
  raise_opset_if_needed(model);
  return model;
}

}  // namespace onnxfit::resizing
