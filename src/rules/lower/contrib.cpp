// The fused operators that ONNX Runtime's optimizer writes (domain com.microsoft), as ONNX's own.
#include <algorithm>
#include <cmath>

#include "ops/schema.hpp"
#include "rules/lower/layers.hpp"
#include "rules/lower/numerics.hpp"

namespace onnxfit {
namespace {

ValueRef gelu(ValueRef x, const char* approximation = "none") {
  return x.builder().op("Gelu", {x}, {{"approximate", approximation}});
}

ValueRefs contrib_activation(const Node& node, Builder& b) {
  const ValueRef x = plus(b.input(0), b.input(1));
  if (node.op == "QuickGelu") return {x * unary("Sigmoid", x * node.attr<float>("alpha", 1.702F))};
  if (node.op == "BiasAdd") return {plus(x, b.input(2))};
  if (node.op == "BiasSplitGelu") {
    const ValueRefs halves = chunks(x, -1, 2);
    return {halves[0] * gelu(halves[1])};
  }
  return {gelu(x, node.op == "FastGelu" ? "tanh" : "none")};
}

ValueRefs contrib_matmul(const Node& node, Builder& b) {
  const auto operand = [&](size_t position, std::string_view transposed, std::string_view batch_transposed) {
    ValueRef x = b.input(position);
    if (flag(node, batch_transposed) && x.rank() > 2) x = move_axis(x, 0, -2);
    return flag(node, transposed) && x.rank() > 1 ? swap_last_axes(x) : x;
  };
  const ValueRef left = operand(0, "transA", "transBatchA");
  const ValueRef right = operand(1, "transB", "transBatchB");
  // An operand is scaled, not the product, which might overflow first.
  const double alpha = node.attr<float>("alpha", 1);
  return {right.is_constant() ? matmul(left, right * alpha) : matmul(left * alpha, right)};
}

// FusedConv lists its activation's parameters; FusedGemm names them.
ValueRefs contrib_layer_and_activation(const Node& node, Builder& b) {
  Attributes own;
  Attributes parameters;
  for (const auto& [name, value] : node.attributes) {
    if (!name.starts_with("activation")) own.set(name, value);
    if (name.starts_with("activation_") && name != "activation_params")
      parameters.set(name.substr(name.find('_') + 1), value);
  }
  const ValueRef y =
      plus(b.op(node.op == "FusedConv" ? "Conv" : "Gemm", {b.input(0), b.input(1), b.input(2)}, own), b.input(3));
  const auto activation = node.attr<std::string>("activation", "");
  const auto listed = node.attr<std::vector<float>>("activation_params", {});
  if (activation.empty()) return {y};
  if (activation == "Clip" && listed.size() == 2) return {clip(y, listed[0], listed[1])};
  for (size_t i = 0; i < std::min<size_t>(listed.size(), 2); ++i) parameters.set(i == 0 ? "alpha" : "beta", listed[i]);
  const Schema* schema = newest_schema(activation);
  require(schema != nullptr && schema->inputs.size() == 1, "has an unknown activation");
  return {b.op(activation, {y}, parameters)};
}

ValueRef layer_norm(const Node& node, ValueRef x, ValueRef scale, ValueRef bias) {
  return x.builder().op("LayerNormalization", {x, scale, bias}, {{"epsilon", node.attr<float>("epsilon", 1e-12F)}});
}

ValueRefs contrib_skip_layer_norm(const Node& node, Builder& b) {
  const bool is_simplified = node.op == "SkipSimplifiedLayerNormalization";
  const ValueRef sum = plus(b.input(0) + b.input(1), b.input(is_simplified ? 3 : 4));
  const ValueRef y =
      is_simplified ? b.op("RMSNormalization", {sum, b.input(2)}, {{"epsilon", node.attr<float>("epsilon", 1e-12F)}})
                    : layer_norm(node, sum, b.input(2), b.input(3));
  return {y, {}, {}, sum};
}

ValueRefs contrib_embed_layer_norm(const Node& node, Builder& b) {
  const auto [ids, segment_ids, words, places, segments, scale, bias, mask, place_ids] = b.inputs<9>();
  ValueRef sum = gather(words, ids) + (place_ids ? gather(places, place_ids) : slice(places, 0, 0, ids.size(1)));
  if (segments && segment_ids) sum = sum + gather(segments, segment_ids);
  ValueRef lengths;
  if (node.is_used(1)) {
    lengths = mask ? reduce("ReduceSum", cast(equal(mask, 1), Type::i32), {1}) : b.full(Type::i32, {ids.size(0)}, 0);
  }
  return {layer_norm(node, sum, scale, bias), lengths, sum};
}

ValueRefs contrib_group_norm(const Node& node, Builder& b) {
  const bool channels_last = node.attr<int64_t>("channels_last", 1) != 0;
  const ValueRef x = channels_last ? move_axis(b.input(0), -1, 1) : b.input(0);
  ValueRef y = b.op("GroupNormalization", {x, cast(b.input(1), x.type()), cast(b.input(2), x.type())},
                    {{"num_groups", node.attr<int64_t>("groups")}, {"epsilon", node.attr<float>("epsilon", 1e-5F)}});
  if (flag(node, "activation")) y = y * unary("Sigmoid", y);
  return {channels_last ? move_axis(y, 1, -1) : y};
}

/// What is added to the scores for a mask of lengths [batch], of keys [batch, keys] or of pairs [batch, queries, keys].
ValueRef mask_as_bias(const Node& node, ValueRef mask, ValueRef query, const Expr& keys) {
  if (!mask) return mask;
  Builder& b = mask.builder();
  require(mask.rank() <= 3 && mask.size(0) == query.size(0), "has an unusual mask");
  const ValueRef hidden = mask.rank() == 1 ? ~less(b.iota(mask.type(), keys), unsqueeze(mask, {1})) : less(mask, 1);
  const ValueRef bias = cast(hidden, query.type()) * node.attr<float>("mask_filter_value", -10000);
  return unsqueeze(bias, bias.rank() == 2 ? Dims{1, 2} : Dims{1});
}

/// ONNX's Attention on operands of rank 4. Gives the result with its heads merged, then the keys and values so far.
ValueRefs attend(const Node& node, const ValueRefs& qkv, ValueRef mask, ValueRef bias, const ValueRefs& past) {
  Builder& b = qkv[0].builder();
  require(!flag(node, "do_rotary") && !flag(node, "past_present_share_buffer"), "rotates, or shares its cache");
  const Expr keys = qkv[1].size(2) + (past[0] ? past[0].size(2) : 0);
  if (const ValueRef hiding = mask_as_bias(node, mask, qkv[0], keys)) bias = plus(hiding, bias);
  if (bias) bias = expand(bias, bias.shape().with(bias.rank() - 2, qkv[0].size(2)));
  Attributes attributes{{"is_causal", node.attr<int64_t>("unidirectional", 0)}};
  if (node.attr<float>("scale", 0) != 0) attributes.set("scale", node.attr<float>("scale"));
  ValueRefs results =
      b.op_with_outputs(past[0] ? 3 : 1, "Attention", {qkv[0], qkv[1], qkv[2], bias, past[0], past[1]}, attributes);
  return {merge_heads(results[0]), past[0] ? results[1] : qkv[1], past[0] ? results[2] : qkv[2]};
}

/// `packed` holds the queries, keys and values side by side, and `past` the earlier keys and values, stacked.
ValueRefs attend_packed(const Node& node, ValueRef packed, ValueRef mask, ValueRef score_bias, ValueRef past) {
  const Dims widths = node.attr<Dims>("qkv_hidden_sizes", Dims(3, packed.dim(2) / 3));
  require(widths.size() == 3, "needs three widths");
  ValueRefs qkv;
  int64_t begin = 0;
  for (const int64_t width : widths) {
    qkv.push_back(split_heads(slice(packed, 2, begin, begin + width), node.attr<int64_t>("num_heads")));
    begin += width;
  }
  const ValueRefs results =
      attend(node, qkv, mask, score_bias, past ? ValueRefs{pick(past, 0, 0), pick(past, 0, 1)} : ValueRefs(2));
  return {results[0], node.is_used(1) ? stack({results[1], results[2]}, 0) : ValueRef()};
}

ValueRefs contrib_packed_attention(const Node& node, Builder& b) {
  if (node.op == "Attention") {
    const auto [x, weights, bias, mask, past, score_bias] = b.inputs<6>();
    return attend_packed(node, plus(matmul(x, weights), bias), mask, score_bias, past);
  }
  const auto [x, weights, bias, x_scale, weight_scale, mask, x_zero, weight_zero, past] = b.inputs<9>();
  const ValueRef product = cast(b.op("MatMulInteger", {x, weights, x_zero, weight_zero}), x_scale.type());
  return attend_packed(node, plus(product * (x_scale * weight_scale), bias), mask, {}, past);
}

ValueRefs contrib_multi_head_attention(const Node& node, Builder& b) {
  const auto [query, key, value, bias, mask, score_bias, past_key, past_value] = b.inputs<8>();
  require(query.rank() == 3 && key && value, "has its operands packed together");
  ValueRefs qkv;
  int64_t begin = 0;
  for (const ValueRef operand : {query, key, value}) {
    // Keys and values that come with their heads apart have had their bias added.
    if (operand.rank() == 4) {
      qkv.push_back(operand);
      continue;
    }
    const ValueRef biased = bias ? operand + slice(bias, 0, begin, begin + operand.dim(2)) : operand;
    qkv.push_back(split_heads(biased, node.attr<int64_t>("num_heads")));
    begin += operand.dim(2);
  }
  return attend(node, qkv, mask, score_bias, {past_key, past_value});
}

ValueRefs contrib_rotary_embedding(const Node& node, Builder& b) {
  auto [x, positions, cosines, sines] = b.inputs<4>();
  require(!flag(node, "is_packed_batching") && node.attr<float>("scale", 1) == 1, "packs its batch, or scales");
  // A single position is that of the first token.
  const Expr length = x.size(x.rank() - 2);
  if (positions.rank() < 2) positions = expand(b.iota(Type::i64, length) + flatten(positions), {x.size(0), length});
  const int64_t rotated =
      flag(node, "rotary_embedding_dim") ? node.attr<int64_t>("rotary_embedding_dim") : 2 * cosines.dim(1);
  require(rotated > 0, "has an empty cache");
  const int64_t heads = x.rank() == 4                        ? x.dim(1)
                        : flag(node, "rotary_embedding_dim") ? node.attr<int64_t>("num_heads", 0)
                                                             : x.dim(2) / rotated;
  return {b.op("RotaryEmbedding", {x, cosines, sines, positions},
               {{"interleaved", node.attr<int64_t>("interleaved", 0)},
                {"num_heads", heads},
                {"rotary_embedding_dim", rotated}})};
}

/// The rows of a cache, as numbered by `row`: those of `past` before `start`, then the new ones, then zeros.
ValueRef cache_with(ValueRef past, ValueRef fresh, ValueRef start, ValueRef row) {
  if (!past) return fresh;
  Builder& b = past.builder();
  const ValueRef rows = pad_axis(concat({past, fresh}, 2), 2, 0, 1);
  const ValueRef new_row = maximum(row - start, 0), count = size_like(start, fresh.size(2));
  const ValueRef source = where(less(row, start), row, minimum(new_row, count) + size_like(start, past.size(2)));
  const ValueRef positions =
      cast(promise(source, {0, static_cast<double>(rows.size(2).high() - 1), true, true}), Type::i64);
  if (past.size(0) == 1) return gather(rows, flatten(positions), 2);
  return b.op("GatherElements", {rows, expand(unsqueeze(positions, {1, 3}), rows.shape().with(2, row.size(0)))},
              {{"axis", 2}});
}

// Input 5 holds each entry's last position, so its new tokens start at that + 1 - their number. A first prompt that is
// padded on the right starts at 0.
ValueRefs group_query_attention(const Node& node, Builder& b) {
  auto [query, key, value, past_key, past_value, last, total, cosines, sines] = b.inputs<9>();
  require(node.inputs().size() <= 9 && node.attr<int64_t>("smooth_softmax", 0) <= 0 && !node.is_used(3),
          "has position ids, a bias or a sink");
  require(!past_key || past_key.type() == query.type(), "has a quantized cache");
  const int64_t heads = node.attr<int64_t>("num_heads"), shared = node.attr<int64_t>("kv_num_heads");
  const ValueRef all = key ? ValueRef() : split_heads(query, heads + 2 * shared);
  query = key ? split_heads(query, heads) : slice(all, 1, 0, heads);
  value = key ? split_heads(value, shared) : slice(all, 1, heads + shared, heads + 2 * shared);
  key = key ? split_heads(key, shared) : slice(all, 1, heads, heads + shared);

  const Expr length = b.result(1).size(2), tokens = query.size(2);
  const Type counting = counting_type(b, std::min<int64_t>(length.high(), Expr::largest_size) * 2);
  const auto highest = static_cast<double>(length.high() - 1);
  last = unsqueeze(is_float(counting) ? clamped_as_float(flatten(last), 0, highest) : flatten(last), {1});
  const ValueRef start = maximum(last + 1 - size_like(last, tokens), 0), places = start + b.iota(counting, tokens);
  if (flag(node, "do_rotary")) {
    const Attributes rotation{{"interleaved", node.attr<int64_t>("rotary_interleaved", 0)},
                              {"rotary_embedding_dim", 2 * cosines.dim(1)}};
    for (ValueRef* part : {&query, &key})
      *part = b.op("RotaryEmbedding", {*part, cosines, sines, cast(places, Type::i64)}, rotation);
  }
  // The cache's length comes as an int32, so inference knows it only where the sizes are fixed.
  const auto rows_at_run_time = [&] {
    const ValueRef stated = cast(reshape(total, {}), Type::i64), zero = b.scalar(Type::i64, 0);
    const ValueRef count = past_key ? maximum(stated, size_like(zero, past_key.size(2))) : stated;
    return cast(b.op("Range", {zero, count, b.scalar(Type::i64, 1)}), counting);
  };
  const ValueRef row = length.is_number() ? b.iota(counting, length) : rows_at_run_time();
  key = cache_with(past_key, key, start, row);
  value = cache_with(past_value, value, start, row);

  const ValueRef ahead = row - unsqueeze(minimum(places, last), {1, 3});
  const auto window = static_cast<double>(node.attr<int64_t>("local_window_size", -1));
  const ValueRef is_hidden = window < 0 ? greater(ahead, 0) : greater(ahead, 0) | less(ahead, 1 - window);
  Attributes attributes{{"softcap", node.attr<float>("softcap", 0)}};
  if (node.attr<float>("scale", 0) != 0) attributes.set("scale", node.attr<float>("scale"));
  const ValueRef bias = where(is_hidden, b.scalar(query.type(), -infinity), 0);
  return {merge_heads(b.op("Attention", {query, key, value, bias}, attributes)), key, value};
}

// Cramer's rule. The matrix is scaled to entries of at most 1 first, so that no determinant overflows.
ValueRefs inverse_by_cofactors(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  const int64_t size = x.dim(-1);
  require(size >= 1 && size <= 4 && is_float(x.type()), "needs a float matrix of at most 4 rows");
  if (size == 1) return {1 / x};
  const Expr batch = x.shape().part(0, x.rank() - 2).count();
  const ValueRef entries = reshape(x, {batch, size * size}),
                 largest = reduce("ReduceMax", unary("Abs", entries), {1}, true);
  const ValueRef scaled = entries / largest;
  Dims minors;
  std::vector<double> signs;
  for (int64_t place = 0; place < size * size; ++place) {
    // The inverse's row i and column j come from the minor without row j and column i.
    const int64_t i = place / size, j = place % size;
    std::ranges::copy_if(sequence(0, size * size), std::back_inserter(minors),
                         [&](int64_t entry) { return entry / size != j && entry % size != i; });
    signs.push_back((i + j) % 2 == 0 ? 1 : -1);
  }
  const ValueRef stacked = reshape(gather(scaled, minors, 1), {batch * size * size, size - 1, size - 1});
  const ValueRef adjugate = reshape(unary("Det", stacked), entries.shape()) * reals(x, {size * size}, signs);
  const ValueRef determinant = unsqueeze(unary("Det", reshape(scaled, {batch, size, size})), {1});
  return {reshape(adjugate / (determinant * largest), x.shape())};
}

// These went into ONNX unchanged, but for the names of GridSample's modes.
ValueRefs contrib_as_standard(const Node& node, Builder& b) {
  Attributes attributes = node.attributes;
  if (const auto mode = node.attr<std::string>("mode", ""); mode.starts_with("bi"))
    attributes.set("mode", mode.substr(2));
  return {b.op(node.op, b.all_inputs(), attributes)};
}

}  // namespace

Rules contrib_rules() {
  using enum Exactness;
  return {
      {"contrib-activation",
       {"com.microsoft.Gelu", "com.microsoft.FastGelu", "com.microsoft.BiasGelu", "com.microsoft.QuickGelu",
        "com.microsoft.BiasSplitGelu", "com.microsoft.BiasAdd"},
       rounding,
       "an Add and ONNX's own activation",
       contrib_activation},
      {"contrib-matmul",
       {"com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul"},
       rounding,
       "Transposes, Mul and MatMul",
       contrib_matmul},
      {"contrib-layer-and-activation",
       {"com.microsoft.FusedConv", "com.microsoft.FusedGemm"},
       rounding,
       "the layer and its activation, apart",
       contrib_layer_and_activation},
      {"contrib-skip-layer-norm",
       {"com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"},
       rounding,
       "Adds and a normalization",
       contrib_skip_layer_norm},
      {"contrib-embed-layer-norm",
       {"com.microsoft.EmbedLayerNormalization"},
       rounding,
       "Gathers, Adds and a LayerNormalization",
       contrib_embed_layer_norm},
      {"contrib-group-norm", {"com.microsoft.GroupNorm"}, rounding, "a GroupNormalization", contrib_group_norm},
      {"contrib-packed-attention",
       {"com.microsoft.Attention", "com.microsoft.QAttention"},
       rounding,
       "a MatMul and ONNX's Attention",
       contrib_packed_attention},
      {"contrib-multi-head-attention",
       {"com.microsoft.MultiHeadAttention"},
       rounding,
       "ONNX's Attention",
       contrib_multi_head_attention},
      {"contrib-rotary-embedding",
       {"com.microsoft.RotaryEmbedding"},
       rounding,
       "ONNX's RotaryEmbedding",
       contrib_rotary_embedding},
      {"group-query-attention",
       {"com.microsoft.GroupQueryAttention"},
       rounding,
       "Gathers that fill the cache, and ONNX's Attention",
       group_query_attention},
      {"inverse-by-cofactors", {"com.microsoft.Inverse"}, rounding, "a quotient of determinants", inverse_by_cofactors},
      {"contrib-as-standard",
       {"com.microsoft.GridSample", "com.microsoft.Trilu"},
       exact,
       "ONNX's operator of that name",
       contrib_as_standard},
  };
}

}  // namespace onnxfit
