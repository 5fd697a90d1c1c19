// Normalisation, recurrent layers and attention.
#include <algorithm>

#include "ops/shapes/families.hpp"

namespace onnxfit::shapes {
namespace {

void one_scale_a_channel(Inference& c) {
  if (c.rank(1) == 1 && c.rank(0) >= 2) c.need_equal(c.size(0, 1), c.size(1, 0), "channels", 1);
}

void batch_statistics(Inference& c) {
  for (size_t output = 1; output < c.results.size(); ++output)
    c.set({.type = c.type(3), .shape = c.fact(3).shape}, output);
}

void layer_norm(Inference& c) {
  const bool is_rms = c.node.op != "LayerNormalization";
  if (is_rms) c.set_type(c.type(1));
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

void recurrent(Inference& c) {
  const Shape &x = c.shape(0, 3), &recurrence = c.shape(2, 3);
  const bool batch_first = c.attr("layout", 0) != 0;
  const Expr &directions = recurrence[0], &hidden = recurrence[2], &steps = x[batch_first ? 1 : 0];
  const Expr& batch = x[batch_first ? 0 : 1];
  c.set_shape(batch_first ? Shape{batch, steps, directions, hidden} : Shape{steps, directions, batch, hidden});
  for (const size_t output : {1, 2}) {
    c.set_shape(batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden}, output);
  }
  c.need_equal(x[2], c.shape(1, 3)[2], "features", 1);
  if (c.has(4)) c.need_equal(batch, c.size(4, 0), "batch entries", 4);
  for (const int state : {5, 6}) {
    if (c.has(state)) c.need_equal(batch, c.shape(state, 3)[batch_first ? 0 : 1], "batch entries", state);
  }
}

/// [batch, heads, length, size], from that or from [batch, length, heads * size].
Shape by_head(Inference& c, size_t input, std::string_view head_count) {
  if (c.rank(input) == 4) return c.shape(input);
  const Shape& packed = c.shape(input, 3);
  const int64_t heads = c.positive_attr(head_count);
  return {packed[0], heads, packed[1], c.need_multiple(packed[2], heads, "features")};
}

void attention(Inference& c) {
  c.set_type(c.type(2), 2);
  const Shape q = by_head(c, 0, "q_num_heads"), k = by_head(c, 1, "kv_num_heads"), v = by_head(c, 2, "kv_num_heads");
  c.need_equal(q[3], k[3], "features", 1);
  c.need_equal(k[2], v[2], "keys", 2);
  c.set_shape(c.rank(0) == 4 ? q.with(3, v[3]) : Shape{q[0], q[2], q[1] * v[3]});
  const Expr total = c.has(4) ? c.shape(4, 4)[2] + k[2] : k[2];
  c.set_shape(k.with(2, total), 1);
  c.set_shape(v.with(2, total), 2);
  c.set_shape(q.with(3, total), 3);
}

void linear_attention(Inference& c) {
  if (c.has(3)) c.set_type(c.type(3), 1);
  const Shape q = by_head(c, 0, "q_num_heads"), k = by_head(c, 1, "kv_num_heads"), v = by_head(c, 2, "kv_num_heads");
  c.set_shape({q[0], q[2], q[1] * v[3]});
  c.set_shape({q[0], k[1], k[3], v[3]}, 1);
}

void causal_conv(Inference& c) {
  same_shape(c);
  c.set_shape(c.shape(0, 3).with(2, c.size(1, -1) - 1), 1);
}

}  // namespace

Steps network_steps() {
  return {
      {"BatchNormalization InstanceNormalization GroupNormalization onnxfit.GroupNormalization18 LRN LpNormalization "
       "MeanVarianceNormalization RotaryEmbedding",
       same_shape},
      {"BatchNormalization InstanceNormalization GroupNormalization", one_scale_a_channel},
      {"BatchNormalization", batch_statistics},
      {"LayerNormalization RMSNormalization SimplifiedLayerNormalization", layer_norm},
      {"RNN GRU LSTM", recurrent},
      {"Attention", attention},
      {"LinearAttention", linear_attention},
      {"CausalConvWithState", causal_conv},
      {"ai.onnx.preview.FlexAttention", [](Inference& c) { c.set_shape(c.shape(0, 4).with(3, c.shape(2, 4)[3])); }},
  };
}

}  // namespace onnxfit::shapes
