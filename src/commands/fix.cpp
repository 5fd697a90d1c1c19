#include "onnxfit/fix.hpp"

#include <fmt/format.h>

#include "commands/confirming.hpp"
#include "commands/diagnosis.hpp"
#include "commands/outputs.hpp"
#include "ir/annotations.hpp"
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
  ModelOutput output(request.output, request.model);
  Target target = find_target(request.target);
  const auto confirmer = request.confirm ? std::make_unique<FixConfirmer>(request, target) : nullptr;
  if (confirmer) output.expect_compiled_file(confirmer->extension());
  const Subject subject(request.model, request.options, request.verify);
  Fit fitted = fit(subject, target);

  FixResult result;
  if (std::string loss = loss_of_annotations(subject.original(), {&fitted.model}); !loss.empty()) {
    result.original = diagnosis(subject, target, request.target, objections_to(subject.original(), target), &fitted);
    result.original.next_command.clear();
    result.notes.push_back(std::move(loss));
    return result;
  }
  const auto is_worth_writing = [&] { return request.partial ? can_be_saved(fitted.model) : fitted.is_whole(); };
  const auto is_rejected = [&] { return result.verification && !result.verification->passes(); };
  if (is_worth_writing() && request.verify)
    result.verification = verify_and_mend(subject, target, fitted, result.notes);
  if (confirmer && fitted.is_whole() && !is_rejected()) confirmer->confirm(result, subject, target, fitted);
  if (request.partial && !is_worth_writing()) {
    result.notes.push_back(
        fmt::format("--partial has nothing to write: opset {} cannot express what is left", fitted.model.opset));
  }
  result.original = diagnosis(subject, target, request.target, objections_to(subject, target), &fitted);
  result.fits = fitted.is_whole() && !is_rejected() && (!result.confirmation || result.confirmation->accepted());
  if (fitted.is_whole()) result.original.next_command.clear();
  if (!result.fits && (!request.partial || !is_worth_writing() || is_rejected())) return result;

  summarise(result, subject, fitted);
  if (result.fits && result.extra_work > dear_extra_work && !fitted.padding.sources.empty()) {
    result.notes.push_back(fmt::format("this is about {:.1f} times the original's work; a split is likely faster: {}",
                                       1 + result.extra_work, command_line("split", subject, request.target)));
  }
  const auto written = output.write([&](const Path& path) { save_fitted(fitted.model, path); },
                                    confirmer ? confirmer->compiled_file() : Path());
  result.output = request.output.string();
  result.notes.append_range(written.notes);
  if (result.confirmation) result.confirmation->compiled = written.compiled;
  return result;
}

}  // namespace onnxfit
