#include "rules/optimize/views.hpp"

#include <algorithm>
#include <ranges>

#include "ops/traits.hpp"
#include "rules/canonical/strides.hpp"

namespace onnxfit {
namespace {

/// Joins loops that go on where the one inside them ends, and drops those of one turn.
Runs merged(const std::vector<Runs>& axes) {
  Runs runs;
  for (const Run& run : axes | std::views::join) {
    if (run.count == 1) continue;
    if (!runs.empty() && runs.back().stride == run.count * run.stride) {
      runs.back() = {runs.back().count * run.count, run.stride};
    } else {
      runs.push_back(run);
    }
  }
  return runs;
}

View whole(Value* value) { return {value, 0, merged({{{value->fact.shape->count().number(), 1}}})}; }

/// The loops that visit these offsets, which start at 0:  0 8 1 9  ->  {2,1} {2,8}
std::optional<Runs> runs_through(const Dims& offsets) {
  Runs runs;
  for (size_t inner = 1; inner < offsets.size(); inner *= runs.front().count) {
    int64_t count = 2;
    while (count * inner < offsets.size() && offsets[count * inner] == offsets[inner] * count) ++count;
    runs.insert(runs.begin(), {count, offsets[inner]});
  }
  const bool goes_forward = std::ranges::all_of(runs, [](const Run& run) { return run.stride > 0; });
  return goes_forward && offsets_of(runs) == offsets ? std::optional(runs) : std::nullopt;
}

class Tracer {
 public:
  View view_of(Value* value) {
    const Node* node = value->producer();
    if (node == nullptr || node->inputs().empty() || --nodes_left_ < 0 || !is_traceable(node->input(0)))
      return whole(value);
    if (only_reshapes(*node)) return view_of(node->input(0));
    if (node->is("Concat")) return joined(*node).value_or(whole(value));
    if (!node->is("Transpose") && !node->is("SpaceToDepth") && !strides_read_by(*node)) return whole(value);
    auto view = moved(*node, view_of(node->input(0)));
    if (!view) view = moved(*node, whole(node->input(0)));
    return view.value_or(whole(value));
  }

 private:
  static bool is_traceable(const Value* value) { return value->fact.is_static() && value->fact.shape->count() != 0; }

  static std::optional<View> moved(const Node& node, View view) {
    Dims dims = node.input(0)->fact.shape->dims(), order = node.attr<Dims>("perm", {});
    if (node.is("SpaceToDepth")) {
      const auto side = node.attr<int64_t>("blocksize");
      dims = {dims[0], dims[1], dims[2] / side, side, dims[3] / side, side};
      order = {0, 3, 5, 1, 2, 4};
    }
    auto axes = view.by_axis(dims);
    if (!axes || (node.is("Transpose") && order.empty())) return std::nullopt;
    if (!order.empty())
      axes =
          order | std::views::transform([&](int64_t axis) { return (*axes)[axis]; }) | std::ranges::to<std::vector>();
    for (const auto& [axis, first, step, count] : strides_read_by(node).value_or(std::vector<Stride>())) {
      Runs& runs = (*axes)[axis];
      if (runs.empty()) continue;
      // Only the outermost loop of the axis can be cut.
      const int64_t inner = dims[axis] / runs.front().count;
      if (count == 0 || first % inner != 0 || count % inner != 0 || (inner > 1 && step > 1)) return std::nullopt;
      view.offset += first / inner * runs.front().stride;
      runs.front() = {count / inner, runs.front().stride * step};
    }
    return View{view.source, view.offset, merged(*axes), view.copies + 1};
  }

  /// The parts have to be the same view at several offsets.
  std::optional<View> joined(const Node& concat) {
    const View first = view_of(concat.input(0));
    const Dims dims = concat.input(0)->fact.shape->dims();
    Dims offsets{0};
    for (Value* part : concat.inputs().subspan(1)) {
      if (!is_traceable(part) || part->fact.shape->dims() != dims) return std::nullopt;
      const View view = view_of(part);
      if (view.source != first.source || view.runs != first.runs) return std::nullopt;
      offsets.push_back(view.offset - first.offset);
    }
    auto axes = first.by_axis(dims);
    const auto across = runs_through(offsets);
    if (!axes || !across) return std::nullopt;
    axes->insert(axes->begin() + concat.attr<int64_t>("axis"), *across);
    return View{first.source, first.offset, merged(*axes), first.copies + 1};
  }

  int nodes_left_ = 256;
};

}  // namespace

std::optional<std::vector<Runs>> View::by_axis(const Dims& dims) const {
  std::vector<Runs> axes(dims.size());
  Runs left = runs;
  for (auto [axis, size] : std::views::zip(axes, dims) | std::views::reverse) {
    for (int64_t wanted = size; wanted > 1;) {
      const auto [count, stride] = left.back();
      const int64_t taken = std::min(count, wanted);
      if (std::max(count, wanted) % taken != 0) return std::nullopt;
      axis.insert(axis.begin(), {taken, stride});
      left.back() = {count / taken, stride * taken};
      if (taken == count) left.pop_back();
      wanted /= taken;
    }
  }
  return axes;
}

// Each run gets an axis of the source, which ends where the next longer stride begins.
ValueRef View::build(Builder& b, const Dims& dims) const {
  Runs outermost_first = runs;
  std::ranges::sort(outermost_first, std::greater(), &Run::stride);
  if (runs.empty() || outermost_first.back().stride > 1) outermost_first.push_back({1, 1});
  Dims sizes, starts, ends, cut_axes;
  int64_t extent = b.ref(source).count();
  for (const auto& [count, stride] : outermost_first) {
    const int64_t first = offset % extent / stride;
    only_if(extent % stride == 0 && first + count <= extent / stride);
    if (count < extent / stride)
      starts.push_back(first), ends.push_back(first + count), cut_axes.push_back(std::ssize(sizes));
    sizes.push_back(std::exchange(extent, stride) / stride);
  }
  ValueRef x = reshape(b.ref(source), sizes);
  if (!cut_axes.empty()) x = b.op("Slice", {x, b.ints(starts), b.ints(ends), b.ints(cut_axes)});
  Dims order;
  for (const Run& run : runs) order.push_back(std::ranges::find(outermost_first, run) - outermost_first.begin());
  if (order.size() < sizes.size()) order.push_back(std::ssize(order));
  return reshape(transpose(x, order), dims);
}

View view_of(Value* value) { return Tracer().view_of(value); }

Dims offsets_of(const Runs& runs) {
  Dims offsets{0};
  for (const auto& [count, stride] : runs) {
    for (const int64_t base : std::exchange(offsets, {})) {
      for (int64_t i = 0; i < count; ++i) offsets.push_back(base + i * stride);
    }
  }
  return offsets;
}

}  // namespace onnxfit
