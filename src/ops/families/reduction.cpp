// Operators that combine the elements along some axes: reductions, ArgMax and ArgMin, running totals.
#include <numeric>

#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

// Reductions

Shape without_axes(const Shape& given, const Dims& axes, bool keep) {
  Shape shape;
  for (int64_t axis = 0; axis < given.rank(); ++axis) {
    const bool reduced = std::ranges::contains(axes, axis);
    if (keep || !reduced) shape.push_back(reduced ? 1 : given[axis]);
  }
  return shape;
}

void reduce_shape(Inference& c) {
  const bool keep = c.attr("keepdims", 1) != 0;
  if (!c.has(1) || c.shape(1).count() == 0) {
    if (c.attr("noop_with_empty_axes", 0) != 0) return same_shape(c);
    return c.set_shape(keep ? Shape(c.rank(0), Expr(1)) : Shape{});
  }
  const Shape& given = c.shape(0);
  if (given.empty()) return same_shape(c);
  if (c.is_constant(1)) return c.set_shape(without_axes(given, c.axes(c.ints(1), given.rank()), keep));
  Shape shape = keep ? given : c.shape_from(1, given.rank() - std::ssize(c.elements(1)));
  for (Expr& size : shape) {
    if (keep && size != 1) size = c.size_from(1, max(size, 1));
  }
  c.set_shape(std::move(shape));
}

void reduce_contents(Inference& c, std::string_view op) {
  if (!works_on_sizes(c) || !c.fact(0).contents || c.result_shape().count() != 1) return;
  set_if_exact(c, {*std::ranges::fold_left_first(*c.fact(0).contents, formula_of(op).sizes)});
}

/// How many elements go into each result of a reduction.
Range reduced_count(const Inference& c) {
  const auto axes = c.fact(0).shape ? reduced_axes(c.node) : std::nullopt;
  if (!axes) return any_size;
  Expr count = 1;
  for (const int64_t axis : *axes) count = count * c.size(0, axis);
  return range_of(count);
}

/// Over no elements, these give the lowest or highest number of the type.
void member_range(Inference& c) {
  if (reduced_count(c).low > 0) same_range(c);
}

void product_range(Inference& c) {
  const Range x = c.range(0);
  const double most = std::pow(std::max(x.magnitude(), 1.0), reduced_count(c).high);
  const Range product{x.low >= 0 ? 0 : -most, most, x.whole};
  c.set_range(x.magnitude() <= 1 || !is_float(c.type(0)) ? product : loosened(product, 0.02));
}

void sum_range(Inference& c) { c.set_range(sum_of(c, c.range(0), reduced_count(c))); }
void l1_range(Inference& c) { c.set_range(sum_of(c, absolute(c.range(0)), reduced_count(c))); }

void sum_square_range(Inference& c) {
  c.set_range(sum_of(c, absolute(c.range(0)) * absolute(c.range(0)), reduced_count(c)));
}

/// `x` with the axes that are marked moved to the end, so that each group to reduce is one run of elements.
Tensor with_axes_last(const Tensor& x, const std::vector<bool>& marked) {
  const Dims own = strides_of(x.dims());
  Dims dims, strides;
  for (const bool wanted : {false, true}) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (marked[axis] != wanted) continue;
      dims.push_back(x.dims()[axis]);
      strides.push_back(own[axis]);
    }
  }
  return strided(x, dims, strides);
}

template <class T>
std::vector<T> fold_runs(const std::vector<T>& values, int64_t length, T (*step)(T, T), bool is_mean) {
  std::vector<T> results;
  for (auto run = values.begin(); run != values.end(); run += length) {
    const T total = std::accumulate(run + 1, run + length, *run, step);
    results.push_back(is_mean ? total / length : total);
  }
  return results;
}

Tensors fold_reduction(const Call& call, std::string_view op, bool is_mean = false) {
  const Tensor& x = call.numeric(0);
  const Dims axes = call.has(1) ? call.ints(1) : Dims(), dims = call.result_dims();
  std::vector<bool> marked(x.rank(), axes.empty() && call.attr("noop_with_empty_axes") == 0);
  for (const int64_t axis : axes) marked[from_front(axis, x.rank())] = true;
  expect(x.count() > 0 && x.count() % element_count(dims) == 0);

  const Tensor runs = with_axes_last(x, marked);
  const int64_t length = x.count() / element_count(dims);
  const Formula step = formula_of(op);
  if (!is_float(x.type()))
    return {Tensor::from_ints(x.type(), dims, fold_runs(exact_ints(runs), length, step.ints, is_mean))};
  return {Tensor::from_doubles(x.type(), dims, fold_runs(runs.doubles(), length, step.reals, is_mean))};
}

