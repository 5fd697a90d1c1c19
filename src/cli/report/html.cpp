#include "cli/report/html.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/compiler_views.hpp"
#include "cli/report/fit_views.hpp"
#include "cli/report/markup.hpp"
#include "cli/report/paths.hpp"
#include "cli/report/shapes_views.hpp"
#include "cli/report/split_views.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

constexpr size_t most_causes = 200, most_stages = 200, most_names = 20;

Markup style() {
  return html(R"(<style>
:root{{color-scheme:light dark;--ink:#1c2330;--faint:#667085;--paper:#fff;--card:#f6f7f9;--line:#d5d9e0;
--good:#137a43;--bad:#b3261e;--wary:#946200}}
@media(prefers-color-scheme:dark){{:root{{--ink:#e6e9ef;--faint:#98a2b3;--paper:#14171c;--card:#1d222a;--line:#39414d;
--good:#5fd18f;--bad:#ff8a80;--wary:#f2c14e}}}}
body{{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:62rem;margin:2rem auto;
padding:0 1rem;overflow-wrap:anywhere}}
h1{{font-size:1.5rem}}h2{{font-size:1.15rem;margin-top:2rem}}h3{{font-size:1rem;margin:0 0 .5rem}}
code,pre{{font:13px ui-monospace,monospace}}pre{{white-space:pre-wrap;background:var(--card);padding:.7rem;border-radius:6px}}
.good{{color:var(--good)}}.bad{{color:var(--bad)}}.wary{{color:var(--wary)}}.faint,dt,figcaption{{color:var(--faint)}}
table{{border-collapse:collapse}}th,td{{text-align:left;padding:.3rem 1.5rem .3rem 0;border-bottom:1px solid var(--line)}}
section{{background:var(--card);border-radius:8px;padding:1rem;margin:1rem 0}}
dl{{display:grid;grid-template-columns:9rem 1fr;gap:.2rem 1rem;margin:0}}dd{{margin:0}}
.drawings{{display:flex;flex-wrap:wrap;gap:2rem;margin-top:1rem}}figure{{margin:0;max-width:100%}}svg{{max-width:100%}}
path{{fill:none;stroke:var(--faint)}}rect{{fill:var(--paper);stroke:var(--line)}}
text{{fill:var(--ink);text-anchor:middle;font-size:13px}}text.detail{{fill:var(--faint);font-size:11px}}
.before .subject rect{{stroke:var(--bad);stroke-width:2}}.after .subject rect{{stroke:var(--good);stroke-width:2}}
</style>)");
}

std::string page(const std::string& verdict, std::string_view tone, const Markup& body) {
  return html(R"(<!doctype html><html lang="en"><head><meta charset="utf-8">)"
              R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">)"
              R"(<meta name="viewport" content="width=device-width"><title>{0}</title>{1}</head>)"
              R"(<body><h1 class="{2}">{0}</h1>{3}</body></html>)",
              verdict, style(), tone, body)
      .text();
}

Markup entry(std::string_view term, std::string_view text) {
  return text.empty() ? Markup() : html("<dt>{}</dt><dd>{}</dd>", term, text);
}

Markup listed(std::string_view term, const std::vector<std::string>& items) {
  if (items.empty()) return {};
  Markup lines;
  for (const std::string& item : items | std::views::take(most_names)) lines += html("{}<br>", item);
  if (items.size() > most_names) lines += html("and {} more", std::ssize(items) - static_cast<int64_t>(most_names));
  return html("<dt>{}</dt><dd>{}</dd>", term, lines);
}

/// What the terminal shows of it.
template <class Part>
std::string plain(const Part& part) {
  Page text({});
  write(text, part);
  std::string line(trimmed(text.text()));
  std::ranges::replace(line, '\n', ';');
  return line;
}

Markup table_of(const CheckTable& table) {
  Markup heading, rows;
  for (const std::string& model : table.models) heading += html("<th>{}</th>", model);
  for (size_t column = 0; column < table.targets.size(); ++column) {
    Markup cells;
    for (const auto& results : table.results) {
      const Page::Cell cell = standing_of(results[column]);
      cells += html(R"(<td class="{}">{}</td>)",
                    cell.tone == Tone::good  ? "good"
                    : cell.tone == Tone::bad ? "bad"
                                             : "wary",
                    cell.text);
    }
    rows += html("<tr><td>{}</td>{}</tr>", table.targets[column], cells);
  }
  return html("<h2>Targets</h2><table><tr><th>Target</th>{}</tr>{}</table>", heading, rows);
}

Markup section_of(const Cause& cause) {
  Markup facts;
  if (const SourceLine& source = cause.source; !source.file.empty()) {
    facts += html("<dt>Source</dt><dd>{}:{} <code>{}</code></dd>", file_name_of(source.file), source.line, source.code);
  }
  facts += entry("Module", cause.source.module);
  facts += entry("Effect", fmt::format("{} ({})", cause.effect, cause.evidence));
  if (!cause.compiler_says.empty())
    facts += html("<dt>Compiler says</dt><dd><code>{}</code></dd>", cause.compiler_says);
  facts += html(R"(<dt>Fix</dt><dd class="{}">{}</dd>)", cause.fixable ? "good" : "wary", cause.remedy);
  facts += entry("Exactness", cause.exactness);
  if (cause.fixable)
    facts += entry("Cost", fmt::format("{:+.1f}% of the model's work, estimated", 100 * cause.extra_work));
  facts += listed("Rules that declined", cause.declined);
  if (cause.nodes.size() > 1) facts += listed("Nodes", cause.nodes);

  Markup drawings;
  if (!cause.before.boxes.empty())
    drawings += html(R"(<figure class="before"><figcaption>Before</figcaption>{}</figure>)", drawing_of(cause.before));
  if (!cause.after.boxes.empty())
    drawings += html(R"(<figure class="after"><figcaption>After</figcaption>{}</figure>)", drawing_of(cause.after));
  return html(R"(<section><h3><code class="bad">{}</code> {}</h3><dl>{}</dl><div class="drawings">{}</div></section>)",
              cause.code, headline_of(cause), facts, drawings);
}

Markup causes_in(const CheckResult& result, size_t most = most_causes) {
  Markup causes;
  for (const Warning& warning : result.warnings)
    causes += html(R"(<p><code class="wary">{}</code> {}</p>)", warning.code, warning.message);
  for (const Cause& cause : result.causes | std::views::take(most)) causes += section_of(cause);
  if (result.causes.size() > most)
    causes += html("<p>and {} more; --json lists all</p>", std::ssize(result.causes) - static_cast<int64_t>(most));
  return causes;
}

Markup diagnosis_of(const CheckResult& result) {
  Markup body = table_of({{result.model}, {result.target}, {{result}}});
  if (result.confirmation) body += html("<p>{}</p>", plain(*result.confirmation));
  if (!result.next_command.empty()) body += html("<h2>Next</h2><pre>{}</pre>", result.next_command);
  if (!result.causes.empty() || !result.warnings.empty()) body += html("<h2>Causes</h2>{}", causes_in(result));
  return body;
}

template <class Result>
Markup evidence_of(const Result& result) {
  Markup facts = entry("Results", result.verification ? plain(*result.verification) : "");
  facts += listed("Assumed", result.assumptions);
  return facts += listed("Notes", result.notes);
}

Markup section_of(const StageDescription& stage) {
  const auto texts = [](const std::vector<TensorDescription>& tensors) {
    std::vector<std::string> lines;
    for (const TensorDescription& tensor : tensors) lines.push_back(text_of(tensor));
    return lines;
  };
  return html(
      R"(<section><h3><code class="{}">{}</code> {}</h3><dl>{}{}{}{}</dl></section>)",
      stage.on_target ? "good" : "wary", stage.on_target ? "target" : "host", stage.model,
      entry("Size", fmt::format("{}, about {:.0f}% of the work", counted(stage.nodes, "node"), 100 * stage.work)),
      listed("Inputs", texts(stage.inputs)), listed("Outputs", texts(stage.outputs)),
      listed("Why here", reasons_of(stage)));
}

}  // namespace

std::string html_of(const CheckResult& result) {
  return page(verdict_of(result), result.fits ? "good" : "bad", diagnosis_of(result));
}

std::string html_of(const CheckTable& table) {
  const auto results = table.results | std::views::join;
  const int64_t pairs = std::ranges::distance(results), fitting = std::ranges::count(results, true, &CheckResult::fits);
  Markup body = table_of(table);
  for (const CheckResult& result : results) {
    if (result.causes.empty()) continue;
    body += html("<details><summary>{}</summary>{}</details>", verdict_of(result),
                 causes_in(result, std::max<size_t>(most_causes / pairs, 10)));
  }
  return page(fmt::format("{} of {} fit as they are, and {} more can be fixed", fitting, pairs,
                          std::ranges::count(results, true, &CheckResult::fixable) - fitting),
              fitting == pairs ? "good" : "wary", body);
}

std::string html_of(const FixResult& result) {
  std::vector<std::string> changes;
  for (const InterfaceChange& change : result.interface) changes.push_back(text_of(change));
  Markup facts = entry("Written", result.output.empty() ? "nothing" : written_of(result));
  facts += listed("Interface", changes);
  if (result.resizing) facts += entry("Sizes", plain(*result.resizing));
  if (result.confirmation) facts += entry("Real compiler", plain(*result.confirmation));
  facts += evidence_of(result);
  return page(verdict_of(result), result.fits ? "good" : "bad",
              html("<dl>{}</dl>{}", facts, diagnosis_of(result.original)));
}

std::string html_of(const SplitResult& result) {
  Markup stages;
  for (const StageDescription& stage : result.stages | std::views::take(most_stages)) stages += section_of(stage);
  return page(verdict_of(result), result.succeeded ? "good" : "bad",
              html("<dl>{}{}</dl><h2>Stages</h2>{}{}", listed("Padded outputs", result.padded_outputs),
                   evidence_of(result), stages, diagnosis_of(result.original)));
}

}  // namespace onnxfit
