// Taking expressions apart: their symbols, substitution and text.
#include <fmt/format.h>

#include <algorithm>

#include "ir/sym/polynomial.hpp"

namespace onnxfit {
namespace {

using Kind = Outermost::Kind;

void collect_symbols(const Expr& expr, std::vector<Expr>& found) {
  if (expr.is_number()) return;
  for (const Term& term : expr.polynomial()->terms) {
    for (const AtomPtr& atom : term.factors) {
      collect_symbols(atom->left, found);
      collect_symbols(atom->right, found);
      if (atom->kind != Kind::symbol) continue;
      const auto is_it = [&](const Expr& symbol) { return compare(*lone_atom(symbol), *atom) == 0; };
      if (std::ranges::none_of(found, is_it)) found.push_back(expr_of(atom));
    }
  }
}

std::string operand_text(const Expr& expr) {
  const Atom* atom = lone_atom(expr);
  return expr.is_number() || (atom && atom->kind == Kind::symbol) ? expr.text() : "(" + expr.text() + ")";
}

std::string text_of(const Atom& atom, bool in_product) {
  switch (atom.kind) {
    case Kind::symbol: return atom.name;
    case Kind::min: return fmt::format("min({}, {})", atom.left, atom.right);
    case Kind::max: return fmt::format("max({}, {})", atom.left, atom.right);
    case Kind::broadcast:
      // Two axes that share a name would read "broadcast(n, n)".
      return atom.left.text() == atom.right.text() ? operand_text(atom.left)
                                                   : fmt::format("broadcast({}, {})", atom.left, atom.right);
    default: break;
  }
  const std::string text =
      operand_text(atom.left) + (atom.kind == Kind::floor_div ? "/" : "%") + operand_text(atom.right);
  return in_product ? "(" + text + ")" : text;
}

}  // namespace

Expr apply(Kind kind, const Expr& left, const Expr& right) {
  switch (kind) {
    case Kind::floor_div: return floor_div(left, right);
    case Kind::floor_mod: return floor_mod(left, right);
    case Kind::min: return min(left, right);
    case Kind::max: return max(left, right);
    default: return broadcast(left, right);
  }
}

bool Expr::mentions(const Expr& symbol) const {
  const auto is_or_holds_it = [&](const AtomPtr& atom) {
    return atom->kind == Kind::symbol ? compare(*atom, *lone_atom(symbol)) == 0
                                      : atom->left.mentions(symbol) || atom->right.mentions(symbol);
  };
  return !is_number() && std::ranges::any_of(polynomial_->terms, [&](const Term& term) {
    return std::ranges::any_of(term.factors, is_or_holds_it);
  });
}

std::vector<Expr> Expr::symbols() const {
  std::vector<Expr> found;
  collect_symbols(*this, found);
  return found;
}

Expr Expr::substitute(const std::function<std::optional<Expr>(const Expr& symbol)>& lookup) const {
  if (is_number()) return *this;
  const auto value_of = [&](const AtomPtr& atom) {
    if (atom->kind != Kind::symbol)
      return apply(atom->kind, atom->left.substitute(lookup), atom->right.substitute(lookup));
    const Expr symbol = lone_atom(*this) ? *this : expr_of(atom);
    return lookup(symbol).value_or(symbol);
  };
  Expr total = 0;
  for (const Term& term : polynomial_->terms) {
    Expr part = term.coefficient;
    for (const AtomPtr& atom : term.factors) part = part * value_of(atom);
    total = total + part;
  }
  return total;
}

Expr Expr::substitute(const Expr& symbol, const Expr& value) const {
  if (!mentions(symbol)) return *this;
  return substitute([&](const Expr& found) { return found == symbol ? std::optional(value) : std::nullopt; });
}

Expr Expr::as_claimed() const {
  const auto claim_of = [](const Expr& symbol) { return lone_atom(symbol)->claim; };
  return std::ranges::any_of(symbols(), [&](const Expr& symbol) { return claim_of(symbol).has_value(); })
             ? substitute(claim_of)
             : *this;
}

std::optional<int64_t> Expr::evaluate(
    const std::function<std::optional<int64_t>(const std::string& name)>& lookup) const {
  if (is_number()) return number_;
  const auto value_of = [&](const Atom& atom) -> std::optional<int64_t> {
    if (atom.kind == Kind::symbol) return lookup(atom.name);
    const auto left = atom.left.evaluate(lookup), right = atom.right.evaluate(lookup);
    const bool divides = atom.kind == Kind::floor_div || atom.kind == Kind::floor_mod;
    if (!left || !right || (divides && *right == 0)) return std::nullopt;
    return apply(atom.kind, *left, *right).number();
  };
  Expr total = 0;
  for (const Term& term : polynomial_->terms) {
    Expr part = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      const auto value = value_of(*atom);
      if (!value) return std::nullopt;
      part = part * *value;
    }
    total = total + part;
  }
  return total.number();
}

std::string Expr::text() const {
  if (is_number()) return std::to_string(number_);
  std::string text;
  for (const Term& term : polynomial_->terms) {
    if (term.coefficient < 0) text += text.empty() ? "-" : " - ";
    if (term.coefficient > 0 && !text.empty()) text += " + ";
    const bool shows_number = std::abs(term.coefficient) != 1 || term.factors.empty();
    const bool is_product = shows_number || term.factors.size() > 1 || text == "-";
    if (shows_number) text += std::to_string(std::abs(term.coefficient));
    for (size_t i = 0; i < term.factors.size(); ++i) {
      text += (shows_number || i > 0 ? "*" : "") + text_of(*term.factors[i], is_product);
    }
  }
  return text;
}

Outermost outermost(const Expr& expr) {
  if (expr.is_number()) return {};
  if (const Atom* atom = lone_atom(expr)) {
    if (atom->kind == Kind::symbol) return {.kind = Kind::symbol};
    return {atom->kind, {atom->left, atom->right}};
  }
  Terms terms = terms_of(expr);
  Term last = std::move(terms.back());
  terms.pop_back();
  if (!terms.empty()) return {Kind::sum, {sum_of(std::move(terms)), sum_of({std::move(last)})}};
  if (last.coefficient != 1) return {Kind::product, {sum_of({{.factors = last.factors}}), last.coefficient}};
  const Expr factor = expr_of(last.factors.back());
  last.factors.pop_back();
  return {Kind::product, {sum_of({std::move(last)}), factor}};
}

}  // namespace onnxfit
