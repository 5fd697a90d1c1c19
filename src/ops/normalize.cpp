#include <algorithm>

#include "ops/definition.hpp"
#include "ops/onnx_node.hpp"

namespace onnxfit {
namespace {

/// An axis that is out of range stays, for the shape rule to report.
void count_axes_from_front(Node& node) {
  if (node.input(0) == nullptr) return;
  const auto from_front = [&node](int64_t axis) {
    const int64_t rank = axis < 0 ? rank_for_axes(node) : 0;
    return axis >= -rank ? axis + rank : axis;
  };
  if (const auto axis = node.attr<int64_t>("axis", 0); axis < 0) node.attributes.set("axis", from_front(axis));
  if (node.attributes.has("axes")) {
    Dims axes = node.attr<Dims>("axes");
    std::ranges::transform(axes, axes.begin(), from_front);
    node.attributes.set("axes", std::move(axes));
  }
}

}  // namespace

void normalize(Node& node) {
  const OpDefinition& definition = definition_of(node);
  if (definition.schema == nullptr) return;

  for (const AttributeSchema& attribute : definition.schema->attributes) {
    if (attribute.has_default && !node.attributes.has(attribute.name)) {
      node.attributes.set(attribute.name, *attribute.default_value());
    }
  }
  count_axes_from_front(node);
  if (definition.normalize != nullptr) definition.normalize(node);

  if (!node.inputs().empty() && node.inputs().back() == nullptr) {
    std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
    while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
    node.set_inputs(inputs);
  }
}

}  // namespace onnxfit
