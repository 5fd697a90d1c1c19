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

/// Without allowzero, a size that comes to 0 at run time copies the input's. Mostly that is 0 as well, or the node
/// fails. It runs on other sizes than it was given if a -1, or another 0, leaves it no elements to miss:
///
///   x[n,4] to [-1,n]  gives [0,4] at n = 0       x[n,4,n] to [4,n,n]  gives [4,4,0]
///
/// Returns whether `shape` has changed. Where it takes two sizes that are 0 independently, it is left as it is.
bool copy_for_zeros(Inference& c, Shape& shape, bool has_rest) {
  const Shape &given = c.shape(0), wanted = shape;
  Shape actual = wanted;
  Dims copying;
  for (int64_t axis = 0; axis < wanted.rank(); ++axis) {
    if (wanted[axis].is_number() || wanted[axis].low() > 0) continue;
    if (axis >= given.rank()) {
      c.need_at_least(wanted[axis], 1, "as a size", 1);
    } else if (!provably_empty_with(wanted[axis], given[axis])) {
      actual[axis] = wanted[axis] + given[axis] * is_less(wanted[axis], 1);
      copying.push_back(axis);
    }
  }
  if (has_rest && c.demands() != nullptr && !actual.is_static())
    c.need_at_least(actual.count(), 1, "elements beside a -1", 1);
  for (const int64_t axis : copying) {
    const bool empties_input = provably_empty_with(wanted[axis], given.count());
    if (!has_rest && empties_input && c.demands() != nullptr)
      c.need_at_least(wanted[axis], min(actual.count(), 1), "as a size", 1);
    const auto empties = [&](int64_t other) {
      return other != axis && other < given.rank() && provably_empty_with(wanted[axis], actual[other]);
    };
    const bool fails = has_rest == std::ranges::any_of(sequence(0, wanted.rank()), empties);
    if (!fails || (!has_rest && !empties_input)) shape[axis] = actual[axis];
  }
  return shape != wanted;
}

void reshape_shape(Inference& c) {
  const Elements wanted = c.elements(1);
  const auto& given = c.fact(0).shape;
  const bool copies = c.attr("allowzero", 0) == 0, has_rest = std::ranges::contains(wanted, Expr(-1));
  c.require(std::ranges::count(wanted, Expr(-1)) <= 1, "the shape has more than one -1");
  Expr product = 1;
  for (const auto& size : wanted) product = product * size.value_or(1);
  // A size that comes to -1 is the rest too, unless there is one already or the count rules it out.
  const bool may_be_rest = !has_rest && (!given || given->count() != product);
  Shape shape;
  Dims open;
  for (int64_t axis = 0; axis < std::ssize(wanted); ++axis) {
    std::optional<Expr> size = wanted[axis];
    if (size == 0 && copies) size = given ? std::optional(c.size(0, axis)) : std::nullopt;
    if (size == -1 || (size && !size->is_number() && size->low() < 0 && may_be_rest)) size.reset();
    if (size && copies && !given && size->low() <= 0) size.reset();
    if (!size) open.push_back(axis);
    shape.push_back(size && size->is_number() ? *size : size.value_or(1).at_least(0));
  }
  const Expr count = shape.count();
  const bool has_copied = given && copies && open.size() <= (has_rest ? 1 : 0) && copy_for_zeros(c, shape, has_rest);
  if (given && open.empty()) {
    c.need_equal(given->count(), has_copied && given->count() != count ? shape.count() : count, "elements", 1);
  } else if (given && open.size() == 1 && count != 0 && (has_rest || count.low() > 0)) {
    // With a copy in place of a 0 that also empties the input, nothing is left for the rest.
    const bool is_emptied = has_copied && provably_empty_with(count, given->count());
    const Expr rest = c.need_multiple(given->count(), has_copied && !is_emptied ? shape.count() : count, "elements", 1);
    shape[open[0]] = is_emptied ? rest * min(count, 1) : rest;
  } else {
    std::optional<Expr> bound;
    if (given && given->count().low() > 0 && count.low() > 0) bound = floor_div(given->count(), count);
    for (const int64_t axis : open) shape[axis] = c.size_from(1, bound);
  }
  c.set_shape(std::move(shape));
}

Needs reshape_needs(const Node& node) {
  Dims merged = last_of(least_dims(node.input(0)), least_size(node.input(1), 0));
  merged[0] = -1;
  return exactly(merged);
}

/// Many importers that refuse allowzero=1 take the same Reshape without it.
void export_reshape(Draft& draft) {
  if (draft.node.attr<int64_t>("allowzero") == 0) return;
  const auto& result = draft.node.output()->fact.shape;
  const bool has_no_zero = draft.constant(1) != nullptr && !std::ranges::contains(draft.constant(1)->ints(), 0);
  if (has_no_zero || (result && !needs_allowzero(draft.input(0)->fact, *result))) draft.attributes.erase("allowzero");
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