void describe_reduction(AxisSheet& s, const Dims& axes, std::optional<Neutral> neutral) {
  const bool keeps = s.result_rank() == s.rank();
  for (int64_t axis = 0, next = 0; axis < s.rank(); ++axis) {
    const bool reduced = std::ranges::contains(axes, axis);
    if (!reduced) s.set(0, axis, next);
    if (reduced && neutral) s.set(0, axis, AxisSheet::spare + axis, *neutral);
    if (!reduced || keeps) ++next;
  }
}

template <Neutral... neutral>
void reduction_axes(AxisSheet& s) {
  if (const auto axes = reduced_axes(s.node)) describe_reduction(s, *axes, {neutral...});
}

Needs before_member(const Node&, size_t position, const Value&, const Needs& result) {
  const Need need = all_columns_together(result);
  return position == 0 ? Needs{{.valid = need.valid, .domain = need.domain}} : Needs{};
}

Needs before_sum(const Node&, size_t position, const Value&, const Needs& result) {
  if (position != 0) return {};
  const Need need = all_columns_together(result);
  // Positions that count the ones of a mask.
  const bool counts = need.valid.whole && std::isfinite(need.valid.high);
  return {{.domain = need.domain.low >= 0 ? Range{need.domain.low} : Range{}, .is_mask = counts}};
}

void export_reduction(Draft& draft) {
  draft.count_from_front(1, draft.rank());
  const Tensor* axes = draft.constant(1);
  if (axes == nullptr) return;
  if (axes->count() == 0) {
    draft.set_input(1, nullptr);
  } else {
    draft.omit("noop_with_empty_axes");
  }
}

OpDefinition reduction_op(OpDefinition op) {
  op.traits = op.traits | reduces;
  op.operands.push_back({1, Role::axes});
  op.shape = reduce_shape;
  op.on_export = export_reduction;
  return op;
}

// ArgMax and ArgMin

void position_shape(Inference& c) {
  c.set_type(Type::i64);
  const int64_t axis = c.axis(c.attr("axis", 0), c.rank(0));
  c.set_shape(without_axes(c.shape(0), {axis}, c.attr("keepdims", 1) != 0));
  c.set_range(positions_in(c.size(0, axis)));
}

template <class T>
Dims best_of_runs(const std::vector<T>& values, int64_t length, bool largest, bool last) {
  Dims places;
  for (auto run = values.begin(); run != values.end(); run += length) {
    int64_t best = 0;
    for (int64_t i = 0; i < length; ++i) {
      expect(!std::isnan(run[i]));
      if (run[i] == run[best] ? last : (run[i] > run[best]) == largest) best = i;
    }
    places.push_back(best);
  }
  return places;
}

Tensors fold_position(const Call& call) {
  const Tensor& x = call.numeric(0);
  const int64_t length = x.dims()[call.axis()];
  expect(x.count() > 0 && x.count() / length == element_count(call.result_dims()));
  std::vector<bool> marked(x.rank());
  marked[call.axis()] = true;
  const Tensor runs = with_axes_last(x, marked);
  const bool largest = call.node.op == "ArgMax", last = call.attr("select_last_index") != 0;
  return {Tensor::from_ints(Type::i64, call.result_dims(),
                            is_float(x.type()) ? best_of_runs(runs.doubles(), length, largest, last)
                                               : best_of_runs(exact_ints(runs), length, largest, last))};
}

// Running totals

void running_sum_range(Inference& c) {
  Expr length = c.shape(0).count();
  if (c.is_constant(1) && c.ints(1).size() == 1 && c.rank(0) > 0) length = c.size(0, c.ints(1)[0]);
  const double most = std::max(range_of(length).high, 1.0), skipped = c.attr("exclusive", 0) != 0 ? 1 : 0;
  c.set_range(sum_of(c, c.range(0), {1 - skipped, most - skipped, true}));
}

template <class T, class Add>
std::vector<T> running_sums(const Call& call, std::vector<T> values, Add add) {
  const Dims& dims = call[0].dims();
  expect(call[1].count() == 1);
  const int64_t axis = from_front(call.ints(1)[0], std::ssize(dims));
  const int64_t length = dims[axis], inner = count_between(dims, axis + 1, std::ssize(dims));
  const bool exclusive = call.attr("exclusive") != 0, reverse = call.attr("reverse") != 0;
  for (int64_t line = 0; line < std::ssize(values) / length; ++line) {
    T total = 0;
    for (int64_t i = 0; i < length; ++i) {
      T& element = values[(line / inner * length + (reverse ? length - 1 - i : i)) * inner + line % inner];
      const T before = total;
      total = add(total, element);
      element = exclusive ? before : total;
    }
  }
  return values;
}

