#include "ops/infer.hpp"

#include <fmt/format.h>

#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"

namespace onnxfit {
namespace {

using Sizes = std::map<std::string, int64_t>;

const Fact& result_of(const Model& model, size_t output = 0) { return model.graph->outputs()[output]->fact; }

/// Binds a lone symbol that has no value yet.
void expect_size(const Expr& inferred, int64_t real, Sizes& sizes) {
  if (outermost(inferred).kind == Outermost::Kind::symbol) sizes.emplace(inferred.text(), real);
  const auto lookup = [&](const std::string& name) {
    return sizes.contains(name) ? std::optional(sizes[name]) : std::nullopt;
  };
  EXPECT_EQ(inferred.evaluate(lookup), real) << inferred.text();
  EXPECT_TRUE(inferred.low() <= real && real <= inferred.high()) << inferred.text();
}

void expect_fact(const Fact& fact, const Tensor& real, Sizes& sizes) {
  ASSERT_EQ(fact.type, real.type());
  ASSERT_EQ(fact.rank(), real.rank());
  for (int64_t axis = 0; axis < real.rank(); ++axis) expect_size((*fact.shape)[axis], real.dims()[axis], sizes);
  for (int64_t i = 0; fact.contents && i < real.count(); ++i) expect_size((*fact.contents)[i], real.int_at(i), sizes);
  const Range range = fact.range();
  for (const double value : real.doubles()) {
    ASSERT_TRUE(std::isnan(value) || (range.contains(value) && (!range.whole || value == std::floor(value))))
        << value << " is not within " << range.low << " to " << range.high;
  }
}

/// Holds the facts of every value against what ONNX Runtime computes. Says whether that ran.
bool expect_true_facts(const std::string& text, Sizes sizes, Rng& rng) {
  SCOPED_TRACE(text);
  Model model = parse_model(test::full_text(text));
  NamedTensors inputs;
  for (Value* input : model.graph->inputs()) {
    Dims dims;
    for (const Expr& size : *input->fact.shape)
      dims.push_back(size.is_number() ? size.number() : sizes.at(size.text()));
    inputs[input->name] = Tensor::from_doubles(input->fact.type, dims, rng.reals(element_count(dims), -5, 5));
    input->fact.bounds = {-5, 5};
  }
  NamedTensors results;
  try {
    results = Session::of_encoded(encode_text(test::full_text(text))).run(inputs);
  } catch (const ReferenceError&) {
    return false;
  }
  infer(*model.graph);
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    SCOPED_TRACE(model.outputs[i].name);
    expect_fact(result_of(model, i), results.at(model.outputs[i].name), sizes);
    // Ranges say nothing of NaN, and what comes of one is up to the runtime: its Erf gives -1.
    const auto values = results.at(model.outputs[i].name).doubles();
    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) break;
  }
  return true;
}

void for_most_seeds(int cases, const std::function<bool(Rng&)>& ran) {
  int runs = 0;
  test::for_seeds(cases, [&](Rng& rng) { runs += ran(rng) ? 1 : 0; });
  EXPECT_GT(runs, cases / 2);
}

TEST(Infer, WindowsMatchTheRuntime) {
  for_most_seeds(150, [](Rng& rng) {
    const int64_t kernel = rng.between(1, 4), length = rng.between(8, 14);
    const std::string op = rng.one_of<std::string>({"Conv", "ConvTranspose", "MaxPool", "AveragePool"});
    const bool pools = op.ends_with("Pool"), is_same = rng.between(0, 3) == 0;
    const std::string padding =
        is_same ? "auto_pad=\"SAME_UPPER\""
                : fmt::format("pads=[{}], dilations=[{}]", test::listed(rng.ints(2, 0, kernel - 1)), rng.between(1, 2));
    return expect_true_facts(
        fmt::format("g (float[1,1,{}] x, float[1,1,{}] w) => (float[] y) {{ y = {} <kernel_shape=[{}], strides=[{}], "
                    "{}{}> (x{}) }}",
                    rng.flip() ? "n" : std::to_string(length), kernel, op, kernel, rng.between(1, 3), padding,
                    pools ? fmt::format(", ceil_mode={}", rng.between(0, 1)) : "", pools ? "" : ", w"),
        {{"n", length}}, rng);
  });
}

TEST(Infer, SlicesOfOpenAxesMatchTheRuntime) {
  for_most_seeds(150, [](Rng& rng) {
    const auto bound = [&] {
      return rng.one_of<int64_t>({rng.between(-9, 9), rng.between(-9, 9), INT64_MAX, -INT64_MAX});
    };
    return expect_true_facts(fmt::format("g (float[n] x) => (float[] y) <int64[1] a={{{}}}, int64[1] b={{{}}}, "
                                         "int64[1] axis={{0}}, int64[1] step={{{}}}>"
                                         "{{ y = Slice(x, a, b, axis, step) }}",
                                         bound(), bound(), rng.one_of<int64_t>({1, 2, 3, -1, -2})),
                             {{"n", rng.between(0, 8)}}, rng);
  });
}

