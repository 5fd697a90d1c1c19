#include "driver/diagnose/explain.hpp"

#include <algorithm>

#include "driver/commands/diagnosis.hpp"
#include "driver/fit/blockers.hpp"
#include "onnxfit/compilers.hpp"

namespace onnxfit {

ExplainResult explain(const ExplainRequest& request) {
  const Target target = find_target(request.target);
  const SourceModel source(request.model, request.options);
  const Fit attempt = fit(source, target, {.first_fit = true});
  const CheckResult checked = diagnosis(source, target, request.target, blockers_in(source, target), &attempt);

  ExplainResult result{.model = checked.model,
                       .target = checked.target,
                       .causes = causes_behind(request.log, source.original(), target, checked.causes),
                       .next_command = checked.next_command};
  result.explained = !result.causes.empty();
  // The message may be about an open input, which --shape has settled. What is left then is the answer.
  const auto is_of_no_node = [](const Cause& cause) { return cause.code == vendor_error_code && cause.nodes.empty(); };
  const bool is_settled = !request.options.shapes.empty() && std::ranges::all_of(result.causes, is_of_no_node);
  if (!result.explained || is_settled) result.causes.append_range(checked.causes);
  const auto is_from_check = [](const Cause& cause) { return cause.code != vendor_error_code; };
  result.further_causes = std::ssize(checked.causes) - std::ranges::count_if(result.causes, is_from_check);
  return result;
}

}  // namespace onnxfit
