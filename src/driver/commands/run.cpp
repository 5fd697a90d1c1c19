#include <fmt/format.h>

#include "driver/commands/outputs.hpp"
#include "driver/split/description.hpp"
#include "io/arrays/npz.hpp"
#include "onnxfit/split.hpp"
#include "runtime/chain.hpp"
#include "support/error.hpp"
#include "support/replacement.hpp"

namespace onnxfit {
namespace {

Chain loaded_chain(const Path& path) {
  const FolderLock lock(is_directory(path) ? path : folder_of(path), FolderLock::Access::read);
  Chain chain = Chain::read(path);
  for (Runnable& stage : chain.stages) {
    try {
      stage.load();
    } catch (const ReferenceError& error) {
      throw Error(fmt::format("ONNX Runtime does not load {}: {}", stage.model.path.string(), error.what()),
                  "run it in a runtime that has its operators");
    }
  }
  return chain;
}

NamedTensors results_of(const Chain& chain, const RunRequest& request) {
  const auto inputs = admit(load_npz(request.inputs), chain.interface);
  if (!inputs) {
    throw Error(
        fmt::format("{} does not suit {}, which {}", request.inputs.string(), request.model.string(), inputs.error()),
        "give one array for each input, by its name, and no other");
  }
  try {
    return chain.run(*inputs);
  } catch (const ReferenceError& error) {
    throw Error(fmt::format("{} does not run on {}: {}", request.model.string(), request.inputs.string(), error.what()),
                "give one array for each input, by its name and in its shape");
  }
}

}  // namespace

Wiring wiring_of(const Path& model) {
  const auto [interface, stages] = Chain::read(model);
  Wiring wiring{.inputs = described(interface.inputs),
                .outputs = described(interface.outputs),
                .padded_outputs = interface.padded};
  for (const Runnable& stage : stages) {
    wiring.stages.push_back(
        {stage.model.path.string(), stage.on_target, described(stage.model.inputs), described(stage.model.outputs)});
  }
  for (const auto& [name, value] : interface.frozen) {
    wiring.frozen_inputs.push_back({described(name, value ? Fact::of(*value) : Fact())});
    if (value) wiring.frozen_inputs.back().values = value->doubles();
  }
  return wiring;
}

RunResult run(const RunRequest& request) {
  const Reservation output(request.output, "the results");
  const Chain chain = loaded_chain(request.model);
  const NamedTensors results = results_of(chain, request);
  auto outputs = outputs_among(results, chain.interface);
  if (!outputs) {
    throw Error(fmt::format("{}: {}", request.model.string(), outputs.error()),
                "make it again from the original model");
  }
  for (const Port& port : chain.interface.outputs) {
    if (outputs->contains(port.name)) outputs->at(port.name) = conformed(outputs->at(port.name), port.declared);
  }
  save_npz(*outputs, request.output);
  RunResult result{.output = request.output.string(), .overflowed = has_overflowed(results, chain.interface)};
  for (const auto& [name, tensor] : *outputs) result.outputs.push_back(described(name, Fact::of(tensor)));
  return result;
}

}  // namespace onnxfit
