// Scales, shifts and padding that a neighbouring layer can take into its own operands.
#include <algorithm>

#include "ir/annotations.hpp"
#include "rewrite/idioms.hpp"
#include "rewrite/match.hpp"
#include "rules/fuse/channel_map.hpp"
#include "rules/fuse/fusions.hpp"

namespace onnxfit {
namespace {

using namespace match;

/// Scaling a matrix copies it. To save one Mul, that is not worth it for the matrices of a language model.
constexpr size_t largest_scaled_matrix = size_t{8} << 20U;

bool is_absent_or_constant(const Value* value) { return value == nullptr || value->is_constant(); }

/// Keeps the name and notes of the weight that it replaces, so that people still find it.
ValueRef in_place_of(const Value* old, Builder& b, Tensor tensor) {
  const ValueRef stored = b.constant(std::move(tensor));
  if (old == nullptr) return stored;
  require(quantization_of(old) == nullptr, "would change a weight whose quantization the file gives");
  stored.value()->name = old->name;
  stored.value()->notes = old->notes;
  return stored;
}

/// bias * scale + shift. Empty if that is no bias at all.
ValueRef mapped_bias(const Value* bias, const ChannelMap& map, Builder& b, double bias_factor = 1) {
  if (bias == nullptr && !map.shifts()) return {};
  std::vector<double> values = map.shift;
  if (bias != nullptr) {
    const Tensor& old = *bias->fact.constant;
    const bool is_row = old.count() == 1 || (old.count() == std::ssize(values) && old.dims().back() == old.count());
    require(is_row && is_numeric(old.type()), "needs a bias with one value a channel");
    for (size_t c = 0; c < values.size(); ++c) values[c] += bias_factor * old.double_at(c % old.count()) * map.scale[c];
  }
  return in_place_of(bias, b, finite_tensor(map.input->fact.type, {std::ssize(values)}, values));
}

/// Filters are [A, B/groups, ...]. Gives a factor for each of their A * B/groups kernels, from one for each B.
std::vector<double> across_groups(const std::vector<double>& scale, const Dims& filters, int64_t groups) {
  require(groups > 0 && filters[0] % groups == 0 && filters[1] * groups == std::ssize(scale), "needs whole groups");
  std::vector<double> factors;
  for (int64_t a = 0; a < filters[0]; ++a) {
    factors.append_range(std::span(scale).subspan(a / (filters[0] / groups) * filters[1], filters[1]));
  }
  return factors;
}

/// Scales the channels that lie along axis 0 or axis 1 of a convolution's filters.
ValueRef scaled_filters(const Node& conv, int64_t axis, const ChannelMap& map, Builder& b) {
  const ValueRef filters = b.ref(conv.input(1));
  if (!map.scales()) return filters;
  const Tensor& weights = filters.constant();
  const int64_t run = element_count(std::span(weights.dims()).subspan(axis + 1));
  const auto factors = axis == 0 ? map.scale : across_groups(map.scale, weights.dims(), conv.attr<int64_t>("group"));
  return in_place_of(filters.value(), b, scaled(weights, run, factors));
}

std::optional<ChannelMap> map_along(const Node& node, const Value& input, int64_t axis) {
  if (axis < 0 || axis >= input.fact.rank() || !(*input.fact.shape)[axis].is_number()) return std::nullopt;
  return channel_map_of(node, axis, (*input.fact.shape)[axis].number());
}

// Conv(x, W, B) * s + t  ->  Conv(x, W * s, B * s + t)
ValueRefs scale_into_convolution(const Node& node, Builder& b) {
  const Value* input = mapped_input(node);
  const Node* conv = sole(input, "Conv") != nullptr ? input->producer() : sole(input, "ConvTranspose");
  if (conv == nullptr || !conv->input(1)->is_constant() || !is_absent_or_constant(conv->input(2))) return {};
  const auto map = map_along(node, *input, 1);
  if (!map) return {};
  const ValueRef bias = mapped_bias(conv->input(2), *map, b);
  return b.repeat(*conv, {b.ref(conv->input(0)), scaled_filters(*conv, conv->is("Conv") ? 0 : 1, *map, b), bias});
}

// Conv(x * s, W)  ->  Conv(x, W * s). A shift cannot follow, since it would reach the padding.
ValueRefs earlier_scale_into_convolution(const Node& conv, Builder& b) {
  const Node* scaling = sole(conv.input(0), "Mul") != nullptr ? conv.input(0)->producer() : sole(conv.input(0), "Div");
  if (scaling == nullptr || !conv.input(1)->is_constant()) return {};
  const auto map = map_along(*scaling, *conv.input(0), 1);
  // Half floats have too few small numbers for weights that were divided by 255.
  if (!map || map->input->fact.type == Type::f16) return {};
  // Compilers know a Gelu by its whole formula, the half included.
  if (is_multiple_of_gelu(map->input)) return {};
  return b.repeat(conv, {b.ref(map->input), scaled_filters(conv, conv.is("Conv") ? 1 : 0, *map, b), b.input(2)});
}

ValueRef scaled_columns(Value* matrix, bool is_transposed, const ChannelMap& map, Builder& b) {
  if (!map.scales()) return b.ref(matrix);
  const Tensor& weights = b.ref(matrix).constant();
  return in_place_of(matrix, b, scaled(weights, is_transposed ? weights.dims().back() : 1, map.scale));
}

bool is_worth_scaling(const Value* matrix) {
  return matrix->is_constant() && matrix->fact.rank() == 2 && matrix->uses().size() == 1 &&
         matrix->fact.constant->bytes().size() <= largest_scaled_matrix;
}

// Gemm(x, W, C) * s + t  ->  Gemm(x, W * s, C * s + t)
ValueRefs scale_into_gemm(const Node& node, Builder& b) {
  const Value* input = mapped_input(node);
  const Node* gemm = sole(input, "Gemm");
  if (gemm == nullptr || !is_absent_or_constant(gemm->input(2))) return {};
  const auto map = map_along(node, *input, 1);
  if (!map || (map->scales() && !is_worth_scaling(gemm->input(1)))) return {};
  const ValueRef bias = mapped_bias(gemm->input(2), *map, b, gemm->attr<float>("beta"));
  const ValueRef matrix = scaled_columns(gemm->input(1), gemm->attr<int64_t>("transB") != 0, *map, b);
  return {b.op("Gemm", {b.ref(gemm->input(0)), matrix, bias}, gemm->attributes.with({{"beta", 1.0F}}))};
}

// (MatMul(x, W) + B) * s  ->  MatMul(x, W * s) + B * s, as attention scales its queries.
ValueRefs scale_into_matmul(const Node& node, Builder& b) {
  const Value* input = mapped_input(node);
  Value *x = nullptr, *matrix = nullptr, *product = nullptr, *old_bias = nullptr;
  const auto layer = named(product, op("MatMul", x, matrix));
  if (input == nullptr || input->producer() == nullptr || !has_one_reader(input)) return {};
  if (!matches(*input->producer(), either(layer, any_order("Add", layer, constant(old_bias))))) return {};
  const auto map = is_worth_scaling(matrix) ? map_along(node, *input, input->fact.rank() - 1) : std::nullopt;
  if (!map || input->fact.shape != product->fact.shape) return {};
  const ValueRef bias = mapped_bias(old_bias, *map, b);
  const ValueRef result = matmul(b.ref(x), scaled_columns(matrix, false, *map, b));
  return {bias ? result + bias : result};
}

// BatchNormalization(x, g, h, ...) * s + t  ->  BatchNormalization(x, g * s, h * s + t, ...), and likewise for the
// other normalizations that end in a scale and a shift.
ValueRefs scale_into_normalization(const Node& node, Builder& b) {
  const Value* input = mapped_input(node);
  const Node* norm = input != nullptr ? input->producer() : nullptr;
  if (norm == nullptr || !norm->op.ends_with("Normalization") || sole(input, norm->op) == nullptr) return {};
  const bool is_per_channel = norm->is("InstanceNormalization") || norm->is("GroupNormalization") ||
                              (norm->is("BatchNormalization") && norm->attr<int64_t>("training_mode") == 0);
  const bool is_over_last_axis = (norm->is("LayerNormalization") || norm->is("RMSNormalization")) &&
                                 norm->attr<int64_t>("axis") == input->fact.rank() - 1;
  if (!is_per_channel && !is_over_last_axis) return {};
  const auto map = map_along(node, *input, is_per_channel ? 1 : input->fact.rank() - 1);
  const Value* scale = norm->input(1);
  if (!map || !scale->is_constant() || !is_absent_or_constant(norm->input(2))) return {};
  if (scale->fact.constant->dims() != Dims{std::ssize(map->scale)} || scale->fact.type != input->fact.type) return {};
  if (norm->is("RMSNormalization") && map->shifts()) return {};

  ValueRefs operands;
  for (Value* operand : norm->inputs()) operands.push_back(b.ref(operand));
  operands.resize(std::max<size_t>(operands.size(), 3));
  if (map->scales()) operands[1] = in_place_of(scale, b, scaled(*scale->fact.constant, 1, map->scale));
  operands[2] = mapped_bias(norm->input(2), *map, b);
  return b.repeat(*norm, operands);
}

bool is_float_matrix(const Value* value) { return value->fact.rank() == 2 && is_ordinary_float(value); }

// MatMul(a, b) + c  ->  Gemm(a, b, c)
ValueRefs bias_into_gemm(const Node& node, Builder& b) {
  Value *left = nullptr, *right = nullptr, *result = nullptr, *bias = nullptr;
  if (!matches(node, any_order("Add", named(result, op("MatMul", left, right)), constant(bias)))) return {};
  if (!is_float_matrix(left) || !is_float_matrix(right) || result->is_constant()) return {};
  if (!result->fact.shape || node.output()->fact.shape != result->fact.shape || bias->fact.rank() == 0) return {};
  // A quantized MatMul is a pattern that runtimes look for.
  if (right->produced_by("DequantizeLinear") != nullptr) return {};
  return {b.op("Gemm", {b.ref(left), b.ref(right), b.ref(bias)})};
}

// Gemm(Transpose(a), b)  ->  Gemm<transA = 1>(a, b)
ValueRefs transpose_into_gemm(const Node& node, Builder& b) {
  for (const auto [position, flag] : {std::pair(0, "transA"), {1, "transB"}}) {
    const Node* transposed = node.input(position)->produced_by("Transpose");
    if (transposed == nullptr || transposed->attr<Dims>("perm", {}) != Dims{1, 0}) continue;
    ValueRefs operands = b.all_inputs();
    operands[position] = b.ref(transposed->input(0));
    return {b.op("Gemm", operands, node.attributes.with({{flag, int64_t{node.attr<int64_t>(flag) == 0}}}))};
  }
  return {};
}

/// What a Pad adds to the spatial axes, as a window's `pads` has it. None if it cuts, or pads another axis.
std::optional<Dims> spatial_pads(const Node& pad) {
  if (pad.attr<std::string>("mode") != "constant" || !pad.input(1)->is_constant() || pad.input(3) != nullptr) {
    return std::nullopt;
  }
  Dims pads = pad.input(1)->fact.constant->ints();
  const int64_t rank = std::ssize(pads) / 2;
  if (rank < 3 || std::ranges::min(pads) < 0 || pads[0] + pads[1] + pads[rank] + pads[rank + 1] != 0)
    return std::nullopt;
  pads.erase(pads.begin() + rank, pads.begin() + rank + 2);
  pads.erase(pads.begin(), pads.begin() + 2);
  return pads;
}

/// Whether a pool that pads by itself, to `pads`, sees what it would with a border of `fill`.
bool pool_may_pad(const Node& pool, const Value& unpadded, double fill, const Dims& pads) {
  const Dims& kernel = pool.attr<Dims>("kernel_shape");
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()] || pool.attr<Dims>("dilations")[i % kernel.size()] != 1) return false;
  }
  if (pool.attr<int64_t>("ceil_mode") != 0 || pool.is_used(1)) return false;
  if (pool.is("MaxPool")) return fill <= unpadded.fact.range().low;
  return fill == 0 && (pool.attr<int64_t>("count_include_pad") != 0 || std::ranges::max(pool.attr<Dims>("pads")) == 0);
}

