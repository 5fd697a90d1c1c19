// Slice, Split, Concat, Pad and their kin.
#include <algorithm>

#include "rules/lower/numerics.hpp"
#include "support/integers.hpp"

namespace onnxfit {
namespace {

using enum Exactness;

/// What a Slice takes along one axis.
struct Stride {
  int64_t axis, first, count, step;

  int64_t last() const { return first + (count - 1) * step; }
};

/// Leaves out the axes that it takes whole.
std::vector<Stride> strides_taken(Builder& b) {
  const auto [x, starts, ends, axes, steps] = b.inputs<5>();
  const Dims firsts = starts.ints();
  std::vector<Stride> strides;
  for (int64_t i = 0; i < std::ssize(firsts); ++i) {
    const int64_t axis = axes ? x.axis(axes.ints()[i]) : i, step = steps ? steps.ints()[i] : 1;
    if (step == 1 && x.size(axis) == b.result().size(axis)) continue;
    const int64_t size = x.dim(axis), count = b.result().dim(axis);
    require(count > 0, "its result is empty");
    const int64_t first = std::clamp<int64_t>(firsts[i] < 0 ? firsts[i] + size : firsts[i], 0, size - 1);
    strides.push_back({axis, first, count, count == 1 ? 1 : step});
  }
  return strides;
}

/// A Slice in its plainest spelling has one axis, and bounds within the axis.
ValueRefs slice_axis_by_axis(const Node& node, Builder& b) {
  ValueRef x = b.input(0);
  const std::vector<Stride> strides = strides_taken(b);
  for (const Stride& stride : strides) {
    x = slice(x, stride.axis, std::min(stride.first, stride.last()), std::max(stride.first, stride.last()) + 1,
              std::abs(stride.step));
    if (stride.step < 0) x = reverse(x, stride.axis);
  }
  const Node* made = x.value()->producer();
  const auto same = [](const Value* a, const Value* other) {
    return a == other || (a && other && a->is_constant() && a->fact.constant == other->fact.constant);
  };
  only_if(strides.empty() || made == nullptr || !std::ranges::equal(made->inputs(), node.inputs(), same));
  return {x};
}

Dims positions_of(const Stride& stride) {
  Dims positions;
  for (int64_t i = 0; i < stride.count; ++i) positions.push_back(stride.first + i * stride.step);
  return positions;
}

ValueRefs slice_as_gather(const Node&, Builder& b) {
  ValueRef x = b.input(0);
  for (const Stride& stride : strides_taken(b)) x = gather(x, positions_of(stride), stride.axis);
  return {x};
}

// Every step-th element is one column, once the axis is viewed as [count, step].
ValueRefs strided_slice_by_reshape(const Node&, Builder& b) {
  const std::vector<Stride> strides = strides_taken(b);
  require(strides.size() == 1 && strides[0].step > 1, "needs one axis, with a step above 1");
  const auto [axis, first, count, step] = strides[0];
  const ValueRef x = b.input(0);
  const int64_t size = x.dim(axis), span = count * step, begin = std::clamp<int64_t>(size - span, 0, first);
  const ValueRef stretch = span <= size ? slice(x, axis, begin, begin + span) : pad_axis(x, axis, 0, span - size);
  const Shape view{x.shape().part(0, axis).count() * count, step, x.shape().part(axis + 1, x.rank()).count()};
  return {reshape(slice(reshape(stretch, view), 1, first - begin, first - begin + 1), b.result().shape())};
}

ValueRefs split_as_slices(const Node& node, Builder& b) {
  const auto axis = node.attr<int64_t>("axis");
  ValueRefs parts;
  Expr begin = 0;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const Expr end = begin + b.result(i).size(axis);
    parts.push_back(node.is_used(i) ? slice(b.input(0), axis, begin, end) : ValueRef());
    begin = end;
  }
  return parts;
}

ValueRefs split_with_sizes(const Node& node, Builder& b) {
  only_if(!b.input(1));
  const auto axis = node.attr<int64_t>("axis");
  Dims sizes;
  for (size_t i = 0; i < node.outputs().size(); ++i) sizes.push_back(b.result(i).dim(axis));
  return b.op_with_outputs(sizes.size(), "Split", {b.input(0), b.ints(sizes)}, {{"axis", axis}});
}

ValueRefs concat_of_fewer(const Node& node, Builder& b) {
  const auto axis = node.attr<int64_t>("axis");
  ValueRefs parts = b.all_inputs();
  const size_t empty = std::erase_if(parts, [&](ValueRef part) { return part.size(axis) == 0; });
  require(!parts.empty(), "its result is empty");
  if (empty > 0 || parts.size() == 1) return {concat(parts, axis)};
  only_if(parts.size() > 2);
  const auto middle = parts.begin() + std::ssize(parts) / 2;
  return {concat({concat(ValueRefs(parts.begin(), middle), axis), concat(ValueRefs(middle, parts.end()), axis)}, axis)};
}

// Concat(x, [7,7])  ->  Pad(x) by two sevens
ValueRefs concat_as_pad(const Node& node, Builder& b) {
  const auto axis = node.attr<int64_t>("axis");
  const auto is_border = [](ValueRef part) { return is_uniform(part) && is_float(part.type()) && part.count() > 0; };
  ValueRefs parts = b.all_inputs();
  only_if(parts.size() > 1 && (is_border(parts.front()) || is_border(parts.back())));
  const bool is_before = is_border(parts.front());
  const ValueRef border = is_before ? parts.front() : parts.back();
  parts.erase(is_before ? parts.begin() : parts.end() - 1);
  Dims pads(2 * border.rank(), 0);
  pads[border.axis(axis) + (is_before ? 0 : border.rank())] = border.dim(axis);
  return {b.op("Pad", {concat(parts, axis), b.ints(pads), b.scalar(border.type(), border.number())})};
}

struct Margin {
  int64_t axis, before, after;
};

/// Leaves out the axes that it does not change.
std::vector<Margin> margins_of(Builder& b) {
  const auto [x, pads, value, axes] = b.inputs<4>();
  const Dims amounts = pads.ints();
  std::vector<Margin> margins;
  const int64_t count = std::ssize(amounts) / 2;
  for (int64_t i = 0; i < count; ++i) {
    if (amounts[i] != 0 || amounts[count + i] != 0)
      margins.push_back({axes ? x.axis(axes.ints()[i]) : i, amounts[i], amounts[count + i]});
  }
  return margins;
}

/// Whether one end may crop more than the axis has, and so reach into what the other end adds.
bool may_crop_padding(ValueRef x, const std::vector<Margin>& margins) {
  return std::ranges::any_of(margins, [&](const Margin& margin) {
    const auto& [axis, before, after] = margin;
    const int64_t cut = -std::min(before, after);
    return cut > 0 && std::max(before, after) > 0 && !provably_at_most(cut, x.size(axis));
  });
}

/// Applies the negative amounts, and sets them to 0.
ValueRef cropped(ValueRef x, std::vector<Margin>& margins) {
  for (auto& [axis, before, after] : margins) {
    if (before >= 0 && after >= 0) continue;
    const Expr begin = std::max<int64_t>(-before, 0), end = x.size(axis) + std::min<int64_t>(after, 0);
    require(!provably_at_most(end, begin), "it crops a whole axis");
    x = slice(x, axis, begin, end);
    before = std::max<int64_t>(before, 0);
    after = std::max<int64_t>(after, 0);
  }
  return x;
}

ValueRefs pad_made_plain(const Node& node, Builder& b) {
  std::vector<Margin> margins = margins_of(b);
  const bool is_constant = node.attr<std::string>("mode") == "constant";
  const bool crops_last = is_constant && may_crop_padding(b.input(0), margins);
  const ValueRef x = crops_last ? b.input(0) : cropped(b.input(0), margins);
  Dims pads(2 * x.rank(), 0);
  for (const auto& [axis, before, after] : margins) {
    pads[axis] = std::max<int64_t>(before, 0);
    pads[x.rank() + axis] = std::max<int64_t>(after, 0);
  }
  if (pads == Dims(pads.size(), 0)) return {x};
  const ValueRef value = !is_constant ? ValueRef() : b.input(2) ? reshape(b.input(2), Shape{}) : b.scalar(x.type(), 0);
  if (crops_last) return {cropped(b.repeat(node, {x, b.ints(pads), value})[0], margins)};
  only_if(x != b.input(0) || b.input(3) || value != b.input(2));
  return b.repeat(node, {x, b.ints(pads), value});
}

/// The `count` slices that a mode puts before the axis, or after it.
ValueRef border(ValueRef x, int64_t axis, int64_t count, bool is_before, const std::string& mode, ValueRef value) {
  if (count == 0) return {};
  const Expr size = x.size(axis);
  if (mode == "constant")
    return expand(value ? reshape(value, Shape{}) : x.builder().scalar(x.type(), 0), x.shape().with(axis, count));
  if (mode == "edge")
    return concat(ValueRefs(count, is_before ? slice(x, axis, 0, 1) : slice(x, axis, size - 1, size)), axis);
  if (mode == "reflect") {
    require(!provably_at_most(size, count), "it reflects more than the whole axis");
    return reverse(is_before ? slice(x, axis, 1, count + 1) : slice(x, axis, size - 1 - count, size - 1), axis);
  }
  require(provably_at_most(count, size), "it could wrap more than the whole axis");
  return is_before ? slice(x, axis, size - count, size) : slice(x, axis, 0, count);
}

ValueRefs pad_as_concat(const Node& node, Builder& b) {
  const auto& mode = node.attr<std::string>("mode");
  std::vector<Margin> margins = margins_of(b);
  require(mode != "constant" || !may_crop_padding(b.input(0), margins), "it may crop more than the axis has");
  ValueRef x = cropped(b.input(0), margins);
  for (const auto& [axis, before, after] : margins) {
    x = concat({border(x, axis, before, true, mode, b.input(2)), x, border(x, axis, after, false, mode, b.input(2))},
               axis);
  }
  return {x};
}

ValueRefs pad_as_gather(const Node& node, Builder& b) {
  const auto& mode = node.attr<std::string>("mode");
  require(mode != "constant", "it pads with a constant");
  std::vector<Margin> margins = margins_of(b);
  ValueRef x = cropped(b.input(0), margins);
  for (const auto& [axis, before, after] : margins) {
    const int64_t size = x.dim(axis);
    require(size > 0 && (mode != "reflect" || std::max(before, after) < size), "it reflects more than the whole axis");
    Dims positions = sequence(-before, size + after);
    for (int64_t& at : positions) {
      const int64_t nearest = std::clamp<int64_t>(at, 0, size - 1);
      at = mode == "edge" ? nearest : mode == "wrap" ? floor_mod(at, size) : 2 * nearest - at;
    }
    x = gather(x, positions, axis);
  }
  return {x};
}

// An odd difference leaves its extra element at the end.
ValueRefs center_crop_pad_as_pad(const Node&, Builder& b) {
  const ValueRef x = b.input(0);
  Dims pads(2 * x.rank(), 0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) == b.result().size(axis)) continue;
    const int64_t growth = b.result().dim(axis) - x.dim(axis);
    pads[axis] = growth / 2;
    pads[x.rank() + axis] = growth - growth / 2;
  }
  return {b.op("Pad", {x, b.ints(pads)})};
}

