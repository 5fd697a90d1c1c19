#include "passes/resize/stretch.hpp"

#include <algorithm>

#include "rewrite/idioms.hpp"

namespace onnxfit::resizing {
namespace {

/// How the entries of a constant go on along an axis.
enum class Course : uint8_t {
  level,    ///< 5, 5, 5
  counts,   ///< 0, 8, 16: more entries go further.
  corners,  ///< From -1 or 0 to 1, both included: more entries lie closer.
  centres,  ///< The middles of equal cells between those ends.
  starts,   ///< The starts of such cells.
  learned,
};

bool is_close(double a, double b) { return std::abs(a - b) <= 1e-5 * std::max({1.0, std::abs(a), std::abs(b)}); }

Course course_of_line(double first, double last, int64_t count, bool holds_floats) {
  if (first == last) return Course::level;
  const double step = (last - first) / static_cast<double>(count - 1);
  const auto spans = [](double low, double high) {
    return is_close(high, 1) && (is_close(low, 0) || is_close(low, -1));
  };
  if (holds_floats && count > 2 && spans(first, last)) return Course::corners;
  if (holds_floats && spans(first - step / 2, last + step / 2)) return Course::centres;
  if (holds_floats && spans(first, last + step)) return Course::starts;
  return step * 4 == std::round(step * 4) ? Course::counts : Course::learned;
}

Course course_along(const std::vector<double>& values, const Dims& dims, int64_t axis, bool holds_floats) {
  const int64_t count = dims[axis], stride = strides_of(dims)[axis];
  Course course = Course::level;
  for (int64_t start = 0; start < std::ssize(values); ++start) {
    if (start / stride % count != 0) continue;
    const double first = values[start], last = values[start + (count - 1) * stride];
    for (int64_t i = 1; i + 1 < count; ++i) {
      const double value = values[start + i * stride], share = static_cast<double>(i) / static_cast<double>(count - 1);
      if (first == last ? value != first : !is_close(value, first + (last - first) * share)) return Course::learned;
    }
    const Course own = course_of_line(first, last, count, holds_floats);
    if (own == Course::level) continue;
    if (own == Course::learned || (course != Course::level && course != own)) return Course::learned;
    course = own;
  }
  return course;
}

ValueRef continued(ValueRef x, int64_t axis, const Expr& size, Course course) {
  Builder& b = x.builder();
  const ValueRef first = slice(x, axis, 0, 1);
  if (course == Course::level) return expand(first, x.shape().with(axis, size));
  const auto traced = static_cast<double>(x.dim(axis));
  const ValueRef step = (slice(x, axis, x.size(axis) - 1, x.size(axis)) - first) / (traced - 1);
  ValueRef position = along_axis(b.iota(x.type(), size), axis, x.rank());
  if (course != Course::counts) {
    const ValueRef count = cast(b.sizes({size}), x.type());
    position = course == Course::corners   ? position * (traced - 1) / maximum(count - 1, 1)
               : course == Course::centres ? (position + 0.5) * traced / count - 0.5
                                           : position * traced / count;
  }
  return first + step * position;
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
  Stretcher(const Binding& bind, bool allow_approximate) : bind_(bind), allow_approximate_(allow_approximate) {}

  Stretched run(ValueRef x, const std::vector<Makeup>& axes) {
    const ValueRef result = stretch(x, axes);
    return {result, is_approximate_};
  }

 private:
  ValueRef stretch(ValueRef x, const std::vector<Makeup>& axes) {
    Shape shape;
    for (const Makeup& axis : axes) shape.push_back(bind_(axis.size));
    if (shape == x.shape()) return x;
    require(is_numeric(x.type()), "holds no numbers");
    const std::vector<double> values = x.constant().doubles();
    if (x.rank() >= 2 && x.dim(-1) > 2 && !axes.back().size.is_number()) {
      if (const ValueRef mask = larger_triangle(x, values, shape)) return mask;
    }

    std::vector<Course> courses(axes.size(), Course::level);
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (axes[axis].size.is_number()) continue;
      courses[axis] = course_along(values, x.dims(), axis, is_float(x.type()));
      if (courses[axis] == Course::level) continue;
      if (axes[axis].kind == Makeup::Kind::sum && courses[axis] == Course::learned) return by_parts(x, axes, axis);
      if (axes[axis].kind == Makeup::Kind::product && courses[axis] == Course::learned)
        return by_factors(x, axes, axis, shape);
    }
    const bool is_image = std::ranges::count(courses, Course::learned) > 1 || is_in_product_;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (shape[axis] == x.size(axis)) continue;
      const bool is_learned = courses[axis] == Course::learned;
      require(courses[axis] == Course::level || x.type() != Type::boolean, "follows no formula");
      require(!is_learned || (allow_approximate_ && is_float(x.type())), "follows no formula");
      is_approximate_ |= is_learned;
      x = is_learned ? interpolated(x, axis, shape[axis], is_image) : continued(x, axis, shape[axis], courses[axis]);
    }
    return x;
  }

  ValueRef by_parts(ValueRef x, std::vector<Makeup> axes, int64_t axis) {
    ValueRefs parts;
    int64_t begin = 0;
    for (const Makeup& part : std::vector(axes[axis].parts)) {
      axes[axis] = part;
      parts.push_back(stretch(slice(x, axis, begin, begin + part.traced), axes));
      begin += part.traced;
    }
    return concat(parts, axis);
  }

  ValueRef by_factors(ValueRef x, std::vector<Makeup> axes, int64_t axis, const Shape& shape) {
    const std::vector<Makeup> factors = axes[axis].parts;
    axes.insert_range(axes.erase(axes.begin() + axis), factors);
    Shape traced;
    for (const Makeup& each : axes) traced.push_back(each.traced);
    is_in_product_ = true;
    return reshape(stretch(reshape(x, traced), axes), shape);
  }

  const Binding& bind_;
  bool allow_approximate_, is_approximate_ = false, is_in_product_ = false;
};

}  // namespace

Stretched stretch(ValueRef constant, const std::vector<Makeup>& axes, const Binding& bind, bool allow_approximate) {
  return Stretcher(bind, allow_approximate).run(constant, axes);
}

}  // namespace onnxfit::resizing
