#include "analysis/accepted_sizes.hpp"

#include <fmt/format.h>

#include "helpers/testing.hpp"
#include "io/onnx/onnx_io.hpp"

namespace onnxfit {
namespace {

std::string sizes_of(std::string_view text) {
  const Model model = test::model_of(text);
  return sizes_along(demands_of(*model.graph), "n", {}, 256).text();
}

TEST(AcceptedSizes, AreDescribedByTheirPattern) {
  EXPECT_EQ(sizes_of("g (float[n] x) => (float[n] y) { y = Relu(x) }"), "any size");
  EXPECT_EQ(sizes_of("g (float[1,1,n] x, float[1,1,7] w) => (float[] y) { y = Conv(x, w) }"), "7 or more");
  EXPECT_EQ(sizes_of("g (float[n] x) => (float[] y) <int64[2] s = {-1,8}> { y = Reshape(x, s) }"), "multiples of 8");
  EXPECT_EQ(sizes_of("g (float[1,1,n] x, float[1,1,4] w, float[5,2] m) => (float[] y) { c = Conv <strides=[4]> (x, w) "
                     "y = MatMul(c, m) }"),
            "20 to 23");
  EXPECT_EQ(sizes_of(R"(g (float[1,1,n] x, float[1,1,1] w) => (float[] y) <int64[2] s = {-1,4}> {
                          c = Conv <strides=[2]> (x, w) y = Reshape(c, s) })"),
            "7 to 8, then the same every 8");
}

TEST(AcceptedSizes, ThosePastTheLimitAreNotCalledRefused) {
  const auto at_1000 = [](std::string_view text) {
    return sizes_along(demands_of(*test::model_of(text).graph), "n", {{"n", 1000}}, 256).text();
  };
  EXPECT_EQ(at_1000("g (float[1,1,n] x, float[1,1,2] w) => (float[] y) { y = Conv(x, w) }"), "2 or more");
  EXPECT_EQ(at_1000("g (float[1,1,n] x, float[1,1,700] w) => (float[] y) { y = Conv(x, w) }"),
            "1000 (no other size past 256 was tried)");
}

TEST(AcceptedSizes, TheNearestMeetsAProductOfTwoAxes) {
  const Model model = test::model_of("g (float[h,w] x) => (float[35] y) <int64[1] s = {35}> { y = Reshape(x, s) }");
  EXPECT_EQ(sizes_near(demands_of(*model.graph), {{"h", 8}, {"w", 8}}), (Sizes{{"h", 7}, {"w", 5}}));
  EXPECT_EQ(sizes_near(demands_of(*model.graph), {{"w", 8}}, {{"h", 4}}), std::nullopt);
}

/// Layers over [1,1,n], each of which turns `$` into `@`.
std::string random_network(Rng& rng) {
  std::string nodes = "v0 = Identity(x)\n";
  const int64_t count = rng.between(2, 4);
  for (int64_t made = 1; made <= count; ++made) {
    const int64_t size = rng.between(2, 4), other = rng.between(1, 3);
    const auto ints = [](std::string_view name, const std::string& values) {
      return fmt::format("@{} = Constant <value_ints=[{}]> () ", name, values);
    };
    const auto weight = [&](const std::string& dims) { return ints("d", dims) + "@w = ConstantOfShape(@d) "; };
    std::string layer = rng.one_of<std::string>({
        weight(fmt::format("1,1,{}", size)) +
            fmt::format("@ = Conv <strides=[{}], pads=[0,{}]> ($, @w)", other, size / 3),
        weight(fmt::format("1,1,{}", size)) + fmt::format("@ = ConvTranspose <strides=[{}]> ($, @w)", other),
        fmt::format("@ = MaxPool <kernel_shape=[{}], strides=[{}], pads=[{},0], ceil_mode=1> ($)", size, other,
                    size - 1),
        ints("s", fmt::format("-1,{}", size)) + ints("f", "1,1,-1") + "@r = Reshape($, @s) @ = Reshape(@r, @f)",
        weight(fmt::format("{},5", size * other)) + "@ = MatMul($, @w)",
        weight(std::to_string(size * other)) + "@ = Add($, @w)",
        ints("k", std::to_string(size)) + "@, @i = TopK($, @k)",
        ints("i", fmt::format("0,{}", size)) + "@ = Gather <axis=2> ($, @i)",
        "@ = Concat <axis=2> ($, v0)",
        "@ = Add($, v0)",
    });
    for (size_t at = 0; (at = layer.find_first_of("$@")) != std::string::npos;) {
      layer.replace(at, 1, fmt::format("v{}", layer[at] == '$' ? made - 1 : made));
    }
    nodes += layer + "\n";
  }
  return test::full_text(fmt::format("g (float[1,1,n] x) => (float[] v{}) {{ {} }}", count, nodes));
}

TEST(AcceptedSizes, AreThoseThatTheRuntimeRuns) {
  constexpr int64_t limit = 24;
  int accepted = 0, refused = 0;
  test::for_seeds(80, [&](Rng& rng) {
    const std::string text = random_network(rng);
    std::optional<Session> session;
    try {
      session = Session::of_encoded(encode_text(text));
    } catch (const ReferenceError&) {
      return;
    }
    const Model model = parse_model(text);
    const Demands demands = demands_of(*model.graph);
    const SizeSet sizes = sizes_along(demands, "n", {}, limit);
    const bool can_run = sizes_near(demands, {{"n", 1}}).has_value();
    for (int64_t size = 1; size <= limit; ++size) {
      bool runs = true;
      try {
        session->run({{"x", Tensor::filled(Type::f32, {1, 1, size}, 1)}});
      } catch (const ReferenceError&) {
        runs = false;
      }
      ++(runs ? accepted : refused);
      ASSERT_EQ(can_run && sizes.contains(size), runs) << "at " << size << " in " << text;
    }
  });
  EXPECT_GT(accepted, 200);
  EXPECT_GT(refused, 200);
}

}  // namespace
}  // namespace onnxfit
