// Operators that make a tensor from sizes or from nothing, and those on signals and strings.
#include <algorithm>

#include "ops/shapes/families.hpp"

namespace onnxfit::shapes {
namespace {

void shape_of(Inference& c) {
  c.set_type(Type::i64);
  if (!c.fact(0).shape) {
    c.set_range({0, Range::of(Type::i32).high, true});
    return c.set_shape({c.mint(Source::analysis, std::nullopt)});
  }
  const int64_t rank = c.rank(0);
  const auto position = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t begin = position(c.attr("start", 0)), end = std::max(begin, position(c.attr("end", rank)));
  c.set_shape({end - begin});
  c.set_contents(c.shape(0).part(begin, end));
}

void size_of(Inference& c) {
  c.set(Fact::of(Type::i64, {}));
  c.set_range({0, Range::of(Type::i64).high, true});
  c.set_contents({c.shape(0).count()});
}

void constant_of_shape(Inference& c) {
  const Tensor value = c.node.attr<Tensor>("value", Tensor::filled(Type::f32, {1}, 0));
  c.set_type(value.type());
  if (is_numeric(value.type())) c.set_range(value.range());
  c.set_shape(c.sizes(0));
}

void range(Inference& c) {
  const auto start = c.element(0), limit = c.element(1), step = c.element(2);
  c.require(step != 0, "the step is 0");
  if (start && limit && step) return c.set_shape({max(ceil_div(*limit - *start, *step), 0)});

  const Range first = c.range(0), last = c.range(1), stride = c.range(2);
  std::optional<Expr> bound;
  if (stride.low == stride.high && stride.low != 0) {
    double span = stride.low > 0 ? last.high - first.low : last.low - first.high;
    if (c.type(0) == Type::f32 && std::abs(span) < 0x1p100) span = static_cast<float>(span);
    const double most = std::max(std::ceil(span / stride.low), 0.0);
    if (most < 0x1p31 - 1) bound = static_cast<int64_t>(most);
  }
  if (bound && c.is_constant(0) && c.is_constant(1)) return c.set_shape({*bound});
  c.set_shape({c.size_from(!limit && !c.is_constant(1) ? 1 : !start && !c.is_constant(0) ? 0 : 2, bound)});
}

void random_like(Inference& c) {
  c.set_type(c.type_attr("dtype", c.type(0)));
  same_shape(c);
}

void random(Inference& c) { c.set(Fact::of(c.type_attr("dtype", Type::f32), c.node.attr<Dims>("shape"))); }

void multinomial(Inference& c) {
  c.set_type(c.type_attr("dtype", Type::i32));
  c.set_shape({c.shape(0, 2)[0], c.attr("sample_size", 1)});
  c.set_range(positions_in(c.size(0, 1)));
}

void window(Inference& c) {
  c.set_type(c.type_attr("output_datatype", Type::f32));
  c.set_shape({c.one_size(0)});
}

void mel_weight_matrix(Inference& c) {
  c.set_type(c.type_attr("output_datatype", Type::f32));
  c.set_shape({floor_div(c.one_size(1), 2) + 1, c.one_size(0)});
}

void dft(Inference& c) {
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

void stft(Inference& c) {
  const Shape& signal = c.shape_from_rank(0, 2);
  const Expr frame = c.has(3) ? c.one_size(3) : c.has(2) ? c.size(2, 0) : signal[1];
  c.need_at_least(signal[1], frame, "samples", c.has(2) ? 2 : 3);
  c.set_shape({signal[0], floor_div(signal[1] - frame, c.one_size(1)) + 1,
               c.attr("onesided", 1) != 0 ? floor_div(frame, 2) + 1 : frame, 2});
}

void image_decoder(Inference& c) {
  c.set_shape({c.data_size(), c.data_size(), c.text_attr("pixel_format", "RGB") == "Grayscale" ? 1 : 3});
}

void string_normalizer(Inference& c) {
  const Shape& shape = c.shape_from_rank(0, 1);
  c.set_shape(shape.with(shape.rank() - 1, c.data_size(max(shape.back(), 1))));
}

void string_split(Inference& c) {
  c.set_type(Type::i64, 1);
  c.set_shape(joined(c.shape(0), {c.data_size()}));
  c.set_shape(c.shape(0), 1);
}

void tf_idf(Inference& c) {
  c.set_type(Type::f32);
  const Dims& places = c.node.attr<Dims>("ngram_indexes");
  c.require(!places.empty(), "ngram_indexes is empty");
  c.set_shape(joined(c.shape(0).part(0, c.rank(0) == 2 ? 1 : 0), {Expr(std::ranges::max(places)) + 1}));
}

}  // namespace

Steps generator_steps() {
  return {
      {"Shape", shape_of},
      {"Size", size_of},
      {"ConstantOfShape", constant_of_shape},
      {"Range", range},
      {"EyeLike Bernoulli RandomNormalLike RandomUniformLike", random_like},
      {"RandomNormal RandomUniform", random},
      {"Multinomial", multinomial},
      {"BlackmanWindow HammingWindow HannWindow", window},
      {"MelWeightMatrix", mel_weight_matrix},
      {"DFT", dft},
      {"STFT", stft},
      {"ImageDecoder", image_decoder},
      {"StringNormalizer", string_normalizer},
      {"StringSplit", string_split},
      {"TfIdfVectorizer", tf_idf},
  };
}

}  // namespace onnxfit::shapes
