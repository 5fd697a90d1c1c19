// Operators on signals, encoded images and strings.
#include "ops/family.hpp"

namespace onnxfit::ops {
namespace {

void window_shape(Inference& c) {
  c.set_type(c.type_attr("output_datatype", Type::f32));
  c.set_shape({c.one_size(0)});
}

void mel_shape(Inference& c) {
  c.set_type(c.type_attr("output_datatype", Type::f32));
  c.set_shape({floor_div(c.one_size(1), 2) + 1, c.one_size(0)});
}

void dft_shape(Inference& c) {
  Shape shape = c.shape_from_rank(0, 2);
  const bool one_sided = c.attr("onesided", 0) != 0, to_real = one_sided && c.attr("inverse", 0) != 0;
  shape.back() = to_real ? 1 : 2;
  if (c.has(2) && !c.is_constant(2)) {
    if (one_sided || c.has(1)) shape = joined(c.shape_from(2, shape.rank() - 1), {shape.back()});
    return c.set_shape(std::move(shape));
  }
  c.require(!c.has(2) || c.ints(2).size() == 1, "the axis must be one number");
  Expr& length = shape[c.axis(c.has(2) ? c.ints(2)[0] : c.attr("axis", -2), shape.rank())];
  length = c.has(1) ? c.one_size(1) : to_real ? (length - 1) * 2 : length;
  if (one_sided && !to_real) length = floor_div(length, 2) + 1;
  c.set_shape(std::move(shape));
}

void import_dft(Node& node, int opset, Origin&) {
  if (opset < 20) node.attributes.set("axis", node.attr<int64_t>("axis", 1));
}

void export_dft(Draft& draft) {
  if (draft.opset < 20 && draft.input(2) == nullptr) draft.set_constant(2, Tensor::filled(Type::i64, {}, -2));
  draft.count_from_front(2, draft.rank());
}

void stft_shape(Inference& c) {
  const Shape& signal = c.shape_from_rank(0, 2);
  const Expr frame = c.has(3) ? c.one_size(3) : c.has(2) ? c.size(2, 0) : signal[1];
  c.need_at_least(signal[1], frame, "samples", c.has(2) ? 2 : 3);
  c.set_shape({signal[0], floor_div(signal[1] - frame, c.one_size(1)) + 1,
               c.attr("onesided", 1) != 0 ? floor_div(frame, 2) + 1 : frame, 2});
}

void image_shape(Inference& c) {
  c.set_shape({c.data_size(), c.data_size(), c.text_attr("pixel_format", "RGB") == "Grayscale" ? 1 : 3});
}

void string_normalizer_shape(Inference& c) {
  const Shape& shape = c.shape_from_rank(0, 1);
  c.set_shape(shape.with(shape.rank() - 1, c.data_size(max(shape.back(), 1))));
}

void string_split_shape(Inference& c) {
  c.set_type(Type::i64, 1);
  c.set_shape(joined(c.shape(0), {c.data_size()}));
  c.set_shape(c.shape(0), 1);
}

void tf_idf_shape(Inference& c) {
  c.set_type(Type::f32);
  const Dims& places = c.node.attr<Dims>("ngram_indexes");
  c.require(!places.empty(), "ngram_indexes is empty");
  c.set_shape(joined(c.shape(0).part(0, c.rank(0) == 2 ? 1 : 0), {Expr(std::ranges::max(places)) + 1}));
}

}  // namespace

Definitions signal_ops() {
  return {
      {.name = "BlackmanWindow HammingWindow HannWindow", .operands = {{0, Role::extents}}, .shape = window_shape},
      {.name = "MelWeightMatrix", .operands = {{0, Role::extents}, {1, Role::extents}}, .shape = mel_shape},
      {.name = "DFT",
       .numerics = Numerics::transforms,
       .operands = {{1, Role::extents}, {2, Role::axes, {.valid = {1, 1, true}}}},
       .shape = dft_shape,
       .default_axes = [](const Node&) { return std::optional(Dims{-2}); },
       .on_import = import_dft,
       .on_export = export_dft},
      {.name = "STFT",
       .numerics = Numerics::transforms,
       .operands = {{1, Role::extents}, {3, Role::extents}},
       .shape = stft_shape},
      {.name = "ImageDecoder", .shape = image_shape},
      {.name = "RegexFullMatch", .type = gives<Type::boolean>, .shape = same_shape},
      {.name = "StringConcat", .shape = broadcast_shape},
      {.name = "StringNormalizer", .shape = string_normalizer_shape},
      {.name = "StringSplit", .shape = string_split_shape},
      {.name = "TfIdfVectorizer", .shape = tf_idf_shape},
  };
}

}  // namespace onnxfit::ops
