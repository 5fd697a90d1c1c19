#include "rules/family_test.hpp"

namespace onnxfit::test {
namespace {

TEST(MatMul, InEveryForm) {
  Family family{"matmul-of-matrices", "matmul-of-rows",    "matmul-at-rank-3",
                "matmul-at-rank-4",   "matmul-one-by-one", "matmul-transposed",
                "matmul-as-conv",     "matmul-as-gemm",    "matmul-as-sum-of-products"};
  for_seeds(20, [&](Rng& rng) {
    const Dims batch = rng.ints(2, 1, 3);
    const int64_t depth = rng.between(1, 4);
    const auto operand = [&](Dims matrix) {
      if (rng.between(0, 7) == 0) return Dims{depth};
      for (int64_t i = rng.between(0, 2), axis = 1; i > 0; --i, --axis)
        matrix = Dims{rng.flip() ? batch[axis] : 1} + matrix;
      return matrix;
    };
    const Dims left = operand({rng.between(1, 4), depth});
    const Dims right = operand({depth, rng.between(1, 4)});
    const std::array forms{fmt::format("g (float[{}] a, float[{}] b) => (float[] y)", listed(left), listed(right)),
                           fmt::format("g (float[{}] a) => (float[] y) <{}>", listed(left), stored(rng, "b", right)),
                           fmt::format("g (float[{}] b) => (float[] y) <{}>", listed(right), stored(rng, "a", left))};
    family.holds_on(forms[rng.between(0, 2)] + " { y = MatMul(a, b) }");
  });
}

TEST(MatMul, InHalves) {
  for (const char* operands :
       {"float[2051,2] a, float[2,2] b", "float[2,2051] a, float[2051,2] b", "float[2,2] a, float[2,2051] b"}) {
    EXPECT_TRUE(
        holds(rule_named("matmul-in-halves"), fmt::format("g ({}) => (float[] y) {{ y = MatMul(a, b) }}", operands)));
  }
}

TEST(Gemm, WithEveryAttribute) {
  Family family{"gemm-as-matmul", "gemm-as-dense-layer"};
  for_seeds(10, [&](Rng& rng) {
    const bool flips_a = rng.flip();
    const bool flips_b = rng.flip();
    family.holds_on(fmt::format(
        "g (float[{}] a) => (float[] y) <{}, {}> {{ y = Gemm<transA={:d}, transB={:d}, alpha={}, beta=0.5>(a, b{}) }}",
        flips_a ? "3,2" : "2,3", stored(rng, "b", flips_b ? Dims{4, 3} : Dims{3, 4}),
        stored(rng, "c", rng.one_of<Dims>({{1}, {4}, {2, 1}, {1, 4}, {2, 4}})), flips_a, flips_b,
        rng.one_of({"1.0", "0.3"}), rng.one_of({"", ", c", ", c"})));
  });
}

TEST(Det, ByMinors) {
  for (const char* shape : {"1,1", "2,2", "3,3,3", "2,1,4,4"}) {
    EXPECT_TRUE(
        holds(rule_named("det-by-minors"), fmt::format("g (float[{}] x) => (float[] y) {{ y = Det(x) }}", shape)));
  }
}

TEST(Einsum, AsMatMuls) {
  const std::vector<std::vector<std::string>> cases{{"ij->ji", "2,3"},
                                                    {"ij->i", "2,3"},
                                                    {"...ii->...i", "2,3,3"},
                                                    {"iji", "3,2,3"},
                                                    {"i,i", "4", "4"},
                                                    {"i,j->ij", "2", "3"},
                                                    {"bhqd, bhkd -> bhqk", "n,2,3,4", "n,2,m,4"},
                                                    {"...ij,...jk", "2,1,3,4", "1,5,4,2"},
                                                    {"ab,bc,cd->da", "2,3", "3,4", "4,2"},
                                                    {"bij,bjk->kb", "1,3,4", "2,4,5"},
                                                    {"ca,ab", "2,3", "3,4"},
                                                    {"abcij,abcjk->abcik", "2,2,2,3,4", "2,2,2,4,3"}};
  for (const auto& entry : cases) {
    std::string inputs;
    std::string names;
    for (size_t i = 1; i < entry.size(); ++i) {
      inputs += fmt::format("{}float[{}] x{}", i > 1 ? ", " : "", entry[i], i);
      names += fmt::format("{}x{}", i > 1 ? ", " : "", i);
    }
    EXPECT_TRUE(
        holds(rule_named("einsum-as-matmuls"),
              fmt::format(R"(g ({}) => (float[] y) {{ y = Einsum<equation="{}">({}) }})", inputs, entry[0], names)));
  }
}

TEST(Signal, DftAndStft) {
  Family family{"dft-as-matmul", "stft-as-conv"};
  for_seeds(8, [&](Rng& rng) {
    const bool is_onesided = rng.flip();
    family.holds_on(
        fmt::format("g (float[2,5,6,{}] x) => (float[] y) <int64 n = {{{}}}, int64 axis = {{{}}}> {{ y = "
                    "DFT<onesided={:d}, inverse={:d}>(x, {}, axis) }}",
                    is_onesided ? 1 : rng.between(1, 2), rng.between(3, 8), rng.one_of({1, 2, -2}), is_onesided,
                    !is_onesided && rng.flip(), rng.one_of({"n", "\"\""})));
    family.holds_on(
        fmt::format("g (float[2,30,1] x) => (float[] y) <int64 step = {{3}}, int64 n = {{8}}, {}> {{ y = "
                    "STFT<onesided={:d}>(x, step, {}, n) }}",
                    stored(rng, "window", {8}), is_onesided, rng.one_of({"window", "\"\""})));
  });
}

TEST(Dropout, KeepsEverythingOutsideTraining) {
  const Rule& rule = rule_named("dropout-as-identity");
  EXPECT_TRUE(holds(rule, "g (float[2,3] x) => (float[] y, bool[] kept) { y, kept = Dropout(x) }"));
  EXPECT_TRUE(declines(rule, "g (float[2] x) => (float[] y) <float r = {0.5}, bool on = {1}> { y = Dropout(x, r, on) }",
                       "training"));
}

TEST(TfIdf, CountsNGrams) {
  const NamedTensors sample{{"x", Tensor::from_ints(Type::i32, {2, 6}, {1, 1, 3, 3, 3, 7, 8, 6, 7, 5, 6, 8})}};
  for (const char* attributes :
       {R"(mode="TF", min_gram_length=1, max_skip_count=5)", R"(mode="TF", min_gram_length=2, max_skip_count=0)",
        R"(mode="IDF", min_gram_length=1, max_skip_count=1, weights=[1.0,2.0,3.0,4.0,5.0,6.0,7.0])"}) {
    EXPECT_TRUE(holds(rule_named("tf-idf-by-comparing"),
                      fmt::format(R"(g (int32[2,6] x) => (float[] y) {{
      y = TfIdfVectorizer<{}, max_gram_length=2, ngram_counts=[0,4], ngram_indexes=[0,1,2,3,4,5,6], pool_int64s=[2,3,5,4,5,6,7,8,6,7]>(x) }})",
                                  attributes),
                      {sample}));
  }
}

}  // namespace
}  // namespace onnxfit::test