TEST(Infer, ASizeOfZeroCopiesAnAxisInReshape) {
  Rng rng(0);
  for (const auto& [input, sizes] : {std::pair("n,4", "rest, n"), {"n,4,n", "four, n, n"}, {"n,4", "n, four"}}) {
    for (const int64_t n : {0, 3}) {
      EXPECT_TRUE(expect_true_facts(
          fmt::format(R"(g (float[{}] x) => (float[] y) <int64[1] rest = {{-1}}, int64[1] four = {{4}}> {{
        n = Shape<end=1>(x)  s = Concat<axis=0>({})  y = Reshape(x, s) }})",
                      input, sizes),
          {{"n", n}}, rng));
    }
  }
}

TEST(Infer, ArithmeticOnHugeSizesWrapsAndRounds) {
  Rng rng(0);
  for (const char* nodes :
       {"f = Cast<to=1>(n)  y = Cast<to=7>(f)", "i = Cast<to=6>(n)  y = Cast<to=7>(i)",
        "square = Mul(n, n)  y = Div(square, n)", "large = Mul(n, million)  y = Div(large, million)"}) {
    EXPECT_TRUE(expect_true_facts(fmt::format(R"(g (float[0,n] x) => (int64[1] y) <int64[1] million = {{1000000}}> {{
      n = Shape<start=1>(x)  {} }})",
                                              nodes),
                                  {{"n", (int64_t{1} << 33U) + 1}}, rng));
  }
}

TEST(Infer, ASumAtTheEndOfInt64MayWrap) {
  const Model model = test::model_of(R"(g (int64[1] x) => (int64[1] y, int64[1] a) <int64 one = {1}> {
    m = Max(x, one)  y = Add(m, one)  a = Abs(x) })");
  EXPECT_LT(result_of(model, 0).range().low, 0);
  EXPECT_LT(result_of(model, 1).range().low, 0);
}

/// Each node of the chain reads earlier values, written $, and all are outputs.
std::string chain(Rng& rng, std::string_view head, std::string_view type, std::string_view body,
                  const std::vector<std::string>& steps) {
  std::string outputs = fmt::format("{}[] v0", type), nodes;
  for (int made = 1; made <= 6; ++made) {
    std::string step = steps[rng.between(0, std::ssize(steps) - 1)];
    for (size_t at = 0; (at = step.find_first_of("$@#")) != std::string::npos;) {
      step.replace(at, 1,
                   step[at] == '$' ? fmt::format("v{}", rng.between(0, made - 1))
                                   : fmt::format("{}{}", step[at] == '@' ? 'v' : 't', made));
    }
    nodes += step + "\n";
    outputs += fmt::format(", {}[] v{}", type, made);
  }
  return fmt::format("g ({}) => ({}) {}\n{} }}", head, outputs, body, nodes);
}

TEST(Infer, ArithmeticOnSizesMatchesTheRuntime) {
  const std::vector<std::string> steps = {"@ = Add($, $)",
                                          "@ = Sub($, $)",
                                          "@ = Mul($, k)",
                                          "@ = Sub($, k)",
                                          "@ = Div($, k)",
                                          "@ = Mod($, k)",
                                          "@ = Mod <fmod=1> ($, k)",
                                          "@ = Min($, $)",
                                          "@ = Max($, k)",
                                          "@ = Neg($)",
                                          "@ = Abs($)",
                                          "@ = Gather($, swap)",
                                          "# = Less($, $) @ = Where(#, $, k)",
                                          "# = Equal($, k) @ = Cast <to=7> (#)",
                                          "# = Cast <to=1> ($) #h = Mul(#, half) @ = Cast <to=7> (#h)",
                                          "# = Cast <to=1> ($) #d = Div(#, three) #c = Ceil(#d) @ = Cast <to=7> (#c)"};
  for_most_seeds(120, [&](Rng& rng) {
    const std::string body = fmt::format(
        "<int64[2] k={{{},{}}}, int64[2] swap={{1,0}}, float half={{0.5}}, float three={{3}}> {{ v0 = Shape(x)",
        rng.between(1, 7), rng.one_of<int64_t>({-3, 2, 5}));
    return expect_true_facts(chain(rng, "float[h,w] x", "int64", body, steps),
                             {{"h", rng.between(1, 12)}, {"w", rng.between(1, 12)}}, rng);
  });
}

