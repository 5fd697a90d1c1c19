// The operators that ONNX Runtime's optimiser and quantiser leave in a model.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

Shape with_last(const Inference& c, size_t input, const Expr& size) {
  return c.shape_from_rank(input, 1).with(c.rank(input) - 1, size);
}

void skip_layer_norm(Inference& c) {
  c.set_shape(c.shape(0));
  c.set_shape(c.shape(0), 3);
  for (const size_t output : {1, 2}) c.set(Fact::of(Type::f32, with_last(c, 0, 1)), output);
}

void embed_layer_norm(Inference& c) {
  const Shape& ids = c.shape(0, 2);
  for (const size_t output : {0, 2}) c.set(Fact::of(c.type(2), joined(ids, {c.size(2, 1)})), output);
  c.set(Fact::of(Type::i32, {ids[0]}), 1);
  if (!c.has(8)) c.need_at_most(ids[1], c.size(3, 0), "positions", 3);
}

void packed_attention(Inference& c) {
  const bool is_quantized = c.node.op == "QAttention";
  const size_t past = is_quantized ? 8 : 4;
  for (const size_t output : {0, 1}) c.set_type(c.type(is_quantized ? 2 : 0), output);
  const Shape& x = c.shape(0, 3);
  const Dims widths = c.list_attr("qkv_hidden_sizes", 3, 0);
  const Expr width = widths[2] != 0 ? Expr(widths[2]) : floor_div(c.size(1, 1), 3);
  c.set_shape(x.with(2, width));
  const int64_t heads = c.positive_attr("num_heads");
  const Expr before = c.has(past) ? c.shape(past, 5)[3] : 0;
  const bool shares_buffer = c.attr("past_present_share_buffer", 0) != 0;
  c.set_shape({2, x[0], heads, shares_buffer ? before : before + x[1], floor_div(width, heads)}, 1);
}

void multi_head_attention(Inference& c) {
  const Shape& q = c.shape_from_rank(0, 3);
  const int64_t heads = c.positive_attr("num_heads");
  if (q.rank() == 5) return c.set_shape({q[0], q[1], q[2] * q[4]});
  if (!c.has(2)) return c.set_shape(q);
  const auto by_head = [&](size_t input) {
    const Shape& given = c.shape_from_rank(input, 3);
    return given.rank() == 4 ? given : Shape{given[0], heads, given[1], floor_div(given[2], heads)};
  };
  const Shape k = by_head(1), v = by_head(2);
  c.set_shape({q[0], q[1], v[3] * heads});
  const Expr total = c.has(8) ? c.size(6, 2) : c.has(6) ? c.size(6, 2) + k[2] : k[2];
  c.set_shape(k.with(2, total), 1);
  c.set_shape(v.with(2, total), 2);
  c.set_shape({q[0], heads, q[1], total}, 3);
}

void group_query_attention(Inference& c) {
  const Shape& q = c.shape(0, 3);
  const Expr heads = c.positive_attr("num_heads"), shared = c.positive_attr("kv_num_heads");
  const Expr size = floor_div(q[2], c.has(1) ? heads : heads + shared * 2);
  c.set_shape(q.with(2, heads * size));
  const Expr total = c.has(3) ? max(c.size(3, 2), c.one_size(6)) : c.one_size(6);
  for (const size_t output : {1, 2}) c.set_shape({q[0], shared, total, size}, output);
}

void fused_matmul(Inference& c) {
  const auto factor = [&](size_t input, std::string_view swap, std::string_view swap_batch) {
    Shape shape = c.shape(input);
    if (shape.rank() > 2 && c.attr(swap_batch, 0) != 0) std::rotate(shape.begin(), shape.begin() + 1, shape.end() - 1);
    if (shape.rank() > 1 && c.attr(swap, 0) != 0) std::swap(shape.back(), shape[shape.rank() - 2]);
    return shape;
  };
  c.set_shape(matmul_shape(c, factor(0, "transA", "transBatchA"), factor(1, "transB", "transBatchB"), 1));
}

void any_gemm(Inference& c, size_t second) {
  const Shape &a = c.shape(0, 2), &b = c.shape(second, 2);
  c.set_shape({a[c.attr("transA", 0) != 0 ? 1 : 0], b[c.attr("transB", 0) != 0 ? 0 : 1]});
}

