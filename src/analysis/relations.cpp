#include "analysis/relations.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/accepted_sizes.hpp"
#include "ops/definition.hpp"

namespace onnxfit {
namespace {

/// The sizes that the file alone vouches for.
std::vector<Expr*> declared_sizes(const Graph& graph) {
  std::vector<Expr*> sizes;
  for (const Node* node : graph.all_nodes()) {
    if (definition_of(*node).shape != nullptr) continue;
    for (Value* output : node->outputs()) {
      for (int64_t axis = 0; axis < output->fact.rank(); ++axis) sizes.push_back(&(*output->fact.shape)[axis]);
    }
  }
  return sizes;
}

bool can_never_hold(Demand::Kind kind, const Expr& found, const Expr& wanted) {
  switch (kind) {
    case Demand::Kind::equal: return provably_different(found, wanted);
    case Demand::Kind::at_most: return provably_at_most(wanted + 1, found);
    case Demand::Kind::at_least: return provably_at_most(found + 1, wanted);
    case Demand::Kind::multiple: return wanted.is_number() && wanted != 0 && floor_mod(found, wanted).low() > 0;
    default: return provably_different(found, wanted) && provably_different(found, 1) && provably_different(wanted, 1);
  }
}

/// The value of `symbol` at which `difference` is 0, if that is another expression over input axes, and a size.
std::optional<Expr> solved_for(const Expr& symbol, const Expr& difference) {
  const Expr rest = difference.substitute(symbol, 0), factor = difference.substitute(symbol, 1) - rest;
  if (!factor.is_number() || factor == 0 || rest + factor * symbol != difference) return std::nullopt;
  const Expr value = floor_div(-rest, factor);
  const bool is_open_size =
      !value.is_number() && value.low() >= 0 && !value.depends_on(Source::data) && !value.depends_on(Source::analysis);
  return is_open_size && value * factor == -rest ? std::optional(value) : std::nullopt;
}

class Relater {
 public:
  explicit Relater(Model& model) : graph_(*model.graph) {
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      Fact& fact = graph_.inputs()[i]->fact;
      for (int64_t position = 0; position < fact.rank(); ++position) {
        Expr& size = (*fact.shape)[position];
        if (outermost(size).kind != Outermost::Kind::symbol) continue;
        const std::string name = size.text();
        if (std::ranges::contains(axes_, name, &Axis::name)) size = Expr::claimed(Source::input, size);
        axes_.push_back({size, name, fmt::format("{}:{}", model.inputs[i].name, position)});
      }
    }
    for (const Axis& axis : axes_) {
      const bool is_shared = std::ranges::count(axes_, axis.name, &Axis::name) > 1;
      labels_.emplace_back(axis.symbol, Expr::symbol(is_shared ? axis.place : axis.name));
    }
  }

  bool has_open_axes() const { return !axes_.empty(); }

  AxisRelations run() {
    // What one round learns makes the formulas of the next simpler, and so may show more.
    constexpr int most_rounds = 3;
    for (int round = 0; round < most_rounds && learn();) ++round;
    AxisRelations relations{std::move(between_axes_)};
    for (const Axis& axis : axes_) {
      if (axis.low_by)
        relations.required.push_back({fmt::format("{} >= {}", labelled(axis.symbol), axis.symbol.low()), axis.low_by});
      if (axis.high_by)
        relations.required.push_back(
            {fmt::format("{} <= {}", labelled(axis.symbol), axis.symbol.high()), axis.high_by});
      if (std::ranges::count(axes_, axis.name, &Axis::name) > 1) relations.unconfirmed[axis.name].push_back(axis.place);
    }
    return relations;
  }

 private:
  /// One that no other has been found to give.
  struct Axis {
    Expr symbol;
    std::string name, place;
    std::shared_ptr<const Origin> low_by, high_by;
  };

  /// Whether another round may find more.
  bool learn() {
    try {
      demands_ = demands_of(graph_);
    } catch (const ShapeError&) {
      return false;  // the next inference reports it
    }
    // If a node never runs, anything would follow.
    if (refuter({}) != nullptr) return false;
    bool has_learnt = false;
    for (bool goes_on = true; goes_on; has_learnt |= goes_on) {
      goes_on = false;
      for (const Demand& demand : demands_) goes_on |= solve(demand);
      for (Axis& axis : axes_) goes_on |= exclude_zero(axis);
    }
    for (Axis& axis : axes_) has_learnt |= limit(axis);
    for (const Demand& demand : demands_) has_learnt |= order(demand);
    const auto is_settled = [&](const Axis& axis) {
      return axis.symbol.low() > 0 && std::ranges::count(axes_, axis.name, &Axis::name) == 1;
    };
    return has_learnt && !std::ranges::all_of(axes_, is_settled);
  }

  using Values = std::vector<std::pair<Expr, Expr>>;

  static Expr substituted(const Expr& size, const Values& values) {
    return size.substitute([&](const Expr& symbol) {
      const auto found = std::ranges::find(values, symbol, &Values::value_type::first);
      return found != values.end() ? std::optional(found->second) : std::nullopt;
    });
  }

  static bool mentions(const Demand& demand, const Expr& symbol) {
    return demand.found.mentions(symbol) || demand.wanted.mentions(symbol);
  }

