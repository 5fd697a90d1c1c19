#include "passes/resize/resize.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "passes/resize/checks.hpp"
#include "passes/resize/explain.hpp"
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

SearchOptions search_options(const ResizeOptions& options) {
  SearchOptions parsed{.allow_approximate = options.allow_approximate};
  for (const std::string& text : options.readings) {
    const size_t colon = text.rfind(':');
    const char* end = text.data() + text.size();
    int64_t number = 0;
    if (colon == std::string::npos || std::from_chars(text.data() + colon + 1, end, number).ptr != end || number < 1) {
      throw Error(fmt::format("--reading {} is no choice of a reading", text),
                  "write a node and a number from 1, as in --reading /view:2");
    }
    if (parsed.answers.emplace(text.substr(0, colon), number).first->second != number)
      throw Error(fmt::format("--reading {} contradicts an earlier --reading for that node", text), "give one of them");
  }
  return parsed;
}

/// Those that no --reading settles. Throws Error for a --reading that settles none.
std::vector<Doubt> unsettled(std::vector<Doubt> doubts, const SearchOptions& options) {
  for (const auto& [key, number] : options.answers) {
    const auto doubt = std::ranges::find(doubts, key, &Doubt::key);
    if (doubt == doubts.end()) {
      throw Error(fmt::format("--reading {}:{} names no node whose sizes can be read in several ways", key, number),
                  "leave it out, and onnxfit says where there is a choice");
    }
    if (number > std::ssize(doubt->meanings)) {
      throw Error(fmt::format("--reading {}:{} names no reading of that node", key, number),
                  fmt::format("give a number from 1 to {}", doubt->meanings.size()));
    }
    doubts.erase(doubt);
  }
  return doubts;
}

struct Decided {
  Plan plan;
  std::vector<Doubt> doubts;
  /// None if no leading axis changes.
  std::optional<SeparateRuns> runs;
};

/// A leading axis is a batch if the result equals separate runs. If it does not, that axis gets no special treatment.
Decided decide(const Model& model, const DeclaredShapes& declared, const SearchOptions& options) {
  Decided decided{.plan = plan_for(model, declared, options, Batch::checked)};
  const std::string axis = decided.plan.change.batch;
  if (decided.plan.solution.works && !axis.empty()) decided.runs = compare_with_separate_runs(decided.plan);
  if (decided.runs && decided.runs->outcome != SeparateRuns::Outcome::agree) {
    // A trace at 1 cannot show whether the model was meant to keep its entries apart.
    const bool may_be_batch = decided.plan.change.from.at(axis) == 1;
    const bool differs = decided.runs->outcome == SeparateRuns::Outcome::differ;
    decided.plan = plan_for(model, declared, options, may_be_batch && !differs ? Batch::unchecked : Batch::none);
    if (may_be_batch && differs) {
      decided.doubts.push_back({axis,
                                fmt::format("the result would differ from separate runs ({})", decided.runs->detail),
                                {fmt::format("{} is no batch, so its entries may affect each other", axis)}});
    }
  }
  decided.doubts.append_range(doubts_of(decided.plan));
  return decided;
}

void offer(SizeRefusal& refusal, const std::vector<Doubt>& doubts) {
  for (const Doubt& doubt : doubts) {
    refusal.choices.append_range(doubt.lines());
    refusal.arguments.append_range(std::vector<std::string>{"--reading", doubt.key + ":1"});
  }
}

SizeRefusal request_for_readings(const Model& model, const std::vector<Doubt>& doubts) {
  SizeRefusal refusal(
      fmt::format("the graph of {} does not decide what it should compute at these sizes", model.path.string()),
      "choose with --reading, or export it again at the new size");
  offer(refusal, doubts);
  return refusal;
}

