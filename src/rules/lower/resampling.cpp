// Resize. With constant operands it is a fixed linear map along each axis, whatever its modes.
#include <algorithm>
#include <cmath>

#include "ops/onnx_node.hpp"
#include "rules/lower/axis_map.hpp"
#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

/// How one axis is resized. Coordinates are worked out in float, as runtimes do, so that ties fall the same way.
struct Stretch {
  int64_t axis = 0, from = 0, to = 0;
  float scale = 1, begin = 0, end = 1;
};

class Resampler {
 public:
  explicit Resampler(const Attributes& attributes)
      : mode_(attributes.get<std::string>("mode")),
        coordinates_(attributes.get<std::string>("coordinate_transformation_mode")),
        rounding_(attributes.get<std::string>("nearest_mode")),
        cubic_a_(attributes.get<float>("cubic_coeff_a")),
        excludes_outside_(attributes.get<int64_t>("exclude_outside") != 0),
        antialias_(attributes.get<int64_t>("antialias") != 0) {
    require(mode_ == "nearest" || mode_ == "linear" || mode_ == "cubic", "has an unknown mode");
  }

  AxisMap map(const Stretch& stretch) const {
    require(stretch.from > 0 && stretch.to > 0 && stretch.to <= (1 << 20), "has an empty or a huge axis");
    AxisMap map(stretch.from, stretch.to);
    for (int64_t output = 0; output < stretch.to; ++output) {
      const float source = source_of(output, stretch);
      if (is_outside(output, stretch)) continue;
      if (mode_ == "nearest") {
        map.add(output, nearest(source, stretch.scale), 1);
      } else {
        interpolate(map, output, source, stretch);
      }
    }
    return map;
  }

  /// Whether that output gets the extrapolation value.
  bool is_outside(int64_t output, const Stretch& stretch) const {
    const float source = source_of(output, stretch);
    return coordinates_ == "tf_crop_and_resize" && (source < 0 || source > static_cast<float>(stretch.from - 1));
  }

 private:
  float source_of(int64_t output, const Stretch& stretch) const {
    const auto x = static_cast<float>(output);
    const auto from = static_cast<float>(stretch.from);
    const auto to = static_cast<float>(stretch.to);
    const float centered = (x + 0.5F) / stretch.scale - 0.5F;
    if (coordinates_ == "tf_crop_and_resize") {
      if (stretch.to == 1) return 0.5F * (stretch.begin + stretch.end) * (from - 1);
      return stretch.begin * (from - 1) + x * (stretch.end - stretch.begin) * (from - 1) / (to - 1);
    }
    if (stretch.scale == 1) return x;
    if (coordinates_ == "half_pixel") return centered;
    if (coordinates_ == "pytorch_half_pixel") return stretch.to > 1 ? centered : 0;
    if (coordinates_ == "half_pixel_symmetric") return from / 2 * (1 - to / (stretch.scale * from)) + centered;
    if (coordinates_ == "align_corners") return stretch.to > 1 ? x * (from - 1) / (to - 1) : 0;
    if (coordinates_ == "tf_half_pixel_for_nn") return (x + 0.5F) / stretch.scale;
    require(coordinates_ == "asymmetric", "has an unknown coordinate_transformation_mode");
    return x / stretch.scale;
  }

  int64_t nearest(float source, float scale) const {
    if (rounding_ == "ceil" || (rounding_ == nearest_by_scale && scale < 1)) return std::lround(std::ceil(source));
    if (rounding_ == "round_prefer_ceil") return std::lround(source);
    const bool is_tie = source - std::floor(source) == 0.5F;
    return std::lround(rounding_ == "round_prefer_floor" && !is_tie ? source : std::floor(source));
  }

  /// Antialiasing widens the filter by as much as the axis shrinks.
  void interpolate(AxisMap& map, int64_t output, float source, const Stretch& stretch) const {
    const float sharpness = antialias_ ? std::min(1 / (1 / stretch.scale), 1.0F) : 1;
    const float reach = (mode_ == "cubic" ? 2 : 1) / sharpness;
    const int64_t first = std::lround(source - reach) - 1, last = std::lround(source + reach) + 1;
    for (int64_t position = first; position <= last; ++position) {
      if (excludes_outside_ && (position < 0 || position >= stretch.from)) continue;
      // Runtimes lay such a filter out from pixel edges. Doing so too makes the same weights come out as 0.
      const auto place = static_cast<float>(position);
      const float distance = std::abs(antialias_ ? place - (source + 0.5F) + 0.5F : place - source) * sharpness;
      map.add(output, position, mode_ == "cubic" ? cubic_weight(distance, cubic_a_) : std::max(1 - distance, 0.0F));
    }
    map.normalize(output);
  }

  std::string mode_, coordinates_, rounding_;
  float cubic_a_;
  bool excludes_outside_, antialias_;
};

