#include "partition/chain.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "onnx_io/onnx_io.hpp"
#include "ops/infer.hpp"
#include "partition/stage_json.hpp"
#include "support/error.hpp"
#include "verify/emulate.hpp"
#include "verify/interface.hpp"

namespace onnxfit {
namespace {

using Json = nlohmann::ordered_json;
constexpr int manifest_format = 1;

SavedChain read_manifest(const Path& path) {
  const auto broken = [&](std::string_view cause) {
    return Error(fmt::format("{} is no manifest of a split: {}", path.string(), cause),
                 "make it again with `onnxfit split`");
  };
  try {
    const Json manifest = Json::parse(read_file(path));
    if (const int format = manifest.at("format").get<int>(); format != manifest_format) {
      throw Error(fmt::format("{} has format {}, and this onnxfit reads {}", path.string(), format, manifest_format),
                  "upgrade onnxfit");
    }
    SavedChain chain{decode_interface(manifest.at("interface").dump(), path)};
    for (const Json& stage : manifest.at("stages")) {
      const Path name = stage.at("model").get<std::string>();
      if (name != name.filename()) throw broken(fmt::format("the stage '{}' lies outside its folder", name.string()));
      const Model model = load_model(path.parent_path() / name);
      chain.links.push_back({model.path, stage.at("runs_on") == "target", model.inputs, model.outputs});
    }
    if (chain.links.empty()) throw broken("it lists no stage");
    return chain;
  } catch (const Json::exception& error) {
    throw broken(error.what());
  }
}

Session seeded_session(const Path& path) {
  Model model = load_model(path);
  if (!seed_by_name(model)) return Session::open(path);
  infer(*model.graph);
  return Session::of(model);
}

}  // namespace

std::string manifest_of(const SplitResult& split, const Interface& original) {
  Json stages = Json::array();
  for (const StageDescription& stage : split.stages) stages.push_back(stage_json(stage));
  const Json manifest = {{"format", manifest_format},
                         {"target", split.original.target},
                         {"interface", Json::parse(encode_interface(original))},
                         {"padded_outputs", split.padded_outputs},
                         {"stages", stages}};
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

SavedChain read_chain(const Path& path) {
  if (std::filesystem::is_directory(path)) return read_manifest(path / manifest_name);
  if (path.extension() == ".json") return read_manifest(path);
  const Model model = load_model(path);
  return {original_interface(model), {{path, true, model.inputs, model.outputs}}};
}

Chain::Chain(const Path& path, bool is_seeded) : path_(path), saved_(read_chain(path)) {
  for (const SavedChain::Link& link : saved_.links) {
    try {
      sessions_.push_back(is_seeded ? seeded_session(link.path) : Session::open(link.path));
    } catch (const ReferenceError& error) {
      throw Error(fmt::format("ONNX Runtime does not load {}: {}", link.path.string(), error.what()),
                  "run it in a runtime that has its operators");
    }
  }
}

Chain::Results Chain::run(const NamedTensors& inputs) const {
  NamedTensors known = inputs;
  for (size_t i = 0; i < sessions_.size(); ++i) {
    const SavedChain::Link& link = saved_.links[i];
    const auto fail = [&](std::string_view cause) {
      return Error(fmt::format("{} {}", link.path.string(), cause),
                   "give one array for each input, by its name and in its shape");
    };
    const auto feed = adapt_inputs(known, link.inputs);
    if (!feed) throw fail(feed.error());
    try {
      for (auto& [name, tensor] : sessions_[i].run(*feed)) known.insert_or_assign(name, std::move(tensor));
    } catch (const ReferenceError& error) {
      throw fail(fmt::format("does not run on these inputs: {}", error.what()));
    }
  }
  const bool has_overflowed = overflowed(known);
  std::erase_if(known, [&](const auto& entry) {
    return std::ranges::none_of(saved_.original.outputs, [&](const Port& port) {
      return entry.first == port.name || entry.first == port.name + "_shape";
    });
  });
  auto restored = restore_outputs(std::move(known), saved_.original.outputs);
  if (!restored)
    throw Error(fmt::format("{}: {}", path_.string(), restored.error()), "make it again from the original model");
  return {std::move(*restored), has_overflowed};
}

}  // namespace onnxfit
