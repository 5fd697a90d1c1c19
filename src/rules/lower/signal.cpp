// DFT and STFT, as products with a stored basis.
#include <cmath>
#include <numbers>

#include "rules/lower/layers.hpp"

namespace onnxfit {
namespace {

struct Transform {
  /// The period, and how many samples go in and come out.
  int64_t length, inputs, outputs;
  /// 1 for real numbers, 2 for complex ones.
  int64_t input_parts, output_parts;
  bool is_inverse;

  /// A one-sided spectrum stands for its mirror image too, but for the bins that are their own.
  double multiplicity(int64_t bin) const { return output_parts == 2 || bin == 0 || 2 * bin == length ? 1 : 2; }

  /// [inputs, input parts, outputs, output parts]
  ValueRef basis(ValueRef like) const {
    const Dims dims{inputs, input_parts, outputs, output_parts};
    like.builder().afford_constant(Type::f64, element_count(dims));
    std::vector<double> entries;
    const double turn = (is_inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (int64_t row = 0; row < inputs * input_parts; ++row) {
      const int64_t sample = row / input_parts;
      const double gain = is_inverse ? multiplicity(sample) / static_cast<double>(length) : 1;
      for (int64_t output = 0; output < outputs; ++output) {
        // An imaginary part is a real one turned by a quarter.
        const double angle = turn * static_cast<double>(sample * output % length) +
                             static_cast<double>(row % input_parts) * std::numbers::pi / 2;
        entries.push_back(gain * std::cos(angle));
        if (output_parts == 2) entries.push_back(gain * std::sin(angle));
      }
    }
    return reals(like, dims, entries);
  }
};

ValueRefs dft_as_matmul(const Node& node, Builder& b) {
  const auto [x, given_length, given_axis] = b.inputs<3>();
  const int64_t axis = x.axis(given_axis ? given_axis.ints().at(0) : -2);
  const bool gives_reals = flag(node, "inverse") && flag(node, "onesided");
  const int64_t outputs = b.result().dim(axis);
  const int64_t length = gives_reals ? outputs : given_length ? given_length.ints().at(0) : x.dim(axis);
  require(length > 0, "needs a positive length");
  const Transform transform{length,
                            std::min(x.dim(axis), gives_reals ? length / 2 + 1 : length),
                            outputs,
                            x.dim(-1),
                            gives_reals ? 1 : 2,
                            flag(node, "inverse")};
  const ValueRef samples = move_axis(slice(x, axis, 0, transform.inputs), axis, -2);
  const Shape leading = samples.shape().part(0, x.rank() - 2);
  const int64_t depth = transform.inputs * transform.input_parts;
  const ValueRef product = matmul(reshape(samples, {leading.count(), depth}),
                                  reshape(transform.basis(x), {depth, outputs * transform.output_parts}));
  return {move_axis(reshape(product, joined(leading, {outputs, transform.output_parts})), -2, axis)};
}

// Each part of each bin is one filter, which moves by the frame step.
ValueRefs stft_as_conv(const Node&, Builder& b) {
  const auto [given, step, window, given_length] = b.inputs<4>();
  const ValueRef signal = given.rank() == 2 ? unsqueeze(given, {2}) : given;
  const int64_t length = window ? window.dim(0) : given_length ? given_length.ints().at(0) : signal.dim(1);
  require(length > 0, "needs a positive length");
  const Transform transform{length, length, b.result().dim(2), signal.dim(2), 2, false};
  const ValueRef basis = reshape(transform.basis(signal), {length, transform.input_parts, transform.outputs * 2});
  const ValueRef filters = times(transpose(basis, {2, 1, 0}), window);
  const ValueRef bins = b.op("Conv", {swap_last_axes(signal), filters}, {{"strides", Dims{step.ints().at(0)}}});
  return {reshape(swap_last_axes(bins), b.result().shape())};
}

}  // namespace

Rules signal_rules() {
  using enum Exactness;
  return {
      {"dft-as-matmul", {"DFT"}, rounding, "a MatMul with sines and cosines", dft_as_matmul},
      {"stft-as-conv", {"STFT"}, rounding, "a strided Conv with sines and cosines", stft_as_conv},
  };
}

}  // namespace onnxfit
