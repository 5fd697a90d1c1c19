// Reads the numbers that say how large a result or a window is: they may be fixed, or repeat an earlier size.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/resize/operators.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit::resizing {
namespace {

/// Each earlier size that the number may repeat, and then the number itself.
Candidates count_candidates(const Site& site, int64_t count, const Expr& related = 0) {
  // A tensor that is made of constants alone is read where it meets the data, unless it follows no formula there.
  const bool makes_constant = site.has_only_fixed_operands() && site.node.subgraphs().empty();
  Candidates candidates;
  for (const Expr& size : count > 1 ? site.sizes_traced_as(count, related) : std::vector<Expr>())
    candidates.push_back({{size}, makes_constant || site.is_batch(size) ? 1 : 0});
  candidates.push_back({.numbers = {count}});
  return candidates;
}

Candidates resized_to(const Site& site, int64_t axis, int64_t target) {
  const Expr& size = site.shape(0)[axis];
  const int64_t traced = site.sizes.traced(size);
  if (traced == target && (axis == 0 || !site.sizes.moves(size))) return {{.numbers = {axis == 0 ? size : target}}};
  if (traced == target) return {{.numbers = {size}}, {{target}, site.is_batch(size) ? 1 : 0}};
  Candidates candidates = count_candidates(site, target, size);
  if (!site.sizes.moves(size) || target < 2) return candidates;
  const bool is_simple_ratio = traced % target == 0 || traced / std::gcd(traced, target) <= 4;
  candidates.insert(candidates.end() - 1, {{in_proportion(site, size, target)}, is_simple_ratio ? 0 : 1});
  return candidates;
}

/// A scale such as 224/300 was worked out from two sizes, and nothing says which of them was fixed.
bool is_ratio_of_sizes(double scale) {
  const auto is_whole = [](double value) { return std::abs(value - std::round(value)) < 1e-4; };
  return !is_whole(scale * 4) && !is_whole(1 / scale);
}

/// The pool as it would be if it gave as many results along `axes` as in the trace, as an adaptive pool does.
Reading adaptive_pool(const Site& site, Pooling pooling, const Dims& axes) {
  if (axes.empty()) return {};
  const Dims kernel = site.traced.attr<Dims>("kernel_shape");
  Reading reading;
  Shape as_traced = site.shape(0), window = kernel;
  for (const int64_t i : axes) {
    const Expr& size = site.shape(0)[i + 2];
    const int64_t count = site.sizes.traced(size) / kernel[i];
    as_traced[i + 2] = site.sizes.traced(size);
    window[i] = floor_div(size, count);
    if (count > 1) reading.demands.push_back({&site.node, Demand::Kind::multiple, size, count, "entries to pool"});
  }
  const bool is_global = pooling != Pooling::norm && window == site.shape(0).part(2, site.fact(0).rank());
  const auto build = [=](Builder& b, const Binding& bind) {
    const Node& node = b.anchor();
    if (is_global) return b.op("Global" + node.op, {b.input(0)});
    const Shape sizes = bound(window, bind);
    require(sizes.is_static(), "its window would have to follow an open axis");
    Dims strides = node.attr<Dims>("strides", Dims(kernel.size(), 1));
    for (const int64_t i : axes) strides[i] = sizes[i].number();
    return b.op(node.op, {b.input(0)}, node.attributes.with({{"kernel_shape", sizes.dims()}, {"strides", strides}}));
  };
  reading.edits.push_back({.fact = Fact::of(site.fact(0).type, as_traced),
                           .build = build,
                           .what = "window",
                           .before = kernel,
                           .after = window,
                           .replaces_node = true});
  return reading;
}

}  // namespace

Readings count_readings(const Site& site, int operand) {
  return readings_of_each(site, operand, "sizes",
                          [&](int64_t, int64_t count) { return count_candidates(site, count); });
}

Readings expand_readings(const Site& site) {
  const auto written = site.elements(1);
  if (!written || !site.fact(0).shape) return {};
  return readings_of_each(site, 1, "sizes", [&](int64_t index, int64_t count) {
    const int64_t axis = index - written->rank() + site.fact(0).rank();
    const Expr given = axis >= 0 ? site.shape(0)[axis] : 1;
    if (given == 1) return count_candidates(site, count);
    const bool repeats_given = count > 1 && site.sizes.moves(given) && site.sizes.traced(given) == count;
    return Candidates{{.numbers = {repeats_given ? given : count}}};
  });
}

Readings resize_readings(const Site& site) {
  if (!site.is_known(0)) return {};
  const int64_t rank = site.fact(0).rank();
  Dims axes = site.node.attr<Dims>("axes", sequence(0, rank));
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  if (const auto written = site.elements(3); written && written->size() == axes.size())
    return readings_of_each(site, 3, "sizes", [&](int64_t i, int64_t size) { return resized_to(site, axes[i], size); });
  if (site.node.input(2) == nullptr || !site.fact(2).constant) return {};
  const std::vector<double> scales = site.fact(2).constant->doubles();
  for (size_t i = 0; i < std::min(axes.size(), scales.size()); ++i) {
    if (site.sizes.moves(site.shape(0)[axes[i]]) && is_ratio_of_sizes(scales[i])) return {{.needs_consent = true}};
  }
  return {};
}

Readings output_shape_readings(const Site& site) {
  if (!site.node.attributes.has("output_shape") || !site.is_known(0)) return {};
  Reading reading;
  for (const Expr& size : site.shape(0).part(2, site.fact(0).rank())) {
    if (site.sizes.moves(size))
      reading.demands.push_back({&site.node, Demand::Kind::equal, size, site.sizes.traced(size), "positions"});
  }
  return {reading};
}

Readings pool_readings(const Site& site, Pooling pooling) {
  const Node& node = site.traced;
  if (!site.is_known(0) || site.node.is_used(1)) return {};
  const Dims kernel = node.attr<Dims>("kernel_shape"), ones(kernel.size(), 1);
  const Dims strides = node.attr<Dims>("strides", ones);
  const bool is_padded = std::ranges::any_of(node.attr<Dims>("pads", {}), std::identity()) ||
                         node.attr<std::string>("auto_pad", "").starts_with("SAME");
  if (is_padded || node.attr<Dims>("dilations", ones) != ones) return {};
  Dims covered, tiled;
  for (int64_t i = 0; i < std::ssize(kernel); ++i) {
    const Expr& size = site.shape(0)[i + 2];
    if (!site.sizes.moves(size)) continue;
    const int64_t traced = site.sizes.traced(size), count = traced / kernel[i];
    // Halving is what a plain pool does, and so is taking the maximum over many small windows.
    const bool may_adapt = kernel[i] > 2 && (pooling == Pooling::average || kernel[i] >= count);
    if (kernel[i] == traced) {
      covered.push_back(i);
    } else if (may_adapt && strides[i] == kernel[i] && traced % kernel[i] == 0) {
      tiled.push_back(i);
    }
  }
  Readings readings;
  if (!covered.empty()) readings.push_back(adaptive_pool(site, pooling, covered));
  readings.emplace_back();
  if (!tiled.empty()) {
    tiled.append_range(covered);
    readings.push_back(adaptive_pool(site, pooling, tiled));
  }
  return readings;
}

}  // namespace onnxfit::resizing
