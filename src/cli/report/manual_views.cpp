#include "cli/report/manual_views.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/report/json.hpp"
#include "onnxfit/targets.hpp"

namespace onnxfit {

void write(Page& page, const CodeEntry& entry) {
  page.line(entry.code, Tone::strong).line(entry.meaning).gap().line(entry.advice);
}

std::string json_of(const CodeEntry& entry) {
  return document("code", {{"code", entry.code}, {"meaning", entry.meaning}, {"advice", entry.advice}});
}

std::string table_cell(std::string_view text) {
  std::string cell;
  for (const char c : text) cell += c == '|' ? "\\|" : c == '<' ? "&lt;" : std::string(1, c);
  return cell;
}

std::string codes_page() {
  std::string page =
      "# Diagnostic codes\n\n`onnxfit explain CODE` prints one entry, and `onnxfit manual codes` this page.\n\n"
      "| Code | Meaning | What to do |\n|---|---|---|\n";
  for (const auto& [code, meaning, advice] : diagnostic_codes())
    page += fmt::format("| `{}` | {} | {} |\n", code, meaning, advice);
  return page;
}

std::string rules_page() {
  std::string page =
      "# Rules\n\nWhere a target refuses a node, `fix` tries each rule for its operator and keeps the cheapest result "
      "that the\n"
      "target takes. `onnxfit manual rules` prints this page; [adding a rule](../internals/adding-a-rule.md) says how "
      "to write "
      "one.\n\n"
      "| Rule | Tried on | The node becomes | Exactness |\n|---|---|---|---|\n";
  for (const auto& [name, ops, exactness, becomes] : list_rules()) {
    page += fmt::format("| `{}` | {} | {} | {} |\n", name,
                        ops.empty() ? "any" : fmt::format("{}", fmt::join(ops, ", ")), table_cell(becomes), exactness);
  }
  return page;
}

std::string targets_page() {
  std::string summary, details;
  for (const TargetDescription& target : list_targets()) {
    summary += fmt::format("| `{}` | {} | {} | {} to {} | {} | {} | {} |\n", target.name,
                           fmt::join(target.aliases, ", "), table_cell(target.description), target.lowest_opset,
                           target.highest_opset, target.open_shapes ? "open" : "static",
                           target.half_floats ? "FP16" : "FP32", target.is_measured ? "measured" : "documented");
    details += fmt::format("\n## {}\n\nTakes, in some form: {}.\n", target.name, fmt::join(target.operators, ", "));
  }
  return "# Targets\n\n`onnxfit manual targets` prints this page from the built-in [target files](target-files.md), "
         "and\n"
         "`onnxfit targets NAME` lists the forms that one refuses. A measured file was held against the real compiler; "
         "a\n"
         "documented one rests on its vendor's source and manuals. `opset-N` is a plain change of opset.\n\n"
         "| Target | Aliases | What it is | Opsets | Input sizes | Floats | Evidence "
         "|\n|---|---|---|---|---|---|---|\n" +
         summary + details;
}

}  // namespace onnxfit
