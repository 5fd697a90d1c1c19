#include "passes/resize/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ops/onnx_node.hpp"
#include "passes/resize/steps.hpp"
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
  bind_inputs(*probe, binding_to(plan.change.from));
  const Demands demands = demands_of(*probe->graph);
  const Sizes traced = sizes_near(demands, wish).value_or(wish);

  bool is_repairable = std::ranges::all_of(demands, [&](const Demand& demand) { return is_met(demand, traced); });
  for (const Axis& axis : axes) {
    if (axis.declared.is_number()) continue;
    const int64_t size = traced.at(axis.name);
    const bool is_baked = !sizes_along(demands, axis.name, traced, limit_for(size)).is_endless();
    plan.change.from[axis.name] = size;
    if (axis.wanted.is_number()) {
      plan.change.to[axis.name] = axis.wanted.number();
      if (axis.wanted == size) settled[axis.name] = size;
      is_repairable &= axis.wanted == size || is_baked;
    } else if (axis.wanted == axis.declared || !is_baked) {
      plan.change.always_open.push_back(axis.name);
      other_wish[axis.name] = size * 2;
    }
  }
  Sizes fixed = traced;
  std::erase_if(fixed, [&](const auto& entry) { return other_wish.contains(entry.first); });
  const Sizes other = sizes_near(demands, other_wish, fixed).value_or(traced);
  for (const std::string& name : plan.change.always_open) plan.change.to[name] = other.at(name);

  // A graph that takes many sizes, but not this one, has nothing baked in that a repair could mend.
  if (!is_repairable) {
    plan.solution = {.demands = demands, .traced = probe};
    return;
  }
  bind_inputs(plan.model, binding_to(settled));
}

/// The first changing axis that leads an input of several axes.
std::string leading_axis(const Plan& plan) {
  for (const Value* input : plan.model.graph->inputs()) {
    if (input->fact.rank() < 2 || input->fact.shape->front().is_number()) continue;
    const std::string name = input->fact.shape->front().text();
    if (std::ranges::contains(plan.change.opened, name) || std::ranges::contains(plan.change.moving(), name))
      return name;
  }
  return {};
}

/// Returns whether the node is still in use.
bool make_edits(Node& node, const Reading& reading, const Binding& bind) {
  Builder b(Builder::InPlace{}, node, {.fold_bytes = RewriteOptions().constant_bytes}, "resize");
  try {
    for (const Edit& edit : reading.edits) {
      if (!edit.is_needed(bind)) continue;
      Value* made = edit.build(b, bind).value();
      if (edit.replaces_node) {
        node.output()->replace_uses_with(made);
        made->name = node.output()->name;
        return false;
      }
      node.set_input(edit.operand, made);
    }
  } catch (const Declined& declined) {
    decline(fmt::format("{} '{}': {}", node.op, node.label(), declined.reason));
  }
  return true;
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

Solution general_solution(const Model& model, SizeChange& change, const std::vector<std::string>& axes,
                          const SearchOptions& options) {
  // Unequal factors tell height from width; equal ones suit a model that needs them equal.
  for (size_t i = 0; i < axes.size(); ++i)
    change.to[axes[i]] = change.from.at(axes[i]) * (2 + std::ssize(axes) - 1 - i);
  Solution solution = solve(model, change, options);
  if (solution.works || axes.empty()) return solution;
  for (const std::string& axis : axes) change.to[axis] = change.from.at(axis) * 2;
  if (axes.size() > 1) solution = solve(model, change, options);
  if (solution.works) return solution;

  // Its demands still tell which sizes would do.
  SizeChange other = change;
  for (const std::string& axis : axes) other.to[axis] = change.from.at(axis);
  for (const std::string& axis : axes) {
    SizeSet sizes = sizes_along(solution.demands, axis, other.to, limit_for(change.to.at(axis)));
    std::erase(sizes.members, change.from.at(axis));
    const auto size = sizes.nearest(change.to.at(axis));
    if (!size) return solution;
    other.to[axis] = *size;
  }
  Solution second = solve(model, other, options);
  if (!second.works) return solution;
  change = other;
  return second;
}

Plan plan_for(const Model& model, const DeclaredShapes& declared, const SearchOptions& options, Batch batch) {
  Plan plan{.model = model.clone()};
  remove_dead_code(*plan.model.graph);
  SizeChange& change = plan.change;
  const std::vector<Axis> axes = name_axes(plan.model, declared);
  for (const Axis& axis : axes) {
    plan.wanted[axis.name] = axis.wanted;
    if (!axis.declared.is_number()) continue;
    change.from[axis.name] = axis.declared.number();
    change.to[axis.name] = (axis.wanted.is_number() ? axis.wanted : axis.declared).number();
  }
  place_open_axes(plan, axes);
  for (const auto& [name, size] : plan.wanted) {
    if (!size.is_number() && !std::ranges::contains(change.always_open, name)) change.opened.push_back(name);
  }
  if (plan.solution.traced) return plan;
  if (batch != Batch::none) change.batch = leading_axis(plan);
  change.runs_decide_batch = batch == Batch::checked && !change.batch.empty();
  plan.solution = general_solution(plan.model, change, std::vector(change.opened), options);
  return plan;
}

Model apply(const Plan& plan, const Binding& bind) {
  Model model = plan.model.clone();
  bind_inputs(model, bind);
  const std::vector<Step> steps = steps_of(*model.graph), traced = steps_of(*plan.solution.traced->graph);
  for (size_t position = 0; position < steps.size(); ++position) {
    const auto reading = plan.solution.readings.find(position);
    if (reading == plan.solution.readings.end() || make_edits(*steps[position].node, reading->second, bind))
      infer_step(steps[position], *traced[position].node);
  }
  remove_dead_code(*model.graph);
  raise_opset_if_needed(model);
  return model;
}

}  // namespace onnxfit::resizing
