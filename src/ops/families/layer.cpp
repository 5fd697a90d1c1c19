// Recurrent layers, attention and dropout.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

// RNN, GRU and LSTM

void recurrent_shape(Inference& c) {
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

void recurrent_axes(AxisSheet& s) {
  constexpr int batch = AxisSheet::spare;
  constexpr size_t lengths = 4, hidden = 5, cell = 6;
  const bool batch_first = s.node.attr<int64_t>("layout", 0) != 0;
  for (const size_t input : {size_t{0}, hidden, cell}) s.set(input, batch_first ? 0 : 1, batch);
  s.set(lengths, 0, batch);
  for (std::vector<int>& labels : s.roles.outputs) {
    if (labels.size() > 2) labels[batch_first ? 0 : labels.size() - 2] = batch;
  }
}

Needs length_needs(const Node& node) { return whole(1, least_size(node.input(0), node.attr<int64_t>("layout", 0))); }

double recurrent_multiply_adds(const Node& node) {
  const double steps = typical_count(node.input(0)) / typical_last_size(node.input(0));
  return steps * (typical_count(node.input(1)) + typical_count(node.input(2)));
}

void normalize_recurrent(Node& node) {
  if (node.attributes.has("hidden_size") || rank_of(node.input(2)) != 3) return;
  if (const Expr& size = node.input(2)->fact.shape->back(); size.is_number())
    node.attributes.set("hidden_size", size.number());
}

/// The first version of GRU misspells its default.
void import_recurrent(Node& node, int, Origin&) {
  if (!node.attributes.has("direction")) node.attributes.set("direction", "forward");
}

// Attention

/// [batch, heads, length, size], from that or from [batch, length, heads * size].
Shape by_head(Inference& c, size_t input, std::string_view head_count) {
  if (c.rank(input) == 4) return c.shape(input);
  const Shape& packed = c.shape(input, 3);
  const int64_t heads = c.positive_attr(head_count);
  return {packed[0], heads, packed[1], c.need_multiple(packed[2], heads, "features")};
}

void attention_shape(Inference& c) {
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

Needs key_count_needs(const Node& node) { return whole(1, least_size(node.input(1), -2)); }

void export_attention(Draft& draft) { draft.keeps_unused_outputs = draft.input(4) != nullptr || draft.node.is_used(1); }

void linear_attention_shape(Inference& c) {
  if (c.has(3)) c.set_type(c.type(3), 1);
  const Shape q = by_head(c, 0, "q_num_heads"), k = by_head(c, 1, "kv_num_heads"), v = by_head(c, 2, "kv_num_heads");
  c.set_shape({q[0], q[2], q[1] * v[3]});
  c.set_shape({q[0], k[1], k[3], v[3]}, 1);
}

void causal_conv_shape(Inference& c) {
  same_shape(c);
  c.set_shape(c.shape(0, 3).with(2, c.size(1, -1) - 1), 1);
}

Needs position_needs(const Node& node) { return whole(0, least_size(node.input(1), 0) - 1); }

// Dropout

/// Before opset 10 the mask had the type of the data. This attribute, of the internal form alone, says so.
constexpr std::string_view numeric_mask = "numeric_mask";

void import_dropout(Node& node, int opset, Origin&) {
  if (opset < 10 && node.outputs().size() > 1) node.attributes.set(numeric_mask, int64_t{1});
}

Trait dropout_traits(const Node& node) {
  const Value* training = node.input(2);
  return training == nullptr || (training->is_constant() && training->fact.constant->uniform() == 0) ? none
                                                                                                     : draws_at_random;
}

void dropout_shape(Inference& c) {
  if (!c.node.attributes.has(numeric_mask)) c.set_type(Type::boolean, 1);
  c.set_shape(c.shape(0));
  c.set_shape(c.shape(0), 1);
}

void export_dropout(Draft& draft) {
  draft.attributes.erase(numeric_mask);
  if (draft.opset >= 12 || has_trait(draft.node, draws_at_random)) return;
  draft.inputs.resize(1);
  draft.attributes.erase("seed");
}

}  // namespace

double attention_multiply_adds(const Node& node) {
  return 2 * typical_count(node.output()) * typical_count(node.input(1), 2) / typical_last_size(node.input(1));
}

Definitions layer_ops() {
  return {
      {.name = "RNN GRU LSTM",
       .traits = recurrent,
       .numerics = Numerics::approximates,
       .operands = {{.position = 4, .role = Role::indices, .needs = length_needs, .harmless = Harmless{{1, 1}, 1}}},
       .shape = recurrent_shape,
       .axes = recurrent_axes,
       .multiply_adds = recurrent_multiply_adds,
       .normalize = normalize_recurrent,
       .on_import = import_recurrent},
      {.name = "Attention",
       .numerics = Numerics::approximates,
       .operands = {{.position = 6, .needs = key_count_needs}},
       .shape = attention_shape,
       .multiply_adds = attention_multiply_adds,
       .on_export = export_attention},
      {.name = "LinearAttention", .shape = linear_attention_shape},
      {.name = "ai.onnx.preview.FlexAttention",
       .shape = [](Inference& c) { c.set_shape(c.shape(0, 4).with(3, c.shape(2, 4)[3])); }},
      {.name = "CausalConvWithState", .traits = mixes_spatial_axes, .shape = causal_conv_shape},
      {.name = "RotaryEmbedding",
       .operands = {{.position = 3, .role = Role::indices, .needs = position_needs}},
       .shape = same_shape},
      {.name = "Dropout",
       .traits_of_node = dropout_traits,
       .operands = {{.position = 1, .need = {.valid = {0, 0.9}}}},
       .shape = dropout_shape,
       .on_import = import_dropout,
       .on_export = export_dropout},
  };
}

}  // namespace onnxfit::ops
