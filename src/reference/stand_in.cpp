#include "reference/stand_in.hpp"

#include <algorithm>

#include "onnx_io/onnx_io.hpp"
#include "onnx_io/wire.hpp"
#include "ops/infer.hpp"
#include "ops/schema.hpp"
#include "ops/spelling.hpp"
#include "reference/reference.hpp"

namespace onnxfit {
namespace {

// Field numbers of ModelProto, FunctionProto and OperatorSetIdProto.
constexpr int model_ir_version = 1, model_opsets = 8, model_functions = 25, function_opsets = 9;
constexpr int opset_domain = 1, opset_version = 2;

bool is_too_new(std::string_view opset) {
  const std::string_view domain = wire::bytes_in(opset, opset_domain);
  return (domain.empty() || domain == "ai.onnx") && wire::integer_in(opset, opset_version) > reference_opset;
}

/// A model or one of its functions, whose opsets are in the field `opsets`.
wire::Message with_older_opset(std::string_view message, int opsets) {
  wire::Message older;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == opsets && is_too_new(field.bytes())) {
      older.message(opsets, wire::Message().bytes(opset_domain, "").integer(opset_version, reference_opset));
    } else if (opsets == model_opsets && field.number == model_functions) {
      older.message(model_functions, with_older_opset(field.bytes(), function_opsets));
    } else {
      older.encoded(field.encoded);
    }
  }
  return older;
}

bool inline_definition(Node& node, std::vector<Node*>& added) {
  const std::unique_ptr<Graph> body = function_body(node);
  if (!body) return false;
  ValueMap map;
  for (size_t i = 0; i < body->inputs().size(); ++i) map[body->inputs()[i]] = node.input(i);
  for (const Node& part : body->nodes()) {
    added.push_back(&node.graph()->add_copy(part, map, &node));
    infer(*added.back());
  }
  for (size_t i = 0; i < std::min(node.outputs().size(), body->outputs().size()); ++i) {
    Value* result = body->outputs()[i];
    if (result == nullptr) continue;
    node.output(i)->replace_uses_with(map.contains(result) ? map[result]
                                                           : node.graph()->add_constant(*result->fact.constant));
  }
  node.graph()->erase(node);
  return true;
}

/// It applies the cap after the mask, and numbers the kinds of its fourth output accordingly.
bool is_faulty_attention(const Node& node) {
  if (!node.is("Attention")) return false;
  const bool is_masked = node.input(3) != nullptr || node.attr<int64_t>("is_causal", 0) != 0;
  return node.is_used(3) || node.input(3) != nullptr || (is_masked && node.attr<float>("softcap", 0) != 0);
}

/// From opset 19 it counts the padding at the end of one axis as that of another.
bool is_faulty_pool(const Node& node, int opset) {
  if (opset < 19 || !node.is("AveragePool") || node.attr<int64_t>("count_include_pad", 0) == 0) return false;
  const Dims pads = node.attr<Dims>("pads", {});
  return std::ranges::adjacent_find(pads, std::not_equal_to()) != pads.end();
}

/// Padding that counts is the same as zeros in the data. Rounding up could then add a window, which is left as it is.
void pad_before_pooling(Node& pool) {
  Dims pads = pool.attr<Dims>("pads");
  const Attributes unpadded = pool.attributes.with({{"pads", Dims(pads.size())}, {"count_include_pad", int64_t{0}}});
  pads.insert(pads.begin() + std::ssize(pads) / 2, 2, 0);
  pads.insert(pads.begin(), 2, 0);
  Graph& graph = *pool.graph();
  Node& pad = graph.add("Pad", {pool.input(0), graph.add_constant(Tensor::list(pads))}, 1, {}, &pool);
  Node& plain = graph.add("AveragePool", {pad.output()}, 1, unpadded, &pool);
  infer(pad);
  infer(plain);
  if (pool.attr<int64_t>("ceil_mode", 0) == 0 || plain.output()->fact.shape == pool.output()->fact.shape) {
    pool.output()->replace_uses_with(plain.output());
  }
}

}  // namespace

bool meets_faulty_kernel(const Model& model) {
  return std::ranges::any_of(model.graph->all_nodes(), [&](const Node* node) {
    return is_faulty_attention(*node) || is_faulty_pool(*node, model.opset);
  });
}

void avoid_faulty_kernels(Model& model) {
  std::vector<Node*> added;
  for (Node* node : model.graph->all_nodes()) {
    if (is_faulty_pool(*node, model.opset)) pad_before_pooling(*node);
    if (is_faulty_attention(*node)) inline_definition(*node, added);
  }
}

std::optional<std::string> restamped(const Model& model, Bytes encoded) {
  if (model.opset <= reference_opset && model.ir_version <= reference_ir_version) return std::nullopt;
  const auto has_changed = [&](const Node* node) {
    return node->domain.empty() && schema_at(node->op, model.opset) != schema_at(node->op, reference_opset);
  };
  if (model.opset > reference_opset && std::ranges::any_of(model.graph->all_nodes(), has_changed)) return std::nullopt;
  // Of two fields with one number, the later holds.
  return with_older_opset(as_text(encoded), model_opsets)
      .integer(model_ir_version, std::min(model.ir_version, reference_ir_version))
      .flattened();
}

bool express_in(Model& model, int opset) {
  std::vector<Node*> pending = model.graph->all_nodes();
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    if (!spell(node, opset) && !inline_definition(node, pending)) return false;
  }
  model.opset = opset;
  model.ir_version = std::min(std::max(model.ir_version, lowest_ir_version(model)), reference_ir_version);
  return true;
}

}  // namespace onnxfit
