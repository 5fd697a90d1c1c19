#include "passes/simplify/step_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "passes/simplify/simplify.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

/// A pass of onnxsim, and a step that does its work.
constexpr std::pair<std::string_view, std::string_view> counterparts[] = {
    {"eliminate_consecutive_idempotent_ops", "drop-repeat"},
    {"eliminate_identity", "drop-identity"},
    {"eliminate_nop_dropout", "drop-dropout"},
    {"eliminate_nop_expand", "drop-whole-copy"},
    {"eliminate_nop_pad", "drop-whole-copy"},
    {"eliminate_nop_split", "drop-whole-copy"},
    {"eliminate_nop_with_unit", "drop-neutral-operand"},
    {"fuse_add_bias_into_conv", "scale-into-convolution"},
    {"fuse_bn_into_conv", "scale-into-convolution"},
    {"fuse_concat_into_reshape", "store-reshape-operand"},
    {"fuse_consecutive_concats", "merge-concats"},
    {"fuse_consecutive_reduce_unsqueeze", "reshape-into-reduction"},
    {"fuse_consecutive_slices", "merge-slices"},
    {"fuse_consecutive_squeezes", "collapse-adapters"},
    {"fuse_consecutive_transposes", "merge-transposes"},
    {"fuse_consecutive_unsqueezes", "collapse-adapters"},
    {"fuse_gelu", "fuse-gelu"},
    {"fuse_layer_norm", "fuse-layer-normalization"},
    {"fuse_matmul_add_bias_into_gemm", "bias-into-gemm"},
    {"fuse_pad_into_conv", "pad-into-window"},
    {"fuse_pad_into_pool", "pad-into-window"},
    {"fuse_qkv", "join-projections"},
    {"fuse_rms_norm", "fuse-rms-normalization"},
    {"fuse_transpose_into_gemm", "transpose-into-gemm"},
};

bool looks_like_onnxsims(std::string_view name) {
  constexpr std::string_view verbs[] = {"eliminate_", "extract_", "fuse_", "rewrite_"};
  return std::ranges::any_of(verbs, [&](std::string_view verb) { return name.starts_with(verb); });
}

}  // namespace

std::vector<std::string> steps_named(std::string_view name) {
  std::vector<std::string> steps = simplification_steps();
  if (name == "all") return steps;
  if (std::ranges::contains(steps, name)) return {std::string(name)};
  for (const auto& [pass, step] : counterparts) {
    if (pass == name) return {std::string(step)};
  }
  if (looks_like_onnxsims(name)) return {};
  const auto close = nearest(name, steps);
  throw Error(fmt::format("simplify has no step '{}'", name),
              close ? fmt::format("did you mean '{}'?", *close) : "`onnxfit simplify --list-steps` names them");
}

int64_t parse_byte_size(std::string_view text) {
  constexpr std::string_view units[] = {"b", "kb", "mb", "gb"};
  const std::string typed = lowercase(trimmed(text));
  double number = -1;
  const char* end = std::from_chars(typed.data(), typed.data() + typed.size(), number).ptr;
  const std::string_view unit = trimmed({end, typed.data() + typed.size()});
  const auto* found = unit.empty() ? units : std::ranges::find(units, unit);
  const double bytes = std::ldexp(number, 10 * static_cast<int>(found - units));
  if (found == std::end(units) || !(bytes >= 0 && bytes < 0x1p62)) {
    throw Error(fmt::format("'{}' is not a size", text), "write it as 512B, 1KB, 10MB or 1.5GB");
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace onnxfit
