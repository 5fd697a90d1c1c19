// Lowerings of LivePositions, MaskedScatter and CompareRows, which ops/families/padding.cpp defines.
#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

/// Forms that compare everything with everything stop at this many pairs.
constexpr int64_t most_pairs = int64_t{1} << 25;

Range up_to(const Expr& high) { return {0, static_cast<double>(high.high()), true}; }

ValueRef size_of(const Expr& size, Builder& b) { return cast(b.sizes({size}), Type::i32); }

/// 0 1 1 0 1 -> 0 1 2 2 3
ValueRef running_count(ValueRef mask) {
  Builder& b = mask.builder();
  return promise(b.op("CumSum", {carry(mask, Type::i32), b.scalar(Type::i64, 0)}), up_to(mask.size(0)));
}

// Each live position is written to the slot of its running count, and all dead ones to slot 0, which is cut off.
//   mask 0 1 1 0 1   slots 0 1 2 0 3   ->   (3) 1 2 4 0 0
ValueRefs positions_by_scatter(const Node&, Builder& b) {
  const ValueRef mask = b.input(0);
  const Expr rows = mask.size(0), count = b.result().size(0);
  ValueRef slots = running_count(mask) * carry(mask, Type::i32);
  if (count != rows) slots = minimum(slots, size_of(count + 1, b));
  const ValueRef table = b.full(Type::i32, {count + (count == rows ? 1 : 2)}, 0);
  return {slice(b.op("ScatterElements", {table, slots, b.iota(Type::i32, rows)}), 0, 1, count + 1)};
}

// Live keys are distinct, so it does not matter how the device breaks ties.
//   mask 0 1 1 0 1   keys 0 4 3 0 1
ValueRefs positions_by_sorting(const Node&, Builder& b) {
  constexpr int64_t most_sorted = 4096;
  const ValueRef mask = b.input(0);
  const int64_t count = b.result().dim(0), rows = mask.dim(0);
  require(count <= most_sorted, "would sort too many rows");
  const ValueRef keys = carry(mask, Type::i32) * (static_cast<double>(rows) - b.iota(Type::i32, rows));
  return {carry(b.op_with_outputs(2, "TopK", {keys, b.ints({count})}, {{"axis", int64_t{0}}})[1], Type::i32)};
}

// The j-th live position has before it exactly the positions whose running count is at most j.
ValueRefs positions_by_counting(const Node&, Builder& b) {
  const ValueRef mask = b.input(0);
  const int64_t count = b.result().dim(0), rows = mask.dim(0);
  require(count * rows <= most_pairs, "would compare too many pairs");
  if (rows == 1) return {b.full(Type::i32, {1}, 0)};
  const ValueRef counts = unsqueeze(slice(running_count(mask), 0, 0, rows - 1), {0});
  const ValueRef is_before = clip(unsqueeze(b.iota(Type::i32, count) + 1, {1}) - counts, 0, 1);
  return {promise(reduce("ReduceSum", is_before, {1}), up_to(rows - 1))};
}

/// Rows counted from 1, and 0 where they are dead.
ValueRef slots_of(ValueRef rows, ValueRef live) { return live ? (rows + 1) * carry(live, Type::i32) : rows + 1; }

// Only numbers of rows are scattered: for each row of the data, who wrote it last. One Gather then moves the values.
//   data a b c, rows 2 0, updates x y   owners 4 1 3   ->   Gather(a b c x y) is y b x
ValueRefs scatter_by_owners(const Node& node, Builder& b) {
  const auto [data, rows, updates, live] = b.inputs<4>();
  require(node.attr<std::string>("reduction") == "none", "needs a scatter that overwrites");
  const int64_t axis = node.attr<int64_t>("axis");
  const Expr cells = data.size(axis);
  const bool is_blank = data.range().low == data.range().high && data.range().has_no_nan;
  const ValueRef old = is_blank ? b.full(data.type(), data.shape().with(axis, 1), data.range().low) : data;
  const ValueRef unwritten = is_blank ? b.full(Type::i32, {cells + 1}, 0) : pad_axis(b.iota(Type::i32, cells), 0, 1, 0);
  const ValueRef writers = b.iota(Type::i32, rows.size(0)) + size_of(old.size(axis), b);
  const ValueRef owners = slice(b.op("ScatterElements", {unwritten, slots_of(rows, live), writers}), 0, 1, cells + 1);
  return {gather(concat({old, updates}, axis), owners, axis)};
}

ValueRefs scatter_with_spare_row(const Node& node, Builder& b) {
  const auto [data, rows, updates, live] = b.inputs<4>();
  const int64_t axis = node.attr<int64_t>("axis"), spare = live ? 1 : 0;
  const ValueRef places = unsqueeze(carry(live ? slots_of(rows, live) : rows, Type::i64), {1});
  const ValueRef written =
      b.op("ScatterND", {pad_axis(move_axis(data, axis, 0), 0, spare, 0), places, move_axis(updates, axis, 0)},
           {{"reduction", node.attr<std::string>("reduction")}});
  return {move_axis(slice(written, 0, spare, data.size(axis) + spare), 0, axis)};
}

