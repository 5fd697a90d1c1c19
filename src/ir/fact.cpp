#include "ir/fact.hpp"

#include <fmt/format.h>

namespace onnxfit {
namespace {

/// Larger float constants are weights: reading them for a range would pull the whole file from the disk.
constexpr int64_t scanned_floats = 4096;

Range range_of(const Expr& expr) {
  const int64_t low = expr.low(), high = expr.high();
  if (expr.is_number()) return {static_cast<double>(low), static_cast<double>(high), true};
  return {low <= -Expr::unbounded ? -infinity : static_cast<double>(low),
          high == Expr::unbounded ? infinity : static_cast<double>(high), true};
}

}  // namespace

Fact Fact::of(Tensor constant) {
  Fact fact = of(constant.type(), constant.dims());
  fact.constant = std::move(constant);
  return fact;
}

Fact Fact::of(Type type, Shape shape) { return {.type = type, .shape = std::move(shape)}; }

Range Fact::range() const {
  if (constant && (constant->count() <= scanned_floats || (!is_float(type) && bits_of(type) > 8))) {
    return constant->range();
  }
  Range known = bounds.meet(Range::of(type));
  known.has_no_nan = known.has_no_nan || contents || is_integer(type) || type == Type::boolean;
  if (!contents || contents->empty()) return known;
  Range listed = range_of(contents->front());
  for (const Expr& element : *contents) listed = listed.join(range_of(element));
  return known.meet(listed);
}

std::string Fact::text() const {
  std::string tensor = fmt::format("{}{}", type, shape ? shape->text() : "[...]");
  switch (container) {
    case Container::tensor: return tensor;
    case Container::sequence: return fmt::format("seq({})", type);
    case Container::optional: return fmt::format("optional({})", tensor);
    default: return "map";
  }
}

}  // namespace onnxfit
