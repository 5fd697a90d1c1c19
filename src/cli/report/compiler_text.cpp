#include <fmt/format.h>

#include "cli/report/compiler_views.hpp"
#include "cli/report/fit_views.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

constexpr size_t most_message_bytes = 400, most_nodes = 12;

std::string message_of(const Confirmation& answer, const Page& page) {
  if (page.is_verbose() || answer.message.size() <= most_message_bytes) return answer.message;
  return answer.message.substr(0, answer.message.rfind(' ', most_message_bytes)) + " ... (-v shows all)";
}

}  // namespace

void write(Page& page, const Confirmation& confirmation) {
  if (confirmation.accepted()) {
    page.add("  confirmed: ", Tone::good)
        .add(fmt::format("{} compiled it in {:.1f} s", confirmation.compiler, confirmation.seconds));
    const std::string where = confirmation.stand_in.empty() ? "" : ", run on " + confirmation.stand_in;
    page.line(confirmation.input_sets == 0
                  ? "; no results were compared"
                  : fmt::format("; results match on {}{}", counted(confirmation.input_sets, "input"), where));
    if (!confirmation.compiled.empty()) page.line("  kept " + confirmation.compiled.string());
  } else {
    page.add(fmt::format("  {}: ", name_of(confirmation.verdict)), Tone::bad);
    page.line(fmt::format("{}: {}", confirmation.compiler, message_of(confirmation, page)));
  }
  if (!page.is_verbose() || trimmed(confirmation.log).empty()) return;
  for (const std::string_view line : split_at(trimmed(confirmation.log), '\n'))
    page.add("    | ", Tone::faint).line(line, Tone::faint);
}

void write_learned(Page& page, const std::string& target_file, const std::string& saved) {
  if (target_file.empty()) return;
  const std::string use = saved.empty() ? "to keep it, save this as a .toml file and give that to -t"
                                        : fmt::format("it is saved as {}, which -t takes", saved);
  page.gap().line(fmt::format("learned from the compiler; {}:", use), Tone::strong).gap();
  for (const std::string_view line : split_at(trimmed(target_file), '\n')) page.line(line);
}

void write(Page& page, const InstalledCompiler& compiler) {
  page.add(compiler.description + " ").add("is installed", Tone::good).line(" in " + compiler.folder.string());
  page.line("`check` and `fix` ask it when they are given --confirm");
}

void write(Page& page, const ReduceResult& result) {
  if (result.output.empty()) {
    page.add(result.model + " ").add("was not reduced", Tone::bad).line(": " + result.reason);
    return write(page, result.whole);
  }
  page.add("wrote ").add(result.output, Tone::good);
  page.line(fmt::format(": {} of {}, after {}", result.nodes.size(), counted(result.nodes_before, "node"),
                        counted(result.compiles, "compile")));
  const size_t shown = page.is_verbose() ? result.nodes.size() : std::min(result.nodes.size(), most_nodes);
  std::vector<std::vector<Page::Cell>> rows;
  for (size_t i = 0; i < shown; ++i)
    rows.push_back({{"  " + result.nodes[i].op, Tone::strong}, {result.nodes[i].name}});
  page.table(rows);
  if (shown < result.nodes.size()) page.line(fmt::format("  and {} more", result.nodes.size() - shown), Tone::faint);
  write(page, result.piece);
}

void write(Page& page, const ExplainResult& result) {
  if (result.explained) {
    page.line(fmt::format("what the error means for {} on {}:", result.model, result.target));
  } else {
    page.add("the text is not one that onnxfit knows", Tone::wary);
    page.line(result.causes.empty()
                  ? fmt::format(", and the file for {} holds nothing against {}", result.target, result.model)
                  : fmt::format("; this is what {} holds against {}:", result.target, result.model));
  }
  for (const Cause& cause : result.causes) write(page.gap(), cause);
  if (result.further_causes > 0) {
    page.gap().line(
        fmt::format("the model has {} besides, which `onnxfit check` lists", counted(result.further_causes, "cause")));
  }
  if (!result.next_command.empty()) page.gap().add("run: ", Tone::strong).line(result.next_command);
  if (result.causes.empty()) page.line("`onnxfit reduce` finds the nodes at fault by asking the compiler");
}

void write(Page& page, const ProbeResult& result) {
  for (const auto& [model, predicted, answer] : result.disagreements) {
    page.add(predicted.empty() ? "missed: " : "needless: ", predicted.empty() ? Tone::bad : Tone::wary)
        .line(model, Tone::strong);
    page.line(predicted.empty() ? fmt::format("  {}: {}", name_of(answer.verdict), message_of(answer, page))
                                : "  it compiles, but the file says: " + predicted);
  }
  page.gap().add(fmt::format("{} took {} of {}; ", result.compiler, result.accepted, counted(result.models, "model")));
  if (result.disagreements.empty()) page.line(result.target + " agrees on all", Tone::good);
  if (!result.disagreements.empty())
    page.line(fmt::format("{} disagrees on {}", result.target, result.disagreements.size()), Tone::bad);
  if (result.resumed > 0)
    page.line(fmt::format("  {} came from an interrupted run", counted(result.resumed, "answer")));
  if (!result.output.empty()) page.line("  wrote " + result.output);
}

void write(Page& page, const CostSurveyResult& result) {
  page.line(fmt::format("{} gave its {} for {} of {}", result.compiler, result.figure, counted(result.forms, "form"),
                        counted(result.graphs, "graph")));
  page.line(fmt::format("  without having seen the graph, the table picks the cheaper of two forms in {} of {}",
                        result.picked, counted(result.pairs, "pair")));
  page.line(fmt::format("  the table that the target had picks it in {}", result.picked_before));
  page.line(fmt::format("  wrote {}, which -t takes", result.output));
}

void write(Page& page, const SurveyResult& result) {
  for (const auto& [constraint, answer] : result.causes) {
    page.add("found: ", Tone::bad).line(constraint, Tone::strong);
    page.line(fmt::format("  {}: {}", name_of(answer.verdict), message_of(answer, page)));
  }
  for (const auto& [cause, model] : result.needless) {
    page.add("too wide: ", Tone::wary).add(cause, Tone::strong).line(" refuses this, and the compiler takes it");
    for (const std::string_view line : split_at(model, '\n')) page.add("  ").line(line, Tone::faint);
  }
  const std::string earlier = result.resumed > 0 ? fmt::format(", {} of them in earlier runs", result.resumed) : "";
  page.gap().line(fmt::format("{} was asked about {}{}", result.compiler, counted(result.graphs, "graph"), earlier));
  page.line(fmt::format("  this run found {}, and none in the last {}", counted(std::ssize(result.causes), "new cause"),
                        counted(result.since_last_cause, "graph")),
            result.is_settled ? Tone::good : Tone::wary);
  page.line(fmt::format("  wrote {}, which -t takes", result.output));
}

}  // namespace onnxfit
