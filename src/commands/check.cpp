#include "onnxfit/check.hpp"

#include "commands/confirming.hpp"
#include "commands/diagnosis.hpp"
#include "pipeline/objections.hpp"
#include "support/progress.hpp"

namespace onnxfit {
namespace {

CheckResult check(const Subject& subject, const Target& target, const std::string& typed_target,
                  const FitOptions& options) {
  const auto objections = objections_to(subject, target);
  if (objections.empty()) return diagnosis(subject, target, typed_target, objections, nullptr);
  const Fit attempt = fit(subject, target, options);
  return diagnosis(subject, target, typed_target, objections, &attempt);
}

}  // namespace

CheckResult check(const CheckRequest& request) {
  const Target target = find_target(request.target);
  const auto compiler = request.confirm ? find_compiler(target, *request.confirm) : nullptr;
  const Subject subject(request.model, request.options, false);
  CheckResult result = check(subject, target, request.target, {});
  if (compiler) confirm_check(result, request, subject, *compiler);
  return result;
}

CheckTable check_all(const std::vector<Path>& models, const std::vector<std::string>& targets,
                     const ModelOptions& options) {
  const std::vector<std::string> typed = targets.empty() ? builtin_target_names() : targets;
  CheckTable table;
  std::vector<Target> found;
  for (const std::string& name : typed) table.targets.push_back(found.emplace_back(find_target(name)).name);

  Progress progress("checking", models.size() * typed.size());
  for (const Path& model : models) {
    const Subject subject(model, options, false);
    table.models.push_back(model.string());
    auto& row = table.results.emplace_back();
    for (size_t i = 0; i < found.size(); ++i, progress.advance()) {
      row.push_back(check(subject, found[i], typed[i], {.first_fit = true}));
    }
  }
  return table;
}

}  // namespace onnxfit
