// Bounds on the results of operators that move, pick or add up elements.
#include <algorithm>

#include "ops/shapes/families.hpp"
#include "ops/shapes/ranges.hpp"
#include "ops/traits.hpp"

namespace onnxfit::shapes {
namespace {

void same_range(Inference& c) { c.set_range(c.range(0)); }

void same_range_or_zero(Inference& c) { c.set_range(c.range(0).join(zero)); }

void split(Inference& c) {
  for (size_t output = 0; output < c.results.size(); ++output) c.set_range(c.range(0), output);
}

void concat(Inference& c) {
  Range all = c.range(0);
  for (size_t i = 1; i < c.input_count(); ++i) all = all.join(c.range(i));
  c.set_range(all);
}

void pad(Inference& c) {
  const bool fills = c.text_attr("mode", "constant") == "constant";
  c.set_range(fills ? c.range(0).join(c.has(2) ? c.range(2) : zero) : c.range(0));
}

/// A sum of `count` terms, each in `term`.
Range sum_of(const Inference& c, const Range& term, const Range& count) {
  const Range total = term * count;
  if (!is_float(c.type(0)) || total.within(Range::exact_in(c.type(0)))) return total;
  // Terms of both signs may cancel, so the error is a share of the largest sum and not of the result.
  const double error = total.magnitude() * std::min(count.high * rounding_of(c.type(0)), 1e3);
  return {term.low >= 0 ? std::max(total.low - error, 0.0) : total.low - error,
          term.high <= 0 ? std::min(total.high + error, 0.0) : total.high + error, total.whole};
}

/// An average lies among its terms, but for rounding.
Range mean_of(const Inference& c, Range term) {
  if (!is_float(c.type(0))) return term.magnitude() < 0x1p31 ? term.join(zero) : Range{};
  term.whole = false;
  return loosened(term, 0.02);
}

/// How many elements go into each result of a reduction.
Range reduced_count(const Inference& c) {
  const auto axes = c.fact(0).shape ? reduced_axes(c.node) : std::nullopt;
  if (!axes) return {0, Range::of(Type::i32).high, true};
  Expr count = 1;
  for (const int64_t axis : *axes) count = count * c.size(0, axis);
  return range_of(count);
}

/// Over no elements, these give the lowest or highest number of the type.
void reduce_to_member(Inference& c) {
  if (reduced_count(c).low > 0) same_range(c);
}

void reduce_product(Inference& c) {
  const Range x = c.range(0);
  const double most = std::pow(std::max(x.magnitude(), 1.0), reduced_count(c).high);
  const Range product{x.low >= 0 ? 0 : -most, most, x.whole};
  c.set_range(x.magnitude() <= 1 || !is_float(c.type(0)) ? product : loosened(product, 0.02));
}

void cumulative_sum(Inference& c) {
  Expr length = c.shape(0).count();
  if (c.is_constant(1) && c.ints(1).size() == 1 && c.rank(0) > 0) length = c.size(0, c.ints(1)[0]);
  const double most = std::max(range_of(length).high, 1.0), skipped = c.attr("exclusive", 0) != 0 ? 1 : 0;
  c.set_range(sum_of(c, c.range(0), {1 - skipped, most - skipped, true}));
}

void scatter(Inference& c) {
  const std::string reduction = c.text_attr("reduction", "none");
  if (reduction == "mul") return;
  if (reduction != "add") return c.set_range(c.range(0).join(c.range(2)));
  // Each element takes at most one update for each row of indices.
  const Expr most = c.node.op == "ScatterND" ? c.shape(1).part(0, c.rank(1) - 1).count() : c.size(1, c.attr("axis", 0));
  const Range data = c.range(0), added = sum_of(c, c.range(2), {0, range_of(most).high, true});
  const bool is_exact = !is_float(c.type(0)) || (data + added).within(Range::exact_in(c.type(0)));
  c.set_range(is_exact ? data + added : sum_of(c, data.join(c.range(2)), {0, range_of(most + 1).high, true}));
}

void matmul(Inference& c) {
  const Range a = c.range(0);
  if (!std::isfinite(a.magnitude()) || (is_float(c.type(0)) && a.magnitude() > 0x1p100)) return;
  c.set_range(sum_of(c, a * c.range(1), range_of(c.size(0, -1))));
}

void resize(Inference& c) {
  const std::string mode = c.text_attr("mode", "nearest");
  if (mode == "cubic" || c.text_attr("coordinate_transformation_mode", "") == "tf_crop_and_resize") return;
  c.set_range(mode == "nearest" ? c.range(0) : mean_of(c, c.range(0)).join(zero));
}

void range(Inference& c) {
  const Range start = c.range(0), limit = c.range(1), step = c.range(2);
  // Floats that are not whole drift as the steps add up.
  if (!start.whole || !step.whole || !start.join(limit).within({-0x1p63, 0x1p63})) return;
  Range all{std::min(start.low, std::floor(limit.low) + 1), std::max(start.high, std::ceil(limit.high) - 1), true};
  if (step.low > 0) all.low = start.low;
  if (step.high < 0) all.high = start.high;
  if (is_float(c.type(0)) && !all.within(Range::exact_in(c.type(0)))) all = loosened(all, 0.5);
  c.set_range(all);
}

void non_zero(Inference& c) {
  Range all = zero;
  for (const Expr& size : c.shape(0)) all = all.join(positions_in(size));
  c.set_range(all);
}

void random_uniform(Inference& c) {
  const auto [low, high] = std::minmax<double>({c.node.attr<float>("low", 0), c.node.attr<float>("high", 1)});
  c.set_range({low, high});
}

}  // namespace

Steps movement_range_steps() {
  return {
      {"Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Slice Gather GatherElements GatherND Compress "
       "DepthToSpace SpaceToDepth ReverseSequence TopK Unique GlobalMaxPool MaxPool",
       same_range},
      {"Trilu CenterCropPad MaxUnpool", same_range_or_zero},
      {"Split", split},
      {"Concat", concat},
      {"Pad", pad},
      {"ScatterND ScatterElements", scatter},
      {"TensorScatter", [](Inference& c) { c.set_range(c.range(0).join(c.range(1))); }},
      {"OneHot", [](Inference& c) { c.set_range(c.range(2)); }},
      {"EyeLike Bernoulli Hardmax onnxfit.FlatHardmax", [](Inference& c) { c.set_range(zero_or_one); }},
      {"RandomUniform RandomUniformLike", random_uniform},
      {"Range", range},
      {"NonZero", non_zero},
      {"ReduceMax ReduceMin", reduce_to_member},
      {"ReduceSum", [](Inference& c) { c.set_range(sum_of(c, c.range(0), reduced_count(c))); }},
      {"ReduceL1", [](Inference& c) { c.set_range(sum_of(c, absolute(c.range(0)), reduced_count(c))); }},
      {"ReduceSumSquare",
       [](Inference& c) { c.set_range(sum_of(c, absolute(c.range(0)) * absolute(c.range(0)), reduced_count(c))); }},
      {"ReduceL2", [](Inference& c) { c.set_range({0, infinity}); }},
      {"ReduceProd", reduce_product},
      {"ReduceMean AveragePool GlobalAveragePool",
       [](Inference& c) { c.set_range(mean_of(c, c.range(0)).join(zero)); }},
      {"CumSum", cumulative_sum},
      {"MatMul", matmul},
      {"Resize", resize},
  };
}

}  // namespace onnxfit::shapes
