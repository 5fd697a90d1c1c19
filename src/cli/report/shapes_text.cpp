#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/report/shapes_views.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

void write_limit(Page& page, std::string_view indent, std::string_view lead, const SizeLimit& limit) {
  page.add(indent)
      .add(lead, Tone::wary)
      .line(limit.op.empty() ? limit.problem : limit.culprit() + ": " + limit.problem);
  const SourceLine& source = limit.source;
  if (source.file.empty()) return;
  page.add(indent).line(fmt::format("  --> {}:{}   {}", source.file, source.line, source.code), Tone::faint);
}

std::string_view lead_of(const SizeLimit& limit) {
  return limit.kind == "weight" ? "fixed by " : limit.kind == "baked" ? "baked into " : "limited by ";
}

void write_repairs(Page& page, const std::vector<SizeRepair>& repairs, std::string_view lead) {
  constexpr size_t most_shown = 8;
  const size_t shown = page.is_verbose() ? repairs.size() : std::min(repairs.size(), most_shown);
  for (const SizeRepair& repair : std::span(repairs).first(shown)) {
    page.add(lead, Tone::wary);
    page.line(fmt::format("{} '{}': {} {} -> {}", repair.op, repair.node, repair.what, repair.before, repair.after));
  }
  if (shown < repairs.size())
    page.add(lead, Tone::wary).line(fmt::format("{} more; -v lists them", repairs.size() - shown));
}

void write_axis(Page& page, const AxisSizes& axis) {
  page.add(fmt::format("  axis {} ({}): ", axis.axis, axis.declared)).add(axis.as_is, Tone::strong);
  if (!axis.repaired.empty()) page.add(", merely baked; with fix --shape, ").add(axis.repaired, Tone::good);
  page.line();
  if (axis.limit) write_limit(page, "    ", lead_of(*axis.limit), *axis.limit);
  if (axis.limit_after_repair) {
    write_limit(page, "    ", fmt::format("then {}", lead_of(*axis.limit_after_repair)), *axis.limit_after_repair);
  }
}

void write_survey(Page& page, const ShapesResult& result) {
  page.line(result.model + " accepts, one axis at a time:");
  int64_t tried_up_to = 0;
  for (size_t i = 0; i < result.axes.size(); ++i) {
    const AxisSizes& axis = result.axes[i];
    if (i == 0 || axis.input != result.axes[i - 1].input) page.gap().line(axis.input, Tone::strong);
    write_axis(page, axis);
    if (axis.tried_up_to > 0 && (tried_up_to == 0 || axis.tried_up_to < tried_up_to)) tried_up_to = axis.tried_up_to;
  }
  for (const SizeCoupling& coupling : result.couplings) {
    page.gap().add("together: ", Tone::strong).line(coupling.condition);
    page.line(fmt::format("    {}{}", lead_of(coupling.limit), coupling.limit.culprit()));
    page.line(fmt::format("    as in {}", fmt::join(coupling.examples, "; ")));
  }
  if (!result.relations.empty()) page.gap().line("required of the open axes:", Tone::strong);
  for (const SizeRelation& relation : result.relations)
    page.line(fmt::format("  {}, by {} '{}'", relation.condition, relation.op, relation.node));
  page.gap();
  if (tried_up_to > 0)
    page.line(
        fmt::format("  note: every size from 1 to at least {} was tested against the nodes' conditions", tried_up_to));
}

void write_verdict(Page& page, const std::string& model, const SizeVerdict& asked) {
  page.add(model + " ");
  if (asked.verdict == "works") {
    page.add("runs", Tone::good).line(" at these sizes");
    if (!asked.repairs.empty())
      page.line("  but some constants look baked, so the results may be off; fix --shape would change them:");
  } else {
    page.add("does not run", Tone::bad)
        .line(asked.verdict == "baked" ? " at these sizes, but only baked constants are in the way"
                                       : " at these sizes");
  }
  for (const SizeLimit& limit : asked.limits) write_limit(page, "  ", lead_of(limit), limit);
  write_repairs(page, asked.repairs, "  to repair: ");
  for (const std::string& alternative : asked.alternatives) page.line("  " + alternative);
  std::string flags;
  for (const std::string& shape : asked.nearest) flags += " --shape " + shell_word(shape);
  if (!flags.empty()) page.add("  nearest:", Tone::good).line(flags);
  if (!asked.next_command.empty()) page.gap().add("run: ", Tone::strong).line(asked.next_command);
}

}  // namespace

void write(Page& page, const ShapesResult& result) {
  if (result.asked) {
    write_verdict(page, result.model, *result.asked);
  } else {
    write_survey(page, result);
  }
  for (const std::string& note : result.notes) page.line("  note: " + note);
}

void write(Page& page, const Resizing& resizing) {
  if (resizing.repairs.empty()) page.add("  resized: ", Tone::wary).line("no constant had to change");
  write_repairs(page, resizing.repairs, "  resized: ");
  for (const std::string& check : resizing.checked) page.add("  checked: ", Tone::good).line(check);
  for (const std::string& note : resizing.notes) page.line("  note: " + note);
}

}  // namespace onnxfit
