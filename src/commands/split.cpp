#include "onnxfit/split.hpp"

#include <fmt/format.h>

#include "commands/diagnosis.hpp"
#include "commands/outputs.hpp"
#include "ir/annotations.hpp"
#include "partition/chain.hpp"
#include "partition/partition.hpp"
#include "pipeline/objections.hpp"
#include "pipeline/verified_fit.hpp"
#include "verify/npz.hpp"

namespace onnxfit {
namespace {

TensorDescription described(const std::string& name, const Fact& fact) {
  TensorDescription tensor{name, std::string(name_of(fact.type))};
  if (!fact.shape) return tensor;
  tensor.shape.emplace();
  for (const Expr& size : *fact.shape) tensor.shape->push_back(size.is_number() ? size.number() : -1);
  return tensor;
}

std::vector<TensorDescription> described(const std::vector<Port>& ports) {
  std::vector<TensorDescription> tensors;
  for (const Port& port : ports) tensors.push_back(described(port.name, port.declared));
  return tensors;
}

std::vector<StageDescription> described(const Partition& partition) {
  double total_work = 0;
  for (const Stage& stage : partition.stages) total_work += stage.work;
  std::vector<StageDescription> stages;
  for (const Stage& stage : partition.stages) {
    StageDescription description{.model = fmt::format("{}_{}.onnx", stages.size(), stage.on_target ? "target" : "host"),
                                 .on_target = stage.on_target,
                                 .nodes = std::ssize(stage.model.graph->nodes()),
                                 .work = stage.work / std::max(total_work, 1.0),
                                 .host_nodes = stage.host_nodes};
    const Interface ports = interface_of(stage.model);
    description.inputs = described(ports.inputs);
    description.outputs = described(ports.outputs);
    stages.push_back(std::move(description));
  }
  return stages;
}

}  // namespace

SplitResult split(const SplitRequest& request) {
  SplitOutput output(request.output);
  const Target target = find_target(request.target);
  const Subject subject(request.model, request.options);
  const Fit whole = fit(subject, target);

  SplitResult result{.original =
                         diagnosis(subject, target, request.target, objections_to(subject.original(), target), &whole)};
  if (std::ranges::contains(result.original.causes, "open-shape", &Cause::code)) {
    result.original.next_command = command_line_with_shapes("split", subject, request.target);
    return result;
  }
  result.original.next_command.clear();
  const auto parts = partition(subject, target, whole, {request.host, request.cuts});
  if (!parts) {
    result.notes.emplace_back("no part of the model can run on the target");
    return result;
  }
  std::vector<const Model*> models;
  for (const Stage& stage : parts->stages) models.push_back(&stage.model);
  if (std::string loss = loss_of_annotations(subject.original(), models); !loss.empty()) {
    result.notes.push_back(std::move(loss));
    return result;
  }
  result.stages = described(*parts);
  result.padded_outputs = parts->padded_outputs;
  for (const Assumption assumption : parts->assumptions) result.assumptions.emplace_back(text_of(assumption));

  for (size_t i = 0; i < parts->stages.size(); ++i)
    save_fitted(parts->stages[i].model, output.draft() / result.stages[i].model);
  write_file(output.draft() / manifest_name, manifest_of(result, interface_of(subject.tidied())));
  if (request.verify) {
    result.verification = parts->stages.size() == 1 ? verify_against_file(subject, parts->stages[0].model)
                                                    : verify_chain(subject, output.draft());
    if (result.verification->status == Verification::Status::different) return result;
  }
  result.notes.append_range(output.commit());
  result.succeeded = true;
  result.output = request.output.string();
  return result;
}

Wiring wiring_of(const Path& model) {
  const SavedChain chain = read_chain(model);
  Wiring wiring{described(chain.original.inputs), described(chain.original.outputs)};
  for (const SavedChain::Link& link : chain.links) {
    wiring.stages.push_back({link.path.string(), link.on_target, described(link.inputs), described(link.outputs)});
  }
  return wiring;
}

RunResult run(const RunRequest& request) {
  const Reservation output(request.output, "the results");
  const NamedTensors inputs = load_npz(request.inputs);
  const Chain::Results results = Chain(request.model).run(inputs);
  save_npz(results.outputs, request.output);
  RunResult result{.output = request.output.string(), .overflowed = results.overflowed};
  for (const auto& [name, tensor] : results.outputs) result.outputs.push_back(described(name, Fact::of(tensor)));
  return result;
}

}  // namespace onnxfit
