// A fixed linear map along one axis. Resizing, average pooling and their kin are one such map for each axis.
#pragma once

#include <vector>

#include "rewrite/idioms.hpp"

namespace onnxfit {

struct Tap {
  int64_t position;
  double weight;
};

/// For each output position, the input positions that it is a weighted sum of, in order and each once.
class AxisMap {
 public:
  AxisMap(int64_t inputs, int64_t outputs) : inputs_(inputs), taps_(outputs) {}

  /// A position past either end counts as that end.
  void add(int64_t output, int64_t position, double weight);
  /// Makes the weights of that output add up to 1.
  void normalize(int64_t output);

  int64_t inputs() const { return inputs_; }
  int64_t outputs() const { return std::ssize(taps_); }
  bool is_identity() const;
  /// Each output is a copy of one input.
  bool only_copies() const;
  /// The same weights, up to float rounding.
  bool matches(const AxisMap& other) const;

  /// One MatMul with the whole matrix.
  ValueRef by_matmul(ValueRef x, int64_t axis) const;
  /// One Gather or Slice, and one Mul, for each tap.
  ValueRef by_gathers(ValueRef x, int64_t axis) const;
  /// One Gather and one Mul for all taps, which a ReduceSum or an AveragePool then adds up.
  template <bool by_pooling>
  ValueRef by_one_gather(ValueRef x, int64_t axis) const;

 private:
  int64_t widest() const;
  /// The k-th tap of an output, if each has `of` them.
  Tap tap(int64_t output, int64_t k, int64_t of) const;
  ValueRef weighed(ValueRef x, int64_t axis, const std::vector<Tap>& taps) const;

  int64_t inputs_;
  std::vector<std::vector<Tap>> taps_;
};

/// The given positions of an axis: a Slice if they are evenly spaced, else a Gather.
ValueRef take(ValueRef x, int64_t axis, const Dims& positions);

/// Each element `count` times in a row: [a,b] -> [a,a,b,b].
ValueRef repeat_each(ValueRef x, int64_t axis, int64_t count);

/// The weight that cubic convolution with coefficient `a` gives a sample at that distance.
float cubic_weight(float distance, float a);

}  // namespace onnxfit
