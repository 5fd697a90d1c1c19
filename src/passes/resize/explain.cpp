#include "passes/resize/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "analysis/shape_flow.hpp"
#include "ops/traits.hpp"
#include "passes/resize/steps.hpp"
#include "support/text.hpp"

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
    if (next->producer() == nullptr || has_trait(*next->producer(), Trait::measures)) continue;
    for (const Value* input : next->producer()->inputs()) {
      if (seen.insert(input).second) open.push_back(input);
    }
  }
  return heaviest;
}

/// Sequences are laid out as [batch, tokens, features], and attention scores are [..., tokens, tokens].
bool counts_tokens(const Demand& demand, int64_t size) {
  if (!is_elementwise(*demand.node) || demand.node->output()->fact.rank() < 3) return false;
  const Value& result = *demand.node->output();
  const auto is_softmax = [](Use use) { return has_trait(*use.node, Trait::normalizes_exponentials); };
  const Shape& shape = *result.fact.shape;
  return shape[shape.rank() - 2] == size && (shape.rank() == 3 || std::ranges::any_of(result.uses(), is_softmax));
}

std::string meaning_of(const Question::Choice& choice, const Binding& bind) {
  std::vector<std::string> edits;
  for (const Edit& edit : choice.reading.edits) {
    if (edit.is_needed(bind))
      edits.push_back(fmt::format("{} {} -> {}", edit.what, edit.before.text(), bound(edit.after, bind).text()));
  }
  if (edits.empty()) edits.emplace_back("as written");
  if (choice.result && !choice.result->depends_on(Source::data) && !choice.result->depends_on(Source::analysis))
    edits.push_back("which gives " + bound(*choice.result, bind).text());
  return fmt::format("{}", fmt::join(edits, ", "));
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
    if (limits.empty() || (!limit.weight_type.empty() && limits.size() < most_limits))
      limits.push_back(std::move(limit));
  }
  return limits;
}

std::vector<SizeRepair> repairs_of(const Plan& plan) {
  const std::vector<Step> steps = steps_of(*plan.solution.traced->graph);
  const Binding bind = plan.to_wanted();
  std::vector<SizeRepair> repairs;
  for (const auto& [position, reading] : plan.solution.readings) {
    const Node& node = *steps[position].node;
    for (const Edit& edit : reading.edits) {
      if (edit.is_needed(bind))
        repairs.push_back({node.op, node.label(), edit.what, edit.before.text(), bound(edit.after, bind).text()});
    }
  }
  return repairs;
}

std::vector<std::string> Doubt::lines() const {
  std::vector<std::string> lines{problem + ":"};
  for (const std::string& meaning : meanings)
    lines.push_back(fmt::format("  --reading {}   {}", shell_word(fmt::format("{}:{}", key, lines.size())), meaning));
  return lines;
}

std::vector<Doubt> doubts_of(const Plan& plan) {
  std::vector<Doubt> doubts;
  for (const Question& question : plan.solution.questions) {
    const Node& node = *question.node;
    const std::string subject =
        node.is_terminator() ? "a constant output" : fmt::format("{} '{}'", node.op, node.label());
    Doubt& doubt = doubts.emplace_back(question.key);
    doubt.problem = question.choices.size() > 1
                        ? fmt::format("{} can be read in {} ways", subject, question.choices.size())
                        : fmt::format("{} may have been made for the old sizes alone", subject);
    for (const Question::Choice& choice : question.choices)
      doubt.meanings.push_back(meaning_of(choice, plan.to_wanted()));
  }
  return doubts;
}

SizeRefusal cannot_resize(const Plan& plan, const std::string& why, const std::string& next_step) {
  return SizeRefusal(fmt::format("{} cannot be given these sizes: {}", plan.model.path.string(), why), next_step);
}

SizeVerdict verdict_on(const Plan& plan, const SearchOptions& options) {
  // The solution that got furthest at an impossible size may be a far-fetched one; one that works elsewhere is not.
  const Sizes& asked = plan.change.to;
  Solution solution = plan.solution;
  if (!solution.readings.empty() && plan.change.opened.empty()) {
    SizeChange change = plan.change;
    const Solution general = general_solution(plan.model, change, plan.change.moving(), options);
    if (general.works && !limits_at(general.demands, asked).empty()) solution = general;
  }

  SizeVerdict verdict{.verdict = "refused", .limits = limits_at(solution.demands, asked)};
  if (verdict.limits.empty()) verdict.limits.push_back({.kind = "structure", .problem = solution.fault});
  const auto nearest = sizes_near(solution.demands, asked);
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
        fmt::format("{} takes {}", name, sizes_along(solution.demands, name, *nearest, limit_for(size)).text()));
  }
  return verdict;
}

}  // namespace resizing
}  // namespace onnxfit
