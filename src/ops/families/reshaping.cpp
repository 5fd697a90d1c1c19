// Operators that lay the same elements out in another way.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

void same_contents(Inference& c) {
  if (works_on_sizes(c) && c.fact(0).contents) c.set_contents(*c.fact(0).contents);
}

Tensors fold_reshape(const Call& call) {
  expect(call[0].count() == element_count(call.result_dims()));
  return {call[0].reshaped(call.result_dims())};
}

OpDefinition reshaping_op(OpDefinition op) {
  op.traits = op.traits | reshapes | moves_data;
  op.contents = same_contents;
  op.range = same_range;
  op.fold = fold_reshape;
  op.needs_before = needs_before_move;
  return op;
}

Trait identity_traits(const Node& node) {
  return node.input(0)->fact.container == Container::tensor ? reshapes | moves_data : none;
}

// Reshape and Flatten

void reshape_shape(Inference& c) {
  const Elements wanted = c.elements(1);
  const auto& given = c.fact(0).shape;
  Shape shape;
  Dims open;
  for (int64_t axis = 0; axis < std::ssize(wanted); ++axis) {
    std::optional<Expr> size = wanted[axis];
    if (size == 0 && c.attr("allowzero", 0) == 0) size = given ? std::optional(c.size(0, axis)) : std::nullopt;
    if (size == -1) size.reset();
    if (!size) open.push_back(axis);
    shape.push_back(size.value_or(1));
  }
  c.require(std::ranges::count(wanted, Expr(-1)) <= 1, "the shape has more than one -1");
  if (given && open.empty()) {
    c.need_equal(given->count(), shape.count(), "elements", 1);
  } else if (given && open.size() == 1 && shape.count() != 0) {
    shape[open[0]] = c.need_multiple(given->count(), shape.count(), "elements", 1);
  } else {
    std::optional<Expr> bound;
    if (given && given->count().low() > 0 && shape.count() != 0) bound = floor_div(given->count(), shape.count());
    for (const int64_t axis : open) shape[axis] = c.size_from(1, bound);
  }
  c.set_shape(std::move(shape));
}

Needs reshape_needs(const Node& node) {
  Dims merged = last_of(least_dims(node.input(0)), least_size(node.input(1), 0));
  merged[0] = -1;
  return exactly(merged);
}

void export_reshape(Draft& draft) {
  const auto& result = draft.node.output()->fact.shape;
  const bool has_no_zero =
      draft.constant(1) != nullptr
          ? !std::ranges::contains(draft.constant(1)->ints(), 0)
          : result && std::ranges::all_of(*result, [](const Expr& size) { return size.low() > 0; });
  // Many importers that refuse allowzero=1 take the same Reshape without it.
  if (has_no_zero && draft.node.attr<int64_t>("allowzero") != 0) draft.attributes.erase("allowzero");
}

void flatten_shape(Inference& c) {
  if (!c.fact(0).shape) return c.set_shape({c.attr("axis", 1) == 0 ? Expr(1) : c.size_from(1), c.size_from(1)});
  const Shape& shape = c.shape(0);
  const int64_t axis = c.attr("axis", 1) == shape.rank() ? shape.rank() : c.axis(c.attr("axis", 1), shape.rank());
  c.set_shape({shape.part(0, axis).count(), shape.part(axis, shape.rank()).count()});
}

// Squeeze and Unsqueeze

void squeeze_shape(Inference& c) {
  const Shape& given = c.shape(0);
  const bool names_axes = c.has(1) && c.shape(1).count() != 0;
  if (names_axes && !c.is_constant(1)) {
    const int64_t rank = given.rank() - std::ssize(c.elements(1));
    c.require(rank >= 0, "there are more axes to remove than there are axes");
    return c.set_shape(c.shape_from(1, rank, given.count().low() > 0 ? std::optional(given.count()) : std::nullopt));
  }
  const Dims axes = names_axes ? c.axes(c.ints(1), given.rank()) : Dims{};
  Shape shape;
  for (int64_t axis = 0; axis < given.rank(); ++axis) {
    if (!names_axes && given[axis] != 1 && !provably_different(given[axis], 1)) return;
    if (names_axes ? std::ranges::contains(axes, axis) : given[axis] == 1) {
      c.need_equal(given[axis], 1, "entries along a removed axis");
    } else {
      shape.push_back(given[axis]);
    }
  }
  c.set_shape(std::move(shape));
}

Needs squeeze_needs(const Node& node) {
  Dims axes = sequence(0, std::ssize(least_dims(node.input(0))));
  std::erase_if(axes, [&](int64_t axis) { return least_size(node.input(0), axis) != 1; });
  axes.resize(least_size(node.input(1), 0));
  return exactly(axes);
}

void unsqueeze_shape(Inference& c) {
  Shape shape = c.shape(0);
  const int64_t rank = shape.rank() + std::ssize(c.elements(1));
  if (!c.is_constant(1)) {
    Expr largest = 1;
    for (const Expr& size : shape) largest = max(largest, size);
    return c.set_shape(c.shape_from(1, rank, largest));
  }
  Dims axes = c.axes(c.ints(1), rank);
  std::ranges::sort(axes);
  c.require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is named twice");
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  c.set_shape(std::move(shape));
}