Dims resized_axes(const Node& node, ValueRef x) { return node.attr<Dims>("axes", sequence(0, x.rank())); }

/// The one scale that keep_aspect_ratio_policy gives every axis, if it applies.
std::optional<float> common_scale(const Node& node, Builder& b) {
  const auto& policy = node.attr<std::string>("keep_aspect_ratio_policy");
  if (!b.input(3) || policy == "stretch") return std::nullopt;
  const Dims axes = resized_axes(node, b.input(0));
  const Dims sizes = b.input(3).ints();
  std::vector<float> ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    ratios.push_back(static_cast<float>(sizes.at(i)) / static_cast<float>(b.input(0).dim(axes[i])));
  }
  return policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
}

/// The axes that change, those that shrink first.
std::vector<Stretch> stretches_of(const Node& node, Builder& b) {
  const auto [x, roi, scales] = b.inputs<3>();
  const Dims axes = resized_axes(node, x);
  const bool crops = roi && node.attr<std::string>("coordinate_transformation_mode") == "tf_crop_and_resize";
  require(!crops || roi.count() == 2 * std::ssize(axes), "its roi does not match its axes");
  const std::optional<float> common = common_scale(node, b);
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    Stretch stretch{.axis = axes[i]};
    if (crops) {
      stretch.begin = static_cast<float>(roi.constant().double_at(i));
      stretch.end = static_cast<float>(roi.constant().double_at(i + std::ssize(axes)));
    }
    if (scales) stretch.scale = static_cast<float>(scales.constant().double_at(i));
    if (common) stretch.scale = *common;
    const bool is_whole = stretch.begin == 0 && stretch.end == 1;
    if (is_whole && stretch.scale == 1 && x.size(axes[i]) == b.result().size(axes[i])) continue;
    stretch.from = x.dim(axes[i]);
    stretch.to = b.result().dim(axes[i]);
    if (!scales && !common) stretch.scale = static_cast<float>(stretch.to) / static_cast<float>(stretch.from);
    require(stretch.scale != 1, "runtimes disagree on a crop that keeps its size");
    stretches.push_back(stretch);
  }
  require(stretches.empty() || x.shape() != b.result().shape(), "runtimes disagree on a scale that keeps the size");
  std::ranges::stable_sort(stretches, {}, &Stretch::scale);
  return stretches;
}

template <ValueRef (AxisMap::*apply)(ValueRef, int64_t) const>
ValueRefs resize_axis_by_axis(const Node& node, Builder& b) {
  const Resampler resampler(node.attributes);
  const double filler = node.attr<float>("extrapolation_value");
  ValueRef x = b.input(0);
  for (const Stretch& stretch : stretches_of(node, b)) {
    const AxisMap map = resampler.map(stretch);
    if (!map.only_copies()) require_floats(x);
    x = (map.*apply)(x, stretch.axis);
    std::vector<double> fill(stretch.to);
    for (int64_t output = 0; output < stretch.to; ++output) {
      if (resampler.is_outside(output, stretch)) fill[output] = filler;
    }
    if (filler != 0) x = plus(x, along_axis(reals(x, {stretch.to}, fill), stretch.axis, x.rank()));
  }
  return {x};
}

/// Whether a whole scale only repeats each element. The pattern is periodic, so an open axis is tried at one size.
bool repeats(const Node& node, const Expr& size, int64_t factor) {
  const auto& coordinates = node.attr<std::string>("coordinate_transformation_mode");
  if (coordinates == "tf_crop_and_resize" || (coordinates == "align_corners" && !size.is_number())) return false;
  const int64_t from = size.is_number() ? size.number() : 5;
  AxisMap copies(from, from * factor);
  for (int64_t output = 0; output < from * factor; ++output) copies.add(output, output / factor, 1);
  const Stretch stretch{.from = from, .to = from * factor, .scale = static_cast<float>(factor)};
  return Resampler(node.attributes).map(stretch).matches(copies);
}

ValueRefs resize_as_copies(const Node& node, Builder& b) {
  ValueRef x = b.input(0);
  const ValueRef scales = b.input(2);
  require(!common_scale(node, b), "keeps the aspect ratio");
  require(!scales || scales.constant().range().whole, "needs whole scales");
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    const Expr from = x.size(axis);
    const Expr to = b.result().size(axis);
    int64_t factor = 1;
    while (factor <= 64 && from * factor != to) ++factor;
    require(factor <= 64 && repeats(node, from, factor), "does more than repeat elements");
    x = repeat_each(x, axis, factor);
  }
  return {x};
}

/// The forms that exporters write most, and so that importers know best.
std::vector<Attributes> common_forms(const Node& node) {
  const Attributes plain = node.attributes.with({{"antialias", 0},
                                                 {"keep_aspect_ratio_policy", "stretch"},
                                                 {"extrapolation_value", 0.0F},
                                                 {"nearest_mode", "floor"}});
  std::vector<Attributes> forms;
  for (const char* coordinates : {"asymmetric", "half_pixel", "align_corners"}) {
    forms.push_back(plain.with({{"coordinate_transformation_mode", coordinates}}));
    forms.back().erase("axes");
  }
  if (node.attr<std::string>("mode") == "nearest")
    forms.push_back(forms[1].with({{"nearest_mode", "round_prefer_floor"}}));
  return forms;
}