// Step t of a sequence of length n comes from n - 1 - t, and stays where it is from n on.
ValueRefs reverse_sequence_as_gather(const Node& node, Builder& b) {
  const auto [x, lengths] = b.inputs<2>();
  const int64_t time = node.attr<int64_t>("time_axis"), batch = node.attr<int64_t>("batch_axis");
  const ValueRef steps = along_axis(b.iota(Type::i64, x.size(time)), time, x.rank());
  const ValueRef ends = along_axis(valid_indices(lengths, x.size(time) + 1), batch, x.rank());
  const ValueRef sources = promise(where(less(steps, ends), ends - 1 - steps, steps), steps.range());
  return {b.op("GatherElements", {x, expand(sources, x.shape())}, {{"axis", time}})};
}

}  // namespace

Rules slicing_rules() {
  return {
      {"slice-axis-by-axis", {"Slice"}, exact, "one Slice for each axis, with bounds inside it", slice_axis_by_axis},
      {"slice-as-gather", {"Slice"}, exact, "Gather with stored indices", slice_as_gather},
      {"strided-slice-by-reshape", {"Slice"}, exact, "Reshape and a Slice without a step", strided_slice_by_reshape},
      {"split-as-slices", {"Split"}, exact, "one Slice for each part", split_as_slices},
      {"split-with-sizes", {"Split"}, exact, "Split with the sizes listed", split_with_sizes},
      {"concat-as-pad", {"Concat"}, exact, "Pad with the value of its first or last part", concat_as_pad},
      {"concat-of-fewer", {"Concat"}, exact, "Concats of fewer parts, none empty", concat_of_fewer},
      {"pad-made-plain",
       {"Pad"},
       exact,
       "Slice for negative amounts, and Pad with every operand given",
       pad_made_plain},
      {"pad-as-concat", {"Pad"}, exact, "Concat with the borders", pad_as_concat},
      {"pad-as-gather", {"Pad"}, exact, "Gather with stored indices", pad_as_gather},
      {"center-crop-pad-as-pad", {"CenterCropPad"}, exact, "Pad", center_crop_pad_as_pad},
      {"reverse-sequence-as-gather", {"ReverseSequence"}, exact, "GatherElements", reverse_sequence_as_gather},
  };
}

}  // namespace onnxfit
