#include "rules/optimize/optimizations.hpp"

#include "rules/expectations_test.hpp"
#include "rules/optimize/views.hpp"

namespace onnxfit::test {
namespace {

const Rule& optimization(std::string_view name) { return *std::ranges::find(optimization_rules(), name, &Rule::name); }

/// One more statement of a chain that only moves data, from `from` to `to`.
std::string any_move(Rng& rng, Dims& dims, const std::string& from, const std::string& to) {
  const auto ints = [&](const char* role, const Dims& values) {
    return fmt::format("{}{} = Constant<value_ints = [{}]>()\n", to, role, listed(values));
  };
  const int64_t axis = rng.between(0, std::ssize(dims) - 1);
  switch (rng.between(0, 3)) {
    case 0: {
      Dims order = sequence(0, std::ssize(dims));
      std::ranges::rotate(order, order.begin() + axis);
      std::ranges::rotate(dims, dims.begin() + axis);
      return fmt::format("{} = Transpose<perm = [{}]>({})\n", to, listed(order), from);
    }
    case 1: {
      const int64_t count = element_count(dims), last = count % 3 == 0 && rng.flip() ? 3 : count % 2 == 0 ? 2 : 1;
      dims = rng.flip() || dims[0] % last != 0 ? Dims{count / last, last} : Dims{last, dims[0] / last, count / dims[0]};
      return ints("s", dims) + fmt::format("{0} = Reshape({1}, {0}s)\n", to, from);
    }
    case 2: {
      const int64_t first = rng.between(0, dims[axis] / 2), step = rng.between(1, 2);
      dims[axis] = (dims[axis] - first + step - 1) / step;
      return ints("b", {first}) + ints("e", {99}) + ints("a", {axis}) + ints("s", {step}) +
             fmt::format("{0} = Slice({1}, {0}b, {0}e, {0}a, {0}s)\n", to, from);
    }
    default: {
      const int64_t last = dims[axis] - 1;
      dims[axis] = 2;
      return ints("i", {0}) + ints("j", {last}) +
             fmt::format(
                 "{0}f = Gather<axis = {2}>({1}, {0}i)  {0}l = Gather<axis = {2}>({1}, {0}j)\n"
                 "{0} = Concat<axis = {2}>({0}f, {0}l)\n",
                 to, from, axis);
    }
  }
}

TEST(Views, ReadWhatTheMovesDo) {
  int traced = 0;
  for_seeds(60, [&](Rng& rng) {
    Dims dims = {4, 6, 2};
    const std::string body = any_move(rng, dims, "x", "a");
    const std::string more = any_move(rng, dims, "a", "b");
    const Model model =
        model_of("g (float[4,6,2] x) => (float[] y) {" + body + more + any_move(rng, dims, "b", "y") + "}");
    const View view = view_of(model.graph->outputs()[0]);
    if (!view.source->is_input()) return;
    ++traced;
    Dims offsets = offsets_of(view.runs);
    for (int64_t& offset : offsets) offset += view.offset;
    EXPECT_EQ(Session::of(model).run({{"x", distinct({4, 6, 2}, 0)}}).at("y").ints(), offsets);
  });
  EXPECT_GT(traced, 25);
}

TEST(MovesAtOnce, KeepEveryElementInItsPlace) {
  int fired = 0;
  for_seeds(40, [&](Rng& rng) {
    Dims dims = {4, 6, 2};
    const std::string body = any_move(rng, dims, "x", "a");
    const std::string more = any_move(rng, dims, "a", "b");
    const std::string text = "g (float[4,6,2] x) => (float[] y) {" + body + more + any_move(rng, dims, "b", "y") + "}";
    Model model = model_of(text);
    auto patch = try_rule(optimization("moves-at-once"), model.graph->nodes().back(), {});
    if (!patch || patch->graph->nodes().empty()) return;
    ++fired;
    patch->commit();
    EXPECT_TRUE(computes_the_same(text, model, {{{"x", distinct({4, 6, 2})}}}));
  });
  EXPECT_GT(fired, 8);
}

TEST(ConvOfBlocks, TakesInAFocusLayer) {
  constexpr const char* focus = R"(o = Constant<value_ints = [0,0]>()  r = Constant<value_ints = [1,0]>()
    c = Constant<value_ints = [0,1]>()  d = Constant<value_ints = [1,1]>()  e = Constant<value_ints = [99,99]>()
    axes = Constant<value_ints = [2,3]>()  two = Constant<value_ints = [2,2]>()
    p = Slice(x, o, e, axes, two)  q = Slice(x, r, e, axes, two)  s = Slice(x, c, e, axes, two)  t = Slice(x, d, e, axes, two)
    blocks = Concat<axis = 1>(p, q, s, t))";
  for_seeds(8, [&](Rng& rng) {
    const Dims kernel = {2, 8, rng.between(1, 3), rng.between(1, 2)};
    EXPECT_TRUE(holds(optimization("conv-of-blocks"),
                      fmt::format("g (float[{},2,6,8] x) => (float[] y) <float[{}] w = {{{}}}> {{ {}\n"
                                  "y = Conv<pads = [{}], strides = [{}]>(blocks, w) }}",
                                  rng.between(1, 2), listed(kernel), listed(rng.ints(element_count(kernel), -9, 9)),
                                  rng.flip() ? focus : "blocks = SpaceToDepth<blocksize = 2>(x)",
                                  listed(rng.ints(4, 0, 1)), listed(rng.ints(2, 1, 2)))));
  });
}

TEST(Products, TakeInWhatIsBesideThem) {
  for_seeds(6, [](Rng& rng) {
    const int64_t rows = rng.between(2, 5);
    const std::string head = fmt::format(
        "g (float[1,{0},3] x, float[2,3,2] z) => (float[] y) <float[3,2] w = {{{1}}}, float[2] c = {{{2}}}, float[3] g "
        "= {{{3}}},"
        "float[3] h = {{1,-2,3}}, float[{0}] k = {{{4}}}, float s = {{{5}}}>",
        rows, listed(rng.ints(6, -9, 9)), listed(rng.ints(2, -9, 9)), listed(rng.ints(3, -3, 3)), listed(Dims(rows, 1)),
        rng.one_of({2, -8}));
    const char* other = rng.flip() ? "w" : "z";
    EXPECT_TRUE(
        holds(optimization("transposed-product"),
              head + fmt::format("{{ m = MatMul(x, {})  a = Add(c, m)  y = Transpose<perm = [0,2,1]>(a) }}", other)));
    EXPECT_TRUE(
        holds(optimization("scale-the-operand"), head + fmt::format("{{ m = MatMul(x, {})  y = Div(m, s) }}", other)));
    EXPECT_TRUE(holds(
        optimization("affine-into-matmul"),
        head +
            "{ n = InstanceNormalization(x, k, k)  p = Mul(n, g)  a = Add(h, p)  m = MatMul(a, w)  y = Add(m, c) }"));
  });
}

TEST(CheaperLowerings, KeepTheResults) {
  for_seeds(10, [](Rng& rng) {
    expect_rules("cumsum-as-conv",
                 fmt::format("g (float[{}] x) => (float[] y) <int64 a = {{{}}}> {{ y = CumSum<reverse = {}>(x, a) }}",
                             listed(rng.ints(3, 3, 6)), rng.between(-1, 2), rng.between(0, 1)));
    expect_rules(
        "resize-as-sums resize-as-pools",
        fmt::format(
            R"(g (float[1,2,9,11] x) => (float[] y) <int64[4] s = {{1,2,{},{}}}> {{ y = Resize<mode = "{}", antialias = 1>(x, , , s) }})",
            rng.between(2, 4), rng.between(3, 5), rng.one_of({"linear", "cubic"})));
  });
  expect_rules("gelu-by-sigmoid", R"(g (float[40] x) => (float[] y) { y = Gelu<approximate = "tanh">(x) })", {},
               on_half_floats);
}

TEST(ModByDigits, IsExactForEveryFloat) {
  const auto with_divisor = [](double divisor) {
    return fmt::format(
        "g (float[40] x) => (float[] y) <float d = {{{}}}> {{ r = Mod<fmod = 1>(x, d)  y = Identity(r) }}", divisor);
  };
  for_seeds(12, [&](Rng& rng) {
    std::vector<double> values = with_edges({});
    while (values.size() < 40)
      values.push_back(std::ldexp(rng.between(-(1 << 24), 1 << 24), static_cast<int>(rng.between(-30, 100))));
    const NamedTensors sample{{"x", floats(values)}};
    Model model = model_of(with_divisor(rng.one_of({1.5, -3.0, 7.25, 360.0})));
    const std::vector<double> expected = Session::of(model).run(sample).at("y").doubles();
    try_rule(rule_named("float-mod-by-digits"), model.graph->nodes().front(), {}).value().commit();
    for (const auto [wanted, got] : std::views::zip(expected, Session::of(model).run(sample).at("y").doubles()))
      EXPECT_TRUE(wanted == got || (std::isnan(wanted) && std::isnan(got))) << wanted << " " << got;
  });
  EXPECT_TRUE(declines(rule_named("float-mod-by-digits"), with_divisor(6.2831855), "too many digits"));
}

}  // namespace
}  // namespace onnxfit::test
