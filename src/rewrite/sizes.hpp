// Turns symbolic sizes back into operators.
#pragma once

#include <unordered_map>

#include "rewrite/builder.hpp"

namespace onnxfit {

/// Computes sizes at run time with Shape, Gather, Concat and plain arithmetic, and each of them only once.
class SizeReader {
 public:
  explicit SizeReader(Builder& b) : b_(b) {}

  /// Lets it read the axes of this tensor. Of two that have a size, the one offered first is used.
  void offer(Value* tensor);
  /// Lets it read the elements of a tensor that has contents, for sizes that no axis has.
  void offer_contents(Value* tensor);
  /// These decline if a size cannot be had from what was offered.
  ValueRef vector(const Shape& sizes);
  ValueRef scalar(const Expr& size) { return read(size, 0); }
  /// A value like `fact`, which has contents.
  ValueRef like(const Fact& fact);
  bool can_read(const Expr& size) const;

 private:
  struct Hash {
    size_t operator()(const Expr& size) const { return size.hash(); }
    size_t operator()(const Shape& sizes) const;
  };
  struct Axis {
    Value* tensor;
    int64_t axis;
    const Expr& size() const { return (*tensor->fact.shape)[axis]; }
  };

  /// An axis whose size differs from this one by a number.
  const Axis* axis_near(const Expr& size) const;
  ValueRef read(const Expr& size, int64_t rank);
  ValueRef compute(const Expr& size, int64_t rank);
  ValueRef number(int64_t value, int64_t rank);
  ValueRef shape_of(Value* tensor);

  Builder& b_;
  std::unordered_map<Expr, std::vector<Axis>, Hash> axes_;
  std::unordered_map<Expr, std::pair<Value*, int64_t>, Hash> elements_;
  std::unordered_map<Shape, Value*, Hash> tensors_;
  std::unordered_map<const Value*, ValueRef> shapes_;
  std::array<std::unordered_map<Expr, ValueRef, Hash>, 2> by_rank_;
  std::unordered_map<Shape, ValueRef, Hash> vectors_;
};

/// A reader that has been offered the tensors around the builder's anchor, as far back as `sizes` need.
SizeReader reader_near_anchor(Builder& b, const Shape& sizes);

/// Writes all arithmetic on sizes anew from what it comes to, if that takes fewer nodes. The graph must be inferred.
void restate_sizes(Graph& graph, int opset);

}  // namespace onnxfit
