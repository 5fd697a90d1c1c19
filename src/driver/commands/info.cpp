#include "onnxfit/info.hpp"

#include <fmt/format.h>

#include "driver/commands/description.hpp"
#include "driver/fit/source_model.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "runtime/record.hpp"
#include "support/platform/patterns.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

void list_tensors(const Graph& graph, const std::vector<std::string>& patterns, InfoResult& result) {
  std::vector<const Value*> values(std::from_range, graph.inputs());
  for (const Node& node : graph.nodes()) values.append_range(node.outputs());
  for (const Value& stored : graph.constants()) values.push_back(&stored);
  std::set<std::string_view> unmatched(std::from_range, patterns);
  for (const Value* value : values) {
    bool is_listed = false;
    for (const std::string& pattern : patterns) {
      if (value->name.empty() || (pattern != value->name && !matches_pattern(pattern, value->name))) continue;
      unmatched.erase(pattern);
      is_listed = true;
    }
    if (is_listed) result.tensors.push_back(described(value->name, *value));
  }
  for (const std::string_view pattern : unmatched)
    result.notes.push_back(fmt::format("no tensor is called '{}'; a * stands for any text", pattern));
}

}  // namespace

InfoResult info(const InfoRequest& request) {
  // Without sizes to apply, even a model that cannot run is described.
  const bool is_bound = !request.options.shapes.empty() || !request.options.constants.empty();
  const Model model =
      is_bound ? SourceModel(request.model, request.options, false).take_original() : load_model(request.model);
  const std::string objection = infer_what_can_be(*model.graph);
  InfoResult result = described(std::array{&model});
  result.model = request.model.string();
  if (!objection.empty()) result.notes.push_back("it cannot run as it is: " + objection);
  list_tensors(*model.graph, request.tensors, result);
  if (const PortSteps steps = recorded_or_own_interface(model).steps; !steps.empty()) {
    result.notes.push_back(fmt::format("onnxfit has changed its interface in {}, which `run` and Runner follow",
                                       counted(std::ssize(steps), "step")));
  }
  return result;
}

}  // namespace onnxfit
