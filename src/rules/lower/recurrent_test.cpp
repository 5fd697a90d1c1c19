#include "io/onnx/onnx_io.hpp"
#include "rules/family_test.hpp"

namespace onnxfit::test {
namespace {

std::string layer(Rng& rng) {
  const std::string op = rng.one_of({"RNN", "GRU", "LSTM"});
  const int64_t rows = op == "LSTM" ? 12 : op == "GRU" ? 9 : 3;
  const std::string direction = rng.one_of({"forward", "reverse", "bidirectional"});
  const int64_t ways = direction == "bidirectional" ? 2 : 1;
  std::string attributes = fmt::format(R"(hidden_size=3, direction="{}")", direction);
  if (rng.between(0, 3) == 0) attributes += ", clip=0.8";
  if (op == "GRU") attributes += fmt::format(", linear_before_reset={:d}", rng.flip());
  if (op == "LSTM") attributes += fmt::format(", input_forget={:d}", rng.between(0, 3) == 0);
  if (op == "GRU" && ways == 1 && rng.flip()) {
    attributes += R"(, activations=["HardSigmoid", "LeakyRelu"], activation_alpha=[0.3, 0.1], activation_beta=[0.4])";
  }
  const auto maybe = [&](const char* name) { return fmt::format(", {}", rng.flip() ? name : "\"\""); };
  std::string operands = "x, w, r" + maybe("b");
  operands += maybe("lengths");
  operands += maybe("h");
  if (op == "LSTM") operands += maybe("h") + ", p";
  return fmt::format(
      "g (float[4,2,2] x) => (float[] y, float[] last{}) <{}, {}, {}, {}, {}, int32[2] lengths = {{4, {}}}> {{ y, "
      "last{} = {}<{}>({}) }}",
      op == "LSTM" ? ", float[] cell" : "", stored(rng, "w", {ways, rows, 2}), stored(rng, "r", {ways, rows, 3}),
      stored(rng, "b", {ways, 2 * rows}), stored(rng, "h", {ways, 2, 3}), stored(rng, "p", {ways, 9}),
      rng.between(2, 4), op == "LSTM" ? ", cell" : "", op, attributes, operands);
}

TEST(Recurrent, InEveryForm) {
  Family family{"recurrent-unrolled", "recurrent-one-way-each", "recurrent-forward", "recurrent-with-all-operands"};
  for_seeds(24, [&](Rng& rng) { family.holds_on(layer(rng)); });
}

// ONNX Runtime has no layout 1, so the reference is the same layer between Transposes.
TEST(Recurrent, WithTheBatchFirst) {
  Rng rng(0);
  const std::string head = fmt::format("g (float[2,4,2] x) => (float[] y, float[] h) <{}, {}>",
                                       stored(rng, "w", {1, 3, 2}), stored(rng, "r", {1, 3, 3}));
  Model model = model_of(head + " { y, h = RNN<hidden_size=3, layout=1>(x, w, r) }");
  try_rule(rule_named("recurrent-with-time-first"), model.graph->nodes().front(), {}).value().commit();
  EXPECT_TRUE(computes_the_same(head + R"({ t = Transpose<perm=[1,0,2]>(x) a, b = RNN<hidden_size=3>(t, w, r)
    y = Transpose<perm=[2,0,1,3]>(a) h = Transpose<perm=[1,0,2]>(b) })",
                                model));
}

TEST(Attention, AsMatMuls) {
  Family family{"attention-as-matmuls"};
  for_seeds(12, [&](Rng& rng) {
    const bool is_packed = rng.flip();
    const int64_t groups = rng.one_of({1, 2, 4});
    const auto operand = [&](int64_t heads, int64_t length) {
      return listed(is_packed ? Dims{2, length, heads * 3} : Dims{2, heads, length, 3});
    };
    const bool has_past = rng.flip();
    const int64_t keys = has_past ? 5 : 3;
    Dims visible = rng.ints(3 * keys, 0, 1);
    for (int64_t row = 0; row < 3; ++row) visible[row * keys] = 1;
    family.holds_on(
        in_opset(23, fmt::format(
                         "g (float[{}] q, float[{}] k, float[{}] v, float[2,{},2,3] past) => (float[] y{}) "
                         "<{}> {{ y{} = Attention<is_causal={:d}{}{}>(q, k, v, {}{}) }}",
                         operand(4, 3), operand(groups, 3), operand(groups, 3), groups,
                         has_past ? ", float[] keys, float[] values" : "",
                         rng.flip() ? stored(rng, "mask", {3, keys}) : stored_ints("bool", "mask", {3, keys}, visible),
                         has_past ? ", keys, values" : "", rng.flip(), rng.one_of({"", ", scale=0.2"}),
                         is_packed ? fmt::format(", q_num_heads=4, kv_num_heads={}", groups) : "",
                         rng.one_of({"mask", "\"\""}), has_past ? ", past, past" : "")),
        {.half_floats = rng.flip()});
  });
}

TEST(Attention, RotaryEmbedding) {
  Family family{"rotary-embedding-as-arithmetic"};
  for_seeds(6, [&](Rng& rng) {
    const int64_t rotated = rng.one_of({0, 4});
    const int64_t half = rotated == 0 ? 3 : 2;
    family.holds_on(in_opset(
        23, fmt::format("g (float[{}] x) => (float[] y) <{}, {}, {}> {{ y = RotaryEmbedding<num_heads=2, "
                        "interleaved={:d}, rotary_embedding_dim={}>(x, c, s, at) }}",
                        rng.one_of({"2,2,3,6", "2,3,12"}), stored(rng, "c", {5, half}), stored(rng, "s", {5, half}),
                        stored_ints("int64", "at", {2, 3}, rng.ints(6, 0, 4)), rng.flip(), rotated)));
  });
}

TEST(Attention, WithState) {
  Family family{"linear-attention-unrolled", "causal-conv-as-conv"};
  for (const char* node :
       {R"(update_rule="linear">(q, k, v))", R"(update_rule="gated">(q, k, v, past, k))",
        R"(update_rule="delta">(q, k, v, past, "", beta))", R"(scale=0.3>(q, k, v, "", beta, beta))"}) {
    family.holds_on(in_opset(
        27,
        fmt::format(
            R"(g (float[2,3,8] q, float[2,3,4] k, float[2,3,6] v, float[2,2,2,3] past, float[2,3,2] beta) => (float[] y, float[] state) {{
      y, state = LinearAttention<q_num_heads=4, kv_num_heads=2, {} }})",
            node)));
  }
  for (const char* node : {"(x, w)", R"(<activation="silu">(x, w, b, past))"}) {
    family.holds_on(in_opset(
        27, fmt::format(
                R"(g (float[2,3,5] x, float[3,1,3] w, float[3] b, float[2,3,2] past) => (float[] y, float[] state) {{
      y, state = CausalConvWithState{} }})",
                node)));
  }
}

}  // namespace
}  // namespace onnxfit::test
