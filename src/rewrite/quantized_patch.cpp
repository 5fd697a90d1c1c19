#include "rewrite/quantized_patch.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/quantized.hpp"
#include "ops/traits.hpp"

namespace onnxfit {
namespace {

/// No rule looks back over more values than this.
constexpr size_t longest_look = 64;

void require_no_skipped_rounding(const Patch& patch) {
  const Node& anchor = *patch.anchor;
  if (has_trait(anchor, Trait::ignores_values)) return;
  std::unordered_set<const Value*> seen(patch.graph->outputs().begin(), patch.graph->outputs().end());
  for (const Node* node : patch.graph->all_nodes()) seen.insert_range(node->inputs());
  std::vector<const Value*> skipped(anchor.inputs().begin(), anchor.inputs().end());
  for (size_t next = 0; next < skipped.size() && next < longest_look + anchor.inputs().size(); ++next) {
    const Value* value = skipped[next];
    if (value == nullptr || value->producer() == nullptr || !seen.insert(value).second) continue;
    require(!is_rounded(*value), "would skip a value that is quantized");
    skipped.append_range(value->producer()->inputs());
  }
}

/// What a chain of moves only hands on is rounded where the chain starts.
void round_early(Value* value, const std::shared_ptr<const Quantization>& quantization, const Graph& draft) {
  do {
    value->quantization = quantization;
    value->producer()->is_materialization &= keeps_levels(*value->producer()) && quantization->is_open();
    if (!keeps_levels(*value->producer()) || value->producer()->outputs().size() > 1) return;
    value = value->producer()->input(0);
  } while (value->graph() == &draft && value->producer() != nullptr && value->uses().size() == 1 &&
           !has_levels(*value));
}

void quantize_result(Patch& patch, size_t position) {
  Graph& draft = *patch.graph;
  const Value& replaced = *patch.replaced[position];
  Value* result = draft.outputs()[position];
  const bool is_own = result->graph() == &draft && result->producer() != nullptr && result->uses().size() == 1;
  if (!replaced.quantization && is_own) result->quantization.reset();
  if (!replaced.quantization || is_quantized_alike(*result, replaced)) return;
  if (!is_own) {
    if (!has_levels(replaced) && (result->quantization || result->is_constant())) return;
    only_if(!has_trait(*patch.anchor, Trait::forwards));
    Node& copy = draft.add("Identity", {result});
    copy.origin = patch.anchor->origin;
    copy.made_by = "quantize";
    copy.output()->fact = {.type = result->fact.type, .shape = replaced.fact.shape};
    draft.terminator().set_input(position, result = copy.output());
  }
  round_early(result, replaced.quantization, draft);
}

/// A weight that a rule has only rearranged still lies on the levels of the old one.
void recover_levels(Value& constant, const Node& anchor) {
  for (const Value* old : anchor.inputs()) {
    if (old == nullptr || !old->is_constant() || !has_levels(*old) || old->quantization->is_per_channel()) continue;
    const Tensor& reals = *constant.fact.constant;
    if (old->quantization->bits() > 16 || old->quantization->dequantize(old->quantization->quantize(reals)) != reals)
      continue;
    constant.quantization = old->quantization;
    return;
  }
}

/// Unless `is_thorough`, what is computed from indices or flags alone stays in floats until it meets a quantized value.
void quantize_new_values(Graph& draft, const Node& anchor, int bits, bool is_thorough) {
  const auto quantize = [&](Value* value) {
    if (bits != float_bits && can_be_quantized(*value, bits)) value->quantization = Quantization::open(bits);
  };
  for (Node& node : draft.nodes()) {
    for (Value* operand : node.inputs()) {
      if (operand != nullptr && operand->graph() == &draft && operand->is_stored() && !operand->quantization &&
          operand->fact.type == Type::f32 && bits != float_bits)
        recover_levels(*operand, anchor);
    }
    const auto is_quantized = [](const Value* operand) { return operand != nullptr && operand->quantization; };
    if (!is_thorough && std::ranges::none_of(node.inputs(), is_quantized)) continue;
    for (Value* operand : node.inputs()) {
      if (operand != nullptr && operand->graph() == &draft && operand->producer() != nullptr && !operand->quantization)
        quantize(operand);
    }
    const bool hands_on = keeps_levels(node) && node.input(0)->quantization && !node.input(0)->is_constant();
    for (Value* result : node.outputs()) {
      if (hands_on && result->fact.type == Type::f32) {
        result->quantization = node.input(0)->quantization;
      } else {
        quantize(result);
      }
    }
  }
}

}  // namespace

bool can_be_quantized(const Value& value, int bits) {
  if (value.fact.type != Type::f32 || value.fact.container != Container::tensor) return false;
  const Range range = value.fact.range();
  if (!range.whole || std::max(range.high, 0.0) - std::min(range.low, 0.0) < std::ldexp(1, bits)) return true;
  return std::ranges::none_of(
      value.uses(), [](const Use& use) { return use.node->is_terminator() || use.node->output()->fact.range().whole; });
}

void quantize_like_anchor(Patch& patch, const RewriteOptions& rewrite_options) {
  require_no_skipped_rounding(patch);
  const Node& anchor = *patch.anchor;
  const int bits = quantized_bits(anchor);
  // A model that is yet to be calibrated has one width throughout.
  const bool is_open = std::ranges::any_of(patch.replaced, [](const Value* replaced) {
    return replaced->quantization && replaced->quantization->is_open();
  });
  const bool keeps_width = is_open && rewrite_options.inner_bits != float_bits;
  if (bits > 0)
    quantize_new_values(*patch.graph, anchor, keeps_width ? bits : std::max(bits, rewrite_options.inner_bits), is_open);
  for (size_t i = 0; i < patch.replaced.size(); ++i) quantize_result(patch, i);
}

}  // namespace onnxfit
