// Finds the constants that have to grow with the tensors that they meet: grids, masks, class tokens, initial states.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "ops/evaluate.hpp"
#include "ops/traits.hpp"
#include "passes/resize/operators.hpp"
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
                           : node->input(1)->fact.range().within({0, 0}) &&
                                 (node->input(4) == nullptr || node->input(4)->fact.range().within({1, 1}))) {
      if (table[along] > dims[axis]) return Rows{node->input(0), along, axis};
    }
  }
  return std::nullopt;
}

Reading more_rows(const Site& site, int operand, const Shape& wanted, const Rows& rows) {
  const Tensor table = computed(rows.table, site.opset);
  const auto build = [=](Builder& b, const Binding& bind) {
    return reshape(slice(b.constant(table), rows.table_axis, 0, bind(wanted[rows.axis])), bound(wanted, bind));
  };
  return {.edits = {{operand, Fact::of(table.type(), wanted), build, "rows of a table", site.shape(operand), wanted}},
          .demands = {{&site.node, Demand::Kind::at_most, wanted[rows.axis], table.dims()[rows.table_axis], "positions",
                       operand}}};
}

/// The ways to give a fixed operand this shape: none, one, or two where two formulas fit.
Readings stretches(const Site& site, int operand, const Shape& wanted, bool allow_approximate) {
  const Binding at_wanted = binding_to(site.sizes.change().to);
  // Sizes that stay the same this time would hide that it follows no formula.
  if (bound(wanted, at_wanted) == site.shape(operand)) return {};
  try {
    Value* value = site.traced.input(operand);
    if (const auto rows = rows_of_a_table(*value, wanted, site.opset)) return {more_rows(site, operand, wanted, *rows)};
    const Tensor tensor = computed(value, site.opset);
    std::vector<Composition> axes;
    for (const Expr& size : wanted) axes.push_back(site.sizes.composition(size));
    StretchOptions options{allow_approximate};
    for (const Expr& size : site.sizes.seen()) options.traced_sizes.push_back(site.sizes.traced(size));
    Readings readings;
    for (const bool takes_second : {false, true}) {
      options.takes_second = takes_second;
      Builder draft(site.node, {}, "resize");
      const Stretched trial = stretch(draft.constant(tensor), axes, at_wanted, options);
      const auto build = [=](Builder& b, const Binding& bind) {
        return stretch(b.constant(tensor), axes, bind, options).ref;
      };
      const std::string what = trial.is_approximate    ? "table, by interpolation,"
                               : trial.formula.empty() ? "constant"
                                                       : fmt::format("constant, {},", trial.formula);
      const Edit edit{
          operand, Fact::of(tensor.type(), wanted), build, what, tensor.dims(), wanted, trial.is_approximate};
      readings.push_back({.edits = {edit}, .needs_consent = trial.is_doubtful});
      if (trial.formula.empty()) break;
    }
    return readings;
  } catch (const Declined&) {
    return {};
  }
}

bool is_stretchable(const Site& site, size_t operand) {
  return site.node.input(operand) != nullptr && site.is_fixed(operand) && site.fact(operand).is_static();
}

/// Every way to take one reading for each operand. An empty list leaves its operand as written.
Readings together(std::vector<Readings> lists) {
  std::erase_if(lists, [](const Readings& list) { return list.empty(); });
  Readings readings;
  for (const Readings& pick : lists.empty() ? lists : combinations(lists)) {
    Reading& whole = readings.emplace_back();
    for (const Reading& part : pick) {
      whole.edits.append_range(part.edits);
      whole.demands.append_range(part.demands);
      whole.needs_consent |= part.needs_consent;
    }
  }
  return readings;
}

/// The sizes that the node's other operands have along an axis of this one, where they are not 1.
std::vector<Expr> sizes_beside(const Site& site, size_t operand, int64_t axis) {
  std::vector<Expr> sizes;
  for (const Value* other : site.node.inputs()) {
    const int64_t along = other != nullptr ? axis - site.fact(operand).rank() + other->fact.rank() : -1;
    if (other == site.node.input(operand) || along < 0) continue;
    if ((*other->fact.shape)[along] != 1) sizes.push_back((*other->fact.shape)[along]);
  }
  return sizes;
}

enum class Tie : uint8_t {
  /// The axis has to match those of the other operands.
  matches,
  /// The same, unless it is 1.
  broadcasts,
  /// Nothing holds it to a size here, though it may repeat an earlier one.
  free,
  fixed,
};

