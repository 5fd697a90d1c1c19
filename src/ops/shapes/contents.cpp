// The elements of small tensors that are computed from sizes.
#include <algorithm>
#include <bit>

#include "ops/evaluate.hpp"
#include "ops/shapes/families.hpp"
#include "ops/traits.hpp"

namespace onnxfit::shapes {
namespace {

using Contents = std::vector<Expr>;

bool is_small(const Fact& fact) { return fact.is_static() && fact.shape->count().number() <= most_contents; }

/// Types that hold every size exactly.
bool holds_sizes(Type type) {
  return type == Type::i64 || type == Type::i32 || type == Type::f32 || type == Type::f64 || type == Type::boolean;
}

/// Most nodes have nothing to do with sizes, and leave by this test.
bool works_on_sizes(const Inference& c) {
  const auto has_contents = [](const Value* input) { return input != nullptr && input->fact.contents; };
  return std::ranges::any_of(c.node.inputs(), has_contents) && !c.results.empty() &&
         std::ranges::all_of(c.results, is_small) && holds_sizes(c.results[0].type);
}

/// Sets them unless the type would round or wrap one.
void set_if_exact(Inference& c, Contents contents) {
  const Range exact = c.results[0].type == Type::i64 ? Range::of(Type::i64) : Range::exact_in(c.results[0].type);
  const auto fits = [&](const Expr& element) {
    if (!element.is_number()) return element.low() <= exact.high && element.high() >= exact.low;
    return element.number() != Expr::unbounded && element.number() > -Expr::unbounded &&
           exact.contains(element.number());
  };
  if (std::ranges::all_of(contents, fits)) c.set_contents(std::move(contents));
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

Expr combined(const Inference& c, const Expr& a, const Expr& b) {
  const std::string& op = c.node.op;
  if (op == "Add" || op == "Sum") return a + b;
  if (op == "Sub") return a - b;
  if (op == "Mul") return a * b;
  if (op == "Min" || op == "And") return min(a, b);
  if (op == "Max" || op == "Or") return max(a, b);
  if (op == "Equal") return is_equal(a, b);
  if (op == "Xor") return 1 - is_equal(a, b);
  if (op == "Less") return is_less(a, b);
  if (op == "Greater") return is_less(b, a);
  if (op == "LessOrEqual") return 1 - is_less(b, a);
  if (op == "GreaterOrEqual") return 1 - is_less(a, b);
  if (op == "Pow" && (b == 1 || b == 2)) return b == 1 ? a : a * a;
  if (op == "Pow" || b == 0) throw NotKnown();
  if (op == "Mod") return c.attr("fmod", 0) == 0 ? floor_mod(a, b) : a - truncated(a, b) * b;
  if (!is_float(c.type(0))) return truncated(a, b);
  if (floor_div(a, b) * b != a) throw NotKnown();
  return floor_div(a, b);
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

void arithmetic(Inference& c) {
  const auto operands = broadcast_operands(c);
  if (!operands) return;
  Contents result = operands->front();
  for (size_t i = 1; i < operands->size(); ++i) {
    for (size_t k = 0; k < result.size(); ++k) result[k] = combined(c, result[k], (*operands)[i][k]);
  }
  set_if_exact(c, std::move(result));
}

void where(Inference& c) {
  const auto operands = broadcast_operands(c);
  if (!operands || operands->size() != 3) return;
  Contents result;
  for (size_t k = 0; k < operands->front().size(); ++k) {
    const Expr &condition = (*operands)[0][k], &yes = (*operands)[1][k], &no = (*operands)[2][k];
    if (!condition.is_number() && !range_of(yes).join(range_of(no)).within(Range::of(Type::i32))) return;
    result.push_back(condition == 1   ? yes
                     : condition == 0 ? no
                                      : (no + condition * (yes - no)).at_least(std::min(yes.low(), no.low())));
  }
  c.set_contents(std::move(result));
}

void clip(Inference& c) {
  const auto operands = broadcast_operands(c);
  if (!operands) return;
  Contents result = operands->front();
  for (size_t k = 0; k < result.size(); ++k) {
    if (c.has(1)) result[k] = max(result[k], (*operands)[1][k]);
    if (c.has(2)) result[k] = min(result[k], (*operands)[2][k]);
  }
  c.set_contents(std::move(result));
}

void unary(Inference& c) {
  if (!works_on_sizes(c)) return;
  Contents result = *c.fact(0).contents;
  const std::string& op = c.node.op;
  for (Expr& x : result) x = op == "Neg" ? -x : op == "Not" ? 1 - x : op == "Relu" ? max(x, 0) : max(x, -x).at_least(0);
  c.set_contents(std::move(result));
}

/// Floor, Ceil and Cast, which end a detour through floats.
void rounding(Inference& c) {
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
    } else if (c.node.op == "Floor" || c.node.op == "Ceil") {
      result.push_back(c.node.op == "Floor" ? floor_div(above, below) : ceil_div(above, below));
    } else if (is_integer(type)) {
      result.push_back(truncated(above, below));
    } else {
      return;
    }
  }
  if (type == Type::i64 && !is_float(c.type(0))) return c.set_contents(std::move(result));
  set_if_exact(c, std::move(result));
}

void reduce(Inference& c) {
  if (!works_on_sizes(c) || !c.fact(0).contents || c.result_shape().count() != 1) return;
  const std::string& op = c.node.op;
  const Contents& all = *c.fact(0).contents;
  Expr result = all[0];
  for (const Expr& x : std::span(all).subspan(1)) {
    result = op == "ReduceProd"  ? result * x
             : op == "ReduceSum" ? result + x
             : op == "ReduceMax" ? max(result, x)
                                 : min(result, x);
  }
  set_if_exact(c, {result});
}

void range(Inference& c) {
  if (!works_on_sizes(c)) return;
  const auto start = c.element(0), step = c.element(2);
  if (!start || !step) return;
  Contents result;
  for (int64_t i = 0; i < c.result_shape()[0].number(); ++i) result.push_back(*start + *step * i);
  set_if_exact(c, std::move(result));
}

void same_elements(Inference& c) {
  if (works_on_sizes(c) && c.fact(0).contents) c.set_contents(*c.fact(0).contents);
}

/// Runs the operator's own kernel on tickets, one for each element, and sees where they end up.
void moved(Inference& c) {
  if (!works_on_sizes(c) || c.text_attr("reduction", "none") != "none") return;
  const std::string& op = c.node.op;
  const bool third_is_data = op == "Pad" || op.starts_with("Scatter");
  Contents by_ticket{0};
  Graph scratch;
  std::vector<Value*> operands;
  for (size_t i = 0; i < c.input_count(); ++i) {
    const bool is_data = i == 0 || op == "Concat" || (i == 2 && third_is_data);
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
  Node& twin = scratch.add(op, operands, c.results.size(), c.node.attributes);
  for (size_t i = 0; i < c.results.size(); ++i) twin.output(i)->fact = Fact::of(Type::i64, c.result_shape(i));
  const auto placed = evaluate(twin);
  for (size_t i = 0; placed && i < placed->size(); ++i) {
    Contents result;
    for (const int64_t ticket : (*placed)[i].ints()) result.push_back(by_ticket[ticket]);
    c.set_contents(std::move(result), i);
  }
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
  if (only_reshapes(*node) || node->is("Cast")) return fractions_within(*node->input(0), depth - 1);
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
      if (!both) return std::nullopt;
      all[k] = *both;
    }
  }
  return all;
}

}  // namespace

std::optional<Fraction> fraction_of(double number) {
  for (int64_t below = 1; below <= 256 && std::abs(number) < 0x1p20; below *= 2) {
    const double above = number * static_cast<double>(below);
    if (above == std::floor(above)) return Fraction{static_cast<int64_t>(above), below};
  }
  return std::nullopt;
}

std::optional<std::vector<Fraction>> fractions_of(const Value& value) { return fractions_within(value, 6); }

Steps contents_steps() {
  return {
      {"Add Sub Mul Div Mod Pow Min Max Sum And Or Xor Equal Less LessOrEqual Greater GreaterOrEqual", arithmetic},
      {"Where", where},
      {"Clip", clip},
      {"Neg Abs Not Relu", unary},
      {"Cast CastLike Floor Ceil Round", rounding},
      {"ReduceProd ReduceSum ReduceMax ReduceMin", reduce},
      {"Range", range},
      {"Reshape Flatten Squeeze Unsqueeze", same_elements},
      {"Concat Slice Split Gather GatherElements GatherND ScatterND ScatterElements Transpose Expand Tile Pad Compress",
       moved},
  };
}

}  // namespace onnxfit::shapes
