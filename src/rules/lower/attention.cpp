// Attention and the layers around it.
#include <cmath>
#include <limits>

#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

/// Multiplies each of `heads` matrices by the one that its group shares, without copying the shared one:
/// [batch, heads, m, k] x [batch, groups, k, n].
ValueRef grouped_matmul(ValueRef heads, ValueRef shared) {
  if (heads.size(1) == shared.size(1)) return matmul(heads, shared);
  const Expr rows = heads.size(2) * (heads.dim(1) / shared.dim(1));
  const ValueRef product = matmul(reshape(heads, {heads.size(0), shared.size(1), rows, heads.size(3)}), shared);
  return reshape(product, heads.shape().with(3, shared.size(3)));
}

/// What Attention's masks say together.
struct Masks {
  /// Added to the scores.
  ValueRef bias;
  /// 1 where a query may look at a key, else 0.
  ValueRef allowed;
  /// Whether a query may be left with no key.
  bool may_blind = false;

  void allow_only(ValueRef condition) { allowed = allowed ? allowed * condition : condition; }
};

Masks masks_of(const Node& node, Builder& b, ValueRef scores) {
  const Type type = scores.type();
  const Expr keys = scores.size(3);
  Masks masks;
  if (ValueRef mask = b.input(3)) {
    const bool is_short = provably_different(mask.size(-1), keys) && mask.size(-1) != 1;
    const int64_t missing = is_short ? scores.dim(3) - mask.dim(-1) : 0;
    if (mask.type() == Type::boolean) {
      masks.allow_only(pad_axis(cast(mask, type), -1, 0, missing));
      masks.may_blind = true;
    } else if (mask.is_constant() && mask.constant().range().low == -infinity) {
      const ValueRef is_finite = greater(mask, -infinity);
      masks.bias = pad_axis(cast(where(is_finite, mask, 0), type), -1, 0, missing);
      masks.allow_only(pad_axis(cast(is_finite, type), -1, 0, missing));
      masks.may_blind = true;
    } else {
      masks.bias = pad_axis(cast(mask, type), -1, 0, missing);
      if (missing > 0) masks.allow_only(pad_axis(b.full(type, {mask.size(-1)}, 1), 0, 0, missing));
    }
  }
  const ValueRef past = b.input(4);
  if (flag(node, "is_causal")) {
    if (scores.is_static()) b.afford_constant(type, scores.dim(2) * scores.dim(3));
    const ValueRef last_visible = b.iota(Type::i64, scores.size(2)) + b.sizes({past ? past.size(2) + 1 : 1});
    masks.allow_only(cast(less(b.iota(Type::i64, keys), unsqueeze(last_visible, {1})), type));
  }
  if (const ValueRef lengths = b.input(6)) {
    require(!flag(node, "is_causal"), "runtimes disagree on where a causal mask starts among padded keys");
    masks.allow_only(cast(less(b.iota(Type::i64, keys), along_axis(lengths, 0, 4)), type));
    masks.may_blind = true;
  }
  return masks;
}

ValueRefs attention_as_matmuls(const Node& node, Builder& b) {
  auto [query, key, value] = b.inputs<3>();
  const bool is_packed = query.rank() == 3;
  if (is_packed) {
    query = split_heads(query, node.attr<int64_t>("q_num_heads", 0));
    key = split_heads(key, node.attr<int64_t>("kv_num_heads", 0));
    value = split_heads(value, node.attr<int64_t>("kv_num_heads", 0));
  }
  key = concat({b.input(4), key}, 2);
  value = concat({b.input(5), value}, 2);

  // The query is scaled, not the product, which might overflow first.
  const double scale = node.attributes.has("scale") ? node.attr<float>("scale") : 1 / std::sqrt(query.dim(3));
  const ValueRef raw = grouped_matmul(query * scale, swap_last_axes(key));
  const double cap = node.attr<float>("softcap");
  const ValueRef capped = cap > 0 ? unary("Tanh", raw * (1 / cap)) * cap : raw;

  const auto shown = node.attr<int64_t>("qk_matmul_output_mode");
  require(shown >= 0 && shown <= 3, "has an unknown qk_matmul_output_mode");
  const Masks masks = masks_of(node, b, capped);
  const ValueRef biased = plus(capped, masks.bias);
  // Only -inf is below every score. A query that may look at nothing gets no mask, and then weights of 0.
  const ValueRef sees = masks.may_blind ? reduce("ReduceMax", masks.allowed, {-1}, true) : b.scalar(raw.type(), 1);
  const auto lowered = [&](ValueRef level, double fill) {
    return masks.allowed ? plus(biased, where(less(masks.allowed, level), b.scalar(raw.type(), fill), 0)) : biased;
  };
  const ValueRef weights = times(b.op("Softmax", {lowered(sees, -infinity)}, {{"axis", -1}}), sees);
  // Runtimes show a hidden score as the lowest float.
  const ValueRef masked = shown == 2 ? lowered(b.scalar(raw.type(), 1), -largest_of(raw.type())) : ValueRef();
  const ValueRef result = grouped_matmul(cast(weights, value.type()), value);
  return {is_packed ? merge_heads(cast(result, query.type())) : cast(result, query.type()), key, value,
          std::array{raw, capped, masked, weights}[shown]};
}

