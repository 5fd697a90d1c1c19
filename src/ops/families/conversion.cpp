// Casts and quantization.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

// Cast

void type_by_attribute(Inference& c) { c.set_type(type_numbered(c.attr("to"))); }

void cast_contents(Inference& c) {
  if (!c.results.empty()) round_contents(c, is_integer(c.results[0].type) ? truncated : nullptr);
}

void cast_range(Inference& c) {
  if (c.results.empty() || !is_numeric(c.type(0))) return;
  const Range x = c.range(0);
  const Type type = c.results[0].type;
  if (type == Type::boolean) {
    if (!x.contains(0)) c.set_range({1, 1, true});
  } else {
    c.set_range(is_float(type) ? x : Range{std::trunc(x.low), std::trunc(x.high), true});
  }
}

/// A float that an integer type does not hold has no defined result.
Tensors fold_cast(const Call& call) {
  const Type type = call.result_type();
  if (call[0].type() == type) return {call[0]};
  const Tensor& x = call.numeric(0);
  expect(is_numeric(type));
  if (is_float(x.type()) && is_integer(type)) {
    const double limit = std::ldexp(1, bits_of(type) - (is_signed(type) ? 1 : 0));
    for (const double value : x.doubles()) expect(value < limit && std::trunc(value) >= (is_signed(type) ? -limit : 0));
  }
  return {x.cast(type)};
}

Needs cast_needs(const Node& node) {
  const Type from = node.input(0)->fact.type, to = node.output()->fact.type;
  if (to == Type::boolean) return {{.landmarks = {0}}};
  // A float that does not fit the integer type has no defined result.
  return is_float(from) && is_integer(to) ? Needs{{.valid = {Range::of(to).low, Range::of(to).high}}} : Needs{};
}

Need before_cast(const Node& node, size_t position, const Need& result) {
  const Type to = node.output()->fact.type;
  if (position != 0 || to == Type::boolean) return {};
  return is_float(node.input(0)->fact.type) && is_integer(to) ? before_rounding(result) : result;
}

void export_cast(Draft& draft) {
  const Type type = draft.node.output()->fact.type;
  if (type == Type::unknown) return;
  if (type != Type::f8e8m0) draft.omit("round_mode");
  if (!is_float(type) || bits_of(type) > 8) draft.omit("saturate");
}

// Quantization

void quantize_type(Inference& c) { c.set_type(c.has(2) ? c.type(2) : c.type_attr("output_dtype", Type::u8)); }
void dequantize_type(Inference& c) { c.set_type(c.type_attr("output_dtype", c.type(1))); }

/// A vector of scales has one for each position along `axis`.
void scales_fit(Inference& c) {
  if (c.rank(1) != 1 || c.attr("block_size", 0) != 0 || !c.size(1, 0).is_number() || c.size(1, 0) == 1) return;
  c.need_equal(c.size(0, c.attr("axis", 1)), c.size(1, 0), "channels", 1);
}

void dynamic_quantize_shape(Inference& c) {
  c.set_type(Type::u8);
  c.set(Fact::of(Type::f32, {}), 1);
  c.set(Fact::of(Type::u8, {}), 2);
  same_shape(c);
}

void dequantize_range(Inference& c) {
  if (!is_integer(c.type(0))) return;
  const Range offset = c.has(2) ? c.range(2) : zero;
  c.set_range(loosened((c.range(0) + -offset) * c.range(1), rounding_of(c.type(1))));
}

/// Integers narrower than a byte are unpacked, low bits first.
Tensor quantized_as_floats(const Tensor& x) {
  if (bits_of(x.type()) >= 8 || is_float(x.type())) {
    expect(is_numeric(x.type()));
    return x.cast(Type::f32);
  }
  expect(is_integer(x.type()));
  const int bits = bits_of(x.type()), span = 1 << bits;
  const int first_negative = is_signed(x.type()) ? span / 2 : span;
  std::vector<std::byte> bytes(x.count());
  for (size_t i = 0; i < bytes.size(); ++i) {
    const int value = (std::to_integer<int>(x.bytes()[i * bits / 8]) >> (i * bits % 8)) & (span - 1);
    bytes[i] = static_cast<std::byte>(value < first_negative ? value : value - span);
  }
  return Tensor(Type::i8, x.dims(), std::move(bytes)).cast(Type::f32);
}

