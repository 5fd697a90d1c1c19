#include "onnxfit/check.hpp"

#include "driver/commands/confirming.hpp"
#include "driver/commands/diagnosis.hpp"
#include "driver/commands/estimate.hpp"
#include "driver/fit/blockers.hpp"
#include "support/progress.hpp"

namespace onnxfit {
namespace {

CheckResult check(const SourceModel& source, const Target& target, const std::string& typed_target,
                  const FitOptions& options) {
  const auto blockers = blockers_in(source, target);
  if (blockers.empty()) return diagnosis(source, target, typed_target, blockers, nullptr);
  const Fit attempt = fit(source, target, options);
  CheckResult result = diagnosis(source, target, typed_target, blockers, &attempt);
  if (!options.first_fit) offer_premises(result, source, target, typed_target, attempt);
  return result;
}

CheckResult check_with_costs(const SourceModel& source, const Target& target, const std::string& typed_target,
                             Compiler* compiler) {
  const auto blockers = blockers_in(source, target);
  const Fit attempt = fit(source, target);
  CheckResult result = diagnosis(source, target, typed_target, blockers, blockers.empty() ? nullptr : &attempt);
  result.estimate = estimate(source, target, attempt, compiler);
  return result;
}

}  // namespace

CheckResult check(const CheckRequest& request) {
  const Target target = find_target(request.target);
  const auto compiler = request.confirm ? find_compiler(target, *request.confirm) : nullptr;
  const SourceModel source(request.model, request.options, false);
  CheckResult result = check(source, target, request.target, {});
  if (compiler) confirm_check(result, request, source, *compiler);
  return result;
}

CheckTable check_all(const std::vector<Path>& models, const std::vector<std::string>& targets,
                     const ModelOptions& options, const std::optional<CompilerChoice>& confirm) {
  const std::vector<std::string> typed = targets.empty() ? builtin_target_names() : targets;
  CheckTable table;
  std::vector<Target> found;
  for (const std::string& name : typed) table.targets.push_back(found.emplace_back(find_target(name)).name);
  std::vector<std::unique_ptr<Compiler>> compilers(found.size());
  for (size_t i = 0; confirm && i < found.size(); ++i) compilers[i] = find_compiler(found[i], *confirm);

  Progress progress("checking", models.size() * typed.size());
  for (const Path& model : models) {
    const SourceModel source(model, options, false);
    table.models.push_back(model.string());
    auto& row = table.results.emplace_back();
    for (size_t i = 0; i < found.size(); ++i, progress.advance()) {
      row.push_back(models.size() == 1 ? check_with_costs(source, found[i], typed[i], compilers[i].get())
                                       : check(source, found[i], typed[i], {.first_fit = true}));
      if (compilers[i]) confirm_check(row.back(), {model, typed[i], options, confirm}, source, *compilers[i]);
    }
  }
  return table;
}

}  // namespace onnxfit
