// How an axis whose length depends on the data is held in a fixed number of rows.
//
//   the true rows      a b c
//   under a mask       a . . b . c      mask 1 0 0 1 0 1     a selection moves nothing
//   as a prefix        a b c . . .      count 3              positions mean what they did
//
// In both, live rows keep their order and dead rows hold anything finite.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "rewrite/idioms.hpp"

namespace onnxfit {

/// Positions and counts that padding makes have this type.
inline constexpr Type index_type = Type::i32;

/// Tensors that share a Layout, by address, have the same rows live. Null stands for an axis with no dead rows.
struct Layout {
  /// The true length, as inference names it.
  Expr size;
  Expr rows;
  /// No more than this many rows are ever live.
  Expr most;
  bool is_prefix = false;
  /// One of the two is given, and Layouts makes the other on demand.
  mutable ValueRef mask, count;
};
using AxisLayouts = std::vector<const Layout*>;

/// Owns the layouts of one region, and knows which of them holds each true size.
class Layouts {
 public:
  Layouts(Builder& builder, std::optional<int64_t> max_rows) : b_(builder), max_rows_(max_rows) {}

  const Layout* masked(const Expr& size, ValueRef mask, const Expr& most, bool is_prefix = false);
  const Layout* prefix(const Expr& size, ValueRef count, const Expr& rows);
  /// A prefix of `count` rows, at most `most` if that is given. Declines if nothing bounds it.
  const Layout* counted(const Expr& size, ValueRef count, std::optional<Expr> most);
  /// The same rows as a prefix.
  const Layout* compacted(const Layout* layout);
  /// Cut to `max_rows`, which overflows() then watches.
  const Layout* capped(const Layout* layout);
  /// Of several axes, with `rows` each, flattened into one.
  const Layout* merged(const Shape& rows, const AxisLayouts& layouts);

  /// bool[rows]
  ValueRef mask(const Layout* layout, const Expr& rows);
  ValueRef mask(const Layout* layout) { return mask(layout, layout->rows); }
  /// index_type[1]
  ValueRef count(const Layout* layout, const Expr& rows);
  ValueRef count(const Layout* layout) { return count(layout, layout->rows); }
  /// The true position of what each row holds: mask 1 0 0 1 0 1 -> 0 0 0 1 1 2.
  ValueRef ranks(const Layout* layout);
  /// The rows that hold the first `count` true positions: mask 1 0 0 1 0 1 -> 0 3 5.
  ValueRef rows_holding(const Layout* layout, const Expr& count);
  /// The same true rows along `axis`, in another layout. `rows` is the size to give it if `to` is null.
  ValueRef move(ValueRef x, int64_t axis, const Layout* from, const Layout* to, const Expr& rows);

  /// The first layout to hold a size is the one in which new tensors of that size are made.
  void remember(const Expr& size, const Layout* layout) { homes_.try_emplace(size, layout); }
  /// Of a tensor from outside the region: its sizes can be read at run time, even those that have no formula.
  void trust(const Shape& shape);
  bool is_dynamic(const Expr& size) const;
  bool can_compute(const Expr& size) const;
  /// index_type[1]
  ValueRef compute(const Expr& size);
  /// Null for a size that is not dynamic.
  const Layout* of(const Expr& size);

  /// A bool[1] for each place where `max_rows` may have cut rows off.
  const ValueRefs& overflows() const { return overflows_; }
  void watch(ValueRef overflowed) { overflows_.push_back(overflowed); }
  std::optional<int64_t> max_rows() const { return max_rows_; }

  struct Hash {
    size_t operator()(const Expr& size) const { return size.hash(); }
  };
  using Homes = std::unordered_map<Expr, const Layout*, Hash>;
  /// For a subgraph, whose sizes mean nothing outside it.
  const Homes& homes() const { return homes_; }
  void restore(Homes homes) { homes_ = std::move(homes); }

 private:
  const Layout* add(Layout layout);
  const Layout* cut(const Expr& size, ValueRef count);
  std::optional<Expr> bound_of(const Expr& size) const;

  struct Merger {
    Shape rows;
    AxisLayouts layouts;
    const Layout* result;
  };

  Builder& b_;
  std::optional<int64_t> max_rows_;
  std::deque<Layout> all_;
  Homes homes_;
  std::unordered_set<Expr, Hash> trusted_;
  std::map<const Layout*, const Layout*> compacted_, capped_;
  std::vector<Merger> mergers_;
  ValueRefs overflows_;
};

/// Cuts the axis short, or adds dead rows at its end.
ValueRef resized(ValueRef x, int64_t axis, const Expr& rows);
/// Where, but logic for bool.
ValueRef select(ValueRef condition, ValueRef yes, ValueRef no);
/// Brings whole numbers into 0 .. size - 1, as index_type.
ValueRef clamped_index(ValueRef indices, const Expr& size);

}  // namespace onnxfit
