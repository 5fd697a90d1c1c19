// Operators that read sizes, or that make a tensor of given sizes.
#include <algorithm>

#include "passes/pad/translator.hpp"

namespace onnxfit {
namespace {

AxisLayouts part_of(const AxisLayouts& layouts, int64_t begin, int64_t end) {
  return {layouts.begin() + begin, layouts.begin() + end};
}

/// The true sizes, as int64[1] each.
ValueRefs true_sizes(const Padded& x, Translator& t) {
  const ValueRef stored = t.b.op("Shape", {x.data});
  ValueRefs sizes;
  for (int64_t axis = 0; axis < x.data.rank(); ++axis) {
    sizes.push_back(x.layout(axis) ? carry(t.layouts.count(x.layout(axis)), Type::i64)
                                   : slice(stored, 0, axis, axis + 1));
  }
  return sizes;
}

Paddeds shape(const Node& node, Paddeds in, Translator& t) {
  const int64_t rank = in[0].data.rank();
  const auto resolved = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = resolved(node.attr<int64_t>("start", 0)), end = resolved(node.attr<int64_t>("end", rank));
  return {Padded(slice(concat(true_sizes(in[0], t), 0), 0, start, std::max(start, end)))};
}

Paddeds size(const Node&, Paddeds in, Translator& t) {
  ValueRef product;
  for (const ValueRef& along : true_sizes(in[0], t)) product = product ? product * along : along;
  return {Padded(reshape(product, {}))};
}

/// The shortest runs of axes, from `i` and `j` on, that hold equally many elements; failing that, all the rest.
std::pair<int64_t, int64_t> next_group(const Shape& from, int64_t i, const Shape& to, int64_t j) {
  for (int64_t length = 1; length <= from.rank() - i + to.rank() - j; ++length) {
    for (int64_t taken = std::max<int64_t>(0, length - (to.rank() - j)); taken <= std::min(length, from.rank() - i);
         ++taken) {
      if (from.part(i, i + taken).count() == to.part(j, j + length - taken).count())
        return {i + taken, j + length - taken};
    }
  }
  return {from.rank(), to.rank()};
}

// Axes are taken in groups with equally many elements:  [n,6,m] -> [n,2,3m]  is  n -> n  and  6,m -> 2,3m.
// A group is flattened under its mask. Rows move only if the axes that it is split into are laid out otherwise.
Paddeds reshaping(const Node& node, Paddeds in, Translator& t) {
  require(node.input(0)->fact.shape && node.output()->fact.shape, "has a result of unknown rank");
  const Shape &from = *node.input(0)->fact.shape, &to = *node.output()->fact.shape;
  const Padded& x = in[0];
  Shape grouped, result_rows;
  AxisLayouts has, wants, result_layouts;
  for (int64_t i = 0, j = 0; i < from.rank() || j < to.rank();) {
    const auto [i_end, j_end] = next_group(from, i, to, j);
    const Shape rows = x.data.shape().part(i, i_end);
    grouped.push_back(rows.count());
    has.push_back(t.layouts.merged(rows, part_of(x.all_layouts(), i, i_end)));
    for (int64_t axis = j; axis < j_end; ++axis) {
      const Layout* layout = j_end - j == 1 ? has.back() : t.layouts.of(to[axis]);
      result_layouts.push_back(layout);
      result_rows.push_back(j_end - j == 1 ? grouped.back() : layout ? layout->rows : to[axis]);
    }
    wants.push_back(t.layouts.merged(result_rows.part(j, j_end), part_of(result_layouts, j, j_end)));
    i = i_end, j = j_end;
  }
  if (has == wants)
    return {x.relabelled([&](ValueRef values) { return reshape(values, result_rows); }, result_layouts)};

  const auto regroup = [&](ValueRef values) {
    values = reshape(values, grouped);
    for (int64_t group = 0, i = 0, j = 0; group < grouped.rank(); ++group) {
      const auto [i_end, j_end] = next_group(from, i, to, j);
      values = t.layouts.move(values, group, has[group], wants[group], result_rows.part(j, j_end).count());
      i = i_end, j = j_end;
    }
    return reshape(values, result_rows);
  };
  return {x.rearranged(regroup, result_layouts)};
}

struct Extent {
  const Layout* layout;
  Expr rows;
};

/// For an axis whose true size is `size`, and is one element of the operand at `position`.
Extent extent_of(const Node& node, const Paddeds& in, size_t position, int64_t element, const Expr& size,
                 Translator& t) {
  const Expr known = known_element(node, position, in[position], element).value_or(size);
  const Layout* layout = t.layouts.can_compute(known)
                             ? t.layouts.of(known)
                             : t.layouts.counted(size, slice(in[position].data, 0, element, element + 1), std::nullopt);
  return {layout, layout ? layout->rows : known};
}

Paddeds constant_of_shape(const Node& node, Paddeds in, Translator& t) {
  Shape rows;
  AxisLayouts layouts;
  for (int64_t axis = 0; axis < in[0].data.dim(0); ++axis) {
    const Extent extent = extent_of(node, in, 0, axis, result_size(node, axis), t);
    rows.push_back(extent.rows);
    layouts.push_back(extent.layout);
  }
  return {Padded(t.b.repeat(node, {t.b.sizes(rows)})[0], layouts)};
}

Paddeds expanding(const Node& node, Paddeds in, Translator& t) {
  const int64_t asked = in[1].data.dim(0), rank = std::max(asked, in[0].data.rank());
  AxisLayouts layouts = in[0].all_layouts();
  layouts.insert(layouts.begin(), rank - in[0].data.rank(), nullptr);
  Padded x = in[0].relabelled([&](ValueRef values) { return with_rank(values, rank); }, layouts);
  Shape rows = x.data.shape();
  for (int64_t axis = rank - asked; axis < rank; ++axis) {
    const Expr size = result_size(node, axis);
    if (x.layout(axis) ? x.layout(axis)->size == size : rows[axis].low() > 1 || rows[axis] == size) continue;
    const Extent extent = extent_of(node, in, 1, axis - (rank - asked), size, t);
    Padded target(t.b.iota(index_type, extent.rows), {extent.layout});
    layouts[axis] = t.align({{&x, axis}, {&target, 0}});
    rows[axis] = broadcast(x.data.size(axis), target.data.size(0));
  }
  return {x.relabelled([&](ValueRef values) { return expand(values, rows); }, layouts)};
}

Paddeds tile(const Node& node, Paddeds in, Translator& t) {
  const Padded& x = in[0];
  Shape repeats;
  AxisLayouts layouts;
  for (int64_t axis = 0; axis < x.data.rank(); ++axis) {
    const Extent times = extent_of(node, in, 1, axis, Expr::fresh(Source::data), t);
    repeats.push_back(times.rows);
    layouts.push_back(t.layouts.merged({times.rows, x.data.size(axis)}, {times.layout, x.layout(axis)}));
  }
  return {x.rearranged([&](ValueRef values) { return t.b.op("Tile", {values, t.b.sizes(repeats)}); }, layouts)};
}

Paddeds range(const Node& node, Paddeds in, Translator& t) {
  const ValueRef start = reshape(in[0].data, {}), limit = reshape(in[1].data, {}), delta = reshape(in[2].data, {});
  const Expr size = result_size(node, 0);
  const Layout* layout = nullptr;
  if (t.layouts.can_compute(size)) {
    layout = t.layouts.of(size);
  } else if (is_float(start.type())) {
    layout = t.layouts.counted(size, unary("Ceil", (limit - start) / delta), std::nullopt);
  } else {
    const double step = delta.number(), length = std::abs(step);
    const ValueRef span = step > 0 ? limit - start : start - limit;
    layout = t.layouts.counted(size, (span + (length - 1)) / length, std::nullopt);
  }
  const Padded steps = t.counting(layout, layout ? layout->rows : size, Type::i64);
  const bool counts = start.is_constant() && delta.is_constant() && start.number() == 0 && delta.number() == 1;
  if (counts && start.type() == Type::i64) return {steps};
  return {Padded(start + cast(steps.data, start.type()) * delta, {layout})};
}

/// Only axes that it leaves alone may be padded.
Paddeds resize(const Node& node, Paddeds in, Translator& t) {
  const Padded& x = in[0];
  Shape rows;
  for (int64_t axis = 0; axis < x.data.rank(); ++axis) {
    const Expr size = result_size(node, axis);
    require(x.layout(axis) ? size == (*node.input(0)->fact.shape)[axis] : !t.layouts.is_dynamic(size),
            "resizes to or from a size that depends on the data");
    rows.push_back(x.layout(axis) ? x.data.size(axis) : size);
  }
  require(node.attr<std::string>("coordinate_transformation_mode") != "tf_crop_and_resize", "crops padded rows");
  in.resize(4);
  if (in[3].data && !node.attributes.has("axes")) in[3].data = t.b.sizes(rows);
  return {Padded(t.b.repeat(node, {x.data, in[1].data, in[2].data, in[3].data})[0], x.layouts)};
}

}  // namespace

Padded merge_axes(const Padded& x, int64_t begin, int64_t end, Translator& t) {
  const Shape rows = x.data.shape();
  AxisLayouts layouts = x.all_layouts();
  const Layout* merged = t.layouts.merged(rows.part(begin, end), part_of(layouts, begin, end));
  layouts.insert(layouts.erase(layouts.begin() + begin, layouts.begin() + end), merged);
  const Shape flat = joined(joined(rows.part(0, begin), {rows.part(begin, end).count()}), rows.part(end, rows.rank()));
  return x.relabelled([&](ValueRef values) { return reshape(values, flat); }, layouts);
}

Implementations<Paddable> shaping_paddings() {
  return {
      {"ConstantOfShape", {constant_of_shape}},
      {"Expand", {expanding}},
      {"Flatten", {reshaping}},
      {"Range", {range}},
      {"Reshape", {reshaping}},
      {"Resize", {resize}},
      {"Shape", {shape}},
      {"Size", {size}},
      {"Squeeze", {reshaping}},
      {"Tile", {tile}},
      {"Unsqueeze", {reshaping}},
  };
}

}  // namespace onnxfit