/// The readings of a fixed operand. It follows the axes that it matched in the trace, and may follow an earlier size
/// along those that match nothing.
Readings operand_readings(const Site& site, int operand, const std::function<Tie(int64_t axis)>& tie_of) {
  if (!is_stretchable(site, operand)) return {};
  const Shape& given = site.shape(operand);
  // A branch that returns zeros for one entry may have to return them for the whole batch.
  const bool returns_rows = site.node.is_terminator() && site.node.graph()->parent() != nullptr && given.rank() > 1;
  Shape matched = given, with_more_rows = given;
  std::vector<std::vector<Expr>> free_sizes;
  for (int64_t axis = 0; axis < given.rank(); ++axis) {
    const Tie tie = tie_of(axis);
    const int64_t size = given[axis].number();
    const std::vector<Expr> beside = tie == Tie::free ? std::vector<Expr>() : sizes_beside(site, operand, axis);
    for (const Expr& other : beside) {
      if (tie == Tie::fixed || !site.sizes.moves(other) || site.sizes.traced(other) != size) continue;
      if (tie == Tie::matches || size > 1) matched[axis] = other;
      if (size == 1 && !site.sizes.holds_batch(other)) with_more_rows[axis] = other;
    }
    const bool is_free = tie == Tie::free || (tie == Tie::broadcasts && beside.empty());
    const bool may_repeat = is_free && (size > 2 || (returns_rows && axis == 0));
    std::vector<Expr>& sizes = free_sizes.emplace_back(may_repeat ? site.sizes_traced_as(size) : std::vector<Expr>());
    std::erase_if(sizes, [&](const Expr& earlier) { return site.is_batch(earlier); });
    sizes.push_back(matched[axis]);
  }
  Readings optional;
  bool has_free_size = false;
  for (const std::vector<Expr>& pick : combinations(free_sizes)) {
    const Shape wanted(pick.begin(), pick.end());
    if (wanted == matched) continue;
    has_free_size = true;
    optional.append_range(stretches(site, operand, wanted, false));
  }
  // Traced at length 1, the first row of a table of positions is broadcast like a bias.
  try {
    if (const auto rows = rows_of_a_table(*site.traced.input(operand), with_more_rows, site.opset))
      optional.push_back(more_rows(site, operand, with_more_rows, *rows));
  } catch (const Declined&) {
    return {{.needs_consent = true}};
  }
  const Readings required = stretches(site, operand, matched, site.allow_approximate);
  // A table that the model returns, and that has an input's size, may have been made for that size.
  if (optional.empty())
    return has_free_size && site.node.is_terminator() ? Readings{{.needs_consent = true}} : required;
  optional.append_range(required.empty() ? Readings(1) : required);
  return optional;
}

Readings all_operands(const Site& site, const std::function<Tie(int operand, int64_t axis)>& tie_of) {
  if (site.has_only_fixed_operands() && !site.node.is_terminator()) return {};
  std::vector<Readings> lists;
  for (int operand = 0; operand < std::ssize(site.node.inputs()); ++operand)
    lists.push_back(operand_readings(site, operand, [&](int64_t axis) { return tie_of(operand, axis); }));
  return together(std::move(lists));
}

/// Lengths that all reached the end of the sequence.
Readings length_readings(const Site& site, const Expr& steps, const Expr& batch) {
  constexpr int operand = 4;
  const auto lengths = site.elements(operand);
  if (!lengths || !is_stretchable(site, operand) || !(site.sizes.moves(steps) || site.sizes.moves(batch))) return {};
  const Expr traced = site.sizes.traced(steps);
  if (std::ranges::count(*lengths, traced) != lengths->rank()) return {};
  const auto all_of_length = [&](const Expr& length) -> Reading {
    const auto build = [=](Builder& b, const Binding& bind) {
      return expand(cast(b.sizes({bind(length)}), Type::i32), {bind(batch)});
    };
    const Shape before{lengths->rank(), traced}, after{batch, length};
    return {.edits = {{operand, Fact::of(Type::i32, {batch}), build, "count and value of the lengths", before, after}},
            .demands = {{&site.node, Demand::Kind::at_most, length, steps, "steps", operand}}};
  };
  return {all_of_length(steps), all_of_length(traced)};
}

/// Whether a column of constant indices for GatherND or ScatterND may have a size baked in. One that starts near 0
/// is in order if it `grows` with its axis.
bool has_far_indices(const Site& site, int64_t first_axis, bool grows) {
  const int64_t depth = site.shape(1).back().number();
  for (int64_t column = 0; column < depth; ++column) {
    const Expr& size = site.shape(0)[first_axis + column];
    if (!site.sizes.moves(size) || site.is_batch(size)) continue;
    Dims indices, distances;
    try {
      indices = computed(site.traced.input(1), site.opset).ints();
    } catch (const Declined&) {
      return true;
    }
    for (size_t i = column; i < indices.size(); i += depth) distances.push_back(std::abs(indices[i]));
    if (distances.empty()) continue;
    if (!is_near_start(grows ? std::ranges::min(distances) : std::ranges::max(distances), site.sizes.traced(size)))
      return true;
  }
  return false;
}

}  // namespace

