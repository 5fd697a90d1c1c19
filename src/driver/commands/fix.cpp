#include "onnxfit/fix.hpp"

#include <fmt/format.h>

#include "driver/commands/confirming.hpp"
#include "driver/commands/diagnosis.hpp"
#include "driver/commands/estimate.hpp"
#include "driver/commands/outputs.hpp"
#include "driver/fit/blockers.hpp"
#include "driver/fit/interface_record.hpp"
#include "driver/fit/verified_fit.hpp"
#include "ir/annotations.hpp"
#include "support/replacement.hpp"

namespace onnxfit {
namespace {

/// Past this, it is worth finding out whether the host had better run the part that was hard to fit.
constexpr double dear_extra_work = 1;

void summarise(FixResult& result, const SourceModel& source, const Target& target, Fit& fitted) {
  result.opset = fitted.model.opset;
  result.nodes_before = std::ssize(source.original().graph->all_nodes());
  result.nodes_after = std::ssize(fitted.model.graph->all_nodes());
  result.extra_work = fitted.work / std::max(target.costs.of(*source.canonical().graph), 1.0) - 1;
  if (fitted.is_whole()) result.original.estimate = estimate(source, target, fitted);
  if (fitted.work < fitted.plain_work) {
    result.notes.push_back(fmt::format("forms that are cheaper on {} save about {:.0f}% of the work", target.name,
                                       100 * (1 - fitted.work / fitted.plain_work)));
  }
  result.resizing = source.resizing();
  result.interface = record_interface(source, fitted);
  for (const Assumption assumption : fitted.log.assumptions) result.assumptions.emplace_back(text_of(assumption));
}

}  // namespace

FixResult fix(const FixRequest& request) {
  ModelOutput output(request.output, request.model);
  Target target = find_target(request.target);
  const auto confirmer =
      request.confirm ? std::make_unique<Confirmer>(*request.confirm, target, request.target) : nullptr;
  if (confirmer) output.expect_compiled_files(confirmer->extensions());
  const SourceModel source(request.model, request.options, request.verify);
  Fit fitted = fit(source, target);

  FixResult result;
  const bool is_overruled = confirmer && !fitted.is_whole() && confirmer->overrules(source, fitted);
  const auto is_taken = [&] { return is_overruled || fitted.is_whole(); };
  const auto is_worth_writing = [&] { return request.partial ? can_be_saved(fitted.model) : is_taken(); };
  const auto is_rejected = [&] { return result.verification && !result.verification->passes(); };
  const auto loss = [&] { return loss_of_annotations(source.original(), {&fitted.model}); };
  const auto is_to_verify = [&] { return request.verify && is_worth_writing() && loss().empty(); };
  if (is_to_verify())
    result.verification =
        is_overruled ? verify_fit(source, fitted) : verify_and_mend(source, target, fitted, result.notes);
  if (confirmer && fitted.is_whole() && !is_rejected() && loss().empty() && confirmer->confirm(source, fitted))
    result.verification = is_to_verify() ? std::optional(verify_fit(source, fitted)) : std::nullopt;
  if (confirmer) {
    result.confirmation = confirmer->answer();
    result.notes.append_range(confirmer->notes());
    result.learned = confirmer->learned(folder_of(request.output));
  }
  if (request.partial && !is_worth_writing()) {
    result.notes.push_back(
        fmt::format("--partial has nothing to write: opset {} cannot express what is left", fitted.model.opset));
  }
  result.original = diagnosis(source, target, request.target, blockers_in(source, target), &fitted);
  if (is_overruled) withdraw_unfixable_causes(result.original);
  if (std::string lost = loss(); !lost.empty()) {
    result.original.next_command.clear();
    return {.original = std::move(result.original), .notes = {std::move(lost)}};
  }
  result.fits = is_taken() && !is_rejected() && (!result.confirmation || result.confirmation->accepted());
  if (is_taken()) result.original.next_command.clear();
  offer_premises(result.original, source, target, request.target, fitted);
  if (!result.fits && (!request.partial || !is_worth_writing() || is_rejected())) return result;

  summarise(result, source, target, fitted);
  if (result.fits && result.extra_work > dear_extra_work) {
    if (const auto share = share_of_a_split(source, target, fitted); share && *share < 0.5) {
      result.notes.push_back(fmt::format(
          "this is about {:.1f} times the original's work, and a split would be about {:.0f} times as fast: {}",
          1 + result.extra_work, 1 / *share, command_line("split", source, request.target)));
    }
  }
  const auto written = output.write([&](const Path& path) { save_fitted(fitted.model, path); },
                                    confirmer ? confirmer->compiled_stem() : Path());
  result.output = request.output.string();
  result.notes.append_range(written.notes);
  if (result.confirmation) result.confirmation->compiled = written.compiled;
  if (confirmer) result.learned_file = confirmer->save_learned(request.output);
  return result;
}

}  // namespace onnxfit
