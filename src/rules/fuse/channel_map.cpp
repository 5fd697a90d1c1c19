#include "rules/fuse/channel_map.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "rewrite/builder.hpp"
#include "rewrite/match.hpp"

namespace onnxfit {
namespace {

constexpr double smallest_normal_half = 0x1p-14;
constexpr std::string_view overflows = "would make a weight that is not finite";

bool all_finite(const std::vector<double>& values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

/// A constant that broadcasts against `rank` axes, if it varies along `axis` alone.
std::optional<std::vector<double>> along(const Tensor& constant, int64_t axis, int64_t rank, int64_t channels) {
  if (constant.rank() > rank) return std::nullopt;
  if (constant.count() == 1) return std::vector(channels, constant.double_at(0));
  const int64_t own_axis = axis - (rank - constant.rank());
  if (own_axis < 0 || constant.dims()[own_axis] != channels || constant.count() != channels) return std::nullopt;
  return constant.doubles();
}

std::optional<ChannelMap> map_of_normalization(const Node& node, int64_t channels) {
  if (node.attr<int64_t>("training_mode", 0) != 0) return std::nullopt;
  std::array<std::vector<double>, 4> operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto& constant = node.input(i + 1)->fact.constant;
    if (!constant || !is_numeric(constant->type()) || constant->dims() != Dims{channels}) return std::nullopt;
    operands[i] = constant->doubles();
  }
  auto& [scale, shift, mean, variance] = operands;
  const double epsilon = node.attr<float>("epsilon");
  for (int64_t c = 0; c < channels; ++c) {
    scale[c] /= std::sqrt(variance[c] + epsilon);
    shift[c] -= mean[c] * scale[c];
  }
  return ChannelMap{node.input(0), std::move(scale), std::move(shift)};
}

std::optional<ChannelMap> map_of_arithmetic(const Node& node, int64_t axis, int64_t channels) {
  const auto [input, constant, is_first] = with_constant(&node);
  auto values = along(*constant->fact.constant, axis, input->fact.rank(), channels);
  if (!values || (is_first && node.is("Div"))) return std::nullopt;
  for (double& value : *values) value = node.is("Div") ? 1 / value : node.is("Sub") && !is_first ? -value : value;
  if (node.is("Mul") || node.is("Div")) return ChannelMap{input, std::move(*values), std::vector(channels, 0.0)};
  return ChannelMap{input, std::vector(channels, node.is("Sub") && is_first ? -1.0 : 1.0), std::move(*values)};
}

/// Weights are most of a model, so floats get a loop that the compiler can vectorise.
Tensor scaled_floats(const Tensor& weights, int64_t run, std::span<const double> factors) {
  const int64_t count = weights.count();
  const auto memory = std::make_shared_for_overwrite<float[]>(count);
  const std::span<float> values(memory.get(), count);
  std::memcpy(values.data(), weights.bytes().data(), values.size_bytes());
  int overflowed = 0;
  for (size_t start = 0, next = 0; start < values.size();
       start += run, next = next + 1 < factors.size() ? next + 1 : 0) {
    const auto factor = static_cast<float>(factors[next]);
    for (float& value : values.subspan(start, run)) {
      value *= factor;
      overflowed |= static_cast<int>(!(std::abs(value) <= std::numeric_limits<float>::max()));
    }
  }
  require(overflowed == 0, overflows);
  return {Type::f32, weights.dims(), std::as_bytes(values), memory};
}

}  // namespace

bool ChannelMap::scales() const {
  return std::ranges::any_of(scale, [](double factor) { return factor != 1; });
}

bool ChannelMap::shifts() const {
  return std::ranges::any_of(shift, [](double offset) { return offset != 0; });
}

Value* mapped_input(const Node& node) {
  if (node.is("BatchNormalization")) return node.input(0);
  const bool is_arithmetic = node.is("Add") || node.is("Mul") || node.is("Sub") || node.is("Div");
  return is_arithmetic ? with_constant(&node).variable : nullptr;
}

std::optional<ChannelMap> channel_map_of(const Node& node, int64_t axis, int64_t channels) {
  const Value* input = mapped_input(node);
  if (input == nullptr || !is_float(input->fact.type) || axis >= input->fact.rank()) return std::nullopt;
  // An open axis may be 1 at run time, and then the constant would broadcast it.
  if (channels < 1 || (*input->fact.shape)[axis] != channels) return std::nullopt;
  std::optional<ChannelMap> map;
  if (!node.is("BatchNormalization")) {
    map = map_of_arithmetic(node, axis, channels);
  } else if (axis == 1) {
    map = map_of_normalization(node, channels);
  }
  return map && all_finite(map->scale) && all_finite(map->shift) ? map : std::nullopt;
}

Tensor scaled(const Tensor& weights, int64_t run, std::span<const double> factors) {
  if (weights.count() == 0) return weights;
  const bool is_uniform = std::ranges::adjacent_find(factors, std::not_equal_to()) == factors.end();
  if (weights.type() == Type::f32) return scaled_floats(weights, is_uniform ? weights.count() : run, factors);
  std::vector<double> values = weights.doubles();
  std::vector<double> largest(factors.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t channel = i / run % factors.size();
    values[i] *= factors[channel];
    largest[channel] = std::max(largest[channel], std::abs(values[i]));
  }
  const auto loses_digits = [](double weight) { return weight != 0 && weight < smallest_normal_half; };
  require(weights.type() != Type::f16 || std::ranges::none_of(largest, loses_digits),
          "would make weights too small for float16");
  return finite_tensor(weights.type(), weights.dims(), values);
}

Tensor finite_tensor(Type type, Dims dims, const std::vector<double>& values) {
  Tensor tensor = Tensor::from_doubles(type, std::move(dims), values);
  require(all_finite(tensor.doubles()), overflows);
  return tensor;
}

}  // namespace onnxfit
