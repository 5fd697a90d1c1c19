#include <fmt/format.h>

#include "helpers/testing.hpp"
#include "passes/precision/hazards.hpp"
#include "rules/catalogue.hpp"
#include "rules/workarounds/half_guards.hpp"
#include "verify/compare.hpp"
#include "verify/emulate.hpp"
#include "verify/observe.hpp"

namespace onnxfit::test {
namespace {

constexpr RewriteOptions half{.half_floats = true};

std::string on_rows(std::string_view body) {
  return fmt::format(R"(<ir_version: 10, opset_import: ["" : 23]> g (float[2,600] x) => (float[] y)
    <int64[1] last = {{-1}}, float two = {{2}}, float e = {{1e-12}}, float[1] one = {{1}}> {{ {} }})",
                     body);
}

/// Large values, and one row that is all zeros but for a spike.
NamedTensors loud_rows() {
  std::vector<double> values = Rng(0).reals(600, -900, 900);
  values.resize(1200);
  values.back() = 30000;
  return {{"x", Tensor::from_doubles(Type::f32, {2, 600}, values)}};
}

double peak_of(const Model& model) {
  double peak = 0;
  for (const auto& [value, range] : observed_ranges(model, {loud_rows()})) peak = std::max(peak, range.magnitude());
  return peak;
}

void lower(Model& model, std::string_view name) {
  const Rule& rule = rule_named(name);
  for (Node* node : model.graph->all_nodes()) {
    if (!node->is_erased() && std::ranges::contains(rule.ops, node->op)) try_rule(rule, *node, half).value().commit();
  }
  model.graph->sweep();
}

std::vector<std::string> codes_of(std::string_view text, const std::vector<NamedTensors>& samples = {}) {
  std::vector<std::string> codes;
  for (const Warning& warning : half_hazards(model_of(text), samples)) codes.push_back(warning.code);
  return codes;
}

const std::string layer_norm = on_rows(
    "m = ReduceMean(x, last) c = Sub(x, m) q = Pow(c, two) v = ReduceMean(q, last) s = Add(v, e) r = Sqrt(s) y = "
    "Div(c, r)");

TEST(HalfGuards, NormsNoLongerOverflow) {
  for (const std::string& text :
       {layer_norm, on_rows("q = Mul(x, x) v = ReduceMean(q, last) r = Sqrt(v) i = Reciprocal(r) y = Mul(x, i)"),
        on_rows("q = Mul(x, x) v = ReduceSum<keepdims=0>(q, last) y = Sqrt(v)")}) {
    Model model = model_of(text);
    ASSERT_GT(peak_of(model), largest_half);
    EXPECT_EQ(guard_against_overflow(model, half).norms, 1);
    lower(model, "layer-norm-as-arithmetic");
    lower(model, "rms-norm-as-arithmetic");
    EXPECT_LE(peak_of(model), largest_half);
    EXPECT_TRUE(computes_the_same(text, model, {loud_rows()}));
  }
}

TEST(HalfGuards, LeaveABoundedNormAlone) {
  Model model = model_of(on_rows("t = Tanh(x) q = Mul(t, t) v = ReduceMean(q, last) y = Sqrt(v)"));
  EXPECT_FALSE(guard_against_overflow(model, half).any());
}

TEST(HalfGuards, DecomposingBringsInNoOverflow) {
  const std::vector<std::pair<std::string, std::string>> cases{{"y = Gelu<approximate=\"tanh\">(x)", "gelu-as-formula"},
                                                               {"y = LpNormalization(x)", "lp-norm-as-arithmetic"},
                                                               {"y = LpNormalization<p=1>(x)", "lp-norm-as-arithmetic"},
                                                               {"y = LogSoftmax(x)", "softmax-as-arithmetic"}};
  for (const auto& [body, rule] : cases) {
    Model model = model_of(on_rows(body));
    lower(model, rule);
    EXPECT_LE(peak_of(model), largest_half) << body;
    EXPECT_TRUE(computes_the_same(on_rows(body), model, {loud_rows()}));
  }
}

std::string masked(std::string_view body) {
  return fmt::format(R"(g (float[2,3] x, int64[2,3] mask) => (float[] y)
    <float one = {{1}}, float lowest = {{-3.4e38}}, float[3] table = {{0, -1e9, 0}}> {{
    m = Cast<to=1>(mask) hidden = Sub(one, m) off = Cast<to=9>(hidden) {} y = Softmax(s) }})",
                     body);
}

