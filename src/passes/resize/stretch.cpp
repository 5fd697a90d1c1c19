#include "passes/resize/stretch.hpp"

#include <algorithm>
#include <cmath>

#include "rewrite/idioms.hpp"

namespace onnxfit::resizing {
namespace {

/// How the entries of a constant go on along an axis.
enum class Pattern : uint8_t {
  level,     ///< 5, 5, 5
  counts,    ///< 0, 8, 16: more entries go further.
  leads_up,  ///< -2, -1, 0: more entries start further away.
  centred,   ///< -1.5, -0.5, 0.5, 1.5: more entries go further both ways.
  corners,   ///< From -1 or 0 to 1, both included: more entries lie closer.
  centres,   ///< The middles of equal cells between those ends.
  starts,    ///< The starts of such cells.
  learned,
};

/// The patterns that all lines along one axis fit.
struct Fit {
  Pattern pattern = Pattern::level;
  std::optional<Pattern> second;
  bool is_doubtful = false;
};

std::string_view description_of(Pattern pattern) {
  switch (pattern) {
    case Pattern::counts: return "continued at its end";
    case Pattern::leads_up: return "continued at its start";
    case Pattern::centred: return "continued at both ends";
    default: return "spread over the same range";
  }
}

bool is_close(double a, double b) { return std::abs(a - b) <= 1e-5 * std::max({1.0, std::abs(a), std::abs(b)}); }

Pattern pattern_of_line(double first, double last, int64_t count, bool holds_floats) {
  if (first == last) return Pattern::level;
  const double step = (last - first) / static_cast<double>(count - 1);
  const auto spans = [](double low, double high) {
    return is_close(high, 1) && (is_close(low, 0) || is_close(low, -1));
  };
  if (holds_floats && count > 2 && spans(first, last)) return Pattern::corners;
  if (holds_floats && spans(first - step / 2, last + step / 2)) return Pattern::centres;
  if (holds_floats && spans(first, last + step)) return Pattern::starts;
  return step * 4 == std::round(step * 4) ? Pattern::counts : Pattern::learned;
}

/// 0, 0.25, 0.5, 0.75, 1 may also go on in steps of 0.25, and 3, 2, 1, 0 may start further up.
std::optional<Pattern> second_pattern(Pattern pattern, double first, double last, double step) {
  const auto is_multiple_of = [&](double unit) { return is_close(step / unit, std::round(step / unit)); };
  if (pattern == Pattern::corners || pattern == Pattern::starts)
    return is_multiple_of(0x1p-10) || is_multiple_of(1e-3) ? std::optional(Pattern::counts) : std::nullopt;
  if (pattern != Pattern::counts) return std::nullopt;
  if (first == -last) return Pattern::centred;
  return std::abs(last) <= std::abs(step) && std::abs(last) < std::abs(first) ? std::optional(Pattern::leads_up)
                                                                              : std::nullopt;
}

Fit fit_along(ValueRef x, const std::vector<double>& values, int64_t axis, const Dims& traced_sizes) {
  const int64_t count = x.dim(axis), stride = strides_of(x.dims())[axis];
  const bool holds_floats = is_float(x.type());
  Fit fit;
  int64_t lines = 0;
  bool starts_at_zero = false;
  for (int64_t start = 0; start < std::ssize(values); ++start) {
    if (start / stride % count != 0) continue;
    const double first = values[start], last = values[start + (count - 1) * stride];
    for (int64_t i = 1; i + 1 < count; ++i) {
      const double value = values[start + i * stride], share = static_cast<double>(i) / static_cast<double>(count - 1);
      if (first == last ? value != first : !is_close(value, first + (last - first) * share)) return {Pattern::learned};
    }
    const Pattern own = pattern_of_line(first, last, count, holds_floats);
    if (own == Pattern::level) continue;
    if (own == Pattern::learned || (lines > 0 && fit.pattern != own)) return {Pattern::learned};
    const double step = (last - first) / static_cast<double>(count - 1);
    // Indices that go up by a size, as row * width does, have that size baked into their step.
    if (!holds_floats && step > 1 && std::ranges::contains(traced_sizes, std::llround(step))) return {Pattern::learned};
    const auto second = second_pattern(own, first, last, step);
    fit.pattern = own;
    fit.second = lines++ == 0 || fit.second == second ? second : std::nullopt;
    starts_at_zero |= std::abs(first) <= std::abs(step) / 2;
  }
  fit.is_doubtful = holds_floats && fit.pattern == Pattern::counts && !starts_at_zero && lines <= 4;
  return fit;
}

ValueRef continued(ValueRef x, int64_t axis, const Expr& size, Pattern pattern) {
  Builder& b = x.builder();
  const ValueRef first = slice(x, axis, 0, 1);
  if (pattern == Pattern::level) return expand(first, x.shape().with(axis, size));
  const auto traced = static_cast<double>(x.dim(axis));
  const ValueRef step = (slice(x, axis, x.size(axis) - 1, x.size(axis)) - first) / (traced - 1);
  const ValueRef index = along_axis(b.iota(x.type(), size), axis, x.rank());
  if (pattern == Pattern::counts) return first + step * index;
  const ValueRef count = cast(b.sizes({size}), x.type());
  switch (pattern) {
    case Pattern::leads_up: return first + step * (index - (count - traced));
    case Pattern::centred: return first + step * (index - (count - traced) / 2);
    case Pattern::corners: return first + step * (index * (traced - 1) / maximum(count - 1, 1));
    case Pattern::centres: return first + step * ((index + 0.5) * traced / count - 0.5);
    default: return first + step * (index * traced / count);
  }
}

/// As the libraries that train such tables do it: cubic over an image, linear along a sequence.
ValueRef interpolated(ValueRef x, int64_t axis, const Expr& size, bool is_image) {
  const Expr outer = x.shape().part(0, axis).count(), inner = x.shape().part(axis + 1, x.rank()).count();
  const ValueRef lines = reshape(x, {1, outer, x.size(axis), inner});
  const ValueRef resized = x.builder().op("Resize", {lines, {}, {}, x.builder().sizes({1, outer, size, inner})},
                                          {{"mode", std::string(is_image ? "cubic" : "linear")}});
  return reshape(resized, x.shape().with(axis, size));
}

/// A causal mask: in the last two axes, one value from some diagonal on and another below it.
ValueRef larger_triangle(ValueRef x, const std::vector<double>& values, const Shape& shape) {
  const int64_t rows = x.dim(-2), columns = x.dim(-1);
  const double below = values[(rows - 1) * columns], above = values[columns - 1];
  for (const int64_t diagonal : {0, 1}) {
    bool matches = below != above && rows == columns;
    for (int64_t i = 0; matches && i < std::ssize(values); ++i) {
      matches = values[i] == (i % columns - i / columns % rows >= diagonal ? above : below);
    }
    if (!matches) continue;
    Builder& b = x.builder();
    const ValueRef row = unsqueeze(b.iota(Type::i64, shape[shape.rank() - 2]), {1}),
                   column = b.iota(Type::i64, shape.back());
    const ValueRef is_below = less(column, row + static_cast<double>(diagonal));
    if (x.type() == Type::boolean) return expand(below != 0 ? is_below : ~is_below, shape);
    return expand(where(is_below, b.scalar(x.type(), below), b.scalar(x.type(), above)), shape);
  }
  return {};
}

class Stretcher {
 public:
  Stretcher(const Binding& bind, const StretchOptions& options) : bind_(bind), options_(options) {}

