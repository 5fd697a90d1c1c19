// Operators that cut axes or join them.
#include "ops/family.hpp"
#include "support/integers.hpp"

namespace onnxfit::ops {
namespace {

// Slice

/// Runtimes read it as "to the end", however long the axis is.
constexpr int64_t past_every_size = std::numeric_limits<int32_t>::max();

/// Where a start or an end of a Slice comes to lie, between `low` and `high`.
Expr clamped(const Expr& index, const Expr& size, int64_t low, const Expr& high) {
  if (index == past_every_size || index.low() >= Expr::largest_size) return high;
  if (index == -past_every_size || index == -past_every_size - 1 || index.high() <= -Expr::largest_size)
    return min(low, high);
  return min(max(index + size * is_less(index, 0), low), high);
}

Expr slice_length(const Expr& size, const Expr& start, const Expr& end, int64_t step) {
  if (size == 0) return 0;
  if (step > 0) return max(ceil_div(clamped(end, size, 0, size) - clamped(start, size, 0, size), step), 0);
  // ONNX Runtime reads the largest int32 or int64 as "to the end" in either direction.
  const Expr last = end == past_every_size || end == Expr::unbounded ? -1 : clamped(end, size, -1, size - 1);
  return max(ceil_div(clamped(start, size, 0, size - 1) - last, -Expr(step)), 0);
}

void slice_shape(Inference& c) {
  Shape shape = c.shape(0);
  if (c.has(3) ? !c.is_constant(3) : !c.fact(1).is_static()) {
    for (Expr& size : shape) size = c.size_from(c.has(3) ? 3 : 1, size);
    return c.set_shape(std::move(shape));
  }
  const Dims axes = c.axes(c.has(3) ? c.ints(3) : sequence(0, std::ssize(c.elements(1))), shape.rank());
  const auto per_axis = [&](size_t input) {
    Elements found = c.fact(input).is_static() ? c.elements(input) : Elements(axes.size());
    c.require(found.size() == axes.size(), "starts, ends, axes and steps must be equally long");
    return found;
  };
  const Elements starts = per_axis(1), ends = per_axis(2), steps = c.has(4) ? per_axis(4) : Elements(axes.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    Expr& size = shape[axes[i]];
    c.require(steps[i] != 0, "a step is 0");
    if (!steps[i] || !steps[i]->is_number()) {
      size = c.size_from(4, size);
    } else if (starts[i] && ends[i]) {
      size = slice_length(size, *starts[i], *ends[i], steps[i]->number());
    } else {
      size = c.size_from(ends[i] ? 1 : 2, steps[i]->number() > 0 ? ceil_div(size, *steps[i]) : size);
    }
  }
  c.set_shape(std::move(shape));
}

/// The ends are not read: inference has turned them into the result's sizes.
Tensors fold_slice(const Call& call) {
  const Tensor& x = call[0];
  const Dims starts = call.ints(1), dims = call.result_dims();
  const Dims axes = call.has(3) ? call.ints(3) : sequence(0, std::ssize(starts));
  const Dims steps = call.has(4) ? call.ints(4) : Dims(starts.size(), 1);
  expect(axes.size() == starts.size() && steps.size() == starts.size() && std::ssize(dims) == x.rank() &&
         x.count() > 0);
  Dims strides = strides_of(x.dims());
  int64_t offset = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t axis = from_front(axes[i], x.rank()), size = x.dims()[axis];
    offset += std::clamp<int64_t>(starts[i] < 0 ? starts[i] + size : starts[i], 0, size - 1) * strides[axis];
    if (dims[axis] > 1) strides[axis] *= steps[i];
  }
  return {strided(x, dims, strides, offset)};
}

std::optional<Dims> first_axes(const Node& node) {
  const Fact& starts = node.input(1)->fact;
  if (!starts.is_static() || starts.shape->count().number() > rank_for_axes(node)) return std::nullopt;
  return sequence(0, starts.shape->count().number());
}

void slice_axes(AxisSheet& s) {
  const auto axes = named_axes(s.node);
  if (!axes) return;
  s.carry_all();
  for (const int64_t axis : *axes) s.forget(0, axis);
}

template <bool is_end>
Needs bound_needs(const Node& node) {
  const Dims axes = named_axes(node).value_or(Dims());
  const int64_t size = least_size(node.input(0), axes.empty() ? 0 : axes[0]);
  return is_end ? whole((size + 1) / 2, size) : whole(0, (size - 1) / 2);
}

Needs before_slice(const Node& node, size_t position, const Value& output, const Needs& result) {
  const Dims axes = named_axes(node).value_or(Dims());
  const int64_t at = std::ranges::find(axes, rank_for_axes(node) - 1) - axes.begin();
  const auto& starts = node.input(1)->fact.constant;
  std::optional<Dims> columns;
  if (starts && at < std::ssize(axes) && at < starts->count()) {
    const int64_t width = least_size(node.input(0), -1), start = starts->int_at(at);
    const int64_t first = std::clamp<int64_t>(start < 0 ? start + width : start, 0, width);
    columns = sequence(first, first + least_size(&output, -1));
  }
  return needs_before_pick(columns, node, position, output, result);
}

void export_slice(Draft& draft) {
  draft.count_from_front(3, draft.rank());
  if (draft.opset < 10 && draft.constant(4) != nullptr && draft.constant(4)->uniform() == 1)
    draft.set_input(4, nullptr);
}

// Split

void split_shape(Inference& c) {
  const Shape& given = c.shape(0);
  const int64_t axis = c.axis(c.attr("axis", 0), given.rank()), count = std::ssize(c.results);
  Shape lengths;
  if (c.has(1) && c.shape(1).count() != 0) {
    Expr total = 0;
    for (const auto& length : c.elements(1)) {
      lengths.push_back(length ? *length : c.size_from(1, given[axis]));
      total = total + lengths.back();
    }
    c.require(lengths.rank() == count, "there must be one length for each output");
    c.need_equal(given[axis], total, "entries to split", 1);
  } else {
    c.require(count > 0, "there are no outputs");
    const Expr length = ceil_div(given[axis], count);
    lengths.assign(count, length);
    lengths.back() = given[axis] - length * (count - 1);
  }
  for (int64_t i = 0; i < count; ++i) c.set_shape(given.with(axis, lengths[i]), i);
}

void split_range(Inference& c) {
  for (size_t output = 0; output < c.results.size(); ++output) c.set_range(c.range(0), output);
}

Tensors fold_split(const Call& call) {
  const Dims strides = strides_of(call[0].dims());
  const int64_t axis = call.axis();
  Tensors parts;
  int64_t begin = 0;
  for (size_t i = 0; i < call.node.outputs().size(); ++i) {
    parts.push_back(strided(call[0], call.result_dims(i), strides, begin * strides[axis]));
    begin += parts.back().dims()[axis];
  }
  return parts;
}

Needs split_needs(const Node& node) {
  const int64_t size = least_size(node.input(0), node.attr<int64_t>("axis", 0)), parts = least_size(node.input(1), 0);
  Dims sizes(parts, size / parts);
  sizes.back() += size % parts;
  return exactly(sizes);
}

Needs before_split(const Node& node, size_t position, const Value& output, const Needs& result) {
  if (node.attr<int64_t>("axis") != rank_for_axes(node) - 1) return needs_before_move(node, position, output, result);
  int64_t first = 0;
  for (int i = 0; i < output.position(); ++i) first += least_size(node.output(i), -1);
  return needs_before_pick(sequence(first, first + least_size(&output, -1)), node, position, output, result);
}

void normalize_split(Node& node) {
  if (node.input(1) != nullptr || node.attributes.has("num_outputs")) return;
  node.attributes.set("num_outputs", int64_t{std::ssize(node.outputs())});
}

void export_split(Draft& draft) {
  if (draft.opset >= 18 && draft.input(1) == nullptr) return;
  draft.attributes.erase("num_outputs");
  const Node& node = draft.node;
  if (draft.input(1) != nullptr) return;
  // Before opset 18 the parts are equal; since then the last may be shorter.
  const auto& shape = draft.input(0)->fact.shape;
  const auto axis = node.attr<int64_t>("axis");
  const int64_t parts = std::ssize(node.outputs());
  const Expr size = shape && axis >= 0 && axis < shape->rank() ? (*shape)[axis] : Expr::fresh(Source::analysis);
  if (floor_mod(size, Expr(parts)) == 0) return;
  if (size.is_number()) {
    Dims sizes(parts, ceil_div(size.number(), parts));
    sizes.back() = size.number() - (parts - 1) * sizes.front();
    draft.set_constant(1, Tensor::list(sizes));
  } else if (node.origin == nullptr || node.origin->op != "Split" || node.origin->attributes.has("num_outputs")) {
    draft.refuse_before(18, "cannot make unequal parts of an open axis");
  }
}

// Concat

void concat_shape(Inference& c) {
  // ONNX Runtime lets an empty operand have any shape.
  const auto is_empty = [&](size_t i) { return c.fact(i).shape && std::ranges::contains(c.shape(i), Expr(0)); };
  size_t first = 0;
  while (first < c.input_count() && (!c.fact(first).shape || is_empty(first))) ++first;
  if (first == c.input_count()) first = 0;
  Shape shape = c.shape(first);
  const int64_t axis = c.axis(c.attr("axis"), shape.rank());
  Expr length = 0;
  for (size_t i = 0; i < c.input_count(); ++i) {
    if (is_empty(i) && c.rank(i) != shape.rank()) continue;
    length = length + (c.fact(i).shape ? c.shape(i, shape.rank())[axis] : c.mint(Source::analysis, std::nullopt));
    if (!c.fact(i).shape || is_empty(i)) continue;
    for (int64_t other = 0; other < shape.rank(); ++other) {
      if (other != axis) shape[other] = c.need_equal(shape[other], c.shape(i)[other], "entries along an axis", i);
    }
  }
  c.set_shape(shape.with(axis, length));
}

void concat_range(Inference& c) {
  Range all = c.range(0);
  for (size_t i = 1; i < c.input_count(); ++i) all = all.join(c.range(i));
  c.set_range(all);
}

Tensors fold_concat(const Call& call) {
  const Dims dims = call.result_dims();
  const Type type = call.result_type();
  const int64_t outer = count_between(dims, 0, from_front(call.attr("axis"), std::ssize(dims)));
  const size_t total = element_count(dims) * element_size(type);
  std::vector<std::byte> bytes;
  bytes.reserve(total);
  for (int64_t row = 0; row < outer; ++row) {
    for (size_t i = 0; i < call.node.inputs().size(); ++i) {
      const size_t length = call[i].bytes().size() / outer;
      const Bytes part = call[i].bytes().subspan(row * length, length);
      bytes.insert(bytes.end(), part.begin(), part.end());
    }
  }
  expect(bytes.size() == total);
  return {Tensor(type, dims, std::move(bytes))};
}

void concat_axes(AxisSheet& s) {
  elementwise_axes(s);
  for (size_t input = 0; input < s.node.inputs().size(); ++input) s.forget(input, s.axis());
}

int64_t highest_rank(const Node& node) { return std::ranges::max(node.inputs() | std::views::transform(rank_of)); }

Needs before_concat(const Node& node, size_t position, const Value&, const Needs& result) {
  Needs needs = result;
  needs.all.contents.reset();
  if (node.attr<int64_t>("axis") != node.output()->fact.rank() - 1) return needs;
  int64_t first = 0;
  for (size_t i = 0; i < position; ++i) first += least_size(node.input(i), -1);
  const int64_t width = least_size(node.input(position), -1);
  needs.columns.clear();
  for (const auto& [column, need] : result.columns) {
    if (first <= column && column < first + width) needs.columns[column - first] = need;
  }
  if (const auto& contents = result.all.contents; contents && first + width <= std::ssize(*contents)) {
    needs.all.valid = {1, 4, true};
  }
  return needs;
}

void import_concat(Node& node, int, Origin&) {
  if (!node.attributes.has("axis")) node.attributes.set("axis", int64_t{1});
}

}  // namespace

