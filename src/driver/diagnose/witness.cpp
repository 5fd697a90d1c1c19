#include "driver/diagnose/witness.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "driver/diagnose/example.hpp"
#include "driver/diagnose/redact.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "verify/inputs.hpp"

namespace onnxfit {
namespace {

constexpr int64_t longest_list = 16;

/// libonnx prints the elements of only four types.
bool is_worth_printing(const Value& constant) {
  const Type type = constant.fact.type;
  const int64_t count = constant.fact.constant->count();
  const auto decides_shape = [](const Use& use) { return is_shape_operand(*use.node, use.position); };
  if (!std::ranges::contains(std::array{Type::f32, Type::f64, Type::i32, Type::i64}, type)) return false;
  return count <= (is_float(type) ? 1 : longest_list) || std::ranges::any_of(constant.uses(), decides_shape);
}

}  // namespace

std::string encode_witness(std::string_view text) {
  std::string bytes = encode_text(text);
  if (!text.contains(stored_prefix)) return bytes;
  Model model = decode_model(std::move(bytes));
  infer_what_can_be(*model.graph);
  const NamedTensors drawn = InputGenerator(model, size_choices(model)[0]).draw(styles()[0], 1);
  for (size_t position = model.inputs.size(); position-- > 0;) {
    const std::string name = model.inputs[position].name;
    if (name.starts_with(stored_prefix)) store_input(model, position, drawn.at(name));
  }
  return encode_model(model, {.as_written = true});
}

std::string witness_text(const Model& model) {
  Model bare = model.clone();
  redact(bare, {.names = true});
  for (const Value& constant : bare.graph->constants()) {
    if (!is_worth_printing(constant))
      feed_constant(bare, constant, fmt::format("{}{}", stored_prefix, bare.inputs.size()));
  }
  bare.graph->sweep();
  return decode_as_text(encode_model(bare, {.as_written = true}));
}

std::string text_header(int opset) {
  return fmt::format("<ir_version: {}, opset_import: [\"\" : {}]>\n", lowest_ir_version(Model{.opset = opset}), opset);
}

}  // namespace onnxfit
