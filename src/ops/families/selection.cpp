// Operators that choose elements by their values.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

void compress_shape(Inference& c) {
  const bool has_axis = c.node.attributes.has("axis");
  const Shape shape = has_axis ? c.shape(0) : Shape{c.fact(0).shape ? c.shape(0).count() : Expr(Expr::unbounded)};
  const int64_t axis = c.axis(c.attr("axis", 0), shape.rank());
  if (c.is_constant(1) && shape[axis].is_number()) {
    Dims keep = c.ints(1);
    keep.resize(std::min(std::ssize(keep), shape[axis].number()));
    return c.set_shape(shape.with(axis, std::ssize(keep) - std::ranges::count(keep, 0)));
  }
  c.set_shape(shape.with(axis, c.size_from(1, c.fact(1).shape ? min(shape[axis], c.shape(1).count()) : shape[axis])));
}

void non_zero_shape(Inference& c) {
  c.set_type(Type::i64);
  if (!c.fact(0).shape) return c.set_shape({c.mint(Source::analysis, std::nullopt), c.size_from(0)});
  const Expr rows = std::max<int64_t>(c.rank(0), 1), count = c.shape(0).count();
  if (c.is_constant(0) && is_numeric(c.type(0))) {
    return c.set_shape({rows, count - std::ranges::count(c.fact(0).constant->doubles(), 0.0)});
  }
  // Old exporters spell arange(n) as NonZero of n ones.
  c.set_shape({rows, c.range(0).contains(0) ? c.size_from(0, count) : count});
}

void non_zero_range(Inference& c) {
  Range all = zero;
  for (const Expr& size : c.shape(0)) all = all.join(positions_in(size));
  c.set_range(all);
}

void unique_shape(Inference& c) {
  for (size_t output = 1; output < 4; ++output) c.set_type(Type::i64, output);
  const Shape shape = c.node.attributes.has("axis") ? c.shape(0) : Shape{c.shape(0).count()};
  const int64_t axis = c.axis(c.attr("axis", 0), shape.rank());
  const Expr found = c.size_from(0, shape[axis]);
  c.set_shape(shape.with(axis, found));
  c.set_shape({found}, 1);
  c.set_shape({shape[axis]}, 2);
  c.set_shape({found}, 3);
  c.set_range(positions_in(shape[axis]), 1);
  c.set_range(positions_in(shape[axis]), 2);
  c.set_range({0, range_of(shape[axis]).high, true}, 3);
}

void suppression_shape(Inference& c) {
  c.set_type(Type::i64);
  if (!c.fact(0).shape || !c.fact(1).shape) return c.set_shape({c.data_size(), 3});
  const Shape &boxes = c.shape(0, 3), &scores = c.shape(1, 3);
  Expr each = c.need_equal(boxes[1], scores[2], "boxes", 1);
  c.set_range(positions_in(max(max(scores[0], scores[1]), each)));
  if (!c.has(2)) {
    each = 0;
  } else if (const auto most = c.element(2)) {
    each = min(each, max(*most, 0));
  }
  c.set_shape({c.data_size(scores[0] * scores[1] * each), 3});
}

Needs box_count_needs(const Node& node) { return whole(1, least_size(node.input(0), 1)); }

void top_k_shape(Inference& c) {
  c.set_type(Type::i64, 1);
  const int64_t axis = c.axis(c.attr("axis", -1), c.rank(0));
  const Expr& available = c.size(0, axis);
  const auto wanted = c.element(1);
  if (wanted) c.need_at_least(available, *wanted, "candidates", 1);
  const Expr most = min(available, static_cast<int64_t>(std::clamp(c.range(1).high, 0.0, 0x1p62)));
  const Shape shape =
      c.shape(0).with(axis, wanted ? *wanted : c.size_from(1, c.range(1).high < 0x1p31 ? most : available));
  c.set_shape(shape);
  c.set_shape(shape, 1);
  c.set_range(positions_in(available), 1);
}

Needs top_k_needs(const Node& node) { return whole(1, least_size(node.input(0), node.attr<int64_t>("axis", -1))); }

void export_top_k(Draft& draft) {
  if (draft.opset < 11) draft.attributes.erase("sorted");
}

}  // namespace

Definitions selection_ops() {
  return {
      moving_op(
          {.name = "Compress", .traits = filters | picks, .operands = {{1, Role::indices}}, .shape = compress_shape}),
      {.name = "NonZero",
       .traits = filters | selects,
       .numerics = Numerics::orders,
       .operands = {{.position = 0, .need = {.landmarks = {0}}}},
       .shape = non_zero_shape,
       .range = non_zero_range},
      {.name = "Unique",
       .traits = filters | selects | tests_equality,
       .numerics = Numerics::orders,
       .shape = unique_shape,
       .range = same_range},
      {.name = "NonMaxSuppression",
       .traits = filters,
       .operands = {{.position = 2, .needs = box_count_needs}, {.position = 3, .need = {.valid = {0, 1}}}},
       .shape = suppression_shape},
      {.name = "TopK",
       .traits = selects | mixes_along_axis,
       .numerics = Numerics::orders,
       .operands = {{.position = 1, .role = Role::extents, .needs = top_k_needs}},
       .shape = top_k_shape,
       .range = same_range,
       .axes = all_but_axis,
       .on_export = export_top_k,
       .renamed_attributes = {{"k", "K"}}},
  };
}

}  // namespace onnxfit::ops