Readings elementwise_readings(const Site& site) {
  const Readings readings = all_operands(site, [](int, int64_t) { return Tie::broadcasts; });
  return readings.empty() ? factor_readings(site) : readings;
}

Readings concat_readings(const Site& site) {
  const auto joined_axis = site.traced.attr<int64_t>("axis");
  return all_operands(site, [&](int, int64_t axis) { return axis == joined_axis ? Tie::free : Tie::matches; });
}

Readings matmul_readings(const Site& site) {
  return all_operands(site, [&](int operand, int64_t axis) {
    return axis < site.fact(operand).rank() - 2 && site.shape(operand)[axis] != 1 ? Tie::matches : Tie::fixed;
  });
}

Readings output_readings(const Site& site) {
  return all_operands(site, [](int, int64_t) { return Tie::free; });
}

Readings recurrent_readings(const Site& site) {
  if (!site.is_known(0)) return {};
  const int64_t batch_axis = site.node.attr<int64_t>("layout", 0) != 0 ? 0 : 1;
  const Expr &steps = site.shape(0)[1 - batch_axis], &batch = site.shape(0)[batch_axis];
  std::vector<Readings> lists{length_readings(site, steps, batch)};
  for (const int state : {5, 6}) {
    if (is_stretchable(site, state) && site.sizes.moves(batch))
      lists.push_back(stretches(site, state, site.shape(state).with(batch_axis, batch), site.allow_approximate));
  }
  return together(std::move(lists));
}

Readings grid_sample_readings(const Site& site) {
  if (!is_stretchable(site, 1) || !site.is_known(0)) return {};
  const Shape &image = site.shape(0), &grid = site.shape(1);
  const Shape with_batch = site.sizes.moves(image[0]) ? grid.with(0, image[0]) : grid;
  Shape like_image = with_batch;
  for (int64_t axis = 2; axis < image.rank(); ++axis) {
    if (site.sizes.moves(image[axis]) && grid[axis - 1] == site.sizes.traced(image[axis]))
      like_image[axis - 1] = image[axis];
  }
  Readings same_size = stretches(site, 1, with_batch, site.allow_approximate);
  if (like_image == with_batch) return same_size;
  // The grid runs on an image of any size, but one as large as the image was probably made for it.
  Readings readings = stretches(site, 1, like_image, site.allow_approximate);
  for (Reading reading : same_size.empty() ? Readings(1) : same_size) {
    reading.needs_consent = true;
    readings.push_back(std::move(reading));
  }
  return readings;
}

// y[..., 0:2] = v is traced with one row of indices for each element of v.
Readings scatter_nd_readings(const Site& site) {
  if (!is_stretchable(site, 1) || !site.is_known(0) || !site.is_known(2)) return {};
  const int64_t rows = site.fact(1).rank() - 1, depth = site.shape(1).back().number();
  if (site.fact(2).rank() < rows) return {};
  const Shape wanted = joined(site.shape(2).part(0, rows), {depth});
  // An axis that was traced at 1 shows no step, but can only count along the same axis of the data.
  Dims counted;
  for (int64_t axis = 0; axis < rows; ++axis) {
    if (wanted[axis].is_number() || site.shape(1)[axis] != 1) continue;
    if (axis >= depth || site.shape(0)[axis] != wanted[axis]) return {};
    counted.push_back(axis);
  }
  Readings readings = stretches(site, 1, wanted, false);
  if (readings.empty()) return {{.needs_consent = has_far_indices(site, 0, false)}};
  for (Reading& reading : readings) {
    reading.needs_consent |= has_far_indices(site, 0, true);
    reading.edits[0].build = [=, repeated = reading.edits[0].build](Builder& b, const Binding& bind) {
      ValueRef indices = repeated(b, bind);
      for (const int64_t axis : counted) {
        Dims unit(depth, 0);
        unit[axis] = 1;
        indices = indices + along_axis(b.iota(Type::i64, bind(wanted[axis])), axis, rows + 1) * b.ints(unit);
      }
      return indices;
    };
  }
  return readings;
}

Readings gather_nd_readings(const Site& site) {
  if (!is_stretchable(site, 1) || !site.is_known(0)) return {};
  return {{.needs_consent = has_far_indices(site, site.node.attr<int64_t>("batch_dims", 0), false)}};
}

}  // namespace onnxfit::resizing
