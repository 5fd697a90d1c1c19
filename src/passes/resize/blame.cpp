// Says why a size does not work, in terms of the node and the weight that refuse it.
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "analysis/shape_flow.hpp"
#include "passes/resize/plan.hpp"

namespace onnxfit {

std::string SizeLimit::culprit() const {
  if (weight_type.empty()) return fmt::format("{} '{}'", op, node);
  return fmt::format("{} '{}' with weight {}{}", op, node, weight.empty() ? "" : "'" + weight + "' ", weight_type);
}

namespace resizing {
namespace {

/// The largest stored tensor that a value is made from, floats first. Null if the model's inputs go into it.
const Value* weight_behind(const Value* value) {
  const auto heft = [](const Value* stored) {
    return std::pair(is_float(stored->fact.type), stored->fact.constant->count());
  };
  const Value* heaviest = nullptr;
  std::unordered_set<const Value*> seen{value};
  for (std::vector<const Value*> open{value}; !open.empty();) {
    const Value* next = open.back();
    open.pop_back();
    if (next == nullptr) continue;
    if (next->is_input()) return nullptr;
    if (next->is_stored() && (heaviest == nullptr || heft(next) > heft(heaviest))) heaviest = next;
    if (next->producer() == nullptr || next->producer()->is("Shape")) continue;
    for (const Value* input : next->producer()->inputs()) {
      if (seen.insert(input).second) open.push_back(input);
    }
  }
  return heaviest;
}

/// Sequences are laid out as [batch, tokens, features], and attention scores are [..., tokens, tokens].
bool counts_tokens(const Demand& demand, int64_t size) {
  const Value& result = *demand.node->output();
  if (demand.what != "entries along an axis" || result.fact.rank() < 3) return false;
  const auto is_softmax = [](Use use) { return use.node->op.ends_with("Softmax"); };
  const Shape& shape = *result.fact.shape;
  return shape[shape.rank() - 2] == size && (shape.rank() == 3 || std::ranges::any_of(result.uses(), is_softmax));
}

}  // namespace

SizeLimit limit_of(const Demand& demand, const Sizes& sizes) {
  const Node& node = *demand.node;
  SizeLimit limit{.kind = "structure", .op = node.origin ? node.origin->op : node.op, .node = node.label()};
  if (node.origin) limit.source = source_of(*node.origin);
  Demand shown = demand;
  const bool is_symmetric = demand.kind == Demand::Kind::equal || demand.kind == Demand::Kind::broadcast;
  if (demand.operand >= 0 && is_shape_operand(node, demand.operand)) {
    if (weight_behind(node.input(demand.operand)) != nullptr) limit.kind = "baked";
  } else if (demand.operand >= 0) {
    const Value* weight = weight_behind(node.input(demand.operand));
    if (weight == nullptr && is_symmetric) {
      weight = weight_behind(node.input(0));
      if (weight != nullptr) std::swap(shown.found, shown.wanted);
    }
    if (weight != nullptr) {
      limit.kind = "weight";
      limit.weight = weight->name;
      limit.weight_type = weight->fact.text();
    }
  }
  shown.found = binding_to(sizes)(shown.found);
  shown.wanted = binding_to(sizes)(shown.wanted);
  if (shown.wanted.is_number() && counts_tokens(demand, shown.wanted.number())) shown.what = "tokens";
  limit.problem = "gets " + shown.text();
  return limit;
}

SizeLimit as_baked(SizeLimit limit) {
  limit.kind = "baked";
  limit.weight = limit.weight_type = "";
  return limit;
}

std::vector<SizeLimit> limits_at(const Demands& demands, const Sizes& sizes) {
  constexpr size_t most_limits = 4;
  std::vector<SizeLimit> limits;
  std::set<std::pair<int64_t, int64_t>> seen;
  for (const Demand& demand : demands) {
    if (is_met(demand, sizes)) continue;
    const int64_t found = *value_at(demand.found, sizes), wanted = *value_at(demand.wanted, sizes);
    if (!seen.emplace(std::min(found, wanted), std::max(found, wanted)).second) continue;
    // Once one node has failed, only a weight's complaint is more than an echo.
    SizeLimit limit = limit_of(demand, sizes);
    if (limits.empty() || (limit.kind == "weight" && limits.size() < most_limits)) limits.push_back(std::move(limit));
  }
  return limits;
}

std::vector<SizeRepair> repairs_of(const Plan& plan) {
  std::vector<const Node*> nodes;
  for (const Node& node : plan.reading.traced->graph->nodes()) nodes.push_back(&node);
  std::vector<SizeRepair> repairs;
  for (const Decision& decision : plan.reading.decisions) {
    if (!plan.needs(decision)) continue;
    const Node& node = *nodes[decision.position];
    for (const Edit& edit : decision.option.edits) {
      const Shape after = bound(edit.after, plan.to_wanted());
      if (after != edit.before)
        repairs.push_back({node.op, node.label(), std::string(edit.what), edit.before.text(), after.text()});
    }
  }
  return repairs;
}

SizeVerdict refusal_of(const Plan& plan, const ResizeOptions& options) {
  // The reading that got furthest at an impossible size may be a far-fetched one; one that works elsewhere is not.
  const Sizes& asked = plan.move.to;
  Reading reading = plan.reading;
  std::vector<std::string> moving;
  for (const auto& [name, size] : plan.move.from) {
    if (asked.contains(name) && size != asked.at(name) && !std::ranges::contains(plan.move.always_open, name))
      moving.push_back(name);
  }
  if (!reading.decisions.empty() && plan.opened().empty()) {
    Move move = plan.move;
    const Reading general = general_reading(plan.model, move, moving, {.allow_approximate = options.allow_approximate});
    if (general.works && !limits_at(general.demands, asked).empty()) reading = general;
  }

  SizeVerdict verdict{.verdict = "refused", .limits = limits_at(reading.demands, asked)};
  if (verdict.limits.empty()) verdict.limits.push_back({.kind = "structure", .problem = reading.fault});
  const auto nearest = sizes_near(reading.demands, asked);
  if (!nearest || *nearest == asked) return verdict;
  const Binding at_nearest = [&](const Expr& size) {
    const bool stays_open = !size.is_number() && !plan.wanted.at(size.text()).is_number() &&
                            asked.at(size.text()) == nearest->at(size.text());
    return stays_open ? plan.to_wanted()(size) : binding_to(*nearest)(size);
  };
  for (size_t i = 0; i < plan.model.inputs.size(); ++i) {
    const auto& shape = plan.model.graph->inputs()[i]->fact.shape;
    if (!shape || shape->is_static()) continue;
    const std::string sizes = bound(*shape, at_nearest).text();
    verdict.nearest.push_back(fmt::format("{}:{}", plan.model.inputs[i].name, sizes.substr(1, sizes.size() - 2)));
  }
  for (const auto& [name, size] : *nearest) {
    if (size == asked.at(name)) continue;
    verdict.alternatives.push_back(
        fmt::format("{} takes {}", name, sizes_along(reading.demands, name, *nearest, limit_for(size)).text()));
  }
  return verdict;
}

}  // namespace resizing
}  // namespace onnxfit
