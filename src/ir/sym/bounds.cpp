// How small and how large an expression can be, and what follows for comparisons.
#include <algorithm>
#include <numeric>

#include "ir/sym/polynomial.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

using Kind = Outermost::Kind;
constexpr int64_t unbounded = Expr::unbounded;

bool is_infinite(int64_t value) { return value >= unbounded || value <= -unbounded; }

int64_t product(int64_t a, int64_t b) {
  const int64_t overflow = (a < 0) != (b < 0) ? -unbounded : unbounded;
  return std::max(checked_mul(a, b).value_or(overflow), -unbounded);
}

int64_t sum(int64_t a, int64_t b) {
  return std::max(checked_add(a, b).value_or(a < 0 ? -unbounded : unbounded), -unbounded);
}

/// The terms but one.
Expr without(Terms terms, size_t position) {
  terms.erase(terms.begin() + position);
  return sum_of(std::move(terms));
}

/// Reads x/d as (x - r)/d with a remainder r from 0 to d - 1, so that x can cancel against the other terms.
std::optional<Interval> interval_with_remainder(const Terms& terms) {
  for (size_t i = terms.size(); i-- > 0;) {
    if (terms[i].factors.size() != 1) continue;
    const Atom& atom = *terms[i].factors[0];
    if (atom.kind != Kind::floor_div || !atom.right.is_number()) continue;
    const int64_t divisor = atom.right.number(), weight = terms[i].coefficient;
    Terms scaled = terms;
    scaled.erase(scaled.begin() + i);
    for (Term& term : scaled) {
      if (__builtin_mul_overflow(term.coefficient, divisor, &term.coefficient)) return std::nullopt;
    }
    for (Term& term : terms_of(atom.left)) {
      if (__builtin_mul_overflow(term.coefficient, weight, &term.coefficient)) return std::nullopt;
      scaled.push_back(std::move(term));
    }
    const Expr whole = sum_of(std::move(scaled));
    const Interval found = interval_of(whole) + Interval{-weight, -weight} * Interval{0, divisor - 1};
    return Interval{is_infinite(found.low) ? -unbounded : ceil_div(found.low, divisor),
                    is_infinite(found.high) ? unbounded : floor_div(found.high, divisor)};
  }
  return std::nullopt;
}

/// The value with each symbol at `size`, or as near to it as the symbol allows. None if that breaks a known bound.
std::optional<int64_t> value_near(const Expr& expr, int64_t size) {
  if (expr.is_number()) return expr.number();
  const auto value_of = [&](const Atom& atom) -> std::optional<int64_t> {
    const auto [low, high] = atom.interval;
    if (atom.kind == Kind::symbol) {
      const auto most = atom.bound ? value_near(*atom.bound, size) : high;
      return most >= low ? std::optional(std::clamp(size, low, std::min(*most, high))) : std::nullopt;
    }
    const auto left = value_near(atom.left, size), right = value_near(atom.right, size);
    if (!left || !right) return std::nullopt;
    const bool divides = atom.kind == Kind::floor_div || atom.kind == Kind::floor_mod;
    if ((divides && *right == 0) || (atom.kind == Kind::broadcast && *left != *right && *left != 1 && *right != 1))
      return std::nullopt;
    const int64_t value = apply(atom.kind, *left, *right).number();
    return low <= value && value <= high ? std::optional(value) : std::nullopt;
  };
  int64_t total = 0;
  for (const Term& term : expr.polynomial()->terms) {
    int64_t part = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      const auto value = value_of(*atom);
      if (!value) return std::nullopt;
      part = product(part, *value);
    }
    total = sum(total, part);
    if (is_infinite(part) || is_infinite(total)) return std::nullopt;
  }
  return expr.low() <= total && total <= expr.high() ? std::optional(total) : std::nullopt;
}