TEST(HalfGuards, MasksKeepTheirMeaningEvenForARowThatIsAllMasked) {
  const NamedTensors sample{{"x", Tensor::from_doubles(Type::f32, {2, 3}, {1, 2, 3, 1, 2, 3})},
                            {"mask", Tensor::from_ints(Type::i64, {2, 3}, {1, 1, 0, 0, 0, 0})}};
  NamedTensors low_scores = sample;
  low_scores["x"] = Tensor::from_doubles(Type::f32, {2, 3}, {-65504, -1e9, 3, -1e9, -3.4e38, 3});
  for (const char* body : {"b = Mul(hidden, lowest) s = Add(x, b)", "s = Where(off, lowest, x)",
                           "b = Where(off, lowest, hidden) i = Identity(b) s = Add(x, i)",
                           "a = Where(off, lowest, x) s = Where(off, lowest, a)"}) {
    Model model = model_of(masked(body));
    EXPECT_EQ(guard_against_overflow(model, half).masks, 1) << body;
    EXPECT_TRUE(computes_the_same(masked(body), model, {sample, low_scores}));
    EXPECT_FALSE(guard_against_overflow(model, half).any()) << body;
    const NamedTensors exact = Session::of(model).run(sample);
    emulate_half(model);
    EXPECT_FALSE(compare(exact.at("y"), Session::of(model).run(sample).at("y"), half_slack).jumps()) << body;
  }
}

TEST(HalfGuards, LeaveAStoredMaskAloneIfItSparesAPlaceOfEachRow) {
  Model model = model_of(masked("s = Add(table, x)"));
  EXPECT_FALSE(guard_against_overflow(model, half).any());
}

TEST(HalfHazards, FromRanges) {
  using Codes = std::vector<std::string>;
  EXPECT_EQ(codes_of(layer_norm), Codes{"fp16-norm"});
  EXPECT_EQ(codes_of(masked("s = Where(off, lowest, x)")), Codes{"fp16-mask"});
  EXPECT_EQ(codes_of(masked("s = Add(x, m)")), Codes{});
  EXPECT_EQ(
      codes_of("g (float[4] x) => (int32[] y) <float n = {5000}> { s = Sigmoid(x) p = Mul(s, n) y = Cast<to=6>(p) }"),
      Codes{"fp16-indices"});
}

TEST(HalfHazards, FromSamples) {
  using Codes = std::vector<std::string>;
  const std::string squares = on_rows("q = Mul(x, x) y = Tanh(q)");
  EXPECT_EQ(codes_of(squares), Codes{});
  EXPECT_EQ(codes_of(squares, {loud_rows()}), Codes{"fp16-overflow"});
  EXPECT_EQ(codes_of(layer_norm, {loud_rows()}), Codes{"fp16-norm"});
}

TEST(Guards, ASumThatIsDividedByItsCountBecomesAMean) {
  const std::string text = on_rows("n = Constant <value_float = 600.0> ()  s = ReduceSum(x, last)  y = Div(s, n)");
  Model model = model_of(text);
  EXPECT_TRUE(guard_against_overflow(model, half).any());
  EXPECT_EQ(count_ops(model, "ReduceSum"), 0);
  EXPECT_TRUE(computes_the_same(text, model));
  Model halved = model_of(on_rows("s = ReduceSum(x, last)  y = Div(s, two)"));
  EXPECT_FALSE(guard_against_overflow(halved, half).any());
}

TEST(Guards, ANormBeforeAQuantizerIsRescaledOnlyIfApproximationsAreAllowed) {
  Model model = model_of(on_rows(R"(q = Mul(x, x)  m = ReduceMean(q, last)  r = Sqrt(m)  n = Div(x, r)
      bytes, scale, zero = DynamicQuantizeLinear(n)  y = DequantizeLinear(bytes, scale, zero))"));
  EXPECT_FALSE(guard_against_overflow(model, half).any());
  EXPECT_TRUE(guard_against_overflow(model, {.half_floats = true, .allow_approximate = true}).any());
}

TEST(Guards, AnAreaUnderARootIsScaledIntoRange) {
  const std::string text = on_rows(R"(low = Constant <value_float = 0.0> ()  high = Constant <value_float = 640.0> ()
      w = Clip(x, low, high)  h = Sub(high, w)  area = Mul(w, h)  y = Sqrt(area))");
  Model model = model_of(text);
  EXPECT_TRUE(guard_against_overflow(model, half).any());
  EXPECT_LE(peak_of(model), 65504);
  EXPECT_TRUE(computes_the_same(text, model));
}

}  // namespace
}  // namespace onnxfit::test
