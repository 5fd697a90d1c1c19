#include "rewrite/builder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "rewrite/fold.hpp"
#include "rewrite/quantized_patch.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

std::vector<Value*> values_of(const ValueRefs& refs) {
  std::vector<Value*> values(refs.size());
  std::ranges::transform(refs, values.begin(), &ValueRef::value);
  while (!values.empty() && values.back() == nullptr) values.pop_back();
  return values;
}

bool is_understood(const Node& node) { return node.domain.empty() || node.domain == internal_domain; }

/// A last guard against a faulty rule, before verification: what it gives must look like what it replaces.
void require_alike(const Fact& given, const Fact& wanted) {
  const auto differ = [](const Expr& a, const Expr& b) { return a.is_number() && b.is_number() && a != b; };
  bool alike = given.type == wanted.type || given.type == Type::unknown || wanted.type == Type::unknown;
  if (given.shape && wanted.shape) {
    alike = alike && std::ranges::equal(*given.shape, *wanted.shape, std::not_fn(differ));
  }
  if (!alike) decline(fmt::format("would give {} in place of {}", given.text(), wanted.text()));
}

}  // namespace

Range RewriteOptions::exact_in(Type type) const {
  if (quantizes_floats && is_float(type)) return {0, 1, true};
  return half_floats && is_float(type) ? Range::exact_in(type).meet(Range::exact_in(Type::f16)) : Range::exact_in(type);
}

Builder::Builder(Node& anchor, const RewriteOptions& rewrite_options, std::string_view rule_name)
    : anchor_(&anchor),
      rewrite_options_(rewrite_options),
      made_by_(rule_name),
      draft_(std::make_unique<Graph>(Graph::Kind::draft)) {}

Builder::Builder(InPlace, Node& anchor, const RewriteOptions& rewrite_options, std::string_view pass_name)
    : anchor_(&anchor), rewrite_options_(rewrite_options), made_by_(pass_name) {}

ValueRefs Builder::all_inputs() {
  ValueRefs refs;
  for (Value* value : anchor_->inputs()) refs.push_back(ref(value));
  return refs;
}

ValueRefs Builder::settle(Node& node) {
  if (draft_) afford_nodes(std::ssize(draft_->nodes()));
  // Quantized weights of the user's stay so where their branch is copied, and where they are about to be lifted.
  const bool stays = (node.origin != nullptr || rewrite_options_.inner_bits > 0) && has_trait(node, Trait::dequantizes);
  if (!node.origin) node.origin = anchor_->origin;
  node.made_by = made_by_;
  try {
    infer(node);
  } catch (const ShapeError& error) {
    graph().erase(node);
    decline(error.what());
  }
  if (stays) node.output()->fact.constant.reset();
  ValueRefs results;
  if (auto folded = stays ? std::nullopt : fold(node, rewrite_options_.fold_bytes)) {
    for (auto [tensor, inferred] : std::views::zip(*folded, node.outputs())) {
      // Nobody reads a large constant for its range, and a rule may count on its being 0 and 1.
      results.emplace_back(constant(std::move(tensor))).value()->fact.bounds = inferred->fact.bounds;
    }
    pass_on_weight_notes(node, *results[0].value());
    graph().erase(node);
  } else {
    for (Value* output : node.outputs()) results.push_back(ref(output));
  }
  return results;
}

ValueRef Builder::op(std::string_view full_name, const ValueRefs& operands, Attributes attributes) {
  return op_with_outputs(1, full_name, operands, std::move(attributes))[0];
}

ValueRefs Builder::op_with_outputs(size_t count, std::string_view full_name, const ValueRefs& operands,
                                   Attributes attributes) {
  return settle(graph().add(full_name, values_of(operands), count, std::move(attributes), draft_ ? nullptr : anchor_));
}

ValueRefs Builder::repeat(const Node& node, const ValueRefs& operands) {
  Node& copy = graph().add(node.full_name(), values_of(operands), node.outputs().size(), node.attributes,
                           draft_ ? nullptr : anchor_);
  ValueMap map;
  for (const auto& [name, body] : node.subgraphs()) copy.add_subgraph(name).copy_from(*body, map);
  if (!is_understood(node)) {
    for (size_t i = 0; i < node.outputs().size(); ++i) copy.output(i)->fact = node.output(i)->fact;
  }
  return settle(copy);
}

