#include "ir/model.hpp"

#include <algorithm>

namespace onnxfit {

Model Model::clone() const {
  Model copy{.inputs = inputs,
             .outputs = outputs,
             .opset = opset,
             .other_opsets = other_opsets,
             .ir_version = ir_version,
             .metadata = metadata,
             .passed_on = passed_on,
             .graph_passed_on = graph_passed_on,
             .path = path,
             .traits = traits};
  ValueMap map;
  map.reserve(graph->nodes().size() + graph->constants().size());
  copy.graph->copy_from(*graph, map);
  return copy;
}

Value* Model::add_input(const std::string& name, const Fact& fact) {
  inputs.push_back({.name = name, .declared = fact});
  return graph->add_input(name, fact);
}

void Model::add_output(const std::string& name, Value* value) {
  const Fact& fact = value->fact;
  outputs.push_back({.name = name, .declared = {.type = fact.type, .container = fact.container, .shape = fact.shape}});
  graph->add_output(value);
}

void Model::set_metadata(const std::string& key, std::string text) {
  const auto found = std::ranges::find(metadata, key, &Metadata::value_type::first);
  if (found != metadata.end()) {
    found->second = std::move(text);
  } else {
    metadata.emplace_back(key, std::move(text));
  }
}

}  // namespace onnxfit