  Stretched run(ValueRef x, const std::vector<Composition>& axes) {
    result_.ref = stretch(x, axes);
    // Eight times 1/8 are the weights of a mean.
    const double same = x.constant().uniform().value_or(0);
    result_.is_doubtful |= std::ranges::any_of(axes, [&](const Composition& axis) {
      const auto count = static_cast<double>(axis.traced);
      return !axis.size.is_number() && count > 1 && (same == count || is_close(same * count, 1));
    });
    return result_;
  }

 private:
  ValueRef stretch(ValueRef x, const std::vector<Composition>& axes) {
    Shape shape;
    for (const Composition& axis : axes) shape.push_back(bind_(axis.size));
    if (shape == x.shape()) return x;
    require(is_numeric(x.type()), "holds no numbers");
    const std::vector<double> values = x.constant().doubles();
    if (x.rank() >= 2 && x.dim(-1) > 2 && !axes.back().size.is_number()) {
      if (const ValueRef mask = larger_triangle(x, values, shape)) return mask;
    }

    std::vector<Pattern> patterns(axes.size(), Pattern::level);
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (axes[axis].size.is_number()) continue;
      const Fit fit = fit_along(x, values, axis, options_.traced_sizes);
      patterns[axis] = options_.takes_second ? fit.second.value_or(fit.pattern) : fit.pattern;
      if (shape[axis] != x.size(axis) && fit.second) result_.formula = description_of(patterns[axis]);
      if (shape[axis] != x.size(axis)) result_.is_doubtful |= fit.is_doubtful;
      if (patterns[axis] == Pattern::level) continue;
      if (axes[axis].kind == Composition::Kind::sum && patterns[axis] == Pattern::learned)
        return by_parts(x, axes, axis);
      if (axes[axis].kind == Composition::Kind::product && patterns[axis] == Pattern::learned)
        return by_factors(x, axes, axis, shape);
    }
    const bool is_image = std::ranges::count(patterns, Pattern::learned) > 1 || is_in_product_;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (shape[axis] == x.size(axis)) continue;
      const bool is_learned = patterns[axis] == Pattern::learned;
      require(patterns[axis] == Pattern::level || x.type() != Type::boolean, "follows no formula");
      require(!is_learned || (options_.allow_approximate && is_float(x.type())), "follows no formula");
      result_.is_approximate |= is_learned;
      x = is_learned ? interpolated(x, axis, shape[axis], is_image) : continued(x, axis, shape[axis], patterns[axis]);
    }
    return x;
  }

  ValueRef by_parts(ValueRef x, std::vector<Composition> axes, int64_t axis) {
    ValueRefs parts;
    int64_t begin = 0;
    for (const Composition& part : std::vector(axes[axis].parts)) {
      axes[axis] = part;
      parts.push_back(stretch(slice(x, axis, begin, begin + part.traced), axes));
      begin += part.traced;
    }
    return concat(parts, axis);
  }

  ValueRef by_factors(ValueRef x, std::vector<Composition> axes, int64_t axis, const Shape& shape) {
    const std::vector<Composition> factors = axes[axis].parts;
    axes.insert_range(axes.erase(axes.begin() + axis), factors);
    Shape traced;
    for (const Composition& each : axes) traced.push_back(each.traced);
    is_in_product_ = true;
    return reshape(stretch(reshape(x, traced), axes), shape);
  }

  const Binding& bind_;
  const StretchOptions& options_;
  Stretched result_;
  bool is_in_product_ = false;
};

}  // namespace

Stretched stretch(ValueRef constant, const std::vector<Composition>& axes, const Binding& bind,
                  const StretchOptions& options) {
  return Stretcher(bind, options).run(constant, axes);
}

}  // namespace onnxfit::resizing
