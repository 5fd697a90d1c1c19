#include <fmt/format.h>

#include "rewrite/builder.hpp"

namespace onnxfit {

void decline(std::string_view reason) { throw Declined{std::string(reason)}; }

const Fact& ValueRef::fact() const {
  require(value_ != nullptr, "needs an input that is left out");
  return value_->fact;
}

Type ValueRef::type() const {
  require(fact().type != Type::unknown, "needs known element types");
  return fact().type;
}

const Shape& ValueRef::shape() const {
  require(fact().shape.has_value() && fact().container == Container::tensor, "needs tensors of known rank");
  return *fact().shape;
}

int64_t ValueRef::axis(int64_t axis) const {
  require(-rank() <= axis && axis < rank(), "needs a tensor of higher rank");
  return axis < 0 ? axis + rank() : axis;
}

Expr ValueRef::size(int64_t axis) const { return shape()[this->axis(axis)]; }

Dims ValueRef::dims() const {
  require(is_static(), "needs static shapes");
  return shape().dims();
}

int64_t ValueRef::dim(int64_t axis) const {
  const Expr length = size(axis);
  if (length.is_number()) return length.number();
  decline(fmt::format("needs a fixed size for axis {}, which {}", this->axis(axis),
                      length.depends_on(Source::data)       ? "depends on the data"
                      : length.depends_on(Source::analysis) ? "is known only at run time"
                                                            : fmt::format("is {}", length)));
}

int64_t ValueRef::count() const { return element_count(dims()); }

const Tensor& ValueRef::constant() const {
  require(is_constant(), "needs a constant, but that operand is computed at run time");
  require(is_numeric(type()), "needs constants of a numeric type");
  return *fact().constant;
}

double ValueRef::number() const {
  const auto value = constant().uniform();
  require(value.has_value(), "needs a constant with a single value");
  return *value;
}

}  // namespace onnxfit
