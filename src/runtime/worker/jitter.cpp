#include "runtime/worker/jitter.hpp"

#include <onnxruntime_lite_custom_op.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace onnxfit {
namespace {

/// From here on a float has no fraction, and is more likely a mask's fill than data.
constexpr float large = 0x1p24F;
constexpr float overflows_when_squared = 0x1p60F;

RunOptions this_run;
/// Counts the calls of a run, so that each gets other noise.
uint32_t calls = 0;

/// Evenly spread from -1 to 1.
float noise_for(uint32_t key) {
  key = (key ^ (key >> 16U)) * 0x7feb352dU;
  key = (key ^ (key >> 15U)) * 0x846ca68bU;
  return static_cast<float>(static_cast<int32_t>(key ^ (key >> 16U))) * 0x1p-31F;
}

class Jitter {
 public:
  Jitter(const OrtApi*, const OrtKernelInfo* node)
      : relative_(Ort::ConstKernelInfo(node).GetAttribute<float>("relative")),
        absolute_(Ort::ConstKernelInfo(node).GetAttribute<float>("absolute")),
        of_peak_(Ort::ConstKernelInfo(node).GetAttribute<float>("of_peak")),
        unsettles_(Ort::ConstKernelInfo(node).GetAttribute<int64_t>("unsettles")) {}

  void Compute(const Ort::Custom::Tensor<float>& input, Ort::Custom::Tensor<float>& output) {
    const float* given = input.Data();
    float* moved = output.Allocate(input.Shape());
    if (this_run.jitter_seed == no_jitter) {
      std::copy_n(given, input.NumberOfElement(), moved);
      return;
    }
    const auto pair = static_cast<uint32_t>(this_run.jitter_seed / 2);
    const float sign = this_run.jitter_seed % 2 == 0 ? 1 : -1;
    const uint32_t salt = ++calls * 0x9e3779b9U + pair * 0x85ebca6bU;
    const int64_t count = input.NumberOfElement();
    float absolute = absolute_;
    for (int64_t i = 0; of_peak_ > 0 && i < count; ++i) absolute = std::max(absolute, of_peak_ * std::abs(given[i]));
    for (int64_t i = 0; i < count; ++i) {
      const float x = given[i];
      if (std::abs(x) < large) [[likely]] {
        const float relative = this_run.jitter_spares_exact && is_exact(x) ? 0 : relative_;
        moved[i] = x + sign * noise_for(salt + static_cast<uint32_t>(i)) * (relative * std::abs(x) + absolute);
      } else {
        moved[i] =
            of_unusual(x, sign * noise_for(salt + static_cast<uint32_t>(i)), sign * noise_for(pair + bits_of(x)));
      }
    }
  }

 private:
  static uint32_t bits_of(float x) { return std::bit_cast<uint32_t>(x); }

  /// A whole number, or one whose bits end well above the noise.
  bool is_exact(float x) const { return (bits_of(x) & noisy_bits_) == 0 || x == std::trunc(x); }

  /// Equal fills get equal noise, so that a row that is masked throughout stays even.
  float of_unusual(float x, float noise_of_place, float noise_of_value) const {
    const float any_number = std::copysign(std::exp2(40 * std::abs(noise_of_place)), noise_of_place);
    if (std::isnan(x)) return unsettles_ >= 1 ? any_number : x;
    if (unsettles_ >= 2 && std::abs(x) >= overflows_when_squared)
      return this_run.jitter_seed % 2 == 0 ? NAN : any_number;
    return x * (1 - std::abs(noise_of_value) * relative_);
  }

  float relative_, absolute_, of_peak_;
  int64_t unsettles_;
  uint32_t noisy_bits_ = static_cast<uint32_t>(std::exp2(std::clamp(std::logb(relative_) + 29, 0.0F, 20.0F))) - 1;
};

}  // namespace

const OrtCustomOp& jitter_operator() {
  static const OrtCustomOp* const kernel =
      Ort::Custom::CreateLiteCustomOp<Jitter>(std::string(jitter_op).c_str(), "CPUExecutionProvider");
  return *kernel;
}

void start_jitter(const RunOptions& options) {
  this_run = options;
  calls = 0;
}

}  // namespace onnxfit
