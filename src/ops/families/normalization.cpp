// Softmax and its kin, normalization layers, and losses.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

// Softmax, LogSoftmax and Hardmax

void export_softmax(Draft& draft) {
  if (draft.opset >= 13) return;
  const auto axis = draft.node.attr<int64_t>("axis");
  const auto& shape = draft.input(0)->fact.shape;
  const bool is_last =
      axis == -1 || (shape && axis >= 0 && axis < shape->rank() && shape->part(axis + 1, shape->rank()).count() == 1);
  if (!is_last) draft.refuse_before(13, "cannot work along one inner axis");
}

void leading_axes(AxisSheet& s) {
  s.carry(0, 0, s.axis(), 0);
  for (size_t input = 1; input < s.node.inputs().size(); ++input) {
    const int64_t missing = s.rank() - s.rank(input);
    s.carry(input, 0, s.axis() - missing, missing);
  }
}

/// Flattening from the last axis on flattens nothing.
void unflatten(Node& node) {
  const auto axis = node.attr<int64_t>("axis");
  if (axis != -1 && axis != rank_of(node.input(0)) - 1) return;
  node.op = definition_of(node).old_meaning->op;
  node.domain.clear();
}

/// Before opset 13 they worked on all the axes from `axis` on, as one.
OpDefinition flat_form(std::string_view name, const OpDefinition& op, Trait traits) {
  return {.name = name,
          .traits = traits | mixes_from_axis,
          .numerics = op.numerics,
          .shape = same_shape,
          .range = op.range,
          .axes = leading_axes,
          .default_axes =
              [](const Node& node) { return std::optional(sequence(node.attr<int64_t>("axis"), rank_for_axes(node))); },
          .normalize = unflatten,
          .old_meaning = OldMeaning{op.name, 1, 12}};
}

// Layers

/// No element of a standardized row exceeds the root of its length. A row is at most the axes from `first_axis` on.
void standardized_range(Inference& c, int64_t first_axis) {
  constexpr double overflows_when_summed_in_squares = 0x1p47;
  if (c.range(0).magnitude() > overflows_when_summed_in_squares || c.node.attr<float>("epsilon", 1e-5F) <= 0) return;
  const double length = range_of(c.shape(0).part(c.axis(first_axis, c.rank(0)), c.rank(0)).count()).high;
  const double most = 1.01 * std::sqrt(length) * c.range(1).magnitude() + (c.has(2) ? c.range(2).magnitude() : 0);
  c.set_range({-most, most});
}

void layer_norm_range(Inference& c) { standardized_range(c, c.attr("axis", -1)); }
void channel_norm_range(Inference& c) { standardized_range(c, 1); }

void one_scale_a_channel(Inference& c) {
  if (c.rank(1) == 1 && c.rank(0) >= 2) c.need_equal(c.size(0, 1), c.size(1, 0), "channels", 1);
}

void batch_statistics(Inference& c) {
  for (size_t output = 1; output < c.results.size(); ++output)
    c.set({.type = c.type(3), .shape = c.fact(3).shape}, output);
}

void per_channel_axes(AxisSheet& s) {
  if (s.node.attr<int64_t>("training_mode", 0) != 0) return;
  s.carry_all();
  s.forget(0, 1);
}

void normalize_batch_norm(Node& node) {
  if (rank_of(node.input(1)) == 1) node.attributes.erase("spatial");
}

void import_batch_norm(Node& node, int opset, Origin&) {
  if (opset >= 14) return;
  if (node.attr<int64_t>("spatial", 1) != 0) node.attributes.erase("spatial");
  if (node.outputs().size() > 1) node.attributes.set("training_mode", int64_t{1});
}

void export_batch_norm(Draft& draft) {
  draft.keeps_unused_outputs = draft.node.attr<int64_t>("training_mode") != 0;
  if (!draft.keeps_unused_outputs) draft.omit("momentum");
  // Before opset 14, having all five outputs is what says "training".
  if (draft.opset < 14 && draft.output_count == 5) draft.attributes.erase("training_mode");
}

void export_group_norm(Draft& draft) {
  if (draft.opset < 21) draft.refuse_before(21, "has no scale for each channel");
}

