// Reads a number in arithmetic as a size: the 8 of x.sum(1) / 8, or the 2/(width - 1) that normalises a sampling grid.
// Any number equals some size by chance, so only sizes that have to do with the tensor count.
#include <algorithm>
#include <cmath>

#include "ops/axis_roles.hpp"
#include "ops/traits.hpp"
#include "passes/resize/operators.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit::resizing {
namespace {

/// (scale * size) ^ power, with a sign.
struct Formula {
  Expr size;
  double scale = 1, power = 1, sign = 1;
};
using Formulas = std::vector<Formula>;

/// How many entries a node has reduced to one.
struct Count {
  Expr size;
  /// It added them up, and nothing but reshaping has happened to the sum since.
  bool is_plain_sum = false;
};

/// Those of the nodes that made this value, a few elementwise nodes ago.
std::vector<Count> counts_behind(const Value* value) {
  constexpr size_t most_values = 16;
  const Value* unshaped = value;
  while (const Node* reshaping = producer_with(unshaped, Trait::reshapes)) unshaped = reshaping->input(0);
  std::vector<Count> counts;
  std::vector<const Value*> open{value};
  for (size_t i = 0; i < std::min(open.size(), most_values); ++i) {
    const Node* node = open[i] != nullptr ? open[i]->producer() : nullptr;
    if (node == nullptr) continue;
    if (is_elementwise(*node) || only_moves(*node)) open.append_range(node->inputs());
    Count count{1};
    for (const int64_t axis : combined_axes(*node)) {
      const AxisRole role = axis_roles(*node).inputs[0][axis];
      const bool adds = role.neutral == Neutral::zero && !role.slides;
      if (adds || is_reduction(*node)) count.size = count.size * (*node->input(0)->fact.shape)[axis];
      count.is_plain_sum |= adds && open[i] == unshaped;
    }
    if (count.size.is_number()) continue;
    counts.push_back(count);
    // A Gram matrix is divided by all the elements that went into it.
    counts.push_back({node->input(0)->fact.shape->count()});
  }
  return counts;
}

bool makes_a_grid(const Site& site) {
  return std::ranges::any_of(uses_downstream(*site.traced.output()),
                             [](Use use) { return resizable(*use.node).grid_operand == use.position; });
}

/// What a constant beside operand `data` could have been worked out from.
Formulas formulas_for(const Site& site, size_t data) {
  // Smaller numbers, with their halves and roots, are in every formula.
  constexpr int64_t uncommon = 5;
  Formulas formulas;
  const auto add = [&](const Expr& size, int64_t least, double scale = 1, double power = 1) {
    if (!site.sizes.moves(size) || site.is_batch(size) || site.sizes.traced(size) < least) return;
    formulas.push_back({size, scale, power});
    if (site.sizes.traced(size) > 1) formulas.push_back({size, scale, -power});
  };
  for (const Count& count : counts_behind(site.node.input(data))) {
    add(count.size, count.is_plain_sum ? 1 : uncommon);
    add(count.size - 1, count.is_plain_sum ? 2 : uncommon);
    add(count.size, count.is_plain_sum ? 2 : uncommon, 1, 0.5);
  }
  const Node* user = site.traced.output()->only_user();
  if (user != nullptr && is_reduction(*user) && site.is_known(data)) {
    Expr count = 1;
    for (const int64_t axis : combined_axes(*user)) {
      if (user->input(0)->fact.rank() == site.fact(data).rank()) count = count * site.shape(data)[axis];
    }
    add(count, 2);
  }
  const bool is_grid = makes_a_grid(site), holds_positions = is_grid || is_integer(site.fact(data).type);
  for (const Expr& size : site.sizes.seen()) {
    if (holds_positions) {
      add(size, 3);
      add(size - 1, 3);
    } else if (outermost(size).kind == Outermost::Kind::symbol) {
      add(size, uncommon);
    }
    if (!is_grid) continue;
    add(size, uncommon, 0.5);
    add(size - 1, uncommon, 0.5);
  }
  return formulas;
}

Formulas matching(const Site& site, const Formulas& formulas, double number, Type type) {
  const double tolerance = !is_float(type) ? 0 : type == Type::f32 || type == Type::f64 ? 1e-6 : 4e-3;
  const auto value_at = [](const Formula& formula, int64_t size) {
    return std::pow(formula.scale * static_cast<double>(size), formula.power);
  };
  Formulas found;
  std::vector<double> results;
  for (Formula formula : formulas) {
    const double traced = value_at(formula, site.sizes.traced(formula.size));
    const double wanted = value_at(formula, site.sizes.wanted(formula.size));
    if (!(std::abs(traced - std::abs(number)) <= tolerance * traced) || std::ranges::contains(results, wanted))
      continue;
    formula.sign = std::copysign(1.0, number);
    results.push_back(wanted);
    found.push_back(formula);
  }
  return found;
}

/// `formulas` has one for each element of the operand. Those that stay have a plain number as their size.
Edit factor_edit(const Site& site, int operand, const Formulas& formulas) {
  const Tensor written = *site.fact(operand).constant;
  const auto build = [=](Builder& b, const Binding& bind) {
    const Type type = written.type(), wide = !is_float(type) ? Type::i64 : type == Type::f64 ? type : Type::f32;
    ValueRefs elements;
    for (const Formula& formula : formulas) {
      const int64_t i = std::ssize(elements);
      if (formula.size.is_number()) {
        elements.push_back(slice(flatten(b.constant(written)), 0, i, i + 1));
        continue;
      }
      ValueRef x = cast(b.sizes({bind(formula.size)}), wide) * formula.scale;
      if (std::abs(formula.power) != 1) x = unary("Sqrt", x);
      elements.push_back(cast(formula.power < 0 ? formula.sign / x : formula.sign * x, type));
    }
    return reshape(concat(elements, 0), written.dims());
  };
  Edit edit{operand, Fact::of(written.type(), written.dims()), build, "size behind a factor"};
  for (const Formula& formula : formulas) {
    if (formula.size.is_number()) continue;
    edit.before.push_back(site.sizes.traced(formula.size));
    edit.after.push_back(formula.size);
  }
  return edit;
}

}  // namespace

Readings factor_readings(const Site& site) {
  constexpr int64_t most_elements = 4;  // of a box
  const Dims operands = sequence(0, std::ssize(site.node.inputs()));
  const auto data = std::ranges::find_if_not(operands, site.is_fixed);
  // A graph that computes with its sizes at run time has not baked them in here.
  if (data == operands.end() || site.fact(*data).contents) return {};
  for (const int64_t operand : operands) {
    if (site.node.input(operand) == nullptr || !site.fact(operand).constant) continue;
    const Tensor& written = *site.fact(operand).constant;
    if (written.count() > most_elements || !(is_float(written.type()) || is_integer(written.type()))) continue;
    const Formulas formulas = formulas_for(site, *data);
    std::vector<Formulas> lists;
    for (const double number : written.doubles()) lists.push_back(matching(site, formulas, number, written.type()));
    if (std::ranges::all_of(lists, &Formulas::empty)) continue;
    for (Formulas& list : lists) list.resize(std::max<size_t>(list.size(), 1));
    Readings readings;
    for (const Formulas& pick : combinations(lists))
      readings.push_back({.edits = {factor_edit(site, static_cast<int>(operand), pick)}});
    readings.emplace_back();
    return readings;
  }
  return {};
}

}  // namespace onnxfit::resizing
