#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/compiler_views.hpp"
#include "cli/report/fit_views.hpp"
#include "cli/report/shapes_views.hpp"
#include "support/text.hpp"
#include "target/target.hpp"

namespace onnxfit {
namespace {

constexpr size_t most_reasons = 4;

std::string reaction_of(const Cause& cause) {
  const std::string_view reaction = cause.effect == name_of(Effect::wrong)
                                        ? "the compiler would take it, and compute something else"
                                    : cause.effect == name_of(Effect::stalls)   ? "the compiler would stall"
                                    : cause.effect == name_of(Effect::crashes)  ? "the compiler would crash"
                                    : cause.effect == name_of(Effect::fallback) ? "it would be left to the CPU"
                                                                                : "";
  if (cause.compiler_says.empty()) return std::string(reaction);
  return fmt::format("{}: {}", reaction.empty() ? "the compiler would say" : reaction, cause.compiler_says);
}

void write_remedy(Page& page, const Cause& cause) {
  std::vector<std::string> remarks;
  if (!cause.exactness.empty()) remarks.push_back(cause.exactness);
  if (cause.fixable && cause.extra_work >= 0.005)
    remarks.push_back(fmt::format("about {:.0f}% more work", 100 * cause.extra_work));
  page.add("  fix: ", cause.fixable ? Tone::good : Tone::wary).add(cause.remedy);
  page.line(remarks.empty() ? "" : fmt::format(" ({})", fmt::join(remarks, "; ")));
}

/// "3 more causes (Gather, Slice) ...", for those that would only crowd out the ones that matter.
void write_in_brief(Page& page, const CheckResult& result, bool (*is_meant)(const Cause&), std::string_view what) {
  std::vector<std::string_view> kinds;
  for (const Cause& cause : result.causes | std::views::filter(is_meant)) {
    const std::string_view kind = cause.op.empty() ? cause.code : cause.op;
    if (!std::ranges::contains(kinds, kind)) kinds.push_back(kind);
  }
  if (kinds.empty()) return;
  page.gap().line(fmt::format("{} {} ({}); -v shows each",
                              counted(std::ranges::count_if(result.causes, is_meant), "more cause"), what,
                              fmt::join(kinds, ", ")));
}

std::vector<std::pair<std::string, std::string>> costs_of(const Estimate& estimate) {
  std::vector<std::pair<std::string, std::string>> costs = {
      {"nodes", std::to_string(estimate.fitted.nodes)},
      {"work", fmt::format("{:+d}%", std::lround(100 * estimate.extra_work))},
      {"on host", fmt::format("{:.0f}%", std::ceil(100 * estimate.host_share))},
      {"weights", byte_size(estimate.fitted.weight_bytes)},
      {"peak memory", byte_size(estimate.fitted.peak_bytes)}};
  if (!estimate.measured) return costs;
  std::vector<std::string> figures;
  for (const auto& [name, figure] : estimate.measured->figures) figures.push_back(fmt::format("{} {}", name, figure));
  if (figures.empty()) figures.emplace_back(name_of(estimate.measured->verdict));
  costs.emplace_back("the compiler says", fmt::format("{}", fmt::join(figures, ", ")));
  return costs;
}

bool awaits_sizes(const Cause& cause) { return cause.awaits_sizes; }
bool is_in_the_way(const Cause& cause) { return !cause.fixable && !cause.awaits_sizes; }

/// The causes that the user has to act on in full, and the others in a line.
void write_obstacles(Page& page, const CheckResult& result) {
  for (const Cause& cause : result.causes | std::views::filter(is_in_the_way)) write(page.gap(), cause);
  write_in_brief(page, result, awaits_sizes, "may go once all sizes are fixed");
}

void write_causes(Page& page, const CheckResult& result) {
  if (page.is_verbose() || std::ranges::none_of(result.causes, is_in_the_way)) {
    for (const Cause& cause : result.causes) write(page.gap(), cause);
  } else {
    write_obstacles(page, result);
    write_in_brief(page, result, [](const Cause& cause) { return cause.fixable; }, "can be fixed");
  }
  if (!result.warnings.empty()) page.gap();
  for (const Warning& warning : result.warnings) write(page, warning);
}

void write_next_command(Page& page, const CheckResult& result) {
  if (result.next_command.empty()) return;
  page.gap();
  if (result.next_step == CheckResult::NextStep::split) {
    page.line("a split leaves what cannot be fixed to the host, and keeps the rest on the target");
  }
  page.add("run: ", Tone::strong).line(result.next_command);
}

}  // namespace

std::string headline_of(const Cause& cause) {
  std::string headline = cause.summary;
  if (cause.nodes.size() > 1) headline += fmt::format(" ({}), first", counted(std::ssize(cause.nodes), "node"));
  if (!cause.nodes.empty()) headline += fmt::format("{} at {}", cause.nodes.size() > 1 ? "" : ",", cause.nodes.front());
  if (cause.downstream_nodes > 0) {
    headline += fmt::format("; {} depend{} on it", counted(cause.downstream_nodes, "later node"),
                            cause.downstream_nodes == 1 ? "s" : "");
  }
  return headline;
}

std::string verdict_of(const CheckResult& result) {
  return result.fits ? fmt::format("{} fits {} as it is", result.model, result.target)
                     : fmt::format("{} does not fit {}: {}", result.model, result.target, tally_of(result));
}

std::string verdict_of(const FixResult& result) {
  const CheckResult& original = result.original;
  if (result.fits) {
    const int64_t fixed = std::ssize(original.causes);
    return fmt::format("{} fits {}{}", result.output, original.target,
                       fixed > 0 ? fmt::format(": {} fixed", counted(fixed, "cause")) : "");
  }
  if (original.fixable && result.confirmation && !result.confirmation->accepted()) {
    return original.model + " was not fitted: the real compiler fails on the rewritten model";
  }
  if (original.fixable && !result.verification) return original.model + " was not fitted";
  if (original.fixable && result.verification && result.verification->status == Verification::Status::unverified) {
    return original.model +
           " was not fitted: the rewritten model could not be checked; --no-verify writes it all the same";
  }
  return original.fixable
             ? original.model + " was not fitted: the rewritten model computes something else"
             : fmt::format("{} cannot be fitted to {}: {}", original.model, original.target, tally_of(original));
}

std::string written_of(const FixResult& result) {
  return fmt::format("{}: opset {}, {} (was {}), estimated work {:+d}%", result.output, result.opset,
                     counted(result.nodes_after, "node"), result.nodes_before, std::lround(100 * result.extra_work));
}

Page::Cell standing_of(const CheckResult& result) {
  if (result.fits) return {"fits", Tone::good};
  if (result.fixable) return {fmt::format("fixable ({})", counted(std::ssize(result.causes), "cause")), Tone::wary};
  if (std::ranges::contains(result.causes, name_of(Code::open_shape), &Cause::code))
    return {"needs --shape", Tone::wary};
  return {fmt::format("blocked ({})", counted(std::ranges::count(result.causes, false, &Cause::fixable), "cause")),
          Tone::bad};
}

std::string text_of(const InterfaceChange& change) {
  const std::string port = fmt::format("{} {}", change.is_input ? "input" : "output", change.name);
  if (!change.how.empty()) return fmt::format("{} {}", port, change.how);
  if (change.before.empty()) return fmt::format("{} is new, {}", port, change.after);
  if (change.after.empty()) return port + " is now a constant";
  return fmt::format(
      "{} was {} and is {}{}", port, change.before, change.after,
      change.is_padded ? fmt::format(", padded with zeros; {}_shape holds its true size", change.name) : "");
}

void write(Page& page, const std::vector<InterfaceChange>& changes) {
  for (const InterfaceChange& change : changes) page.add("  interface: ", Tone::wary).line(text_of(change));
}

std::string text_of(const LayerSnr& layer) {
  return fmt::format("{} at {}: {}{:.1f} dB", layer.op, layer.node,
                     layer.drop > 0 ? fmt::format("down {:.1f} dB, to ", layer.drop) : "", layer.snr);
}

std::vector<LayerSnr> largest_drops(const std::vector<LayerSnr>& layers) {
  constexpr size_t most_drops = 5;
  std::vector<LayerSnr> drops;
  std::ranges::copy_if(layers, std::back_inserter(drops), [](const LayerSnr& layer) { return layer.drop >= 1; });
  std::ranges::stable_sort(drops, std::greater(), &LayerSnr::drop);
  drops.resize(std::min(drops.size(), most_drops));
  return drops;
}

std::string tally_of(const CheckResult& result) {
  const int64_t count = std::ssize(result.causes), fixable = std::ranges::count(result.causes, true, &Cause::fixable);
  const std::string share = fixable == 0      ? (count == 1 ? "not fixable" : "none fixable")
                            : fixable < count ? fmt::format("{} fixable", fixable)
                            : count == 1      ? "fixable"
                            : count == 2      ? "both fixable"
                                              : "all fixable";
  return fmt::format("{}, {}", counted(count, "cause"), share);
}

void write(Page& page, const Cause& cause) {
  page.add(fmt::format("error[{}]", cause.code), Tone::bad).line(": " + headline_of(cause), Tone::strong);
  const SourceLine& source = cause.source;
  if (!source.file.empty()) {
    page.add("  --> ", Tone::faint)
        .line(fmt::format("{}:{}{}{}", source.file, source.line, source.code.empty() ? "" : "   ", source.code));
  } else if (!source.module.empty()) {
    page.add("  --> ", Tone::faint).line("in module " + source.module);
  }
  if (const std::string reaction = reaction_of(cause); !reaction.empty()) page.line("  " + reaction);
  write_remedy(page, cause);

  const size_t shown = page.is_verbose() ? cause.declined.size() : std::min(cause.declined.size(), most_reasons);
  for (size_t i = 0; i < shown; ++i) page.line("    " + cause.declined[i], Tone::faint);
  if (shown < cause.declined.size())
    page.line(fmt::format("    and {} more; -v shows all", cause.declined.size() - shown), Tone::faint);
  if (!page.is_verbose()) return;
  if (!cause.rules.empty()) page.line(fmt::format("  rules: {}", fmt::join(cause.rules, ", ")), Tone::faint);
  if (cause.nodes.size() > 1) page.line(fmt::format("  nodes: {}", fmt::join(cause.nodes, ", ")), Tone::faint);
  page.line(fmt::format("  constraint: {} ({})", cause.constraint, cause.evidence), Tone::faint);
}

void write(Page& page, const Warning& warning) {
  page.add(fmt::format("warning[{}]", warning.code), Tone::wary).line(": " + warning.message);
}

void write(Page& page, const Verification& verification) {
  if (verification.status == Verification::Status::equal) {
    page.add("  equal: ", Tone::good);
    page.add(fmt::format("checked on {} in ONNX Runtime; largest error {:.2g}",
                         counted(verification.input_sets, "input"), verification.largest_error));
    page.line(verification.snr ? fmt::format("; some values round to other levels, at an SNR of {:.1f} dB or more",
                                             *verification.snr)
                               : "");
  } else if (verification.status == Verification::Status::unverified) {
    page.add("  unverified: ", Tone::wary).add(verification.reason);
    page.line(verification.input_sets > 0
                  ? fmt::format("; no difference on {}", counted(verification.input_sets, "input"))
                  : "");
  } else {
    page.add("  different: ", Tone::bad).line(verification.reason);
    if (!verification.first_tensor.empty())
      page.line("  the first tensor that differs is " + verification.first_tensor);
  }
  for (const std::string& note : verification.notes) page.line("  note: " + note);
}

void write_evidence(Page& page, const std::vector<std::string>& assumptions,
                    const std::optional<Verification>& verification, const std::vector<std::string>& notes,
                    bool is_written) {
  if (!assumptions.empty()) page.add("  assumed: ", Tone::wary).line(fmt::format("{}", fmt::join(assumptions, "; ")));
  if (verification) write(page, *verification);
  if (!verification && is_written) page.add("  unverified: ", Tone::wary).line("--no-verify was given");
  for (const std::string& note : notes) page.line("  note: " + note);
}

void write(Page& page, const CheckResult& result) {
  page.line(verdict_of(result), result.fits ? Tone::good : Tone::strong);
  if (result.confirmation) write(page, *result.confirmation);
  write_causes(page, result);
  write_next_command(page, result);
}

std::vector<std::vector<Page::Cell>> rows_of(const CheckTable& table) {
  // Targets go down the page: there are many, and their names are short.
  std::vector<std::vector<Page::Cell>> rows = {{{"target", Tone::strong}}};
  for (const std::string& model : table.models) rows[0].push_back({model, Tone::strong});
  for (size_t column = 0; column < table.targets.size(); ++column) {
    auto& row = rows.emplace_back(1, Page::Cell{table.targets[column]});
    for (const auto& results : table.results) row.push_back(standing_of(results[column]));
    const auto& estimate = table.results.front()[column].estimate;
    if (!estimate) continue;
    for (const auto& [heading, text] : costs_of(*estimate)) {
      if (rows[0].size() == row.size()) rows[0].push_back({heading, Tone::strong});
      row.push_back({text});
    }
  }
  return rows;
}

void write(Page& page, const CheckTable& table) { page.table(rows_of(table)); }

void write(Page& page, const FixResult& result) {
  const CheckResult& original = result.original;
  page.line(verdict_of(result), result.fits ? Tone::good : Tone::bad);
  for (const Cause& cause : original.causes) {
    if (page.is_verbose()) {
      write(page.gap(), cause);
    } else if (cause.fixable && !result.output.empty()) {
      page.line("  " + headline_of(cause));
      write_remedy(page.add("  "), cause);
    }
  }
  if (!page.is_verbose()) write_obstacles(page, original);
  page.gap();
  if (result.resizing) write(page, *result.resizing);
  write(page, result.interface);
  write_evidence(page, result.assumptions, result.verification, result.notes, !result.output.empty());
  if (result.confirmation) write(page, *result.confirmation);
  page.line(result.output.empty() ? "nothing was written" : "  wrote " + written_of(result));
  for (const Warning& warning : original.warnings) write(page, warning);
  write_learned(page, result.learned, result.learned_file);
  write_next_command(page, original);
}

void write(Page& page, const VerifyResult& result) {
  page.line(fmt::format("{} against {}", result.candidate, result.original));
  write(page, result.verification);
  if (result.layers.empty()) return;
  std::vector<std::vector<Page::Cell>> rows = {
      {{"SNR", Tone::strong}, {"operator", Tone::strong}, {"tensor", Tone::strong}}};
  for (const LayerSnr& layer : result.layers)
    rows.push_back({{fmt::format("{:.1f} dB", layer.snr)}, {layer.op}, {layer.tensor}});
  page.gap().table(rows);
  const std::vector<LayerSnr> drops = largest_drops(result.layers);
  page.gap().line(drops.empty() ? "no node adds noise worth naming" : "the ratio drops most at:", Tone::strong);
  for (const LayerSnr& layer : drops) page.line("  " + text_of(layer));
}

void write(Page& page, const Error& error) {
  page.add("error", Tone::bad)
      .line(fmt::format(": {}{}{}", error.what(), error.next_step().empty() ? "" : "; ", error.next_step()));
}

}  // namespace onnxfit
