#include "ir/sym/expr.hpp"

#include <algorithm>

#include "helpers/testing.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

const Expr x = Expr::symbol("x"), y = Expr::symbol("y");

TEST(Expr, EqualSizesHaveOneForm) {
  EXPECT_EQ((x + 1) * (y + 1), x * y + y + x + 1);
  EXPECT_EQ(floor_div(x * y * 64, x * 16), y * 4);
  EXPECT_EQ(floor_div(x * y + x, y + 1), x);
  EXPECT_EQ(ceil_div(ceil_div(x, 2), 2), ceil_div(x, 4));
  EXPECT_EQ(floor_div(x, 8) * 8 + floor_mod(x, 8), x);
  EXPECT_EQ(broadcast(broadcast(x, y), x), broadcast(y, x));
  EXPECT_EQ(broadcast(min(x, 512), x), x);
  EXPECT_EQ((floor_div(x + 3, 4) * 2 - y).text(), "-y + 2*((x + 3)/4)");
}

TEST(Expr, BoundsSeeThroughRemainders) {
  const Expr padding = ceil_div(x, 7) * 7 - x;
  EXPECT_EQ(padding.low(), 0);
  EXPECT_EQ(padding.high(), 6);
  EXPECT_TRUE(provably_at_most(floor_div(x, 2), x));
  EXPECT_FALSE(provably_at_most(x, x * y));
  EXPECT_TRUE(provably_at_most(x, x * y.bounded(1)));
  EXPECT_FALSE(provably_at_most(x, y));
  EXPECT_TRUE(provably_different(x * 2, y * 2 + 1));
}

TEST(Expr, ASizeFromDataHasABoundOverInputAxes) {
  const Expr rows = Expr::fresh(Source::data, x * 3), kept = Expr::fresh(Source::data, rows);
  EXPECT_NE(rows, kept);
  EXPECT_TRUE(provably_at_most(kept, x * 3));
  EXPECT_EQ((kept * 2 + 1).bound(), x * 6 + 1);
  EXPECT_EQ((x - kept).bound(), x);
  EXPECT_EQ(Expr::fresh(Source::data).bound(), std::nullopt);
}

TEST(Expr, AnOpenAxisMayBeEmpty) {
  EXPECT_NE(min(x, 1), Expr(1));
  EXPECT_NE(broadcast(floor_div(x, 2), x), x);
  EXPECT_TRUE(provably_empty_with(x * 12, x * y));
  EXPECT_FALSE(provably_empty_with(x * y, x));
  EXPECT_FALSE(provably_empty_with(floor_div(x, 2), x));
}

TEST(Expr, MagnitudeSharesTheLargestSizeAmongAxes) {
  EXPECT_EQ((x * y * 8).magnitude(), 8.0 * Expr::largest_size);
  EXPECT_GT((x * x).magnitude(), 0x1p63);
  EXPECT_EQ((x.bounded(0, 10) * x.bounded(0, 10)).magnitude(), 100);
}

TEST(Expr, AClaimIsNoEquality) {
  const Expr twin = Expr::claimed(Source::input, x);
  EXPECT_NE(twin, x);
  EXPECT_EQ(twin.text(), "x");
  EXPECT_EQ((twin + x).as_claimed(), x * 2);
}

TEST(Expr, GrowthEndsInASymbol) {
  Expr size = x;
  for (int i = 0; i < 60; ++i) size = max(size * y, size + i) * 1000;
  EXPECT_TRUE(size.depends_on(Source::analysis));
}

/// An expression, beside its value in plain arithmetic.
struct Sample {
  Expr expr;
  int64_t value;
};

Sample draw(Rng& rng, const Dims& at, int depth) {
  if (depth == 0) {
    const int64_t number = rng.between(-4, 9);
    return rng.one_of<Sample>({{x, at[0]}, {y, at[1]}, {number, number}});
  }
  const auto [a, left] = draw(rng, at, depth - 1);
  const auto [b, right] = draw(rng, at, rng.between(0, depth - 1));
  switch (rng.between(0, right == 0 ? 4 : 7)) {
    case 0: return {a + b, left + right};
    case 1: return {a - b, left - right};
    case 2: return {a * b, left * right};
    case 3: return {min(a, b), std::min(left, right)};
    case 4: return {max(a, b), std::max(left, right)};
    case 5: return {floor_div(a, b), floor_div(left, right)};
    case 6: return {ceil_div(a, b), ceil_div(left, right)};
    default: return {floor_mod(a, b), floor_mod(left, right)};
  }
}

TEST(Expr, AgreesWithPlainArithmetic) {
  test::for_seeds(3000, [](Rng& rng) {
    const Dims at = rng.ints(2, 1, 20);
    const auto [a, left] = draw(rng, at, 3);
    const auto [b, right] = draw(rng, at, 2);
    ASSERT_EQ(a.evaluate([&](const std::string& name) { return at[name == "x" ? 0 : 1]; }), left) << a.text();
    ASSERT_EQ(a.substitute([&](const Expr& symbol) { return at[symbol == x ? 0 : 1]; }), left) << a.text();
    ASSERT_TRUE(a.low() <= left && left <= a.high()) << a.text();
    ASSERT_TRUE(left <= right || !provably_at_most(a, b)) << a.text() << " against " << b.text();
    ASSERT_TRUE(left != right || !provably_different(a, b)) << a.text() << " against " << b.text();
  });
}

}  // namespace
}  // namespace onnxfit
