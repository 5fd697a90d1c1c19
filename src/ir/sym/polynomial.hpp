// The canonical form behind Expr: a sum of products of atoms. Only src/sym looks inside.
#pragma once

#include <compare>

#include "ir/sym/expr.hpp"

namespace onnxfit {

/// Arithmetic on it saturates at -Expr::unbounded and Expr::unbounded.
struct Interval {
  int64_t low = -Expr::unbounded, high = Expr::unbounded;
};
Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);

/// What atoms and polynomials both work out once, when they are made.
struct Summary {
  Interval interval;
  size_t hash = 0;
  /// One bit for each Source.
  unsigned sources = 0;
  /// How many atoms it takes to write it out.
  int weight = 0;
};

/// A symbol, or an operation that does not distribute over sums.
struct Atom : Summary {
  Outermost::Kind kind = Outermost::Kind::symbol;
  std::string name;
  /// 0 for an input axis.
  int64_t serial = 0;
  std::optional<Expr> bound, claim;
  Expr left, right;
};
using AtomPtr = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient = 1;
  /// Sorted. None in the constant term.
  std::vector<AtomPtr> factors;
};
using Terms = std::vector<Term>;

struct Polynomial : Summary {
  /// Highest degree first, so a constant term is last. No coefficient is 0.
  Terms terms;
};

std::strong_ordering compare(const Atom& a, const Atom& b);
std::strong_ordering compare(const Expr& a, const Expr& b);

Terms terms_of(const Expr& expr);
/// Sorts and merges the terms.
Expr sum_of(Terms terms);
Expr expr_of(AtomPtr atom);
/// An equal expression that is also known to lie in `interval`.
Expr narrowed(const Expr& expr, Interval interval);
inline Interval interval_of(const Expr& expr) { return {expr.low(), expr.high()}; }
/// The atom, if the expression is nothing more.
const Atom* lone_atom(const Expr& expr);
/// The operation of an atom of that kind.
Expr apply(Outermost::Kind kind, const Expr& left, const Expr& right);
/// An atom for an operation that could not be simplified.
Expr irreducible(Outermost::Kind kind, const Expr& left, const Expr& right, Interval interval);
/// Takes `atom` out of the term once, if it is there.
bool remove_factor(Term& term, const Atom& atom);

/// Bounds from those of the atoms, in which `x - 8*(x/8)` is seen to lie between 0 and 7.
Interval interval_of(const Terms& terms);

}  // namespace onnxfit