// Conv(Pad(x, 1))  ->  Conv<pads = 1>(x)
ValueRefs pad_into_window(const Node& node, Builder& b) {
  const Node* pad = node.input(0)->produced_by("Pad");
  if (pad == nullptr || !node.attributes.has("pads") || node.attr<std::string>("auto_pad").starts_with("SAME"))
    return {};
  auto pads = spatial_pads(*pad);
  const auto fill = pad->input(2) == nullptr ? std::optional(0.0) : scalar_of(pad->input(2));
  const Dims& own = node.attr<Dims>("pads");
  if (!pads || !fill || pads->size() != own.size()) return {};
  if (node.attr<std::string>("auto_pad") == "NOTSET") std::ranges::transform(*pads, own, pads->begin(), std::plus());
  if (node.is("Conv") ? *fill != 0 : !pool_may_pad(node, *pad->input(0), *fill, *pads)) return {};

  Attributes attributes = node.attributes.with({{"pads", *pads}, {"auto_pad", "NOTSET"}});
  if (node.is("AveragePool")) attributes.set("count_include_pad", int64_t{1});
  return {b.op(node.op, {b.ref(pad->input(0)), b.input(1), b.input(2)}, attributes)};
}

}  // namespace

const Rules& layer_fusions() {
  static const std::vector<std::string_view> maps = {"BatchNormalization", "Add", "Sub", "Mul", "Div"};
  static const Rules fusions = {
      {"scale-into-convolution", maps, Exactness::rounding, "part of the weights and the bias before it",
       scale_into_convolution},
      {"earlier-scale-into-convolution",
       {"Conv", "ConvTranspose"},
       Exactness::rounding,
       "one with the scale before it in its weights",
       earlier_scale_into_convolution},
      {"scale-into-gemm", maps, Exactness::rounding, "part of the weights and the bias before it", scale_into_gemm},
      {"scale-into-matmul", {"Mul", "Div"}, Exactness::rounding, "part of the weights before it", scale_into_matmul},
      {"scale-into-normalization", maps, Exactness::rounding, "part of the scale and the bias before it",
       scale_into_normalization},
      {"bias-into-gemm", {"Add"}, Exactness::rounding, "the bias of a Gemm", bias_into_gemm},
      {"transpose-into-gemm",
       {"Gemm"},
       Exactness::exact,
       "a Gemm that transposes its operand itself",
       transpose_into_gemm},
      {"pad-into-window",
       {"Conv", "AveragePool", "MaxPool"},
       Exactness::rounding,
       "one that pads its operand itself",
       pad_into_window},
  };
  return fusions;
}

}  // namespace onnxfit