/// Searches for a proof that an expression is never negative, by replacing one atom at a time with what bounds it.
class Prover {
 public:
  bool never_negative(const Expr& expr) {
    if (expr.low() >= 0) return true;
    if (expr.high() < 0 || --steps_ < 0) return false;
    const Terms& terms = expr.polynomial()->terms;
    for (size_t i = 0; i < terms.size(); ++i) {
      for (const AtomPtr& atom : terms[i].factors) {
        if (steps_ > 0 && by_bounding(terms, i, *atom)) return true;
      }
    }
    return false;
  }

 private:
  bool by_bounding(const Terms& terms, size_t position, const Atom& atom) {
    Term others = terms[position];
    remove_factor(others, atom);
    if (std::ranges::any_of(others.factors, [](const AtomPtr& other) { return other->interval.low < 0; })) return false;
    const bool grows = others.coefficient > 0;
    const auto holds_at = [&](const Expr& value) {
      return never_negative(without(terms, position) + sum_of({others}) * value);
    };
    const auto either = [&] { return holds_at(atom.left) || holds_at(atom.right); };
    const auto both = [&] { return holds_at(atom.left) && holds_at(atom.right); };
    switch (atom.kind) {
      case Kind::min: return grows ? both() : either();
      case Kind::max: return grows ? either() : both();
      case Kind::broadcast: return both();
      case Kind::floor_mod: return !grows && atom.right.low() > 0 && holds_at(atom.right - 1);
      default: break;
    }
    if (!grows) return atom.bound && holds_at(*atom.bound);
    return !others.factors.empty() && atom.interval.low > 0 && holds_at(atom.interval.low);
  }

  int steps_ = 24;
};

std::optional<Expr> extreme(const Expr& expr, bool largest);

std::optional<Expr> extreme(const AtomPtr& atom, bool largest) {
  Expr itself = expr_of(atom);
  if (!itself.depends_on(Source::data) && !itself.depends_on(Source::analysis)) return itself;
  if (atom->kind == Kind::symbol && largest && atom->bound) return extreme(*atom->bound, true);
  if (atom->kind != Kind::symbol) {
    const auto left = extreme(atom->left, largest), right = extreme(atom->right, largest);
    const bool takes_smaller = atom->kind == Kind::min || (atom->kind == Kind::broadcast && !largest);
    const bool takes_larger = atom->kind == Kind::max || (atom->kind == Kind::broadcast && largest);
    if (left && right && takes_smaller) return min(*left, *right);
    if (left && right && takes_larger) return max(*left, *right);
    if ((left || right) && atom->kind == (largest ? Kind::min : Kind::max)) return left ? left : right;
    if (left && atom->kind == Kind::floor_div && right == atom->right && right->low() > 0) {
      return floor_div(*left, *right);
    }
  }
  const int64_t number = largest ? atom->interval.high : atom->interval.low;
  return is_infinite(number) ? std::nullopt : std::optional<Expr>(number);
}

/// The largest or smallest value over all data, in terms of input axes.
std::optional<Expr> extreme(const Expr& expr, bool largest) {
  if (!expr.depends_on(Source::data) && !expr.depends_on(Source::analysis)) return expr;
  const int64_t number = largest ? expr.high() : expr.low();
  auto fallback = is_infinite(number) ? std::nullopt : std::optional<Expr>(number);
  Expr total = 0;
  for (const Term& term : expr.polynomial()->terms) {
    Expr part = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      const auto value = extreme(atom, largest == (term.coefficient > 0));
      if (!value || (term.factors.size() > 1 && atom->interval.low < 0)) return fallback;
      part = part * *value;
    }
    total = total + part;
  }
  return fallback && total.is_number() ? fallback : total;
}

