#include "passes/pad/layout.hpp"

#include <algorithm>

namespace onnxfit {
namespace {

/// A count with a looser bound than this has, for the purpose of padding, none.
constexpr double most_rows_worth_keeping = 1 << 24;

Range up_to(const Expr& high) { return {0, static_cast<double>(high.high()), true}; }

ValueRef index_of(Builder& b, const Expr& size) {
  if (size.is_number()) return b.constant(Tensor::from_ints(index_type, {1}, {size.number()}));
  return cast(b.sizes({size}), index_type);
}

}  // namespace

const Layout* Layouts::add(Layout layout) {
  require(layout.most.high() > 0, "has a result that is always empty");
  require(!layout.rows.depends_on(Source::data), "has no bound on the size of its result");
  return &all_.emplace_back(std::move(layout));
}

const Layout* Layouts::masked(const Expr& size, ValueRef mask, const Expr& most, bool is_prefix) {
  return add({.size = size, .rows = mask.size(0), .most = most, .is_prefix = is_prefix, .mask = mask, .count = {}});
}

const Layout* Layouts::prefix(const Expr& size, ValueRef count, const Expr& rows) {
  return add({.size = size, .rows = rows, .most = rows, .is_prefix = true, .mask = {}, .count = count});
}

const Layout* Layouts::counted(const Expr& size, ValueRef count, std::optional<Expr> most) {
  if (can_compute(size) && bound_of(size)) return compacted(of(size));
  const auto tighten = [&](const Expr& bound) { most = most ? min(*most, bound) : bound; };
  if (const auto bound = bound_of(size)) tighten(*bound);
  if (count.range().high <= most_rows_worth_keeping) tighten(static_cast<int64_t>(count.range().high));
  if (most && most->is_number() && most->number() > most_rows_worth_keeping) most.reset();
  count = reshape(count, {1});
  if (max_rows_ && (!most || most->high() > *max_rows_)) return cut(size, count);
  require(most.has_value(), "nothing bounds its length; give a bound with --max-rows N");
  return prefix(size, clamped_index(count, *most + 1), *most);
}

const Layout* Layouts::cut(const Expr& size, ValueRef count) {
  overflows_.push_back(greater(count, static_cast<double>(*max_rows_)));
  return prefix(size, clamped_index(count, *max_rows_ + 1), *max_rows_);
}

const Layout* Layouts::compacted(const Layout* layout) {
  if (!layout || layout->is_prefix) return layout;
  const Layout*& known = compacted_[layout];
  if (!known) known = prefix(layout->size, count(layout), layout->most);
  return known;
}

const Layout* Layouts::capped(const Layout* layout) {
  if (!layout || !max_rows_ || layout->most.high() <= *max_rows_) return layout;
  const Layout*& known = capped_[layout];
  if (!known) known = cut(layout->size, count(layout));
  return known;
}

const Layout* Layouts::merged(const Shape& all_rows, const AxisLayouts& all_layouts) {
  // [n,2,3] and [n,6] flatten alike, and must give one layout.
  Shape rows;
  AxisLayouts layouts;
  for (size_t axis = 0; axis < all_rows.size(); ++axis) {
    if (!all_layouts[axis] && !layouts.empty() && !layouts.back()) {
      rows.back() = rows.back() * all_rows[axis];
    } else if (all_layouts[axis] || all_rows[axis] != 1) {
      rows.push_back(all_rows[axis]);
      layouts.push_back(all_layouts[axis]);
    }
  }
  if (layouts.size() <= 1) return layouts.empty() ? nullptr : layouts[0];
  for (const Merger& merger : mergers_) {
    if (merger.rows == rows && merger.layouts == layouts) return merger.result;
  }

  Expr size = 1, most = 1;
  ValueRef live;
  for (int64_t axis = 0; axis < rows.rank(); ++axis) {
    const Layout* layout = layouts[axis];
    size = size * (layout ? layout->size : rows[axis]);
    most = most * (layout ? layout->most : rows[axis]);
    if (!layout) continue;
    const ValueRef along = along_axis(mask(layout), axis, rows.rank());
    live = live ? live & along : along;
  }
  const bool stays_prefix = layouts.size() == 2 && !layouts[1] && layouts[0]->is_prefix;
  const Layout* result = stays_prefix ? prefix(size, count(layouts[0]) * index_of(b_, rows[1]), rows.count())
                                      : masked(size, flatten(expand(live, rows)), most);
  mergers_.push_back({rows, layouts, result});
  return result;
}

ValueRef Layouts::mask(const Layout* layout, const Expr& rows) {
  if (!layout) return b_.full(Type::boolean, {rows}, 1);
  if (!layout->mask) layout->mask = less(b_.iota(index_type, layout->rows), layout->count);
  return layout->mask;
}

ValueRef Layouts::count(const Layout* layout, const Expr& rows) {
  if (!layout) return index_of(b_, rows);
  if (!layout->count) {
    layout->count = promise(reduce("ReduceSum", carry(layout->mask, index_type), {0}, true), up_to(layout->most));
  }
  return layout->count;
}

ValueRef Layouts::ranks(const Layout* layout) {
  if (layout->is_prefix) return b_.iota(index_type, layout->rows);
  const ValueRef totals = b_.op("CumSum", {carry(layout->mask, index_type), b_.scalar(Type::i64, 0)});
  return maximum(promise(totals, up_to(layout->most)) - 1, 0);
}

ValueRef Layouts::rows_holding(const Layout* layout, const Expr& count) {
  if (layout->is_prefix) return clamped_index(b_.iota(index_type, count), layout->rows);
  const Expr found = min(count, layout->rows);
  const Attributes attributes = found.is_number() ? Attributes{{"count", found.number()}} : Attributes{};
  return resized(b_.op("onnxfit.LivePositions", {layout->mask}, attributes), 0, count);
}

ValueRef Layouts::move(ValueRef x, int64_t axis, const Layout* from, const Layout* to, const Expr& rows) {
  if (from == to) return x;
  const bool spreads = to && !to->is_prefix;
  const Expr packed = !to ? rows : spreads ? to->most : to->rows;
  x = from && !from->is_prefix ? gather(x, rows_holding(from, packed), axis) : resized(x, axis, packed);
  return spreads ? gather(x, ranks(to), axis) : x;
}

void Layouts::trust(const Shape& shape) {
  for (const Expr& size : shape) trusted_.insert_range(size.symbols());
}

bool Layouts::is_dynamic(const Expr& size) const {
  return size.depends_on(Source::data) ||
         std::ranges::any_of(size.symbols(), [&](const Expr& symbol) { return homes_.contains(symbol); });
}

bool Layouts::can_compute(const Expr& size) const {
  if (homes_.contains(size)) return true;
  if (!is_dynamic(size)) {
    const auto is_readable = [&](const Expr& symbol) {
      return !symbol.depends_on(Source::analysis) || trusted_.contains(symbol);
    };
    return std::ranges::all_of(size.symbols(), is_readable);
  }
  const Outermost outer = outermost(size);
  return !outer.operands.empty() && can_compute(outer.operands[0]) && can_compute(outer.operands[1]);
}

ValueRef Layouts::compute(const Expr& size) {
  if (const auto home = homes_.find(size); home != homes_.end()) return count(home->second);
  if (!is_dynamic(size)) return index_of(b_, size);
  const Outermost outer = outermost(size);
  require(!outer.operands.empty(), "has a size that cannot be traced to its source");
  const ValueRef x = compute(outer.operands[0]), y = compute(outer.operands[1]);
  using enum Outermost::Kind;
  if (outer.kind == sum) return x + y;
  if (outer.kind == product) return x * y;
  if (outer.kind == min) return minimum(x, y);
  if (outer.kind == max) return maximum(x, y);
  if (outer.kind == broadcast) return where(equal(x, 1), y, x);

  require(outer.operands[1].low() >= 0, "has a size that is divided by a number that may be negative");
  const ValueRef divisor = y.range().low >= 1 ? y : maximum(y, 1);
  if (outer.kind == floor_mod) return binary("Mod", x, divisor);
  return (outer.operands[0].low() >= 0 ? x : x - binary("Mod", x, divisor)) / divisor;
}

std::optional<Expr> Layouts::bound_of(const Expr& size) const {
  // A layout may be tighter than inference knew, as when a later Slice has limited an NMS.
  std::unordered_map<Expr, Expr, Hash> stand_ins;
  for (const Expr& symbol : size.symbols()) {
    if (const auto home = homes_.find(symbol); home != homes_.end()) {
      stand_ins.emplace(symbol, Expr::fresh(Source::data, home->second->most));
    }
  }
  const auto stand_in = [&](const Expr& symbol) {
    const auto found = stand_ins.find(symbol);
    return found == stand_ins.end() ? std::nullopt : std::optional(found->second);
  };
  return size.substitute(stand_in).bound();
}

const Layout* Layouts::of(const Expr& size) {
  if (const auto home = homes_.find(size); home != homes_.end()) return home->second;
  require(can_compute(size), "has a size that cannot be traced to its source");
  if (!is_dynamic(size)) return nullptr;
  const std::optional<Expr> most = bound_of(size);
  require(most.has_value(), "has no bound on the size of its result");
  const Layout* layout = prefix(size, clamped_index(compute(size), *most + 1), *most);
  remember(size, layout);
  return layout;
}

ValueRef resized(ValueRef x, int64_t axis, const Expr& rows) {
  const Expr has = x.size(axis);
  if (provably_at_most(rows, has)) return slice(x, axis, 0, rows);
  if ((rows - has).is_number()) return pad_axis(x, axis, 0, (rows - has).number());
  return gather(x, clamped_index(x.builder().iota(index_type, rows), has), axis);
}

ValueRef select(ValueRef condition, ValueRef yes, ValueRef no) {
  if (yes.type() != Type::boolean) return where(condition, yes, no);
  if (no.is_constant() && no.count() == 1) return no.number() == 0 ? condition & yes : ~condition | yes;
  return (condition & yes) | (~condition & no);
}

ValueRef clamped_index(ValueRef indices, const Expr& size) {
  if (indices.range().low < 0) indices = maximum(indices, 0);
  if (indices.range().high > static_cast<double>(size.low() - 1)) {
    indices = size.is_number()
                  ? minimum(indices, static_cast<double>(size.number() - 1))
                  : minimum(indices, reshape(cast(indices.builder().sizes({size - 1}), indices.type()), {}));
  }
  return size.is_number() && is_integer(indices.type()) ? carry(indices, index_type) : cast(indices, index_type);
}

}  // namespace onnxfit