enum class Given : uint8_t { scales, sizes };

// Many forms differ in name only. At a scale of 2, nearest with half_pixel and round_prefer_floor is asymmetric floor.
template <Given given>
ValueRefs resize_in_common_form(const Node& node, Builder& b) {
  const ValueRef x = b.input(0);
  const std::vector<Stretch> stretches = stretches_of(node, b);
  const Resampler original(node.attributes);
  std::vector<double> scales(x.rank(), 1);
  std::vector<Stretch> restated;
  for (const Stretch& stretch : stretches) {
    const float scale = static_cast<float>(stretch.to) / static_cast<float>(stretch.from);
    const double size = std::min<double>(scale * static_cast<float>(stretch.from), double{scale} * stretch.from);
    require(given == Given::sizes || size >= static_cast<double>(stretch.to), "no float scale gives its size");
    scales[stretch.axis] = scale;
    restated.push_back({.from = stretch.from, .to = stretch.to, .scale = scale});
  }
  for (const Attributes& form : common_forms(node)) {
    const bool is_own = form == node.attributes && !b.input(1) && (given == Given::sizes) == bool(b.input(3));
    const auto agree = [&](const Stretch& a, const Stretch& c) {
      return original.map(a).matches(Resampler(form).map(c));
    };
    if (is_own || !std::ranges::equal(stretches, restated, agree)) continue;
    if (given == Given::sizes) return {b.op("Resize", {x, {}, {}, b.sizes(b.result().shape())}, form)};
    return {b.op("Resize", {x, {}, b.constant(Tensor::from_doubles(Type::f32, {x.rank()}, scales))}, form)};
  }
  decline("no other common form samples the same points");
}

// Spells out `axes` and the aspect ratio, and gives a signal a height of 1. It needs no static size.
ValueRefs resize_of_image(const Node& node, Builder& b) {
  const auto [x, roi, scales] = b.inputs<3>();
  only_if(x.rank() == 3 || node.attributes.has("axes"));
  require(node.attr<std::string>("coordinate_transformation_mode") != "tf_crop_and_resize", "crops");
  require(scales || node.attr<std::string>("keep_aspect_ratio_policy") == "stretch", "keeps the aspect ratio");
  const Dims axes = resized_axes(node, x);
  const ValueRef given = scales ? scales : b.input(3);
  ValueRefs entries;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.rank() == 3 && axis == 2) entries.push_back(b.full(given.type(), {1}, 1));
    const int64_t place = std::ranges::find(axes, axis) - axes.begin();
    entries.push_back(place < std::ssize(axes) ? slice(given, 0, place, place + 1)
                      : scales                 ? b.full(given.type(), {1}, 1)
                                               : b.sizes({x.size(axis)}));
  }
  Attributes form = node.attributes;
  form.erase("axes");
  const ValueRef all = concat(entries, 0);
  const ValueRef y =
      b.op("Resize", {x.rank() == 3 ? unsqueeze(x, {2}) : x, {}, scales ? all : ValueRef(), scales ? ValueRef() : all},
           form);
  return {x.rank() == 3 ? squeeze(y, {2}) : y};
}

}  // namespace

Rules resampling_rules() {
  using enum Exactness;
  return {
      {"resize-by-scales",
       {"Resize"},
       rounding,
       "a common form that samples the same points, given scales",
       resize_in_common_form<Given::scales>},
      {"resize-by-sizes",
       {"Resize"},
       rounding,
       "a common form that samples the same points, given sizes",
       resize_in_common_form<Given::sizes>},
      {"resize-of-image", {"Resize"}, rounding, "one with an operand for every axis of an image", resize_of_image},
      {"resize-as-copies", {"Resize"}, rounding, "Concats that repeat each element", resize_as_copies},
      {"resize-as-gathers",
       {"Resize"},
       rounding,
       "weighted Gathers along each axis",
       resize_axis_by_axis<&AxisMap::by_gathers>},
      {"resize-as-sums",
       {"Resize"},
       rounding,
       "a weighted Gather and a ReduceSum for each axis",
       resize_axis_by_axis<&AxisMap::by_one_gather<false>>},
      {"resize-as-pools",
       {"Resize"},
       rounding,
       "a weighted Gather and an AveragePool for each axis",
       resize_axis_by_axis<&AxisMap::by_one_gather<true>>},
      {"resize-as-matmuls",
       {"Resize"},
       rounding,
       "a MatMul with fixed weights for each axis",
       resize_axis_by_axis<&AxisMap::by_matmul>},
  };
}

}  // namespace onnxfit
