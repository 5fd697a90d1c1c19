#include "support/rng.hpp"

#include <numeric>

namespace onnxfit {

int64_t Rng::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
}

std::vector<int64_t> Rng::ints(int64_t count, int64_t low, int64_t high) {
  std::vector<int64_t> values(count);
  for (int64_t& value : values) value = between(low, high);
  return values;
}

std::vector<int64_t> Rng::permutation(int64_t count) {
  std::vector<int64_t> order(count);
  std::ranges::iota(order, 0);
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[between(0, i)]);
  return order;
}

std::vector<double> Rng::reals(int64_t count, double low, double high) {
  std::vector<double> values(count);
  for (double& value : values) value = low + (high - low) * static_cast<double>(engine_() >> 11U) * 0x1p-53;
  return values;
}

}  // namespace onnxfit
