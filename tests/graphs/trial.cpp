#include "graphs/trial.hpp"

#include <fmt/format.h>

#include "driver/fit/blockers.hpp"
#include "driver/fit/fit.hpp"
#include "driver/fit/interface_record.hpp"
#include "driver/fit/verified_fit.hpp"

namespace onnxfit::fuzz {
namespace {

using enum Finding::Kind;

std::string text_of(const Blocker& blocker) {
  return fmt::format("{}: {}", blocker.node != nullptr ? blocker.node->op : "the interface", blocker.cause.why);
}

std::string rules_used(const Fit& fit) {
  std::set<std::string_view> names;
  for (const auto& [origin, rewrite] : fit.legalization.rewrites) {
    for (const Rule* rule : rewrite.rules) names.insert(rule->name);
  }
  std::string text;
  for (const std::string_view name : names) text += fmt::format(" {}", name);
  return text;
}

Finding examine(const std::string& text, const Target& target) {
  const TemporaryFolder folder;
  const Path original = folder / "original.onnx", saved = folder / "fitted.onnx";
  test::write_model(text, original);
  try {
    const SourceModel source(original, {});
    Fit result = fit(source, target);
    if (!result.is_whole()) return {declined, text_of(result.legalization.blockers.front()), text};
    record_interface(source, result);
    save_fitted(result.model, saved);
    const Verification verdict = verify_files(original, saved);
    if (verdict.status == Verification::Status::unverified) return {unchecked, verdict.reason, text};
    if (verdict.status == Verification::Status::different) {
      return {wrong, fmt::format("{}; rules:{}", verdict.reason, rules_used(result)), text};
    }
    const SourceModel reloaded(saved, {});
    const std::vector<Blocker> blockers = blockers_in(reloaded.original(), target);
    return blockers.empty() ? Finding{fitted, "", text} : Finding{unfit, text_of(blockers.front()), text};
  } catch (const Declined& escaped) {
    return {crashed, "a refusal escaped its rule: " + escaped.reason, text};
  } catch (const std::exception& error) {
    return {crashed, error.what(), text};
  }
}

}  // namespace

std::string_view name_of(Finding::Kind kind) {
  constexpr std::array names{"fitted", "declined", "unchecked", "wrong", "unfit", "crashed"};
  return names.at(static_cast<size_t>(kind));
}

Finding run_trial(const Program& program, const Target& target, Finding::Kind shrink_from) {
  Finding whole = examine(program.text(program.loose_ends()), target);
  if (whole.kind < shrink_from) return whole;
  for (const std::string& result : program.results()) {
    Finding part = examine(program.text({result}), target);
    if (part.kind == whole.kind) return part;
  }
  return whole;
}

}  // namespace onnxfit::fuzz
