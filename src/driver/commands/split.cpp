#include "onnxfit/split.hpp"

#include <fmt/format.h>

#include <ranges>

#include "driver/commands/confirming.hpp"
#include "driver/commands/diagnosis.hpp"
#include "driver/commands/outputs.hpp"
#include "driver/fit/blockers.hpp"
#include "driver/fit/interface_record.hpp"
#include "driver/fit/sample_faults.hpp"
#include "driver/fit/verified_fit.hpp"
#include "driver/split/bucket_options.hpp"
#include "driver/split/description.hpp"
#include "driver/split/manifest.hpp"
#include "driver/split/partition.hpp"
#include "io/onnx/shared_weights.hpp"
#include "ir/annotations.hpp"
#include "runtime/record.hpp"
#include "support/replacement.hpp"

namespace onnxfit {
namespace {

std::vector<StageDescription> described(const Partition& partition) {
  std::map<BucketSizes, double> total_work;
  for (const Stage& stage : partition.stages) total_work[stage.sizes] += stage.work;
  std::vector<StageDescription> stages;
  for (const Stage& stage : partition.stages) {
    StageDescription description{.model = fmt::format("{}_{}.onnx", stages.size(), stage.on_target ? "target" : "host"),
                                 .on_target = stage.on_target,
                                 .nodes = std::ssize(stage.model.graph->nodes()),
                                 .work = stage.work / std::max(total_work[stage.sizes], 1.0),
                                 .host_nodes = stage.host_nodes,
                                 .sizes = stage.sizes};
    const Interface ports = interface_of(stage.model);
    description.inputs = described(ports.inputs);
    description.outputs = described(ports.outputs);
    stages.push_back(std::move(description));
  }
  return stages;
}

Cause unpadded_cause(const Declined& declined) {
  return {.code = std::string(name_of(Code::open_shape)),
          .summary = "padding would change the results of " + declined.reason,
          .effect = "refused",
          .remedy = "none with --buckets; fit the model to each size that you use, with --shape"};
}

/// Variants have the same weights, which are stored once where the target reads them from a file beside the model.
void save_stages(const Partition& parts, const SplitResult& result, const Target& target, const Path& folder) {
  const bool shares_weights = target.reads_external_data && parts.stages.front().sizes != parts.stages.back().sizes;
  std::vector<std::pair<const Model*, Path>> sharing;
  for (const auto [stage, description] : std::views::zip(parts.stages, result.stages)) {
    if (shares_weights && stage.on_target) {
      sharing.emplace_back(&stage.model, folder / description.model);
    } else {
      save_fitted(stage.model, folder / description.model);
    }
  }
  save_sharing_weights(sharing, folder / shared_weights_name);
}

/// Whether the compiler has taken every target stage.
bool add_confirmations(SplitResult& result, const Confirmer& confirmer, SplitOutput& output) {
  for (auto [position, stage] : std::views::enumerate(result.stages)) {
    stage.confirmation = confirmer.answer(position);
    if (stage.on_target && !(stage.confirmation && stage.confirmation->accepted())) return false;
  }
  for (auto [position, stage] : std::views::enumerate(result.stages)) {
    if (const Path compiled = confirmer.compiled_stem(position); !compiled.empty())
      stage.confirmation->compiled = output.add_compiled_files(stage.model, compiled, confirmer.extensions());
  }
  return true;
}

}  // namespace

SplitResult split(const SplitRequest& request) {
  SplitOutput output(request.output);
  Target target = find_target(request.target);
  const auto confirmer =
      request.confirm ? std::make_unique<Confirmer>(*request.confirm, target, request.target) : nullptr;
  const SourceModel source(request.model, request.options);
  const Buckets buckets = parse_buckets(request.buckets, request.state, source);
  const Cuts cuts{request.host, request.cuts};
  // With buckets, no variant has the open axes that a fit of the whole would fail on.
  const auto whole = buckets.axes.empty() ? std::optional(fit(source, target)) : std::nullopt;

  SplitResult result{
      .original = diagnosis(source, target, request.target, blockers_in(source, target), whole ? &*whole : nullptr)};
  if (std::ranges::contains(result.original.causes, name_of(Code::open_shape), &Cause::code)) return result;
  if (result.original.next_step == CheckResult::NextStep::quantize) return result;
  result.original.next_command.clear();
  std::optional<Partition> parts;
  try {
    parts = whole ? partition(source, target, *whole, cuts) : partition(source, target, buckets, cuts);
  } catch (const Declined& declined) {
    result.original.fixable = false;
    result.original.causes = {unpadded_cause(declined)};
    return result;
  }
  if (confirmer) {
    confirmer->confirm(source, parts, [&](const Target& wiser) {
      return whole ? partition(source, wiser, fit(source, wiser), cuts) : partition(source, wiser, buckets, cuts);
    });
    result.notes = confirmer->notes();
    result.learned = confirmer->learned(folder_of(request.output));
  }
  if (!parts) {
    result.notes.emplace_back("no part of the model can run on the target");
    return result;
  }
  std::vector<const Model*> models;
  for (const Stage& stage : parts->stages) models.push_back(&stage.model);
  if (std::string loss = loss_of_annotations(source.original(), models); !loss.empty()) {
    result.notes.push_back(std::move(loss));
    return result;
  }
  result.stages = described(*parts);
  result.interface = source.requested_changes();
  result.padded_outputs = parts->padded_outputs;
  for (const Assumption assumption : parts->assumptions) result.assumptions.emplace_back(text_of(assumption));

  // Several stages may read an input, each in its own form, so only outputs have steps.
  Interface ports;
  for (Stage& stage : parts->stages) {
    // The record is that of the whole.
    std::erase_if(stage.model.metadata, [](const auto& entry) { return entry.first == record_key; });
    ports.outputs.append_range(interface_of(stage.model).outputs);
  }
  save_stages(*parts, result, target, output.draft());
  write_file(
      output.draft() / manifest_name,
      manifest_of(result, extended_interface(source, ports, parts->padded_outputs, parts->assumptions), buckets));
  if (confirmer && !add_confirmations(result, *confirmer, output)) return result;
  if (request.verify) result.verification = verify_against_file(source, output.draft(), source.verify_options());
  if (result.verification && !result.verification->passes()) return result;
  if (const auto failure = failure_in_half(source, target, Chain::read(output.draft()))) {
    result.verification = failure;
    result.notes.push_back(fmt::format("--host or --cut can keep '{}' on the host", failure->first_tensor));
    return result;
  }
  result.notes.append_range(output.commit());
  result.succeeded = true;
  result.output = request.output.string();
  if (confirmer) result.learned_file = confirmer->save_learned(request.output);
  return result;
}

}  // namespace onnxfit
