#include "driver/split/stage_json.hpp"

namespace onnxfit {

using Json = nlohmann::ordered_json;

Json listed(const std::vector<TensorDescription>& tensors) {
  Json list = Json::array();
  for (const auto& [name, type, shape, range] : tensors) {
    list.push_back({{"name", name}, {"type", type}, {"shape", shape ? Json(*shape) : Json()}});
    // JSON has no infinity, so an open end is null.
    if (range) list.back()["range"] = *range;
  }
  return list;
}

Json stage_json(const StageDescription& stage) {
  Json reasons = Json::array();
  for (const auto& [name, op, why] : stage.host_nodes) reasons.push_back({{"name", name}, {"op", op}, {"why", why}});
  return {{"model", stage.model},
          {"runs_on", stage.on_target ? "target" : "host"},
          {"inputs", listed(stage.inputs)},
          {"outputs", listed(stage.outputs)},
          {"host_nodes", reasons}};
}

}  // namespace onnxfit
