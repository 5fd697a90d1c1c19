#include "passes/resize/resize.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "passes/resize/plan.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

using namespace resizing;

constexpr std::string_view interpolation_hint =
    "--allow-approximate would interpolate the table, which changes the results";

bool changes_fixed_size(const Model& model, const DeclaredShapes& declared) {
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const auto before = declared.find(model.inputs[i].name);
    const auto& shape = model.graph->inputs()[i]->fact.shape;
    const auto is_kept = [](const Expr& was, const Expr& is) { return !was.is_number() || was == is; };
    if (before != declared.end() && shape && !std::ranges::equal(before->second, *shape, is_kept)) return true;
  }
  return false;
}

[[noreturn]] void refuse(const Plan& plan, const ResizeOptions& options, bool could_interpolate) {
  const SizeVerdict verdict = refusal_of(plan, options);
  std::vector<std::string> causes, flags;
  for (const SizeLimit& limit : verdict.limits)
    causes.push_back(limit.op.empty() ? limit.problem : limit.culprit() + " " + limit.problem);
  for (const std::string& shape : verdict.nearest) flags.push_back("--shape " + shell_word(shape));
  std::string next_step = flags.empty() ? "`onnxfit shapes` says which sizes it takes"
                                        : fmt::format("{}: the nearest is {}", fmt::join(verdict.alternatives, ", "),
                                                      fmt::join(flags, " "));
  if (could_interpolate) next_step += fmt::format("; {}", interpolation_hint);
  throw SizeRefusal(
      fmt::format("{} cannot be given these sizes: {}", plan.model.path.string(), fmt::join(causes, ", and ")),
      next_step);
}

void refuse_ties(const Plan& plan) {
  std::vector<std::string> ties;
  for (const Decision& decision : plan.reading.decisions) {
    if (decision.tied.empty()) continue;
    const Node& node = *std::next(plan.reading.traced->graph->nodes().begin(), decision.position);
    std::vector<std::string> choices;
    for (const Option& option : decision.tied) {
      std::vector<std::string> results;
      for (const Edit& edit : option.edits) results.push_back(bound(edit.after, plan.to_wanted()).text());
      choices.push_back(fmt::format("--reading {} for {}",
                                    shell_word(fmt::format("{}:{}", node.label(), choices.size() + 1)),
                                    results.empty() ? "no change" : fmt::format("{}", fmt::join(results, " "))));
    }
    ties.push_back(fmt::format("at {} '{}', {}", node.op, node.label(), fmt::join(choices, " or ")));
  }
  if (ties.empty()) return;
  throw SizeRefusal(
      fmt::format("the baked sizes of {} can be read in several ways that are equally good", plan.model.path.string()),
      fmt::format("choose: {}", fmt::join(ties, "; ")));
}

bool is_approximate(const Plan& plan) {
  return std::ranges::any_of(plan.reading.decisions, [](const Decision& decision) {
    return std::ranges::any_of(decision.option.edits, &Edit::is_approximate);
  });
}

bool works_by_interpolation(const Model& model, const DeclaredShapes& declared, ResizeOptions options) {
  return !std::exchange(options.allow_approximate, true) && plan_for(model, declared, options).reading.works;
}

}  // namespace

DeclaredShapes declared_shapes(const Model& model) {
  DeclaredShapes shapes;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (const auto& shape = model.graph->inputs()[i]->fact.shape) shapes[model.inputs[i].name] = *shape;
  }
  return shapes;
}

bool needs_resizing(Model& model, const DeclaredShapes& declared) {
  if (changes_fixed_size(model, declared)) return true;
  try {
    infer(*model.graph);
    return false;
  } catch (const ShapeError&) {
    if (declared_shapes(model) == declared) throw;
    return true;
  }
}

Resizing resize(Model& model, const DeclaredShapes& declared, const ResizeOptions& options) {
  const Plan plan = plan_for(model, declared, options);
  if (!plan.reading.works) refuse(plan, options, works_by_interpolation(model, declared, options));
  refuse_ties(plan);
  const auto cannot = [&](const std::string& why) {
    return SizeRefusal(fmt::format("{} cannot be given these sizes: {}", model.path.string(), why),
                       "export it again at the new size");
  };
  Model result;
  try {
    result = carried_out(plan);
  } catch (const Declined& declined) {
    throw cannot(declined.reason);
  } catch (const ShapeError& error) {
    throw cannot(error.what());
  }

  Resizing report{.repairs = repairs_of(plan), .notes = blind_spots(result)};
  if (is_approximate(plan))
    report.notes.emplace_back("a learned table was interpolated, so the results are approximate");
  for (const std::string& axis : plan.opened()) {
    const SizeSet sizes = sizes_along(plan.reading.demands, axis, plan.move.to, limit_for(plan.move.to.at(axis)));
    report.notes.push_back(fmt::format("{} takes {}", plan.wanted.at(axis), sizes.text()));
  }
  if (options.verify) check_result(plan, result, report);
  model = std::move(result);
  return report;
}

SizeVerdict judge_sizes(const Model& model, const DeclaredShapes& declared, const ResizeOptions& options) {
  Model as_is = model.clone();
  bind_inputs(as_is, std::identity());
  std::vector<SizeLimit> limits;
  try {
    const Demands demands = demands_of(*as_is.graph);
    limits = limits_at(demands, {});
  } catch (const ShapeError& error) {
    limits.push_back({.kind = "structure", .problem = error.what()});
  }
  if (limits.empty() && !changes_fixed_size(model, declared)) return {.verdict = "works"};

  const Plan plan = plan_for(model, declared, options);
  // An axis that is to be open has been tried at a second size.
  if (!plan.reading.works && (!limits.empty() || !plan.opened().empty())) {
    SizeVerdict verdict = refusal_of(plan, options);
    if (works_by_interpolation(model, declared, options)) verdict.alternatives.emplace_back(interpolation_hint);
    return verdict;
  }
  SizeVerdict verdict{.limits = std::move(limits)};
  if (plan.reading.works) verdict.repairs = repairs_of(plan);
  verdict.verdict = verdict.limits.empty() && (verdict.repairs.empty() || plan.opened().empty()) ? "works" : "baked";
  verdict.limits.resize(std::min<size_t>(verdict.limits.size(), 1));
  for (SizeLimit& limit : verdict.limits) limit = as_baked(limit);
  return verdict;
}

std::vector<std::string> blind_spots(const Model& model) {
  std::vector<const Node*> nested, unknown;
  const auto is_vague = [](const Value* value) {
    return value != nullptr && value->fact.container == Container::tensor &&
           (!value->fact.shape || value->fact.shape->depends_on(Source::analysis));
  };
  for (const Node& node : model.graph->nodes()) {
    if (!node.subgraphs().empty()) nested.push_back(&node);
    if (node.is_used(0) && is_vague(node.output()) && std::ranges::none_of(node.inputs(), is_vague))
      unknown.push_back(&node);
  }
  std::vector<std::string> notes;
  const auto add = [&](const std::vector<const Node*>& nodes, std::string_view where) {
    if (nodes.empty()) return;
    notes.push_back(fmt::format("sizes are not followed {} {}, first {} '{}'", where,
                                counted(std::ssize(nodes), "node"), nodes[0]->op, nodes[0]->label()));
  };
  add(nested, "into the subgraphs of");
  add(unknown, "past");
  return notes;
}

}  // namespace onnxfit
