#include "rules/lower/axis_map.hpp"

#include <algorithm>
#include <cmath>

#include "rules/canonical/strides.hpp"
#include "rules/lower/layers.hpp"
#include "rules/lower/special_values.hpp"

namespace onnxfit {

void AxisMap::add(int64_t output, int64_t position, double weight) {
  if (weight == 0) return;
  position = std::clamp<int64_t>(position, 0, inputs_ - 1);
  std::vector<Tap>& taps = taps_[output];
  const auto place = std::ranges::lower_bound(taps, position, {}, &Tap::position);
  if (place != taps.end() && place->position == position) {
    place->weight += weight;
  } else {
    taps.insert(place, {position, weight});
  }
}

void AxisMap::normalize(int64_t output) {
  double sum = 0;
  for (const Tap& tap : taps_[output]) sum += tap.weight;
  for (Tap& tap : taps_[output]) tap.weight /= sum == 0 ? 1 : sum;
}

bool AxisMap::only_copies() const {
  return std::ranges::all_of(taps_, [](const auto& taps) { return taps.size() == 1 && taps[0].weight == 1; });
}

bool AxisMap::is_identity() const {
  if (inputs_ != outputs() || !only_copies()) return false;
  return std::ranges::equal(taps_, sequence(0, inputs_), {}, [](const auto& taps) { return taps[0].position; });
}

bool AxisMap::matches(const AxisMap& other) const {
  if (outputs() != other.outputs()) return false;
  AxisMap difference = *this;
  for (int64_t output = 0; output < outputs(); ++output) {
    for (const Tap& tap : other.taps_[output]) difference.add(output, tap.position, -tap.weight);
    const auto is_large = [](const Tap& tap) { return std::abs(tap.weight) > 1e-5; };
    if (std::ranges::any_of(difference.taps_[output], is_large)) return false;
  }
  return true;
}

ValueRef AxisMap::by_matmul(ValueRef x, int64_t axis) const {
  if (is_identity()) return x;
  require_floats(x);
  Builder& b = x.builder();
  b.afford_constant(Type::f64, inputs_ * outputs());
  std::vector<double> weights(outputs() * inputs_);
  for (int64_t output = 0; output < outputs(); ++output) {
    for (const Tap& tap : taps_[output]) weights[output * inputs_ + tap.position] = tap.weight;
  }
  const ValueRef matrix = reals(x, {outputs(), inputs_}, weights);
  axis = x.axis(axis);
  return without_spreading(x, [&](ValueRef terms) {
    if (axis == x.rank() - 1) return matmul(terms, swap_last_axes(matrix));
    if (axis == x.rank() - 2) return matmul(matrix, terms);
    const Shape stacked{x.shape().part(0, axis).count(), inputs_, x.shape().part(axis + 1, x.rank()).count()};
    return reshape(matmul(matrix, reshape(terms, stacked)), x.shape().with(axis, outputs()));
  });
}

int64_t AxisMap::widest() const {
  int64_t most = 1;
  for (const auto& taps : taps_) most = std::max(most, std::ssize(taps));
  return most;
}

// A weight of 0 would make NaN of an infinity. So an output with fewer taps reads its last one in parts, and one with
// none reads a 0 that is added to the input.
Tap AxisMap::tap(int64_t output, int64_t k, int64_t of) const {
  const std::vector<Tap>& taps = taps_[output];
  if (taps.empty()) return {inputs_, 1};
  const int64_t last = std::ssize(taps) - 1;
  return k < last ? taps[k] : Tap{taps[last].position, taps[last].weight / static_cast<double>(of - last)};
}

ValueRef AxisMap::weighed(ValueRef x, int64_t axis, const std::vector<Tap>& taps) const {
  if (std::ranges::any_of(taps_, std::ranges::empty)) x = pad_axis(x, axis, 0, 1);
  const ValueRef terms = take(x, axis, {std::from_range, taps | std::views::transform(&Tap::position)});
  if (only_copies()) return terms;
  const std::vector<double> weights(std::from_range, taps | std::views::transform(&Tap::weight));
  return terms * along_axis(reals(x, {std::ssize(taps)}, weights), axis, x.rank());
}

ValueRef AxisMap::by_gathers(ValueRef x, int64_t axis) const {
  if (is_identity()) return x;
  const int64_t count = widest();
  x.builder().afford_nodes(3 * count);
  ValueRef sum;
  for (int64_t k = 0; k < count; ++k) {
    std::vector<Tap> taps;
    for (int64_t output = 0; output < outputs(); ++output) taps.push_back(tap(output, k, count));
    sum = plus(weighed(x, axis, taps), sum);
  }
  return sum;
}

template <bool by_pooling>
ValueRef AxisMap::by_one_gather(ValueRef x, int64_t axis) const {
  const int64_t count = widest();
  if (count <= 2) return by_gathers(x, axis);
  axis = x.axis(axis);
  std::vector<Tap> taps;
  for (int64_t i = 0; i < outputs() * count; ++i) taps.push_back(tap(i / count, i % count, count));
  const ValueRef terms = weighed(x, axis, taps);
  if (by_pooling) {
    only_if(axis >= 2);
    Dims window(x.rank() - 2, 1);
    window[axis - 2] = count;
    return x.builder().op("AveragePool", {terms}, {{"kernel_shape", window}, {"strides", window}}) * count;
  }
  const Shape groups{x.shape().part(0, axis).count() * outputs(), count, x.shape().part(axis + 1, x.rank()).count()};
  return reshape(reduce("ReduceSum", reshape(terms, groups), {1}), x.shape().with(axis, outputs()));
}
template ValueRef AxisMap::by_one_gather<false>(ValueRef x, int64_t axis) const;
template ValueRef AxisMap::by_one_gather<true>(ValueRef x, int64_t axis) const;

ValueRef take(ValueRef x, int64_t axis, const Dims& positions) {
  require(!positions.empty(), "has an empty result");
  const int64_t step = even_step(positions);
  return step == 0 ? gather(x, positions, axis) : slice(x, axis, positions.front(), positions.back() + 1, step);
}

ValueRef repeat_each(ValueRef x, int64_t axis, int64_t count) {
  if (count == 1) return x;
  axis = x.axis(axis);
  const ValueRef rows =
      reshape(x, {x.shape().part(0, axis + 1).count(), 1, x.shape().part(axis + 1, x.rank()).count()});
  const ValueRef copies = count <= 8 ? concat(ValueRefs(count, rows), 1) : expand(rows, rows.shape().with(1, count));
  return reshape(copies, x.shape().with(axis, x.size(axis) * count));
}

float cubic_weight(float distance, float a) {
  const float d = std::abs(distance);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

}  // namespace onnxfit