  /// A node that cannot run when the symbols have these values.
  const Node* refuter(const Values& values) const {
    for (const Demand& demand : demands_) {
      if (values.empty()
              ? can_never_hold(demand.kind, demand.found, demand.wanted)
              : mentions(demand, values.back().first) && can_never_hold(demand.kind, substituted(demand.found, values),
                                                                        substituted(demand.wanted, values))) {
        return demand.node;
      }
    }
    return nullptr;
  }

  /// Whether both are axes, and some node fails where `one` is 1 and `other` is not.
  bool cannot_stretch(const Expr& one, const Expr& other) const {
    const auto is_axis = [&](const Expr& size) { return std::ranges::contains(axes_, size, &Axis::symbol); };
    return is_axis(one) && is_axis(other) && refuter({{one, 1}, {other, other.bounded(2)}}) != nullptr &&
           (other.low() > 0 || refuter({{one, 1}, {other, 0}}) != nullptr);
  }

  /// A mask that is broadcast may be 1 long or as long as the data, but often no longer. Written as the smaller of the
  /// two, it leaves the data's size as it is.
  bool order(const Demand& demand) {
    if (demand.kind != Demand::Kind::broadcast || std::min(demand.found.low(), demand.wanted.low()) < 1) return false;
    for (const auto& [larger, smaller] : {std::pair(demand.found, demand.wanted), {demand.wanted, demand.found}}) {
      if (larger == smaller || !cannot_stretch(larger, smaller)) continue;
      between_axes_.push_back({fmt::format("{} <= {}", labelled(smaller), labelled(larger)),
                               refuter({{larger, 1}, {smaller, smaller.bounded(2)}})->origin});
      replace(smaller, min(smaller, larger));
      return true;
    }
    return false;
  }

  /// Writes the last axis that it can in terms of the others.
  bool solve(const Demand& demand) {
    if (demand.found == demand.wanted) return false;
    const bool is_equation = demand.kind == Demand::Kind::equal ||
                             (demand.kind == Demand::Kind::broadcast && cannot_stretch(demand.found, demand.wanted) &&
                              cannot_stretch(demand.wanted, demand.found));
    for (auto axis = axes_.end(); is_equation && axis != axes_.begin();) {
      const auto value =
          mentions(demand, (--axis)->symbol) ? solved_for(axis->symbol, demand.found - demand.wanted) : std::nullopt;
      if (!value) continue;
      between_axes_.push_back({fmt::format("{} = {}", labelled(axis->symbol), labelled(*value)), demand.node->origin});
      replace(axis->symbol, *value);
      axes_.erase(axis);
      return true;
    }
    return false;
  }

  /// Larger lower bounds are left to `shapes`: runtimes let a window hang over a short axis, and so run below them.
  bool exclude_zero(Axis& axis) {
    const Node* node = axis.symbol.low() == 0 ? refuter({{axis.symbol, 0}}) : nullptr;
    if (node == nullptr) return false;
    axis.low_by = node->origin;
    replace(axis.symbol, axis.symbol.bounded(1, axis.symbol.high()));
    axis.symbol = axis.symbol.bounded(1, axis.symbol.high());
    return true;
  }

  /// Bisects for the size past which some node never runs, as when positions index a table.
  bool limit(Axis& axis) {
    const auto refuter_from = [&](int64_t size) { return refuter({{axis.symbol, axis.symbol.bounded(size)}}); };
    int64_t allowed = 1, refused = int64_t{1} << 24U;
    if (axis.high_by || refuter_from(refused) == nullptr) return false;
    while (refused - allowed > 1) {
      const int64_t middle = std::midpoint(allowed, refused);
      (refuter_from(middle) != nullptr ? refused : allowed) = middle;
    }
    axis.high_by = refuter_from(refused)->origin;
    axis.symbol = axis.symbol.bounded(axis.symbol.low(), allowed);
    replace(axis.symbol, axis.symbol);
    return true;
  }

  void replace(const Expr& symbol, const Expr& value) {
    for (Value* input : graph_.inputs()) {
      for (int64_t axis = 0; axis < input->fact.rank(); ++axis) {
        Expr& size = (*input->fact.shape)[axis];
        size = size.substitute(symbol, value);
      }
    }
    for (Demand& demand : demands_) {
      if (!mentions(demand, symbol)) continue;
      demand.found = demand.found.substitute(symbol, value);
      demand.wanted = demand.wanted.substitute(symbol, value);
    }
  }

  Expr labelled(const Expr& size) const { return substituted(size, labels_); }

  Graph& graph_;
  std::vector<Axis> axes_;
  Values labels_;
  Demands demands_;
  std::vector<AxisRelation> between_axes_;
};

}  // namespace

AxisRelations relate_axes(Model& model) {
  const std::vector<Expr*> declared = declared_sizes(*model.graph);
  for (Expr* size : declared) {
    if (!size->depends_on(Source::analysis)) *size = Expr::claimed(Source::analysis, *size);
  }
  Relater relater(model);
  if (declared.empty() && !relater.has_open_axes()) return {};
  AxisRelations relations = relater.has_open_axes() ? relater.run() : AxisRelations();
  forget(*model.graph);
  return relations;
}

bool trust_declared_sizes(Model& model) {
  bool has_any = false;
  for (Expr* size : declared_sizes(*model.graph)) {
    if (size->is_number() || !size->as_claimed().is_number()) continue;
    *size = size->as_claimed();
    has_any = true;
  }
  return has_any;
}

}  // namespace onnxfit