Tensors fold_running_sum(const Call& call) {
  const Tensor& x = call.numeric(0);
  if (!is_float(x.type())) {
    return {Tensor::from_ints(x.type(), x.dims(), running_sums(call, exact_ints(x), formula_of("Add").ints))};
  }
  const Type accumulator = x.type() == Type::f64 ? Type::f64 : Type::f32;
  const auto add = [&](double a, double b) { return rounded_to(accumulator, a + b); };
  return {Tensor::from_doubles(x.type(), x.dims(), running_sums(call, x.doubles(), add))};
}

template <Neutral neutral>
void running_axes(AxisSheet& s) {
  const auto axis = s.ints(1);
  if (!axis || axis->size() != 1) return;
  const int64_t along = axis->front() < 0 ? axis->front() + s.rank() : axis->front();
  s.carry_all();
  s.set(0, along, along, neutral);
}

}  // namespace

Definitions reduction_ops() {
  return {
      reduction_op({.name = "ReduceSum",
                    .traits = ring,
                    .contents = [](Inference& c) { reduce_contents(c, "Add"); },
                    .range = sum_range,
                    .fold = [](const Call& call) { return fold_reduction(call, "Add"); },
                    .axes = reduction_axes<Neutral::zero>,
                    .needs_before = before_sum}),
      reduction_op({.name = "ReduceMean",
                    .range = average_range,
                    .fold = [](const Call& call) { return fold_reduction(call, "Add", true); },
                    .axes = reduction_axes<>,
                    .needs_before = before_member}),
      reduction_op({.name = "ReduceProd",
                    .traits = ring,
                    .contents = [](Inference& c) { reduce_contents(c, "Mul"); },
                    .range = product_range,
                    .fold = [](const Call& call) { return fold_reduction(call, "Mul"); },
                    .axes = reduction_axes<Neutral::one>}),
      reduction_op({.name = "ReduceMax",
                    .traits = selects,
                    .numerics = Numerics::orders,
                    .contents = [](Inference& c) { reduce_contents(c, "Max"); },
                    .range = member_range,
                    .fold = [](const Call& call) { return fold_reduction(call, "Max"); },
                    .axes = reduction_axes<Neutral::lowest>,
                    .needs_before = before_member}),
      reduction_op({.name = "ReduceMin",
                    .traits = selects,
                    .numerics = Numerics::orders,
                    .contents = [](Inference& c) { reduce_contents(c, "Min"); },
                    .range = member_range,
                    .fold = [](const Call& call) { return fold_reduction(call, "Min"); },
                    .axes = reduction_axes<Neutral::highest>,
                    .needs_before = before_member}),
      reduction_op({.name = "ReduceL1", .traits = ring, .range = l1_range, .axes = reduction_axes<Neutral::zero>}),
      reduction_op({.name = "ReduceL2",
                    .range = [](Inference& c) { c.set_range({0, infinity}); },
                    .axes = reduction_axes<Neutral::zero>}),
      reduction_op({.name = "ReduceSumSquare",
                    .traits = ring,
                    .range = sum_square_range,
                    .axes = reduction_axes<Neutral::zero>}),
      reduction_op({.name = "ReduceLogSum",
                    .numerics = Numerics::approximates,
                    .operands = {{.position = 0, .need = {.domain = positive}, .harmless = any_positive}},
                    .axes = reduction_axes<Neutral::zero>}),
      reduction_op(
          {.name = "ReduceLogSumExp", .numerics = Numerics::approximates, .axes = reduction_axes<Neutral::vanishing>}),
      {.name = "ArgMax ArgMin",
       .traits = selects | mixes_along_axis,
       .numerics = Numerics::orders,
       .shape = position_shape,
       .fold = fold_position,
       .axes = [](AxisSheet& s) { describe_reduction(s, {s.axis()}, std::nullopt); }},
      {.name = "CumSum",
       .traits = ring,
       .operands = {{1, Role::axis}},
       .shape = same_shape,
       .range = running_sum_range,
       .fold = fold_running_sum,
       .axes = running_axes<Neutral::zero>,
       .needs_before = before_sum,
       .on_export = export_axes},
      {.name = "CumProd",
       .operands = {{1, Role::axis}},
       .shape = same_shape,
       .axes = running_axes<Neutral::one>,
       .on_export = export_axes},
  };
}

}  // namespace onnxfit::ops