Definitions slicing_ops() {
  return {
      moving_op({.name = "Slice",
                 .traits = picks | takes_slices | takes_any_length,
                 .operands = {{.position = 1, .role = Role::extents, .needs = bound_needs<false>},
                              {.position = 2, .role = Role::extents, .needs = bound_needs<true>},
                              {3, Role::axes},
                              {4, Role::extents, {.valid = {1, 2, true}}}},
                 .shape = slice_shape,
                 .fold = fold_slice,
                 .axes = slice_axes,
                 .default_axes = first_axes,
                 .needs_before = before_slice,
                 .on_export = export_slice}),
      moving_op({.name = "Split",
                 .traits = picks | takes_slices,
                 .operands = {{.position = 1, .role = Role::extents, .needs = split_needs}},
                 .shape = split_shape,
                 .range = split_range,
                 .fold = fold_split,
                 .axes = all_but_axis,
                 .needs_before = before_split,
                 .normalize = normalize_split,
                 .on_export = export_split}),
      moving_op({.name = "Concat",
                 .traits = joins | takes_any_length,
                 .shape = concat_shape,
                 .range = concat_range,
                 .fold = fold_concat,
                 .axes = concat_axes,
                 .axis_rank = highest_rank,
                 .needs_before = before_concat,
                 .on_import = import_concat}),
  };
}

}  // namespace onnxfit::ops
