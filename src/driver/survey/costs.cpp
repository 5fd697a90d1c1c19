#include "driver/survey/costs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "driver/survey/cost_fit.hpp"
#include "driver/survey/graph_source.hpp"
#include "driver/survey/survey_file.hpp"
#include "io/onnx/onnx_io.hpp"
#include "support/error.hpp"
#include "support/integers.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

constexpr int64_t usual_graphs = 300, folds = 10, detours = 3;

/// As `fix` writes it with and without optimizing, and as it would if the target lacked one of the operators in that.
std::vector<Example> forms_of(const Example& graph, const Target& target, Rng& rng) {
  std::vector<Example> forms;
  std::set<std::string> files;
  const auto add = [&](std::optional<Example> form) {
    if (form && !is_foreseen_as(Effect::refused, *form, target) && files.insert(encode_model(form->model)).second)
      forms.push_back(std::move(*form));
  };
  for (const bool optimizes : {false, true}) add(fitted(graph, target, target.preferred_opset, optimizes));
  for (int i = 0; i < detours && !forms.empty() && forms.size() < 3; ++i) {
    const std::vector<Node*> nodes = forms.front().model.graph->all_nodes();
    if (nodes.empty()) return {};
    const std::string op = nodes[rng.between(0, std::ssize(nodes) - 1)]->full_name();
    add(fitted(graph, extend_target(target, fmt::format("refuses = [{{ id = 'detour', op = '{}' }}]", op), "a detour"),
               target.preferred_opset));
  }
  return forms;
}

/// Counts the pairs of which the new table picks the cheaper, and those of which the earlier one does.
void put_to_the_test(const CostModel& costs, const CostModel& earlier, const Forms& forms, CostSurveyResult& result) {
  for (const auto& [cheap, dear] : std::views::cartesian_product(forms, forms)) {
    if (dear.figure < 1.1 * cheap.figure) continue;
    ++result.pairs;
    result.picked += costs.of(*cheap.graph) < costs.of(*dear.graph) ? 1 : 0;
    result.picked_before += earlier.of(*cheap.graph) < earlier.of(*dear.graph) ? 1 : 0;
  }
}

/// Those that are not the usual ones, to three digits.
std::string text_of(const Loads& rates, const Loads& usual, std::string_view separator) {
  std::vector<std::string> parts;
  for (const auto [name, rate, usual_rate] : std::views::zip(load_names, rates, usual)) {
    if (std::abs(rate - usual_rate) > 0.03 * usual_rate)
      parts.push_back(rate >= 100 ? fmt::format("{} = {:.0f}", name, rate) : fmt::format("{} = {:.3g}", name, rate));
  }
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string table_of(const CostModel& costs, const CostSurveyResult& result) {
  std::string text = fmt::format(
      "[cost]\n# Fitted to the {} that {} gives for {} forms of {} graphs.\n# Of {} pairs that it was not fitted to, "
      "it picks the cheaper in {}.\ntile = [{}]\n{}\n\n[cost.operators]\n",
      result.figure, result.compiler, result.forms, result.graphs, result.pairs, result.picked,
      fmt::join(costs.tile, ", "), text_of(costs.usual, CostModel().usual, "\n"));
  for (const auto& [row, rates] : costs.rows) {
    const std::string own = text_of(rates, costs.usual, ", ");
    text += fmt::format("\"{}\" = {{{}}}\n", row, own.empty() ? "" : " " + own + " ");
  }
  return text;
}

}  // namespace

CostSurveyResult measure_costs(const SurveyRequest& request, Compiler& compiler) {
  SurveyFile file(request.output, request.target);
  const Target target = file.target();
  const GraphSource source(request.models);
  CostSurveyResult result{request.target, compiler.name(), request.output.string()};
  const int64_t wanted = request.graphs.value_or(usual_graphs);
  std::vector<Model> models;
  std::vector<Forms> graphs;
  Progress progress("measuring costs with " + compiler.name(), wanted);
  for (int64_t draw = 0; std::ssize(graphs) < wanted; ++draw) {
    if (draw > 30 * (std::ssize(graphs) + 1))
      throw Error(fmt::format("{} gives no figures for the graphs that {} takes", compiler.name(), target.name),
                  "use a compiler whose worker reports figures or runs models");
    Rng rng(hash_combine(request.seed, draw));
    const auto graph = source.draw(rng.between(0, std::numeric_limits<int64_t>::max() - 1), false);
    std::vector<Example> examples = graph ? forms_of(*graph, target, rng) : std::vector<Example>();
    if (examples.size() < 2) continue;
    Forms forms;
    for (Example& example : examples) {
      const Confirmation answer = ask(compiler, example, true);
      if (answer.figures.empty() || answer.figures.front().second <= 0) break;
      result.figure = answer.figures.front().first;
      forms.push_back({models.emplace_back(std::move(example.model)).graph.get(), answer.figures.front().second});
    }
    if (forms.empty()) continue;
    result.forms += std::ssize(graphs.emplace_back(std::move(forms)));
    progress.advance();
  }
  result.graphs = wanted;

  for (int64_t fold = 0; fold < folds; ++fold) {
    std::vector<Forms> others;
    for (const auto& [i, forms] : std::views::enumerate(graphs)) {
      if (i % folds != fold) others.push_back(forms);
    }
    const CostModel costs = fitted_costs(target.costs, others);
    for (int64_t i = fold; i < wanted; i += folds) put_to_the_test(costs, target.costs, graphs[i], result);
  }
  file.set_costs(table_of(fitted_costs(target.costs, graphs), result));
  file.save();
  return result;
}

}  // namespace onnxfit
