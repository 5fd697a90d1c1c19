#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/persistent_list.hpp"
#include "ir/sym/expr.hpp"
#include "ir/tensor/tensor.hpp"

namespace onnxfit {

enum class Container : uint8_t { tensor, sequence, optional, other };

/// What is known about a value before the model runs.
struct Fact {
  Type type = Type::unknown;
  Container container = Container::tensor;
  /// None if even the rank is unknown.
  std::optional<Shape> shape;
  std::optional<Tensor> constant;
  /// The elements, row-major, of a small tensor that is computed from sizes and is not constant.
  std::optional<std::vector<Expr>> contents;
  /// As far as inference has narrowed it. Read it through range().
  Range bounds;
  /// The members of a sequence of known length, or the zero or one of an optional.
  std::optional<PersistentList<Fact>> members;

  static Fact of(Tensor constant);
  static Fact of(Type type, Shape shape);

  bool is_static() const { return shape && shape->is_static(); }
  /// -1 if unknown.
  int64_t rank() const { return shape ? shape->rank() : -1; }
  /// `bounds`, narrowed by the type, the contents, and the elements of any constant but large float weights.
  Range range() const;
  /// "float[1,3,height,width]"
  std::string text() const;
};

}  // namespace onnxfit
