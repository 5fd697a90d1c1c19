// Finds the constants that have to grow with the tensors that they meet: grids, masks, class tokens, initial states.
#include <algorithm>
#include <unordered_set>

#include "ops/evaluate.hpp"
#include "ops/traits.hpp"
#include "passes/resize/stretch.hpp"
#include "rewrite/idioms.hpp"
#include "runtime/session.hpp"

namespace onnxfit::resizing {
namespace {

constexpr int64_t most_elements = int64_t{1} << 25;

void add_in_order(const Value* value, std::unordered_set<const Node*>& seen, std::vector<const Node*>& nodes) {
  constexpr size_t most_nodes = 1000;
  const Node* node = value != nullptr && !value->is_constant() ? value->producer() : nullptr;
  if (node == nullptr || !seen.insert(node).second) return;
  require(seen.size() < most_nodes, "takes too many nodes to make");
  for (const Value* input : node->inputs()) add_in_order(input, seen, nodes);
  nodes.push_back(node);
}

/// Computes a value of the traced graph that is made of constants, and keeps it there.
const Tensor& computed(Value* value, int opset) {
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> nodes, left;
  add_in_order(value, seen, nodes);
  for (const Node* node : nodes) {
    for (const Value* output : node->outputs()) {
      require(output->fact.is_static() && output->fact.shape->count().number() <= most_elements, "is too large");
    }
    const auto results = evaluate(*node);
    if (!results) left.push_back(node);
    for (size_t i = 0; results && i < results->size(); ++i) node->output(i)->fact.constant = (*results)[i];
  }
  if (!left.empty()) {
    const auto results = reference_evaluator.run(left, {value}, opset);
    if (results.contains(value)) value->fact.constant = results.at(value);
  }
  require(value->is_constant(), "cannot be computed");
  return *value->fact.constant;
}

using Build = std::function<Stretched(Builder&, const Binding&)>;

/// A constant that is the first rows of a longer table takes more of them.
struct Rows {
  Value* table;
  int64_t table_axis, axis;
};

std::optional<Rows> rows_of_a_table(const Value& value, const Shape& wanted, int opset) {
  const Node* node = value.producer();
  const Dims dims = value.fact.shape->dims();
  if (node != nullptr && only_reshapes(*node) && node->input(0)->producer() != nullptr)
    node = node->input(0)->producer();
  if (node == nullptr || !(node->is("Slice") || node->is("Gather")) || !node->input(0)->fact.is_static())
    return std::nullopt;
  const auto is_moving = [](const Expr& size) { return !size.is_number(); };
  if (std::ranges::count_if(wanted, is_moving) != 1) return std::nullopt;
  const int64_t axis = std::ranges::find_if(wanted, is_moving) - wanted.begin();
  const Dims table = node->input(0)->fact.shape->dims();
  const int64_t outer = element_count(std::span(dims).first(axis));
  for (int64_t along = 0; along < std::ssize(table); ++along) {
    Dims part = table;
    part[along] = dims[axis];
    if (element_count(part) != element_count(dims) || element_count(std::span(table).first(along)) != outer) continue;
    if (node->is("Gather") ? computed(node->input(1), opset).ints() == sequence(0, dims[axis])
                           : node->input(1)->fact.range() == Range{0, 0, true} &&
                                 (node->input(4) == nullptr || node->input(4)->fact.range() == Range{1, 1, true})) {
      if (table[along] > dims[axis]) return Rows{node->input(0), along, axis};
    }
  }
  return std::nullopt;
}

Build plan(const Site& site, size_t operand, const Shape& wanted, Option& option) {
  Value* value = site.traced.input(operand);
  if (const auto rows = rows_of_a_table(*value, wanted, site.opset)) {
    const Tensor table = computed(rows->table, site.opset);
    option.demands.push_back({&site.node, Demand::Kind::at_most, wanted[rows->axis], table.dims()[rows->table_axis],
                              "positions", static_cast<int>(operand)});
    return [=](Builder& b, const Binding& bind) -> Stretched {
      const Expr count = bind(wanted[rows->axis]);
      if (count.low() > table.dims()[rows->table_axis]) return {};
      return {reshape(slice(b.constant(table), rows->table_axis, 0, count), bound(wanted, bind))};
    };
  }
  const Tensor tensor = computed(value, site.opset);
  std::vector<Makeup> axes;
  for (const Expr& size : wanted) axes.push_back(site.sizing.makeup(size));
  return [=, approximate = site.allow_approximate](Builder& b, const Binding& bind) {
    return stretch(b.constant(tensor), axes, bind, approximate);
  };
}

/// Adds the edit that gives a fixed operand this shape, if a trial shows that there is one.
bool add_stretch(const Site& site, size_t operand, const Shape& wanted, Option& option) {
  if (wanted.is_static()) return false;
  try {
    const Build build = plan(site, operand, wanted, option);
    Builder trial(site.node, {}, "resize");
    const auto at_wanted = [&](const Expr& size) { return Expr(site.sizing.wanted(size)); };
    const bool is_approximate = build(trial, at_wanted).is_approximate;
    // Sizes that stay the same this time would hide that it follows no formula.
    if (bound(wanted, at_wanted) == site.shape(operand)) return false;
    option.edits.push_back({static_cast<int>(operand), Fact::of(site.fact(operand).type, wanted),
                            [=](Builder& b, const Binding& bind) { return build(b, bind).ref; },
                            is_approximate ? "table, by interpolation," : "constant", site.shape(operand), wanted,
                            is_approximate});
    ++option.changes;
    return true;
  } catch (const Declined&) {
    return false;
  }
}

bool is_stretchable(const Site& site, size_t operand) {
  return site.node.input(operand) != nullptr && site.is_fixed(operand) && site.fact(operand).is_static();
}

/// The operand's shape, with each of the `axes` that it had in common with `other` moving along. Axes count from the
/// end.
Shape following(const Site& site, Shape shape, const Fact& other, const std::function<bool(int64_t axis)>& may_follow) {
  for (int64_t back = 1; back <= std::min(shape.rank(), other.rank()); ++back) {
    Expr& size = shape[shape.rank() - back];
    const Expr& leader = (*other.shape)[other.rank() - back];
    if (may_follow(-back) && site.sizing.moves(leader) && site.sizing.traced(leader) == size) size = leader;
  }
  return shape;
}

void stretch_beside_others(const Site& site, Option& option) {
  const bool joins = site.node.is("Concat"), multiplies = site.node.is("MatMul");
  for (size_t operand = 0; operand < site.node.inputs().size(); ++operand) {
    if (!is_stretchable(site, operand)) continue;
    const Shape& given = site.shape(operand);
    const auto may_follow = [&](int64_t axis) {
      if (joins) return axis + given.rank() != site.traced.attr<int64_t>("axis");
      return given[given.rank() + axis] != 1 && (!multiplies || axis < -2);
    };
    Shape wanted = given;
    for (const Value* other : site.node.inputs()) {
      if (other != nullptr) wanted = following(site, wanted, other->fact, may_follow);
    }
    add_stretch(site, operand, wanted, option);
  }
}

void stretch_states(const Site& site, Option& option) {
  if (!site.is_known(0) || site.node.attr<int64_t>("layout", 0) != 0) return;
  const Expr &steps = site.shape(0)[0], &batch = site.shape(0)[1];
  for (const size_t state : {5, 6}) {
    if (is_stretchable(site, state) && site.sizing.moves(batch))
      add_stretch(site, state, site.shape(state).with(1, batch), option);
  }
  // Lengths that all reach the end say nothing.
  const auto lengths = site.elements(4);
  if (!lengths || !is_stretchable(site, 4) || !(site.sizing.moves(steps) || site.sizing.moves(batch))) return;
  if (std::ranges::count(*lengths, Expr(site.sizing.traced(steps))) != lengths->rank()) return;
  const auto build = [=](Builder& b, const Binding& bind) {
    return expand(cast(b.sizes({bind(steps)}), Type::i32), {bind(batch)});
  };
  option.edits.push_back({4, Fact::of(Type::i32, {batch}), build, "sequence lengths", {lengths->front()}, {steps}});
  ++option.changes;
}

/// y[..., 0:2] = v is traced with one row of indices for each element of v.
void stretch_scatter_indices(const Site& site, Option& option) {
  if (!is_stretchable(site, 1) || !site.is_known(0) || !site.is_known(2)) return;
  const int64_t rows = site.fact(1).rank() - 1, depth = site.shape(1).back().number();
  if (site.fact(2).rank() < rows) return;
  const Shape wanted = joined(site.shape(2).part(0, rows), {depth});
  // An axis that was traced at 1 shows no step, but can only count along the same axis of the data.
  Dims counted;
  for (int64_t axis = 0; axis < rows; ++axis) {
    if (wanted[axis].is_number() || site.shape(1)[axis] != 1) continue;
    if (axis >= depth || site.shape(0)[axis] != wanted[axis]) return;
    counted.push_back(axis);
  }
  if (!add_stretch(site, 1, wanted, option)) return;
  option.edits.back().build = [=, repeated = option.edits.back().build](Builder& b, const Binding& bind) {
    ValueRef indices = repeated(b, bind);
    for (const int64_t axis : counted) {
      Dims unit(depth, 0);
      unit[axis] = 1;
      indices = indices + along_axis(b.iota(Type::i64, bind(wanted[axis])), axis, rows + 1) * b.ints(unit);
    }
    return indices;
  };
}

void stretch_sampling_grid(const Site& site, Option& option) {
  if (!is_stretchable(site, 1) || !site.is_known(0)) return;
  const Shape& image = site.shape(0);
  const Fact channels_last = Fact::of(Type::f32, joined(joined({image[0]}, image.part(2, image.rank())), {1}));
  add_stretch(site, 1, following(site, site.shape(1), channels_last, [](int64_t) { return true; }), option);
}

}  // namespace

Options stretch_options(const Site& site) {
  const Node& node = site.node;
  Option option;
  if (node.is("LSTM") || node.is("GRU") || node.is("RNN")) {
    stretch_states(site, option);
  } else if (node.is("ScatterND")) {
    stretch_scatter_indices(site, option);
  } else if (node.is("GridSample")) {
    stretch_sampling_grid(site, option);
  } else if (node.is("Concat") || node.is("MatMul") || is_elementwise(node)) {
    stretch_beside_others(site, option);
  }
  return option.edits.empty() && option.demands.empty() ? Options{} : Options{option};
}

}  // namespace onnxfit::resizing