Needs unsqueeze_needs(const Node& node) { return exactly(sequence(0, least_size(node.input(1), 0))); }

// Transposes

void transpose_shape(Inference& c) {
  const Shape& given = c.shape(0);
  const Dims permutation = c.node.attr<Dims>("perm", {});
  if (permutation.empty()) return c.set_shape(Shape(given.rbegin(), given.rend()));
  c.require(std::ranges::is_permutation(permutation, sequence(0, given.rank())), "perm must name each axis once");
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(given[axis]);
  c.set_shape(std::move(shape));
}

Tensor permuted(const Tensor& x, const Dims& permutation) {
  expect(std::ssize(permutation) == x.rank());
  const Dims own = strides_of(x.dims());
  Dims dims, strides;
  for (const int64_t axis : permutation) {
    dims.push_back(x.dims()[from_front(axis, x.rank())]);
    strides.push_back(own[from_front(axis, x.rank())]);
  }
  return strided(x, dims, strides);
}

Tensors fold_transpose(const Call& call) {
  Dims reversed = sequence(0, call[0].rank());
  std::ranges::reverse(reversed);
  return {permuted(call[0], call.node.attr<Dims>("perm", reversed))};
}

void transpose_axes(AxisSheet& s) {
  const Dims permutation = s.node.attr<Dims>("perm", {});
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) s.set(0, permutation[axis], axis);
}

void normalize_transpose(Node& node) {
  if (node.attributes.has("perm") || rank_of(node.input(0)) < 0) return;
  Dims reversed = sequence(0, rank_of(node.input(0)));
  std::ranges::reverse(reversed);
  node.attributes.set("perm", std::move(reversed));
}

void depth_to_space_shape(Inference& c) {
  const Shape& x = c.shape(0, 4);
  const Expr block = c.positive_attr("blocksize");
  c.set_shape({x[0], c.need_multiple(x[1], block * block, "channels"), x[2] * block, x[3] * block});
}

Tensors fold_depth_to_space(const Call& call) {
  const Dims& d = call[0].dims();
  const int64_t block = call.attr("blocksize");
  expect(d.size() == 4 && block > 0 && d[1] % (block * block) == 0);
  const int64_t channels = d[1] / (block * block);
  const Tensor moved = call.node.attr<std::string>("mode", "DCR") == "DCR"
                           ? permuted(call[0].reshaped({d[0], block, block, channels, d[2], d[3]}), {0, 3, 4, 1, 5, 2})
                           : permuted(call[0].reshaped({d[0], channels, block, block, d[2], d[3]}), {0, 1, 4, 2, 5, 3});
  return {moved.reshaped({d[0], channels, d[2] * block, d[3] * block})};
}

void space_to_depth_shape(Inference& c) {
  const Shape& x = c.shape(0, 4);
  const Expr block = c.positive_attr("blocksize");
  c.set_shape(
      {x[0], x[1] * block * block, c.need_multiple(x[2], block, "rows"), c.need_multiple(x[3], block, "columns")});
}

}  // namespace

Definitions reshaping_ops() {
  return {
      {.name = "Identity",
       .traits = forwards | selects,
       .traits_of_node = identity_traits,
       .shape = [](Inference& c) { c.set(c.fact(0)); },
       .fold = fold_reshape,
       .axes = elementwise_axes,
       .needs_before = needs_before_move},
      reshaping_op({.name = "Reshape",
                    .traits = selects,
                    .operands = {{.position = 1, .role = Role::sizes, .needs = reshape_needs}},
                    .shape = reshape_shape,
                    .on_export = export_reshape}),
      reshaping_op({.name = "Flatten", .shape = flatten_shape}),
      reshaping_op({.name = "Squeeze",
                    .operands = {{.position = 1, .role = Role::axes, .needs = squeeze_needs}},
                    .shape = squeeze_shape,
                    .on_export = export_axes}),
      reshaping_op({.name = "Unsqueeze",
                    .operands = {{.position = 1, .role = Role::axes, .needs = unsqueeze_needs}},
                    .shape = unsqueeze_shape,
                    .axis_rank = [](const Node& node) { return node.output()->fact.rank(); },
                    .on_export = [](Draft& draft) { draft.count_from_front(1, rank_for_axes(draft.node)); }}),
      moving_op({.name = "Transpose",
                 .traits = permutes_axes,
                 .shape = transpose_shape,
                 .fold = fold_transpose,
                 .axes = transpose_axes,
                 .normalize = normalize_transpose}),
      moving_op({.name = "DepthToSpace",
                 .shape = depth_to_space_shape,
                 .fold = fold_depth_to_space,
                 .axes = only_batch_axis}),
      moving_op({.name = "SpaceToDepth", .shape = space_to_depth_shape, .axes = only_batch_axis}),
  };
}

}  // namespace onnxfit::ops
