#include "ir/sym/polynomial.hpp"

#include <algorithm>
#include <atomic>

#include "support/integers.hpp"

namespace onnxfit {
namespace {

/// An expression that grows past this becomes a symbol, so that no graph makes inference take exponential time.
constexpr int heaviest = 600;

unsigned bit_of(Source source) { return 1U << static_cast<unsigned>(source); }

std::strong_ordering compare_factors(const Term& a, const Term& b) {
  if (const auto order = b.factors.size() <=> a.factors.size(); order != 0) return order;
  for (size_t i = 0; i < a.factors.size(); ++i) {
    if (const auto order = compare(*a.factors[i], *b.factors[i]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

Expr fresh_symbol(Source source, Interval interval, const std::optional<Expr>& bound) {
  static std::atomic<int64_t> last_serial = 0;
  auto atom = std::make_shared<Atom>();
  atom->serial = ++last_serial;
  atom->name = (source == Source::data ? "n" : "?") + std::to_string(atom->serial);
  atom->bound = bound;
  static_cast<Summary&>(*atom) = {interval, hash_combine(1, atom->serial), bit_of(source), 1};
  return expr_of(std::move(atom));
}

/// Stands in for a result that is too large to write down.
Expr opaque(unsigned sources, Interval interval = {}) {
  const Source source = (sources & bit_of(Source::data)) != 0 ? Source::data : Source::analysis;
  return fresh_symbol(source, interval, std::nullopt);
}

unsigned sources_of(const Expr& expr) { return expr.is_number() ? 0 : expr.polynomial()->sources; }
int weight_of(const Expr& expr) { return expr.is_number() ? 0 : expr.polynomial()->weight; }

Summary summarize(const Terms& terms) {
  Summary summary{.interval = interval_of(terms)};
  for (const Term& term : terms) {
    summary.hash = hash_combine(summary.hash, term.coefficient);
    for (const AtomPtr& atom : term.factors) {
      summary.hash = hash_combine(summary.hash, atom->hash);
      summary.sources |= atom->sources;
      summary.weight += atom->weight;
    }
  }
  return summary;
}

int64_t saturated(bool negative) { return negative ? -Expr::unbounded : Expr::unbounded; }

}  // namespace

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (const auto order = a.kind <=> b.kind; order != 0) return order;
  if (a.kind == Outermost::Kind::symbol) return a.serial != b.serial ? a.serial <=> b.serial : a.name <=> b.name;
  const auto order = compare(a.left, b.left);
  return order != 0 ? order : compare(a.right, b.right);
}

std::strong_ordering compare(const Expr& a, const Expr& b) {
  if (a.is_number() && b.is_number()) return a.number() <=> b.number();
  if (a.is_number() || b.is_number()) return a.is_number() <=> b.is_number();
  if (a.polynomial() == b.polynomial()) return std::strong_ordering::equal;
  const Terms &left = a.polynomial()->terms, &right = b.polynomial()->terms;
  for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
    if (const auto order = compare_factors(left[i], right[i]); order != 0) return order;
    if (const auto order = left[i].coefficient <=> right[i].coefficient; order != 0) return order;
  }
  return left.size() <=> right.size();
}

Terms terms_of(const Expr& expr) {
  if (!expr.is_number()) return expr.polynomial()->terms;
  return expr.number() == 0 ? Terms{} : Terms{{.coefficient = expr.number()}};
}

Expr sum_of(Terms terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  Terms merged;
  merged.reserve(terms.size());
  bool overflowed = false;
  for (Term& term : terms) {
    if (merged.empty() || compare_factors(merged.back(), term) != 0) {
      merged.push_back(std::move(term));
    } else {
      overflowed |= __builtin_add_overflow(merged.back().coefficient, term.coefficient, &merged.back().coefficient);
    }
    overflowed |= merged.back().coefficient < -Expr::unbounded;
  }
  if (overflowed) {
    unsigned sources = 0;
    for (const Term& term : merged) {
      for (const AtomPtr& atom : term.factors) sources |= atom->sources;
    }
    return opaque(sources);
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  if (merged.front().factors.empty()) return merged.front().coefficient;

  const Summary summary = summarize(merged);
  if (summary.weight > heaviest) return opaque(summary.sources, summary.interval);
  return Expr(std::make_shared<const Polynomial>(summary, std::move(merged)));
}

Expr expr_of(AtomPtr atom) {
  Terms terms(1);
  terms[0].factors.push_back(std::move(atom));
  const Summary summary = summarize(terms);
  if (summary.weight > heaviest) return opaque(summary.sources, summary.interval);
  return Expr(std::make_shared<const Polynomial>(summary, std::move(terms)));
}

Expr narrowed(const Expr& expr, Interval interval) {
  if (expr.is_number() || (interval.low <= expr.low() && expr.high() <= interval.high)) return expr;
  auto copy = std::make_shared<Polynomial>(*expr.polynomial());
  copy->interval = {std::max(interval.low, expr.low()), std::min(interval.high, expr.high())};
  return copy->interval.low <= copy->interval.high ? Expr(std::move(copy)) : expr;
}

Expr Expr::at_least(int64_t low) const { return narrowed(*this, {.low = low}); }

const Atom* lone_atom(const Expr& expr) {
  if (expr.is_number()) return nullptr;
  const Terms& terms = expr.polynomial()->terms;
  const bool lone = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return lone ? terms[0].factors[0].get() : nullptr;
}

Expr irreducible(Outermost::Kind kind, const Expr& left, const Expr& right, Interval interval) {
  if (interval.low == interval.high) return interval.low;
  auto atom = std::make_shared<Atom>();
  atom->kind = kind;
  atom->left = left;
  atom->right = right;
  atom->interval = interval;
  atom->hash = hash_combine(hash_combine(static_cast<size_t>(kind), left.hash()), right.hash());
  atom->sources = sources_of(left) | sources_of(right);
  atom->weight = 1 + weight_of(left) + weight_of(right);
  return expr_of(std::move(atom));
}

bool remove_factor(Term& term, const Atom& atom) {
  const auto found = std::ranges::find_if(term.factors, [&](const AtomPtr& own) { return compare(*own, atom) == 0; });
  if (found == term.factors.end()) return false;
  term.factors.erase(found);
  return true;
}

Expr Expr::symbol(const std::string& name) {
  auto atom = std::make_shared<Atom>();
  atom->name = name;
  static_cast<Summary&>(*atom) = {{0, unbounded}, std::hash<std::string>{}(name), bit_of(Source::input), 1};
  return expr_of(std::move(atom));
}

Expr Expr::claimed(Source source, const Expr& claim) {
  auto atom = std::make_shared<Atom>(*lone_atom(fresh(source)));
  atom->claim = claim;
  if (source == Source::input) atom->name = claim.text();
  return expr_of(std::move(atom));
}

Expr Expr::bounded(int64_t low, int64_t high) const {
  auto atom = std::make_shared<Atom>(*lone_atom(*this));
  atom->interval = {low, high};
  return expr_of(std::move(atom));
}

Expr Expr::fresh(Source source, const std::optional<Expr>& bound) {
  return fresh_symbol(source, {0, bound ? std::max<int64_t>(bound->high(), 0) : unbounded}, bound);
}

bool Expr::depends_on(Source source) const { return (sources_of(*this) & bit_of(source)) != 0; }

size_t Expr::hash() const { return is_number() ? hash_combine(0, number_) : polynomial_->hash; }

bool operator==(const Expr& a, const Expr& b) {
  if (a.is_number() || b.is_number()) return a.is_number() && b.is_number() && a.number() == b.number();
  return a.hash() == b.hash() && compare(a, b) == 0;
}

Expr operator+(const Expr& a, const Expr& b) {
  if (a.is_number() && b.is_number()) return checked_add(a.number(), b.number()).value_or(saturated(a.number() < 0));
  if (a == 0) return b;
  if (b == 0) return a;
  Terms terms = terms_of(a);
  for (Term& term : terms_of(b)) terms.push_back(std::move(term));
  return narrowed(sum_of(std::move(terms)), interval_of(a) + interval_of(b));
}

Expr operator-(const Expr& a) { return a * -1; }

Expr operator-(const Expr& a, const Expr& b) { return a == b ? Expr(0) : a + -b; }

Expr operator*(const Expr& a, const Expr& b) {
  if (a.is_number() && b.is_number()) {
    return checked_mul(a.number(), b.number()).value_or(saturated((a.number() < 0) != (b.number() < 0)));
  }
  if (a == 1) return b;
  if (b == 1) return a;
  if (a == 0 || b == 0) return 0;
  const Terms left_terms = terms_of(a), right_terms = terms_of(b);
  const unsigned sources = sources_of(a) | sources_of(b);
  if (left_terms.size() * right_terms.size() > heaviest) {
    return opaque(sources, interval_of(a) * interval_of(b));
  }
  Terms terms;
  for (const Term& left : left_terms) {
    for (const Term& right : right_terms) {
      const auto coefficient = checked_mul(left.coefficient, right.coefficient);
      if (!coefficient) return opaque(sources);
      Term& product = terms.emplace_back(*coefficient);
      std::ranges::merge(left.factors, right.factors, std::back_inserter(product.factors),
                         [](const AtomPtr& x, const AtomPtr& y) { return compare(*x, *y) < 0; });
    }
  }
  return narrowed(sum_of(std::move(terms)), interval_of(a) * interval_of(b));
}

}  // namespace onnxfit