/// With `large` at the largest size, the other unbounded symbols at 1, and no term cancelling another.
double magnitude_with(const Expr& expr, const Atom& large) {
  if (!is_infinite(expr.low()) && !is_infinite(expr.high()))
    return std::max(std::abs(expr.low()), std::abs(expr.high()));
  if (expr.is_number()) return 0x1p63;
  const auto of_atom = [&](const Atom& atom) -> double {
    const auto [low, high] = atom.interval;
    if (!is_infinite(low) && !is_infinite(high)) return std::max(std::abs(low), std::abs(high));
    if (atom.kind == Kind::symbol) return low < 0 ? 0x1p63 : compare(atom, large) == 0 ? Expr::largest_size : 1;
    const double left = magnitude_with(atom.left, large);
    return atom.kind == Kind::floor_div ? left : std::max(left, magnitude_with(atom.right, large));
  };
  double total = 0;
  for (const Term& term : expr.polynomial()->terms) {
    double part = std::abs(term.coefficient);
    for (const AtomPtr& atom : term.factors) part *= of_atom(*atom);
    total += part;
  }
  return total;
}

}  // namespace

Interval operator+(Interval a, Interval b) {
  return {a.low <= -unbounded || b.low <= -unbounded ? -unbounded : sum(a.low, b.low),
          a.high == unbounded || b.high == unbounded ? unbounded : sum(a.high, b.high)};
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({product(a.low, b.low), product(a.low, b.high), product(a.high, b.low), product(a.high, b.high)});
  return {low, high};
}

Interval interval_of(const Terms& terms) {
  Interval total{0, 0};
  int rising = 0, falling = 0;
  for (const Term& term : terms) {
    Interval part{term.coefficient, term.coefficient};
    for (const AtomPtr& atom : term.factors) part = part * atom->interval;
    total = total + part;
    if (!term.factors.empty()) ++(term.coefficient > 0 ? rising : falling);
  }
  if (rising == 0 || falling == 0) return total;
  const Interval finer = interval_with_remainder(terms).value_or(total);
  return {std::max(total.low, finer.low), std::min(total.high, finer.high)};
}

int64_t Expr::low() const { return is_number() ? number_ : polynomial_->interval.low; }

int64_t Expr::high() const { return is_number() ? number_ : polynomial_->interval.high; }

std::optional<Expr> Expr::bound() const { return extreme(*this, true); }

// A sum of products is largest where one symbol has all the room.
double Expr::magnitude() const {
  if (is_number() || (!is_infinite(low()) && !is_infinite(high())))
    return std::max(std::abs(static_cast<double>(low())), std::abs(static_cast<double>(high())));
  double most = 0;
  for (const Expr& symbol : symbols()) most = std::max(most, magnitude_with(*this, *lone_atom(symbol)));
  return most;
}

bool provably_empty_with(const Expr& a, const Expr& b) {
  if (a.low() > 0 || a == b || b == 0) return true;
  // Where `a` is 0 only if a symbol is, each of those is a case.
  const auto not_empty = [](const Expr& symbol) {
    return symbol.low() == 0 ? std::optional(symbol.bounded(1)) : std::nullopt;
  };
  const auto empties_both = [&](const Expr& symbol) {
    return symbol.low() != 0 || b.substitute(symbol, 0) == 0 || a.substitute(symbol, 0).low() > 0;
  };
  return (a.substitute(not_empty).low() > 0 && std::ranges::all_of(a.symbols(), empties_both)) ||
         provably_at_most(b, a);
}

bool provably_at_most(const Expr& a, const Expr& b) {
  if (a.high() <= b.low()) return true;
  if (a.low() > b.high()) return false;
  // Most of what is asked is false, and an example shows that far sooner than a proof fails.
  for (const int64_t size : {int64_t{1} << 14U, int64_t{1}}) {
    const auto left = value_near(a, size), right = value_near(b, size);
    if (left && right && *left > *right) return false;
  }
  return Prover().never_negative(b - a);
}

bool provably_different(const Expr& a, const Expr& b) {
  if (a.high() < b.low() || b.high() < a.low()) return true;
  if (a == b) return false;
  // 2*x is never 2*y + 1.
  int64_t step = 0, offset = 0;
  for (const Term& term : terms_of(a - b)) {
    if (term.factors.empty()) {
      offset = term.coefficient;
    } else {
      step = std::gcd(step, term.coefficient);
    }
  }
  return (step != 0 && offset % step != 0) || provably_at_most(a + 1, b) || provably_at_most(b + 1, a);
}

}  // namespace onnxfit