TEST(Infer, RangesHoldEveryValue) {
  const std::vector<std::string> any = {"@ = Add($, $)",
                                        "@ = Sub($, $)",
                                        "@ = Mul($, $)",
                                        "@ = Div($, k)",
                                        "@ = Mod <fmod=1> ($, k)",
                                        "@ = Min($, k)",
                                        "@ = Max($, $)",
                                        "@ = Neg($)",
                                        "@ = Abs($)",
                                        "@ = Sign($)",
                                        "@ = CumSum($, zero)",
                                        "@ = MatMul($, $)",
                                        "@ = Clip($, k)",
                                        "@ = Trilu($)",
                                        "@ = Pow($, two)",
                                        "# = ReduceSum($) @ = Add(#, $)",
                                        "# = ReduceMax($) @ = Add(#, $)",
                                        "# = ReduceMean($) @ = Sub($, #)",
                                        "# = Greater($, k) @ = Where(#, $, $)",
                                        "# = Less(v0, k) #a = Add(v0, k) @ = Where(#, #a, v0)",
                                        "# = Cast <to=3> ($) @ = CastLike(#, x)",
                                        "# = Less($, $) @ = CastLike(#, x)"};
  std::vector<std::string> floats = {"@ = Div($, $)", "@ = PRelu($, k)", "@ = Pow($, $)"};
  for (const char* op : {"Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Erf", "Floor", "Round", "Relu", "LeakyRelu",
                         "Softplus", "Softmax", "Gelu", "HardSwish", "Mish", "Reciprocal", "Sin", "Atan"}) {
    floats.push_back(fmt::format("@ = {}($)", op));
  }
  floats.append_range(any);
  for_most_seeds(240, [&](Rng& rng) {
    const std::string type = rng.one_of<std::string>({"float", "float", "int32"});
    const std::string body = fmt::format("<{0} k={{{1}}}, {0} two={{2}}, int64 zero={{0}}> {{ v0 = Identity(x)", type,
                                         rng.one_of({-3, 2, 70000}));
    return expect_true_facts(chain(rng, type + "[4,4] x", type, body, type == "float" ? floats : any), {}, rng);
  });
}

TEST(Infer, FollowsTheExpandIdiomAfterAConvolution) {
  const Model model = test::model_of(R"(
    g (float[n,1,t] x, float[1,1,3] w, float[1,1,1] one) => (float[] y)
    <int64[3] minus = {-1,-1,-1}, int64[3] ones = {1,1,1}> {
      c = Conv(x, w)  s = Shape(c)  e = Equal(s, minus)  z = Where(e, ones, s)  y = Expand(one, z) })");
  EXPECT_EQ(result_of(model).text(), "float[n,1,t - 2]");
}

TEST(Infer, KeepsSymbolsAndPromisesUntilToldToForget) {
  const Model model = test::model_of("g (float[6] x) => (int64[1,?] y) { y = NonZero(x) }");
  Fact& found = model.graph->outputs()[0]->fact;
  const Expr count = (*found.shape)[1];
  EXPECT_EQ(count.bound(), 6);
  EXPECT_EQ(found.range(), (Range{0, 5, true, true}));
  found.bounds.high = 3;
  infer(*model.graph);
  EXPECT_EQ((*found.shape)[1], count);
  EXPECT_EQ(found.range().high, 3);
  forget(*model.graph);
  infer(*model.graph);
  EXPECT_EQ(found.range().high, 5);
}

TEST(Infer, ALoopGivesUpOnlyTheSizesThatChange) {
  const Model model = test::model_of(R"(
    g (float[2,3] x) => (float[] grown, float[] same, float[] each) <int64 n = {4}, bool go = {1}> {
      grown, same, each = Loop(n, go, x, x) <body = b (int64 i, bool c, float[] a, float[] s) => (bool d, float[] a2, float[] s2, float[] e) {
        d = Identity(c)  a2 = Concat <axis=0> (a, x)  s2 = Relu(s)  e = Neg(s) }> })");
  EXPECT_TRUE(result_of(model, 0).shape->front().depends_on(Source::data));
  EXPECT_EQ(result_of(model, 0).shape->back(), 3);
  EXPECT_EQ(result_of(model, 1).text(), "float[2,3]");
  EXPECT_EQ(result_of(model, 2).text(), "float[4,2,3]");
}

TEST(Infer, ABranchForAnotherRankIsNoError) {
  const Model model = test::model_of(R"(
    g (float[2,3] x) => (float[] y) <bool no = {0}, int64[1] axis = {1}> {
      y = If(no) <then_branch = a () => (float[] p) { p = Squeeze(x, axis) }, else_branch = b () => (float[] q) { q = Relu(x) }> })");
  EXPECT_EQ(result_of(model).text(), "float[2,3]");
}

TEST(Infer, ANodeThatCannotRunIsNamed) {
  try {
    test::model_of("g (float[2,96] x, float[80,4] w) => (float[2,4] y) { y = MatMul(x, w) }");
    FAIL();
  } catch (const ShapeError& error) {
    EXPECT_STREQ(error.what(),
                 "MatMul 'y' cannot run on float[2,96], float[80,4]: it gets 96 features where it needs 80");
  }
}

}  // namespace
}  // namespace onnxfit
