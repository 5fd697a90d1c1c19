#include <algorithm>

#include "ir/sym/expr.hpp"

namespace onnxfit {

bool Shape::is_static() const { return std::ranges::all_of(*this, &Expr::is_number); }

std::vector<int64_t> Shape::dims() const {
  std::vector<int64_t> dims;
  dims.reserve(size());
  for (const Expr& size : *this) dims.push_back(size.number());
  return dims;
}

Expr Shape::count() const {
  Expr count = 1;
  for (const Expr& size : *this) count = count * size;
  return count;
}

Shape Shape::part(int64_t begin, int64_t end) const { return {this->begin() + begin, this->begin() + end}; }

Shape Shape::with(int64_t axis, const Expr& size) const {
  Shape changed = *this;
  changed.at(axis) = size;
  return changed;
}

bool Shape::depends_on(Source source) const {
  return std::ranges::any_of(*this, [&](const Expr& size) { return size.depends_on(source); });
}

std::string Shape::text() const {
  std::string text;
  for (const Expr& size : *this) text += (text.empty() ? "" : ",") + size.text();
  return "[" + text + "]";
}

Shape joined(const Shape& a, const Shape& b) {
  Shape both = a;
  both.insert(both.end(), b.begin(), b.end());
  return both;
}

}  // namespace onnxfit