ValueRefs compare_all_pairs(const Node&, Builder& b) {
  const auto [table, live] = b.inputs<2>();
  const int64_t rows = table.dim(0), columns = table.dim(1);
  require(rows * rows <= most_pairs, "would compare too many pairs");
  b.afford_nodes(7 * columns);

  // Entry [i,j] is about row j, seen from row i. The first column that differs decides the order.
  ValueRef same = unsqueeze(live, {0}), is_smaller;
  for (int64_t column = 0; column < columns; ++column) {
    const ValueRef values = slice(table, 1, column, column + 1);
    const ValueRef mine = table.type() == Type::boolean ? carry(values, Type::i32) : values,
                   other = reshape(mine, {1, rows});
    is_smaller = is_smaller ? is_smaller | (same & less(other, mine)) : same & less(other, mine);
    same = same & equal(other, mine);
  }
  const ValueRef all = b.iota(Type::i32, rows), equals = carry(same, Type::i32);
  const auto last = static_cast<double>(rows - 1);
  const ValueRef first = last - reduce("ReduceMax", equals * unsqueeze(last - all, {0}), {1});
  const ValueRef smaller = reduce("ReduceSum", carry(is_smaller & unsqueeze(equal(first, all), {0}), Type::i32), {1});
  return {first, reduce("ReduceSum", equals, {1}), promise(smaller, up_to(rows - 1))};
}

// TopK keeps equal values in their order, so sorting brings each value's rows together, the first of them first.
ValueRefs compare_by_sorting(const Node&, Builder& b) {
  const auto [table, live] = b.inputs<2>();
  require(table.size(1) == 1 && table.size(0).low() > 1, "needs several rows of one element");
  const Expr rows = table.size(0);
  const ValueRef keys = flatten(table.type() == Type::boolean ? carry(table, Type::i32) : table);
  const ValueRefs sorted =
      b.op_with_outputs(2, "TopK", {keys, b.sizes({rows})}, {{"axis", int64_t{0}}, {"largest", int64_t{0}}});
  const ValueRef order = carry(sorted[1], Type::i32), is_live = gather(live, order);
  const auto write = [&](ValueRef blank, ValueRef places, ValueRef values, ValueRef where) {
    return b.op("onnxfit.MaskedScatter", {blank, places, values, where}, {{"axis", int64_t{0}}, {"reduction", "none"}});
  };

  const ValueRef changes = ~equal(slice(sorted[0], 0, 1, rows), slice(sorted[0], 0, 0, rows - 1));
  const ValueRef group = pad_axis(running_count(changes), 0, 1, 0), seen = running_count(is_live);
  const ValueRef seen_before = promise(seen - carry(is_live, Type::i32), up_to(rows));
  const ValueRef at_start =
      write(expand(slice(seen, 0, rows - 1, rows), {rows + 1}), group, seen_before, pad_axis(changes, 0, 1, 0, 1));
  const ValueRef is_first = is_live & equal(seen_before, gather(at_start, group));
  const ValueRef zeros = b.full(Type::i32, {rows}, 0);
  const ValueRef first = gather(write(zeros, group, order, is_first), group);
  const ValueRef equals = promise(gather(at_start, group + 1) - gather(at_start, group), up_to(rows));
  const ValueRef back = write(zeros, order, b.iota(Type::i32, rows), {});
  return {gather(first, back), gather(equals, back), gather(maximum(running_count(is_first) - 1, 0), back)};
}

}  // namespace

Rules compaction_rules() {
  using enum Exactness;
  return {
      {"live-positions-by-scatter",
       {"onnxfit.LivePositions"},
       exact,
       "a prefix sum and a scatter",
       positions_by_scatter},
      {"live-positions-by-sorting", {"onnxfit.LivePositions"}, exact, "a TopK", positions_by_sorting},
      {"live-positions-by-counting",
       {"onnxfit.LivePositions"},
       exact,
       "a prefix sum and a table of comparisons",
       positions_by_counting},
      {"masked-scatter-by-owners",
       {"onnxfit.MaskedScatter"},
       exact,
       "a scatter of row numbers and a Gather",
       scatter_by_owners},
      {"masked-scatter-with-spare-row",
       {"onnxfit.MaskedScatter"},
       exact,
       "a ScatterND with a spare row",
       scatter_with_spare_row},
      {"compare-rows-in-pairs", {"onnxfit.CompareRows"}, exact, "a table of comparisons", compare_all_pairs},
      {"compare-rows-by-sorting", {"onnxfit.CompareRows"}, exact, "a TopK and prefix sums", compare_by_sorting},
  };
}

}  // namespace onnxfit
