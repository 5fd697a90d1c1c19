// What a page says. How it looks is in templates/.
#include "cli/report/html.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/report/compiler_views.hpp"
#include "cli/report/drawing.hpp"
#include "cli/report/fit_views.hpp"
#include "cli/report/paths.hpp"
#include "cli/report/shapes_views.hpp"
#include "cli/report/split_views.hpp"
#include "cli/report/templates.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

using nlohmann::json;
using Lines = std::vector<std::string>;

constexpr size_t most_causes = 200, most_stages = 200, most_lines = 20;

/// One row of templates/facts.html. One with no text is not shown.
struct Row {
  std::string term;
  Lines lines;
  std::string code, tone;
};

void to_json(json& data, const Row& row) {
  Lines lines = row.lines;
  std::erase(lines, "");
  const size_t left_out = lines.size() - std::min(lines.size(), most_lines);
  lines.resize(lines.size() - left_out);
  data = {{"term", row.term}, {"lines", lines}, {"left_out", left_out}, {"code", row.code}, {"tone", row.tone}};
}

/// What the terminal shows of it, on one line.
template <class Part>
std::string plain(const std::optional<Part>& part) {
  Page text({});
  if (part) write(text, *part);
  std::string line(trimmed(text.text()));
  std::ranges::replace(line, '\n', ';');
  return line;
}

template <class Thing>
Lines lines_of(const std::vector<Thing>& things) {
  Lines lines;
  for (const Thing& thing : things) lines.push_back(text_of(thing));
  return lines;
}

json table_of(const CheckTable& table) {
  json rows = json::array();
  for (const auto& cells : rows_of(table)) {
    json& row = rows.emplace_back(json::array());
    for (const auto& [text, tone] : cells)
      row.push_back({{"text", text},
                     {"tone", tone == Tone::good   ? "good"
                              : tone == Tone::bad  ? "bad"
                              : tone == Tone::wary ? "wary"
                                                   : ""}});
  }
  return rows;
}

Lines lines_of(const std::vector<InfoResult::Tensor>& tensors) {
  Lines lines;
  for (const InfoResult::Tensor& tensor : tensors) lines.push_back(tensor.name + " " + tensor.form);
  return lines;
}

json costs_of(const InfoResult& fitted) {
  json operators = json::array();
  for (const auto& [op, nodes, work] : fitted.operators | std::views::take(most_lines))
    operators.push_back({{"op", op}, {"nodes", nodes}, {"percent", std::lround(100 * work)}});
  return {{"facts", std::vector<Row>{{"Inputs", lines_of(fitted.inputs)}, {"Outputs", lines_of(fitted.outputs)}}},
          {"operators", operators}};
}

json section_of(const Cause& cause) {
  const SourceLine& source = cause.source;
  std::vector<Row> facts = {
      {"Module", {source.module}},
      {"Effect", {fmt::format("{} ({})", cause.effect, cause.evidence)}},
      {"Compiler says", {}, cause.compiler_says},
      {"Fix", {cause.remedy}, "", cause.fixable ? "good" : "wary"},
      {"Exactness", {cause.exactness}},
      {"Cost", {cause.fixable ? fmt::format("{:+.1f}% of the model's work, estimated", 100 * cause.extra_work) : ""}},
      {"Rules that declined", cause.declined},
      {"Nodes", cause.nodes.size() > 1 ? cause.nodes : Lines()}};
  if (!source.file.empty()) {
    facts.insert(facts.begin(),
                 {"Source", {fmt::format("{}:{}", file_name_of(source.file), source.line)}, source.code});
  }
  std::vector<json> drawings;
  if (!cause.before.boxes.empty()) drawings.push_back(drawing_of(cause.before, "Before"));
  if (!cause.after.boxes.empty()) drawings.push_back(drawing_of(cause.after, "After"));
  return {{"code", cause.code}, {"headline", headline_of(cause)}, {"facts", facts}, {"drawings", drawings}};
}

json section_of(const StageDescription& stage) {
  const std::vector<Row> facts = {
      {"Share", {fmt::format("{}, about {:.0f}% of the work", counted(stage.nodes, "node"), 100 * stage.work)}},
      {"Inputs", lines_of(stage.inputs)},
      {"Outputs", lines_of(stage.outputs)},
      {"Why here", reasons_of(stage)}};
  return {{"on_target", stage.on_target}, {"model", stage.model}, {"facts", facts}};
}

json diagnosis_of(const CheckResult& result, size_t most = most_causes) {
  std::vector<json> warnings, causes;
  for (const Warning& warning : result.warnings) {
    warnings.push_back({{"code", warning.code}, {"message", warning.message}});
  }
  for (const Cause& cause : result.causes | std::views::take(most)) causes.push_back(section_of(cause));
  return {{"verdict", verdict_of(result)},
          {"costs", result.estimate ? costs_of(result.estimate->fitted) : json()},
          {"confirmation", plain(result.confirmation)},
          {"next_command", result.next_command},
          {"warnings", warnings},
          {"causes", causes},
          {"left_out", result.causes.size() - causes.size()}};
}

