// Division, remainder, minimum, maximum and broadcasting, each simplified as far as a canonical form allows.
#include <algorithm>
#include <numeric>

#include "ir/sym/polynomial.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

using Kind = Outermost::Kind;
constexpr int64_t unbounded = Expr::unbounded;

Interval quotient_interval(const Expr& dividend, int64_t divisor) {
  return {dividend.low() == -unbounded ? -unbounded : floor_div(dividend.low(), divisor),
          dividend.high() == unbounded ? unbounded : floor_div(dividend.high(), divisor)};
}

/// Multiples of the divisor move out, common factors cancel and nested divisions merge:
/// (8*x + (y + 1)/2 + 1)/2  ->  4*x + (y + 3)/4
Expr divide_by_number(const Expr& dividend, int64_t divisor) {
  Terms quotient, rest;
  int64_t common = divisor;
  for (const Term& term : terms_of(dividend)) {
    const int64_t remainder = floor_mod(term.coefficient, divisor);
    quotient.push_back({floor_div(term.coefficient, divisor), term.factors});
    if (remainder != 0) rest.push_back({remainder, term.factors});
    if (!term.factors.empty()) common = std::gcd(common, remainder);
  }
  Expr whole = sum_of(std::move(quotient));
  if (common == divisor) return whole;
  for (Term& term : rest) term.coefficient /= common;
  divisor /= common;

  const Expr left = sum_of(rest);
  for (const Term& term : rest) {
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    const Atom& inner = *term.factors[0];
    if (inner.kind != Kind::floor_div || !inner.right.is_number()) continue;
    if (const auto both = checked_mul(inner.right.number(), divisor)) {
      return whole + floor_div(inner.left + inner.right * (left - sum_of({term})), *both);
    }
  }
  return whole + irreducible(Kind::floor_div, left, divisor, quotient_interval(left, divisor));
}

/// Long division, if it leaves nothing: (x*y + x)/(y + 1) -> x.
std::optional<Expr> divide_exactly(Expr dividend, const Expr& divisor) {
  const Term& leading = divisor.polynomial()->terms.front();
  Expr quotient = 0;
  for (int step = 0; step < 64 && !dividend.is_number(); ++step) {
    Term term = dividend.polynomial()->terms.front();
    if (term.coefficient % leading.coefficient != 0) return std::nullopt;
    term.coefficient /= leading.coefficient;
    for (const AtomPtr& atom : leading.factors) {
      if (!remove_factor(term, *atom)) return std::nullopt;
    }
    const Expr part = sum_of({term});
    quotient = quotient + part;
    dividend = dividend - part * divisor;
  }
  return dividend == 0 ? std::optional(quotient) : std::nullopt;
}

/// The greatest number that divides every term.
int64_t content_of(const Expr& expr) {
  int64_t common = 0;
  for (const Term& term : expr.polynomial()->terms) common = std::gcd(common, term.coefficient);
  return common;
}

/// Whether `whole` is a chain of `kind` with `part` among its operands.
bool has_operand(const Expr& whole, Kind kind, const Expr& part) {
  if (whole == part) return true;
  if (const Atom* inner = lone_atom(part); inner && inner->kind == kind) {
    return has_operand(whole, kind, inner->left) && has_operand(whole, kind, inner->right);
  }
  const Atom* atom = lone_atom(whole);
  return atom && atom->kind == kind && (has_operand(atom->left, kind, part) || has_operand(atom->right, kind, part));
}

Expr commutative(Kind kind, const Expr& a, const Expr& b, Interval interval) {
  if (has_operand(a, kind, b)) return a;
  if (has_operand(b, kind, a)) return b;
  return compare(a, b) < 0 ? irreducible(kind, a, b, interval) : irreducible(kind, b, a, interval);
}

}  // namespace

Expr floor_div(const Expr& a, const Expr& b) {
  if (b == 0) return Expr::fresh(Source::analysis);
  if (b == 1 || a == 0) return a;
  if (b == -1) return -a;
  if (a.is_number() && b.is_number()) return floor_div(a.number(), b.number());
  if (b.high() < 0) return floor_div(-a, -b);
  if (b.is_number()) return narrowed(divide_by_number(a, b.number()), quotient_interval(a, b.number()));

  const int64_t content = content_of(b);
  if (const auto quotient = divide_exactly(a, floor_div(b, content))) return floor_div(*quotient, content);
  for (const AtomPtr& atom : b.polynomial()->terms.front().factors) {
    const auto left = divide_exactly(a, expr_of(atom)), right = divide_exactly(b, expr_of(atom));
    if (left && right) return floor_div(*left, *right);
  }
  Interval interval;
  if (a.low() >= 0 && b.low() >= 0) {
    interval = {0, a.high() == unbounded ? unbounded : a.high() / std::max<int64_t>(b.low(), 1)};
  }
  return irreducible(Kind::floor_div, a, b, interval);
}

Expr ceil_div(const Expr& a, const Expr& b) {
  if (a.is_number() && b.is_number() && b.number() > 0) return ceil_div(a.number(), b.number());
  Expr below = floor_div(a, b);
  if (below * b == a) return below;
  return b.low() >= 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Expr floor_mod(const Expr& a, const Expr& b) {
  if (a.is_number() && b.is_number() && b.number() > 0) {
    const int64_t rest = a.number() % b.number();
    return rest < 0 ? rest + b.number() : rest;
  }
  Expr rest = a - b * floor_div(a, b);
  if (b.is_number() || rest.is_number() || b.low() < 0) return rest;
  return irreducible(Kind::floor_mod, a, b, {0, b.high() == unbounded ? unbounded : b.high() - 1});
}

Expr min(const Expr& a, const Expr& b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  return commutative(Kind::min, a, b, {std::min(a.low(), b.low()), std::min(a.high(), b.high())});
}

Expr max(const Expr& a, const Expr& b) {
  if (provably_at_most(a, b)) return b;
  if (provably_at_most(b, a)) return a;
  return commutative(Kind::max, a, b, {std::max(a.low(), b.low()), std::max(a.high(), b.high())});
}

Expr broadcast(const Expr& a, const Expr& b) {
  if (a == 1) return b;
  if (b == 1 || a.is_number() || a == b) return a;
  if (b.is_number()) return b;
  if (provably_different(a, 1)) return a;
  if (provably_different(b, 1)) return b;
  // The larger of the two wins, except that 0 wins over 1.
  const auto yields_to = [](const Expr& x, const Expr& y) {
    return provably_at_most(x, y) && provably_empty_with(x, y);
  };
  if (yields_to(a, b)) return b;
  if (yields_to(b, a)) return a;
  return commutative(Kind::broadcast, a, b, {std::min(a.low(), b.low()), std::max(a.high(), b.high())});
}

}  // namespace onnxfit