SizeRefusal refusal_of(const Plan& plan, const Model& model, const DeclaredShapes& declared, SearchOptions options) {
  const SizeVerdict verdict = verdict_on(plan, options);
  std::vector<std::string> causes, flags;
  for (const SizeLimit& limit : verdict.limits)
    causes.push_back(limit.op.empty() ? limit.problem : limit.culprit() + " " + limit.problem);
  for (const std::string& shape : verdict.nearest) flags.push_back("--shape " + shell_word(shape));
  const std::string why = fmt::format("{}", fmt::join(causes, ", and "));
  const std::string next_step =
      flags.empty()
          ? "`onnxfit shapes` says which sizes it takes"
          : fmt::format("{}: the nearest is {}", fmt::join(verdict.alternatives, ", "), fmt::join(flags, " "));
  if (std::exchange(options.allow_approximate, true)) return cannot_resize(plan, why, next_step);
  Decided approximate = decide(model, declared, options);
  if (!approximate.plan.solution.works) return cannot_resize(plan, why, next_step);
  SizeRefusal refusal = cannot_resize(plan, why, fmt::format("{}; {}", next_step, interpolation_hint));
  refusal.arguments = {"--allow-approximate"};
  std::erase_if(approximate.doubts, [&](const Doubt& doubt) { return options.answers.contains(doubt.key); });
  offer(refusal, approximate.doubts);
  return refusal;
}

bool is_approximate(const Plan& plan) {
  return std::ranges::any_of(plan.solution.readings, [](const auto& entry) {
    return std::ranges::any_of(entry.second.edits, &Edit::is_approximate);
  });
}

/// Whether inference alone shows that the model runs.
bool is_fully_inferred(const Model& model) {
  return std::ranges::all_of(model.graph->nodes(), [](const Node& node) {
    return node.subgraphs().empty() && std::ranges::all_of(node.outputs(), [](const Value* output) {
             const auto& shape = output->fact.shape;
             return shape && !shape->depends_on(Source::data) && !shape->depends_on(Source::analysis);
           });
  });
}

Resizing report_on(const Decided& decided, const Model& result, bool verify) {
  const Plan& plan = decided.plan;
  Resizing report{.repairs = repairs_of(plan), .notes = blind_spots(result, false)};
  if (is_approximate(plan))
    report.notes.emplace_back("a learned table was interpolated, so the results are approximate");
  for (const std::string& axis : plan.change.opened) {
    const SizeSet sizes = sizes_along(plan.solution.demands, axis, plan.change.to, limit_for(plan.change.to.at(axis)));
    report.notes.push_back(fmt::format("{} takes {}", plan.wanted.at(axis), sizes.text()));
  }
  if (verify || !is_fully_inferred(result)) check_result(plan, result, report);
  if (plan.change.runs_decide_batch) report.checked.push_back(decided.runs->detail);
  if (decided.runs && decided.runs->outcome == SeparateRuns::Outcome::unknown)
    report.notes.push_back("the result was not compared with separate runs: " + decided.runs->detail);
  if (!plan.change.runs_decide_batch || plan.change.moving().size() > 1)
    report.notes.emplace_back("the values at the new size are unverified: the original cannot compute them");
  return report;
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
  const SearchOptions searching = search_options(options);
  const Decided decided = decide(model, declared, searching);
  const Plan& plan = decided.plan;
  if (!plan.solution.works) throw refusal_of(plan, model, declared, searching);
  if (const auto doubts = unsettled(decided.doubts, searching); !doubts.empty())
    throw request_for_readings(model, doubts);
  Model result;
  try {
    result = apply(plan, plan.to_wanted());
  } catch (const Declined& declined) {
    throw cannot_resize(plan, declined.reason);
  } catch (const ShapeError& error) {
    throw cannot_resize(plan, error.what());
  }
  Resizing report = report_on(decided, result, options.verify);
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

  SearchOptions searching = search_options(options);
  const Decided decided = decide(model, declared, searching);
  const Plan& plan = decided.plan;
  const bool opens_axes = !plan.change.opened.empty();
  // An axis that is to be open has been tried at a second size.
  if (!plan.solution.works && (!limits.empty() || opens_axes)) {
    SizeVerdict verdict = verdict_on(plan, searching);
    if (!std::exchange(searching.allow_approximate, true) && plan_for(model, declared, searching).solution.works)
      verdict.alternatives.emplace_back(interpolation_hint);
    return verdict;
  }
  SizeVerdict verdict;
  if (!limits.empty()) verdict.limits = {as_baked(limits[0])};
  if (plan.solution.works) {
    verdict.repairs = repairs_of(plan);
    for (const Doubt& doubt : unsettled(decided.doubts, searching)) {
      verdict.alternatives.append_range(doubt.lines());
      verdict.readings.push_back(doubt.key + ":1");
    }
  }
  verdict.verdict = limits.empty() && (verdict.repairs.empty() || !opens_axes) ? "works" : "baked";
  return verdict;
}

}  // namespace onnxfit