void layer_norm_shape(Inference& c) {
  for (const size_t output : {1, 2}) c.set_type(c.type_attr("stash_type", Type::f32), output);
  Shape shape = c.shape(0);
  c.set_shape(shape);
  const int64_t axis = c.axis(c.attr("axis", -1), shape.rank());
  std::fill(shape.begin() + axis, shape.end(), 1);
  c.set_shape(shape, 1);
  c.set_shape(shape, 2);
  // ONNX Runtime also takes a flat scale for several axes.
  const Expr features = c.shape(0).part(axis, shape.rank()).count();
  if (c.rank(1) != 1 || axis + 1 == shape.rank() || features != c.size(1, 0)) c.broadcast(c.shape(0), c.shape(1), 1);
}

void loss_shape(Inference& c) {
  c.set_shape(c.text_attr("reduction", "mean") == "none" ? c.shape(1) : Shape{});
  c.set_shape(c.shape(0), 1);
}

Needs label_needs(const Node& node) { return whole(0, least_size(node.input(0), 1) - 1); }

}  // namespace

Definitions normalization_ops() {
  const OpDefinition softmax{.name = "Softmax",
                             .traits = mixes_along_axis | normalizes_exponentials,
                             .numerics = Numerics::approximates,
                             .shape = same_shape,
                             .range = probability_range,
                             .axes = mixes_axis<Neutral::vanishing>,
                             .on_export = export_softmax};
  OpDefinition log_softmax = softmax;
  log_softmax.name = "LogSoftmax";
  log_softmax.range = nullptr;
  const OpDefinition hardmax{.name = "Hardmax",
                             .traits = mixes_along_axis,
                             .numerics = Numerics::orders,
                             .shape = same_shape,
                             .range = zero_or_one_range,
                             .axes = all_but_axis,
                             .on_export = export_softmax};
  const OperandDefinition labels{.position = 1, .role = Role::indices, .needs = label_needs};
  return {
      softmax,
      log_softmax,
      hardmax,
      flat_form("onnxfit.FlatSoftmax", softmax, normalizes_exponentials),
      flat_form("onnxfit.FlatLogSoftmax", log_softmax, normalizes_exponentials),
      flat_form("onnxfit.FlatHardmax", hardmax, none),
      {.name = "BatchNormalization",
       .traits = has_weights,
       .operands = {{.position = 4, .need = {.valid = {0.1, infinity}}}},
       .type = batch_statistics,
       .shape = same_shape,
       .demands = one_scale_a_channel,
       .axes = per_channel_axes,
       .normalize = normalize_batch_norm,
       .on_import = import_batch_norm,
       .on_export = export_batch_norm},
      {.name = "InstanceNormalization",
       .traits = has_weights | mixes_spatial_axes,
       .shape = same_shape,
       .demands = one_scale_a_channel,
       .range = channel_norm_range,
       .axes = only_batch_axis},
      {.name = "GroupNormalization",
       .shape = same_shape,
       .demands = one_scale_a_channel,
       .range = channel_norm_range,
       .axes = only_batch_axis,
       .on_export = export_group_norm},
      {.name = "onnxfit.GroupNormalization18",
       .shape = same_shape,
       .old_meaning = OldMeaning{"GroupNormalization", 18, 20}},
      {.name = "LayerNormalization",
       .traits = has_weights | mixes_from_axis,
       .shape = layer_norm_shape,
       .range = layer_norm_range,
       .axes = leading_axes},
      {.name = "RMSNormalization",
       .traits = mixes_from_axis,
       .type = type_of_input<1>,
       .shape = layer_norm_shape,
       .range = layer_norm_range,
       .axes = leading_axes},
      {.name = "SimplifiedLayerNormalization", .type = type_of_input<1>, .shape = layer_norm_shape},
      {.name = "LRN", .shape = same_shape, .axes = per_channel_axes},
      {.name = "LpNormalization", .shape = same_shape, .axes = mixes_axis<Neutral::zero>},
      {.name = "MeanVarianceNormalization", .shape = same_shape},
      {.name = "NegativeLogLikelihoodLoss", .operands = {labels}, .shape = loss_shape},
      {.name = "SoftmaxCrossEntropyLoss",
       .numerics = Numerics::approximates,
       .operands = {labels},
       .shape = loss_shape},
  };
}

}  // namespace onnxfit::ops
