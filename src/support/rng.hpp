#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

namespace onnxfit {

/// Random draws that follow from a seed alone. The standard distributions differ between libraries; the engine does
/// not.
class Rng {
 public:
  explicit Rng(uint64_t seed) : engine_(seed) {}
  /// Both ends included.
  int64_t between(int64_t low, int64_t high);
  bool flip() { return between(0, 1) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  std::vector<int64_t> ints(int64_t count, int64_t low, int64_t high);
  std::vector<int64_t> permutation(int64_t count);
  std::vector<double> reals(int64_t count, double low = -2, double high = 2);

 private:
  std::mt19937_64 engine_;
};

}  // namespace onnxfit
