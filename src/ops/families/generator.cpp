// Operators that make a tensor from sizes, or from nothing.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

// Shape and Size

void shape_shape(Inference& c) {
  c.set_type(Type::i64);
  if (!c.fact(0).shape) {
    c.set_range(any_size);
    return c.set_shape({c.mint(Source::analysis, std::nullopt)});
  }
  const int64_t rank = c.rank(0);
  const auto position = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t begin = position(c.attr("start", 0)), end = std::max(begin, position(c.attr("end", rank)));
  c.set_shape({end - begin});
  c.set_contents(c.shape(0).part(begin, end));
}

Tensors fold_shape(const Call& call) {
  const Tensor& x = call[0];
  const auto place = [&](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + x.rank() : at, 0, x.rank()); };
  const int64_t start = place(call.attr("start")), end = std::max(start, place(call.attr("end", x.rank())));
  return {Tensor::list(Dims(x.dims().begin() + start, x.dims().begin() + end))};
}

void export_shape(Draft& draft) {
  if (draft.rank() >= 0 && draft.node.attr<int64_t>("end", -1) >= draft.rank()) draft.attributes.erase("end");
}

void size_shape(Inference& c) {
  c.set(Fact::of(Type::i64, {}));
  c.set_range({0, Range::of(Type::i64).high, true});
  c.set_contents({c.shape(0).count()});
}

Tensors fold_size(const Call& call) { return {Tensor::from_ints(Type::i64, {}, {call[0].count()})}; }

// Patterns

void constant_shape(Inference& c) {
  const Tensor value = c.node.attr<Tensor>("value", Tensor::filled(Type::f32, {1}, 0));
  c.set_type(value.type());
  if (is_numeric(value.type())) c.set_range(value.range());
  c.set_shape(c.sizes(0));
}

Tensors fold_constant(const Call& call) {
  const Tensor value = call.node.attr<Tensor>("value", Tensor::filled(Type::f32, {1}, 0));
  expect(value.count() == 1);
  return {broadcast_to(value.reshaped({}), call.result_dims())};
}

Tensors fold_eye(const Call& call) {
  const Dims dims = call.result_dims();
  expect(dims.size() == 2 && is_numeric(call.result_type()));
  const int64_t diagonal = call.attr("k");
  Dims values(element_count(dims));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = i % dims[1] - i / dims[1] == diagonal ? 1 : 0;
  return {Tensor::from_ints(call.result_type(), dims, values)};
}

void range_shape(Inference& c) {
  const auto start = c.element(0), limit = c.element(1), step = c.element(2);
  c.require(step != 0, "the step is 0");
  if (start && limit && step) return c.set_shape({max(ceil_div(*limit - *start, *step), 0)});

  const Range first = c.range(0), last = c.range(1), stride = c.range(2);
  std::optional<Expr> bound;
  if (stride.low == stride.high && stride.low != 0) {
    double span = stride.low > 0 ? last.high - first.low : last.low - first.high;
    if (c.type(0) == Type::f32 && std::abs(span) < 0x1p100) span = static_cast<float>(span);
    const double most = std::max(std::ceil(span / stride.low), 0.0);
    if (most < 0x1p31 - 1) bound = static_cast<int64_t>(most);
  }
  if (bound && c.is_constant(0) && c.is_constant(1)) return c.set_shape({*bound});
  c.set_shape({c.size_from(!limit && !c.is_constant(1) ? 1 : !start && !c.is_constant(0) ? 0 : 2, bound)});
}

void range_contents(Inference& c) {
  if (!works_on_sizes(c)) return;
  const auto start = c.element(0), step = c.element(2);
  if (!start || !step) return;
  Contents result;
  for (int64_t i = 0; i < c.result_shape()[0].number(); ++i) result.push_back(*start + *step * i);
  set_if_exact(c, std::move(result));
}