Tensors fold_dequantize(const Call& call) {
  const Dims& dims = call[0].dims();
  const int64_t block = call.attr("block_size");
  const auto spread = [&](const Tensor& parameter) {
    if (parameter.count() == 1) return parameter.reshaped({});
    const int64_t axis = from_front(call.attr("axis", 1), std::ssize(dims));
    if (block == 0) {
      Dims along(dims.size(), 1);
      along[axis] = parameter.count();
      return parameter.reshaped(along);
    }
    expect(block > 0 && parameter.rank() == std::ssize(dims));
    Dims blocks = sequence(0, dims[axis]);
    for (int64_t& position : blocks) position /= block;
    return take_along(parameter, axis, blocks);
  };
  Tensor x = quantized_as_floats(call[0]);
  if (call.has(2)) x = apply(formula_of("Sub"), x, spread(quantized_as_floats(call[2])), dims, Type::f32);
  return {apply(formula_of("Mul"), x, spread(call.numeric(1)), dims, call.result_type())};
}

void quantize_axes(AxisSheet& s) {
  if (s.node.attr<int64_t>("block_size", 0) != 0) return;
  s.carry_all();
  if (s.rank(1) > 0 && s.size(1, 0) != 1) s.forget(0, s.axis());
}

void export_scale(Draft& draft) {
  const Fact& scale = draft.input(1)->fact;
  const bool is_per_tensor = scale.shape && scale.shape->count() == 1 && draft.node.attr<int64_t>("block_size") == 0;
  if (is_per_tensor) draft.omit("axis");
  if (draft.opset < 13 && scale.shape && !is_per_tensor) draft.refuse_before(13, "has only one scale");
}

void export_dequantize(Draft& draft) {
  export_scale(draft);
  if (draft.node.output()->fact.type == draft.input(1)->fact.type) draft.attributes.erase("output_dtype");
}

void export_quantize(Draft& draft) {
  export_scale(draft);
  export_cast(draft);
  const Fact& scale = draft.input(1)->fact;
  const Type result = draft.node.output()->fact.type;
  if (draft.node.attr<int64_t>("precision") == number_of(scale.type)) draft.attributes.erase("precision");
  if (draft.opset < 21 && draft.input(2) == nullptr && result == Type::i8 && scale.is_static()) {
    draft.set_constant(2, Tensor::filled(result, scale.shape->dims(), 0));
  }
  if (draft.input(2) != nullptr || result == Type::u8) draft.attributes.erase("output_dtype");
}

}  // namespace

Definitions conversion_ops() {
  return {
      elementwise_op({.name = "Cast",
                      .traits = converts | has_steps,
                      .operands = {{.position = 0, .needs = cast_needs}},
                      .type = type_by_attribute,
                      .contents = cast_contents,
                      .range = cast_range,
                      .fold = fold_cast,
                      .needs_before = each_element<before_cast>,
                      .on_import = refuse_first_version,
                      .on_export = export_cast}),
      {.name = "CastLike",
       .traits = converts | has_steps,
       .type = type_of_input<1>,
       .shape = same_shape,
       .contents = cast_contents,
       .range = cast_range,
       .fold = fold_cast,
       .needs_before = each_element<before_cast>,
       .on_export = export_cast},
      {.name = "BitCast", .type = type_by_attribute, .shape = same_shape},
      {.name = "QuantizeLinear",
       .traits = quantizes | has_steps,
       .operands = {scale_operand(1)},
       .type = quantize_type,
       .shape = same_shape,
       .demands = scales_fit,
       .axes = quantize_axes,
       .on_export = export_quantize},
      {.name = "DequantizeLinear",
       .traits = dequantizes,
       .operands = {scale_operand(1)},
       .type = dequantize_type,
       .shape = same_shape,
       .demands = scales_fit,
       .range = dequantize_range,
       .fold = fold_dequantize,
       .axes = quantize_axes,
       .on_export = export_dequantize},
      {.name = "com.microsoft.QuantizeLinear",
       .traits = quantizes,
       .operands = {scale_operand(1)},
       .type = quantize_type,
       .shape = same_shape},
      {.name = "com.microsoft.DequantizeLinear",
       .traits = dequantizes,
       .operands = {scale_operand(1)},
       .type = dequantize_type,
       .shape = same_shape},
      {.name = "DynamicQuantizeLinear", .traits = quantizes, .shape = dynamic_quantize_shape},
  };
}

}  // namespace onnxfit::ops