ValueRefs Builder::inline_graph(const Graph& body, const ValueRefs& arguments) {
  ValueMap map;
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    map[body.inputs()[i]] = i < arguments.size() ? arguments[i].value() : nullptr;
  }
  for (const Value& stored : body.constants()) {
    Value* copy = map[&stored] = constant(*stored.fact.constant).value();
    copy->notes = stored.notes;
  }

  const bool is_users = body.parent() != nullptr;  // and not ONNX's own definition of an operator
  const bool runs_once = is_users && body.inputs().empty();
  for (const Node& node : body.nodes()) {
    require(!is_users || runs_once || !node.attributes.has("seed"),
            "draws random numbers from a seed, so each copy of its body would draw the same");
    Node& copy = graph().add_copy(node, map, draft_ ? nullptr : anchor_);
    std::vector<Value*> inputs(copy.inputs().begin(), copy.inputs().end());
    while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
    copy.set_inputs(inputs);
    if (!is_users) copy.origin = nullptr;
    if (!runs_once) copy.name.clear();
    for (Value* output : copy.outputs()) {
      if (is_understood(copy)) output->fact = {};
      if (!runs_once) output->name.clear();
    }
    const ValueRefs results = settle(copy);
    for (size_t i = 0; i < results.size(); ++i) map[node.output(i)] = results[i].value();
  }

  ValueRefs results;
  for (Value* output : body.outputs()) results.push_back(ref(map.contains(output) ? map[output] : output));
  return results;
}

ValueRef Builder::constant(Tensor tensor) { return ref(graph().add_constant(std::move(tensor))); }

ValueRef Builder::table(Type type, Dims dims, const Dims& values) {
  const Range exact = rewrite_options_.exact_in(type);
  if (!std::ranges::all_of(values, [&](int64_t value) { return exact.contains(static_cast<double>(value)); })) {
    decline(fmt::format("needs whole numbers past {}, which {} does not hold here", exact.high, type));
  }
  return constant(Tensor::from_ints(type, std::move(dims), values));
}

ValueRef Builder::iota(Type type, const Expr& count) {
  if (count.is_number()) {
    afford_constant(type, count.number());
    return table(type, {count.number()}, sequence(0, count.number()));
  }
  require(!is_float(type) || !rewrite_options_.half_floats || count.high() <= rewrite_options_.exact_in(type).high,
          "needs to count past 2048 in FP16");
  const ValueRef limit = op("Reshape", {sizes({count}), ints({})});
  const ValueRef counted = op("Range", {scalar(Type::i64, 0), limit, scalar(Type::i64, 1)});
  return type == Type::i64 ? counted : op("Cast", {counted}, {{"to", number_of(type)}});
}

ValueRef Builder::full(Type type, const Shape& shape, double value) {
  if (!shape.is_static()) return op("ConstantOfShape", {sizes(shape)}, {{"value", Tensor::filled(type, {1}, value)}});
  afford_constant(type, element_count(shape.dims()));
  return constant(Tensor::filled(type, shape.dims(), value));
}

void Builder::afford_constant(Type type, int64_t elements) const {
  const int64_t bytes = byte_count(type, elements);
  if (bytes > rewrite_options_.constant_bytes) {
    throw Declined{"would store a constant of " + byte_size(bytes), Declined::Kind::table_too_large};
  }
}

void Builder::afford_nodes(int64_t count) const {
  if (count > rewrite_options_.patch_nodes)
    decline(fmt::format("would take over {}", counted(rewrite_options_.patch_nodes, "node")));
}

Patch Builder::finish(const ValueRefs& results) {
  Patch patch{.graph = std::move(draft_), .anchor = anchor_, .assumptions = assumptions_, .log = rewrite_options_.log};
  for (size_t i = 0; i < anchor_->outputs().size(); ++i) {
    if (!anchor_->is_used(i)) continue;
    if (i >= results.size() || !results[i]) decline(fmt::format("cannot give output {} of {}", i, anchor_->op));
    require(results[i].value()->producer() != anchor_, "would change nothing");
    require_alike(results[i].fact(), anchor_->output(i)->fact);
    patch.replaced.push_back(anchor_->output(i));
    patch.graph->add_output(results[i].value());
  }
  for (Node* node : patch.graph->all_nodes() | std::views::reverse) {
    if (node->graph() == patch.graph.get()) erase_if_unused(*node);
  }
  if (rewrite_options_.inner_bits > 0) quantize_like_anchor(patch, rewrite_options_);
  return patch;
}

}  // namespace onnxfit