void range_range(Inference& c) {
  const Range start = c.range(0), limit = c.range(1), step = c.range(2);
  // Floats that are not whole drift as the steps add up.
  if (!start.whole || !step.whole || !start.join(limit).within({-0x1p63, 0x1p63})) return;
  Range all{std::min(start.low, std::floor(limit.low) + 1), std::max(start.high, std::ceil(limit.high) - 1), true};
  if (step.low > 0) all.low = start.low;
  if (step.high < 0) all.high = start.high;
  if (is_float(c.type(0)) && !all.within(Range::exact_in(c.type(0)))) all = loosened(all, 0.5);
  c.set_range(all);
}

/// Floats are stepped by repeated addition, as the specification's loop does it.
Tensors fold_range(const Call& call) {
  const Tensor &start = call.numeric(0), &delta = call.numeric(2);
  const Dims dims = call.result_dims();
  const Type type = start.type();
  expect(start.count() == 1 && delta.count() == 1);
  if (!is_float(type)) {
    const Formula add = formula_of("Add");
    const int64_t step = delta.int_at(0);
    Dims values(element_count(dims), start.int_at(0));
    for (size_t i = 1; i < values.size(); ++i) values[i] = add.ints(values[i - 1], step);
    return {Tensor::from_ints(type, dims, values)};
  }
  expect(bits_of(type) >= 32);
  const double step = delta.double_at(0);
  std::vector<double> values(element_count(dims), start.double_at(0));
  for (size_t i = 1; i < values.size(); ++i) values[i] = rounded_to(type, values[i - 1] + step);
  return {Tensor::from_doubles(type, dims, values)};
}

// Random numbers

void shape_like(Inference& c) {
  c.set_type(c.type_attr("dtype", c.type(0)));
  same_shape(c);
}

void shape_by_attribute(Inference& c) { c.set(Fact::of(c.type_attr("dtype", Type::f32), c.node.attr<Dims>("shape"))); }

void multinomial_shape(Inference& c) {
  c.set_type(c.type_attr("dtype", Type::i32));
  c.set_shape({c.shape(0, 2)[0], c.attr("sample_size", 1)});
  c.set_range(positions_in(c.size(0, 1)));
}

void uniform_range(Inference& c) {
  const auto [low, high] = std::minmax<double>({c.node.attr<float>("low", 0), c.node.attr<float>("high", 1)});
  c.set_range({low, high});
}

}  // namespace

Definitions generator_ops() {
  return {
      {.name = "Shape",
       .traits = measures | ignores_values | selects,
       .numerics = Numerics::exact,
       .shape = shape_shape,
       .fold = fold_shape,
       .on_export = export_shape},
      {.name = "Size",
       .traits = measures | ignores_values | selects,
       .numerics = Numerics::exact,
       .shape = size_shape,
       .fold = fold_size},
      {.name = "ConstantOfShape",
       .numerics = Numerics::exact,
       .operands = {{0, Role::sizes}},
       .shape = constant_shape,
       .fold = fold_constant},
      {.name = "EyeLike",
       .traits = ignores_values,
       .numerics = Numerics::exact,
       .shape = shape_like,
       .range = zero_or_one_range,
       .fold = fold_eye},
      {.name = "Range",
       .traits = integral | has_steps,
       .operands = {{0, Role::extents, {.valid = {0, 2}}},
                    {1, Role::extents, {.valid = {1, 9}}},
                    {2, Role::extents, {.valid = {1, 2}}}},
       .shape = range_shape,
       .contents = range_contents,
       .range = range_range,
       .fold = fold_range},
      {.name = "RandomNormal", .traits = draws_at_random, .shape = shape_by_attribute},
      {.name = "RandomUniform", .traits = draws_at_random, .shape = shape_by_attribute, .range = uniform_range},
      {.name = "RandomNormalLike", .traits = draws_at_random, .shape = shape_like, .axes = elementwise_axes},
      {.name = "RandomUniformLike",
       .traits = draws_at_random,
       .shape = shape_like,
       .range = uniform_range,
       .axes = elementwise_axes},
      {.name = "Bernoulli",
       .traits = draws_at_random,
       .operands = {{.position = 0, .need = {.valid = {0, 1}}}},
       .shape = shape_like,
       .range = zero_or_one_range},
      {.name = "Multinomial", .traits = draws_at_random, .shape = multinomial_shape},
  };
}

}  // namespace onnxfit::ops