// Each pair (a, b) of a head's features turns by its angle: (a cos - b sin, a sin + b cos). The pairs are the two
// halves of the rotated features, or neighbours if they are interleaved.
ValueRefs rotary_embedding_as_arithmetic(const Node& node, Builder& b) {
  const auto [input, cosines, sines, positions] = b.inputs<4>();
  const auto heads = node.attr<int64_t>("num_heads", 0);
  const bool is_packed = input.rank() == 3;
  require(!is_packed || heads > 0, "needs the number of heads");
  const ValueRef x = is_packed ? reshape(input, {input.size(0), input.size(1), heads, input.dim(2) / heads}) : input;
  const int64_t rotated = flag(node, "rotary_embedding_dim") ? node.attr<int64_t>("rotary_embedding_dim") : x.dim(3);
  const int64_t half = rotated / 2;
  const auto angles = [&](ValueRef cache) {
    return unsqueeze(slice(positions ? gather(cache, positions) : cache, -1, 0, half), {is_packed ? 2 : 1});
  };
  const ValueRef cos = angles(cosines);
  const ValueRef sin = angles(sines);
  const bool is_interleaved = flag(node, "interleaved");
  const ValueRef first = is_interleaved ? slice(x, 3, 0, rotated, 2) : slice(x, 3, 0, half);
  const ValueRef second = is_interleaved ? slice(x, 3, 1, rotated, 2) : slice(x, 3, half, rotated);
  const ValueRefs turned{first * cos - second * sin, first * sin + second * cos};

  ValueRef whole;
  if (is_interleaved) {
    const Shape column{first.shape().count(), 1};
    whole = reshape(concat({reshape(turned[0], column), reshape(turned[1], column)}, 1), x.shape().with(3, rotated));
  } else {
    whole = concat(turned, 3);
  }
  if (rotated < x.dim(3)) whole = concat({whole, slice(x, 3, rotated, x.dim(3))}, 3);
  return {reshape(whole, input.shape())};
}

// For each token:  S *= exp(decay);  S += key (x) beta * (value - key S);  output = scale * query S.
// The plain rules leave out the decay, or beta and the correction by key S.
ValueRefs linear_attention_unrolled(const Node& node, Builder& b) {
  const auto [packed_query, packed_key, packed_value, past, packed_decay, packed_beta] = b.inputs<6>();
  const auto groups = node.attr<int64_t>("kv_num_heads");
  const auto& update = node.attr<std::string>("update_rule");
  const bool decays = update.starts_with("gated");
  const bool corrects = update.ends_with("delta");
  require((!decays || packed_decay) && (!corrects || packed_beta), "lacks an operand of its update rule");
  const int64_t steps = packed_query.dim(1);
  require(steps > 0, "needs a token");
  b.afford_nodes(steps * 16);

  const ValueRef query = split_heads(packed_query, node.attr<int64_t>("q_num_heads"));
  const ValueRef key = split_heads(packed_key, groups);
  const ValueRef value = split_heads(packed_value, groups);
  const double scale = node.attr<float>("scale") != 0 ? node.attr<float>("scale") : 1 / std::sqrt(query.dim(3));
  const ValueRef scaled = query * scale;
  const ValueRef key_columns = swap_last_axes(key);
  const ValueRef kept = decays ? swap_last_axes(split_heads(unary("Exp", packed_decay), groups)) : ValueRef();
  const ValueRef beta = corrects ? split_heads(packed_beta, packed_beta.dim(2)) : ValueRef();

  ValueRef state = past ? cast(past, query.type()) : past;
  ValueRefs outputs;
  for (int64_t t = 0; t < steps; ++t) {
    if (state && decays) state = state * slice(kept, 3, t, t + 1);
    ValueRef written = slice(value, 2, t, t + 1);
    if (state && corrects) written = written - matmul(slice(key, 2, t, t + 1), state);
    if (corrects) written = written * slice(beta, 2, t, t + 1);
    state = plus(matmul(slice(key_columns, 3, t, t + 1), written), state);
    outputs.push_back(grouped_matmul(slice(scaled, 2, t, t + 1), state));
  }
  return {merge_heads(concat(outputs, 2)), past ? cast(state, past.type()) : state};
}

ValueRefs causal_conv_as_conv(const Node& node, Builder& b) {
  const auto [x, weights, bias, past] = b.inputs<4>();
  const int64_t memory = weights.dim(2) - 1;
  const ValueRef padded = past ? concat({past, x}, 2) : pad_axis(x, 2, memory, 0);
  const ValueRef y = b.op("Conv", {padded, weights, bias}, {{"group", weights.dim(0)}});
  const auto& activation = node.attr<std::string>("activation");
  require(activation == "none" || activation == "silu" || activation == "swish", "has an unknown activation");
  return {activation == "none" ? y : y * unary("Sigmoid", y),
          node.is_used(1) ? slice(padded, 2, x.size(2), x.size(2) + memory) : ValueRef()};
}

}  // namespace

Rules attention_rules() {
  using enum Exactness;
  return {
      {"attention-as-matmuls", {"Attention"}, rounding, "two MatMuls and a Softmax", attention_as_matmuls},
      {"rotary-embedding-as-arithmetic",
       {"RotaryEmbedding"},
       rounding,
       "Slices, arithmetic and a Concat",
       rotary_embedding_as_arithmetic},
      {"linear-attention-unrolled",
       {"LinearAttention"},
       rounding,
       "a few MatMuls for each token",
       linear_attention_unrolled},
      {"causal-conv-as-conv", {"CausalConvWithState"}, rounding, "a Concat and a depthwise Conv", causal_conv_as_conv},
  };
}

}  // namespace onnxfit