/// Where there are more tensors than pixels, each point is the noisiest of its neighbours.
json plot_of(const std::vector<LayerSnr>& layers) {
  constexpr int width = 900, pixels_a_decibel = 3, highest = 80, lowest = -10;
  const auto y_of = [](double snr) {
    return std::lround((highest - std::clamp<double>(snr, lowest, highest)) * pixels_a_decibel);
  };
  const std::vector<LayerSnr> drops = largest_drops(layers);
  const auto rank_of = [&](const LayerSnr& layer) {
    return std::pair(!std::ranges::contains(drops, layer.tensor, &LayerSnr::tensor), layer.snr);
  };
  const auto runs = layers | std::views::chunk(std::ssize(layers) / width + 1);
  std::vector<json> lines, points;
  std::string curve;
  for (int snr = 0; snr <= highest; snr += 20) lines.push_back({{"y", y_of(snr)}, {"snr", snr}});
  for (const auto& [position, run] : std::views::enumerate(runs)) {
    const LayerSnr& layer = *std::ranges::min_element(run, {}, rank_of);
    const int64_t x = (2 * position + 1) * width / (2 * std::ssize(runs));
    curve += fmt::format("{}{} {}", curve.empty() ? 'M' : 'L', x, y_of(layer.snr));
    points.push_back({{"x", x}, {"y", y_of(layer.snr)}, {"is_drop", !rank_of(layer).first}, {"label", text_of(layer)}});
  }
  return {{"width", width}, {"height", y_of(lowest)}, {"lines", lines}, {"curve", curve}, {"points", points}};
}

json page_of(const std::string& verdict, bool is_good, const CheckResult& original) {
  return {{"verdict", verdict},
          {"tone", is_good ? "good" : "bad"},
          {"table", table_of({{original.model}, {original.target}, {{original}}})},
          {"diagnosis", diagnosis_of(original)}};
}

template <class Result>
std::vector<Row> with_evidence(std::vector<Row> facts, const Result& result) {
  facts.push_back({"Results", {plain(result.verification)}});
  facts.push_back({"Assumed", result.assumptions});
  facts.push_back({"Notes", result.notes});
  return facts;
}

}  // namespace

std::string html_of(const CheckResult& result) { return render_page(page_of(verdict_of(result), result.fits, result)); }

std::string html_of(const CheckTable& table) {
  const auto results = table.results | std::views::join;
  const int64_t count = std::ranges::distance(results), fitting = std::ranges::count(results, true, &CheckResult::fits);
  const int64_t fixable = std::ranges::count(results, true, &CheckResult::fixable) - fitting;
  std::vector<json> pairs;
  for (const CheckResult& result : results) {
    if (!result.causes.empty() || result.estimate)
      pairs.push_back(diagnosis_of(result, std::max<size_t>(most_causes / count, 10)));
  }
  return render_page(
      {{"verdict", fmt::format("{} of {} fit as they are, and {} more can be fixed", fitting, count, fixable)},
       {"tone", fitting == count ? "good" : "wary"},
       {"table", table_of(table)},
       {"pairs", pairs}});
}

std::string html_of(const FixResult& result) {
  json page = page_of(verdict_of(result), result.fits, result.original);
  page["outcome"] = with_evidence({{"Written", {result.output.empty() ? "nothing" : written_of(result)}},
                                   {"Interface", lines_of(result.interface)},
                                   {"Sizes", {plain(result.resizing)}},
                                   {"Real compiler", {plain(result.confirmation)}}},
                                  result);
  return render_page(std::move(page));
}

std::string html_of(const VerifyResult& result) {
  const bool is_equal = result.verification.status == Verification::Status::equal;
  json page = {{"verdict", fmt::format("{} against {}", result.candidate, result.original)},
               {"tone", is_equal ? "good" : "bad"},
               {"outcome", std::vector<Row>{{"Results", {plain(std::optional(result.verification))}},
                                            {"Largest drops", lines_of(largest_drops(result.layers))}}}};
  if (!result.layers.empty()) page["plot"] = plot_of(result.layers);
  return render_page(std::move(page));
}

std::string html_of(const SplitResult& result) {
  json page = page_of(verdict_of(result), result.succeeded, result.original);
  page["outcome"] = with_evidence({Row{"Padded outputs", result.padded_outputs}}, result);
  page["stages"] = json::array();
  for (const StageDescription& stage : result.stages | std::views::take(most_stages)) {
    page["stages"].push_back(section_of(stage));
  }
  return render_page(std::move(page));
}

}  // namespace onnxfit
