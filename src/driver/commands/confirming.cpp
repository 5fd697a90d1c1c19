#include "driver/commands/confirming.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "driver/commands/diagnosis.hpp"
#include "driver/diagnose/explain.hpp"
#include "driver/diagnose/forms.hpp"
#include "driver/diagnose/heal.hpp"
#include "driver/diagnose/symptom.hpp"
#include "driver/fit/verified_fit.hpp"
#include "support/text.hpp"
#include "target/lookup.hpp"

namespace onnxfit {
namespace {

/// A few inputs that came out right do not clear a node that is known to be miscomputed.
void withdraw_causes(CheckResult& result) {
  std::erase_if(result.causes, [&](const Cause& cause) {
    if (cause.effect == name_of(Effect::wrong)) return false;
    result.warnings.push_back(
        {cause.code, fmt::format("the compiler takes what the target file refuses: {}", cause.summary)});
    return true;
  });
  result.fits = result.causes.empty();
  result.fixable = result.fixable || result.fits;
  if (result.fits) result.next_command.clear();
}

Cause unforeseen_cause(const Confirmation& answer, const Model& model) {
  Cause cause{.code = std::string(vendor_error_code),
              .summary = "the compiler fails where the target file sees no fault",
              .effect = std::string(name_of(effect_of(answer.verdict))),
              .evidence = "measured",
              .remedy = "`fix --confirm` finds the nodes at fault and looks for a way around them"};
  for (const Node* node : nodes_named_in(answer.message, *model.graph)) cause.nodes.push_back(node->label());
  return cause;
}

}  // namespace

void confirm_check(CheckResult& result, const CheckRequest& request, const SourceModel& source, Compiler& compiler) {
  result.confirmation = confirm_original(source, compiler);
  if (result.confirmation->accepted()) return withdraw_causes(result);
  if (result.fits) {
    result.fits = result.fixable = false;
    result.causes.push_back(unforeseen_cause(*result.confirmation, source.original()));
    result.next_step = CheckResult::NextStep::fix;
    result.next_command = command_line("fix", source, request.target);
  }
  if (result.next_step != CheckResult::NextStep::fix) return;
  const std::string& chosen = request.confirm->compiler;
  result.next_command += chosen.empty() ? " --confirm" : " --compiler " + shell_word(chosen);
  if (request.confirm->seconds != CompilerChoice().seconds)
    result.next_command += fmt::format(" --time-limit {}", request.confirm->seconds);
}

FixConfirmer::FixConfirmer(const FixRequest& request, const Target& target)
    : request_(request), compiler_(find_compiler(target, *request.confirm)) {}

void FixConfirmer::confirm(FixResult& result, const SourceModel& source, Target& target, Fit& fit) {
  const Healing healing = confirm_and_heal(source, target, fit, *compiler_, scratch_ / "compiled");
  result.confirmation = healing.confirmation;
  result.confirmation->compiled.clear();
  if (!healing.dead_end.empty()) result.notes.push_back(healing.dead_end);
  if (healing.learned.empty()) return;

  const std::string base = names_target_file(request_.target) ? absolute(Path(request_.target)).string() : target.name;
  result.learned = fmt::format("extends = {}\n\n{}", toml_string(base), fmt::join(healing.learned, "\n"));
  result.verification.reset();
  if (request_.verify && can_be_saved(fit.model) && (fit.is_whole() || request_.partial)) {
    result.verification = verify_fit(source, fit);
  }
}

Path FixConfirmer::compiled_file() const { return exists(scratch_ / "compiled") ? scratch_ / "compiled" : Path(); }

}  // namespace onnxfit