void matmul_of_packed_weights(Inference& c) {
  c.need_equal(c.size(0, -1), c.attr("K"), "features", 1);
  c.set_shape(with_last(c, 0, c.attr("N")));
}

void quantized_concat(Inference& c) {
  c.set_type(c.type(1));
  const int64_t axis = c.axis(c.attr("axis"), c.rank(2));
  Expr length = 0;
  for (size_t input = 2; input < c.input_count(); input += 3) length = length + c.size(input, axis);
  c.set_shape(c.shape(2).with(axis, length));
}

Needs token_needs(const Node& node) { return whole(0, least_size(node.input(2), 0) - 1); }
OperandDefinition first_two(size_t position) { return {position, Role::indices, {.valid = zero_or_one}}; }

}  // namespace

Definitions contrib_ops() {
  return {
      {.name = "com.microsoft.Gelu com.microsoft.FastGelu com.microsoft.BiasGelu com.microsoft.QuickGelu",
       .numerics = Numerics::approximates,
       .shape = same_shape},
      {.name = "com.microsoft.BiasAdd com.microsoft.GroupNorm com.microsoft.Trilu com.microsoft.Inverse "
               "com.microsoft.QLinearSigmoid com.microsoft.QLinearLeakyRelu com.microsoft.MoE com.microsoft.QMoE",
       .shape = same_shape},
      {.name = "com.microsoft.BiasSoftmax com.microsoft.QLinearSoftmax",
       .traits = normalizes_exponentials,
       .shape = same_shape},
      {.name = "com.microsoft.RotaryEmbedding", .operands = {first_two(1)}, .shape = same_shape},
      {.name = "com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization",
       .shape = skip_layer_norm},
      {.name = "com.microsoft.EmbedLayerNormalization",
       .operands =
           {{.position = 0, .role = Role::indices, .needs = token_needs}, first_two(1), first_two(7), first_two(8)},
       .shape = embed_layer_norm},
      {.name = "com.microsoft.BiasSplitGelu",
       .shape = [](Inference& c) { c.set_shape(with_last(c, 0, floor_div(c.size(0, -1), 2))); }},
      {.name = "com.microsoft.Attention",
       .numerics = Numerics::approximates,
       .shape = packed_attention,
       .multiply_adds = attention_multiply_adds},
      {.name = "com.microsoft.QAttention", .shape = packed_attention},
      {.name = "com.microsoft.MultiHeadAttention", .shape = multi_head_attention},
      {.name = "com.microsoft.GroupQueryAttention", .shape = group_query_attention},
      {.name = "com.microsoft.FusedMatMul com.microsoft.TransposeMatMul com.microsoft.DynamicQuantizeMatMul",
       .shape = fused_matmul,
       .multiply_adds = matmul_multiply_adds},
      {.name = "com.microsoft.MatMulIntegerToFloat",
       .type = type_of_input<2>,
       .shape = fused_matmul,
       .multiply_adds = matmul_multiply_adds},
      {.name = "com.microsoft.MatMulNBits com.microsoft.MatMulBnb4",
       .shape = matmul_of_packed_weights,
       .multiply_adds = matmul_multiply_adds},
      {.name = "com.microsoft.FusedGemm", .shape = [](Inference& c) { any_gemm(c, 1); }},
      {.name = "com.microsoft.QGemm",
       .type = [](Inference& c) { c.set_type(c.has(8) ? c.type(8) : Type::f32); },
       .shape = [](Inference& c) { any_gemm(c, 3); }},
      {.name = "com.microsoft.FusedConv",
       .traits = mixes_spatial_axes,
       .shape = [](Inference& c) { convolution_shape(c, 1, 2); }},
      {.name = "com.microsoft.QLinearAdd com.microsoft.QLinearMul",
       .shape = [](Inference& c) { c.set_shape(c.broadcast(c.shape(0), c.shape(3), 3)); }},
      {.name = "com.microsoft.QLinearAveragePool", .traits = mixes_spatial_axes, .shape = pool_shape},
      {.name = "com.microsoft.QLinearGlobalAveragePool", .traits = mixes_spatial_axes, .shape = global_pool_shape},
      {.name = "com.microsoft.QLinearConcat", .shape = quantized_concat},
  };
}

}  // namespace onnxfit::ops
