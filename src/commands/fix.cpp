#include "onnxfit/fix.hpp"

#include <fmt/format.h>

#include "commands/diagnosis.hpp"
#include "pipeline/interface_record.hpp"
#include "pipeline/objections.hpp"
#include "pipeline/verified_fit.hpp"

namespace onnxfit {
namespace {

/// Past this, running the part that was hard to fit on the host is likely the better deal.
constexpr double dear_extra_work = 1;

void summarise(FixResult& result, const Subject& subject, Fit& fitted) {
  result.opset = fitted.model.opset;
  result.nodes_before = std::ssize(subject.original().graph->all_nodes());
  result.nodes_after = std::ssize(fitted.model.graph->all_nodes());
  result.extra_work = fitted.work / std::max(work_of(*subject.tidied().graph), 1.0) - 1;
  result.resizing = subject.resizing();
  result.interface = record_interface(subject, fitted);
  for (const Assumption assumption : fitted.legalization.assumptions)
    result.assumptions.emplace_back(text_of(assumption));
}

}  // namespace

FixResult fix(const FixRequest& request) {
  const Target target = find_target(request.target);
  const Subject subject(request.model, request.options, request.verify);
  Fit fitted = fit(subject, target);

  FixResult result;
  bool may_write = fitted.is_whole() || (request.partial && can_be_saved(fitted.model));
  if (request.partial && !may_write) {
    result.notes.push_back(
        fmt::format("--partial has nothing to write: opset {} cannot express what is left", fitted.model.opset));
  }
  if (may_write && request.verify) {
    result.verification = verify_and_mend(subject, target, fitted, result.notes);
    may_write = result.verification->status != Verification::Status::different;
  }
  result.original = diagnosis(subject, target, request.target, objections_to(subject.original(), target), &fitted);
  result.fits = may_write && fitted.is_whole();
  if (fitted.is_whole()) result.original.next_command.clear();
  if (!may_write) return result;

  summarise(result, subject, fitted);
  if (result.fits && result.extra_work > dear_extra_work && !fitted.padding.sources.empty()) {
    result.notes.push_back(fmt::format("this is about {:.1f} times the original's work; a split is likely faster: {}",
                                       1 + result.extra_work, command_line("split", subject, request.target)));
  }
  save_fitted(fitted.model, request.output);
  result.output = request.output.string();
  return result;
}

}  // namespace onnxfit
