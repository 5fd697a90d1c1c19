#include "ops/parts/contents.hpp"

#include <algorithm>
#include <bit>

#include "ops/definition.hpp"
#include "ops/evaluate.hpp"

namespace onnxfit::ops {
namespace {

bool is_small(const Fact& fact) { return fact.is_static() && fact.shape->count().number() <= most_contents; }

/// Types that hold every size exactly.
bool holds_sizes(Type type) {
  return type == Type::i64 || type == Type::i32 || type == Type::f32 || type == Type::f64 || type == Type::boolean;
}

/// At every size, the type neither rounds nor wraps it.
bool is_exact_in(Type type, const Expr& element) {
  if (type != Type::i64) return range_of(element).within(Range::exact_in(type));
  return element.is_number() ? element.number() != Expr::unbounded && element.number() > -Expr::unbounded
                             : element.magnitude() < 0x1p63;
}

/// The elements of `from`, repeated as broadcasting it to `to` repeats them.
template <class T>
std::vector<T> spread(const std::vector<T>& elements, const Dims& from, const Dims& to) {
  std::vector<T> all;
  for (int64_t flat = 0; flat < element_count(to); ++flat) {
    int64_t source = 0, stride = 1, rest = flat;
    for (size_t back = 1; back <= from.size(); ++back) {
      const int64_t size = from[from.size() - back], full = to[to.size() - back];
      source += rest % full % size * stride;
      stride *= size;
      rest /= full;
    }
    all.push_back(elements[source]);
  }
  return all;
}

/// Whether floats hold it without rounding.
bool is_exact(const Fraction& x) { return x.below.is_number() && std::has_single_bit<uint64_t>(x.below.number()); }

std::optional<Fraction> combined_fraction(const std::string& op, const Fraction& a, const Fraction& b) {
  // One rounding cannot carry a quotient past a whole number; a second one can.
  if (!is_exact(a) || !is_exact(b)) return std::nullopt;
  if (op == "Mul") return Fraction{a.above * b.above, a.below * b.below};
  if (op == "Div")
    return b.above.low() > 0 ? std::optional(Fraction{a.above * b.below, a.below * b.above}) : std::nullopt;
  return Fraction{a.above * b.below + b.above * a.below * (op == "Add" ? 1 : -1), a.below * b.below};
}

std::optional<std::vector<Fraction>> fractions_within(const Value& value, int depth) {
  const Fact& fact = value.fact;
  if (!is_small(fact)) return std::nullopt;
  std::vector<Fraction> all;
  if (const auto contents = contents_of(fact)) {
    for (const Expr& element : *contents) all.push_back({element});
    return all;
  }
  if (fact.type != Type::f32 && fact.type != Type::f64) return std::nullopt;
  if (fact.constant) {
    for (const double number : fact.constant->doubles()) {
      const auto fraction = fraction_of(number);
      if (!fraction) return std::nullopt;
      all.push_back(*fraction);
    }
    return all;
  }

  const Node* node = value.producer();
  if (node == nullptr || depth == 0 || node->inputs().empty()) return std::nullopt;
  if (only_reshapes(*node)) return fractions_within(*node->input(0), depth - 1);
  const auto is_held = [&](const Fraction& x) {
    return is_exact_in(fact.type, x.above) && is_exact_in(fact.type, x.below);
  };
  if (node->is("Cast")) {
    const auto given = fractions_within(*node->input(0), depth - 1);
    return given && std::ranges::all_of(*given, is_exact) && std::ranges::all_of(*given, is_held) ? given
                                                                                                  : std::nullopt;
  }
  const bool joins = node->is("Concat") && fact.rank() == 1;
  if (!joins && !node->is("Add") && !node->is("Sub") && !node->is("Mul") && !node->is("Div")) return std::nullopt;
  for (size_t i = 0; i < node->inputs().size(); ++i) {
    auto part = fractions_within(*node->input(i), depth - 1);
    if (!part) return std::nullopt;
    if (!joins) part = spread(*part, node->input(i)->fact.shape->dims(), fact.shape->dims());
    if (joins || i == 0) {
      all.insert(all.end(), part->begin(), part->end());
      continue;
    }
    for (size_t k = 0; k < all.size(); ++k) {
      const auto both = combined_fraction(node->op, all[k], (*part)[k]);
      if (!both || !is_held(*both)) return std::nullopt;
      all[k] = *both;
    }
  }
  return all;
}

}  // namespace

bool works_on_sizes(const Inference& c) {
  const auto has_contents = [](const Value* input) { return input != nullptr && input->fact.contents; };
  return std::ranges::any_of(c.node.inputs(), has_contents) && !c.results.empty() &&
         std::ranges::all_of(c.results, is_small) && holds_sizes(c.results[0].type);
}

void set_if_exact(Inference& c, Contents contents) {
  const auto fits = [&](const Expr& element) { return is_exact_in(c.results[0].type, element); };
  if (std::ranges::all_of(contents, fits)) c.set_contents(std::move(contents));
}

std::optional<std::vector<Contents>> broadcast_operands(const Inference& c) {
  if (!works_on_sizes(c)) return std::nullopt;
  std::vector<Contents> operands;
  for (size_t i = 0; i < c.input_count(); ++i) {
    const auto contents = c.has(i) ? contents_of(c.fact(i)) : Contents{};
    if (!contents) return std::nullopt;
    operands.push_back(c.has(i) ? spread(*contents, c.shape(i).dims(), c.result_shape().dims()) : Contents{});
  }
  return operands;
}

Expr is_equal(const Expr& a, const Expr& b) {
  if (a == b || provably_different(a, b)) return a == b ? 1 : 0;
  return (1 - is_less(a, b) - is_less(b, a)).at_least(0);
}

Expr truncated(const Expr& a, const Expr& b) {
  if (a.low() >= 0 && b.low() >= 0) return floor_div(a, b);
  if (b.high() < 0) return truncated(-a, -b);
  if (b.low() < 0) throw NotKnown();
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

std::optional<Fraction> fraction_of(double number) {
  for (int64_t below = 1; below <= 256 && std::abs(number) < 0x1p20; below *= 2) {
    const double above = number * static_cast<double>(below);
    if (above == std::floor(above)) return Fraction{static_cast<int64_t>(above), below};
  }
  return std::nullopt;
}

std::optional<std::vector<Fraction>> fractions_of(const Value& value) { return fractions_within(value, 6); }

void combine_contents(Inference& c, const std::function<Expr(const Expr&, const Expr&)>& step) {
  const auto operands = broadcast_operands(c);
  if (!operands) return;
  const bool is_unary = definition_of(c.node).schema->input(1) == nullptr;
  Contents result = operands->front();
  for (size_t k = 0; k < result.size(); ++k) {
    if (is_unary) result[k] = step(result[k], result[k]);
    for (size_t i = 1; i < operands->size(); ++i) result[k] = step(result[k], (*operands)[i][k]);
  }
  set_if_exact(c, std::move(result));
}

void contents_by_formula(Inference& c) {
  if (works_on_sizes(c)) combine_contents(c, definition_of(c.node).formula.sizes);
}

void round_contents(Inference& c, Expr (*divide)(const Expr&, const Expr&)) {
  if (c.results.empty() || !is_small(c.results[0]) || !holds_sizes(c.results[0].type) || c.is_constant(0)) return;
  const auto fractions = fractions_of(*c.node.input(0));
  if (!fractions) return;
  const Type type = c.results[0].type;
  Contents result;
  for (const auto& [above, below] : *fractions) {
    if (type == Type::boolean) {
      result.push_back(1 - is_equal(above, 0));
    } else if (below == 1) {
      result.push_back(above);
    } else if (divide != nullptr) {
      result.push_back(divide(above, below));
    } else {
      return;
    }
  }
  if (type == Type::i64 && !is_float(c.type(0))) return c.set_contents(std::move(result));
  set_if_exact(c, std::move(result));
}

void moved_contents(Inference& c) {
  if (!works_on_sizes(c) || c.text_attr("reduction", "none") != "none") return;
  Contents by_ticket{0};
  Graph scratch;
  std::vector<Value*> operands;
  for (size_t i = 0; i < c.input_count(); ++i) {
    const bool is_data = is_data_operand(c.node, i);
    if (!c.has(i) || (!is_data && c.is_constant(i))) {
      operands.push_back(c.has(i) ? scratch.add_constant(*c.fact(i).constant) : nullptr);
      continue;
    }
    const auto contents = is_data ? contents_of(c.fact(i)) : std::nullopt;
    if (!contents) return;
    const Dims tickets = sequence(by_ticket.size(), by_ticket.size() + contents->size());
    by_ticket.insert(by_ticket.end(), contents->begin(), contents->end());
    operands.push_back(scratch.add_constant(Tensor::from_ints(Type::i64, c.shape(i).dims(), tickets)));
  }
  Node& twin = scratch.add(c.node.op, operands, c.results.size(), c.node.attributes);
  for (size_t i = 0; i < c.results.size(); ++i) twin.output(i)->fact = Fact::of(Type::i64, c.result_shape(i));
  const auto placed = evaluate(twin);
  for (size_t i = 0; placed && i < placed->size(); ++i) {
    Contents result;
    for (const int64_t ticket : (*placed)[i].ints()) result.push_back(by_ticket[ticket]);
    c.set_contents(std::move(result), i);
  }
}

}  // namespace onnxfit::ops
