// Two models in ONNX Runtime, compared on one input set at a time.
#pragma once

#include <optional>
#include <string>

#include "verify/compare.hpp"
#include "verify/inputs.hpp"
#include "verify/verify.hpp"

namespace onnxfit {

/// How one input set went.
struct Trial {
  enum class Outcome : uint8_t {
    agreed,
    differed,
    /// The original does not run on it.
    refused,
    /// They differ where the original has NaN or infinity in play.
    not_finite,
    /// They differ by rounding that a step or an unstable formula has blown up.
    rounding,
    /// The candidate says that --max-rows dropped rows.
    overflowed,
  };
  Outcome outcome;
  /// A sentence, for any outcome but `agreed`.
  std::string detail;
  std::string output, first_tensor;
  double largest_error = 0;
  /// They agreed on results that are NaN or infinite, which shows less.
  bool finite = true;
  /// They differ only in elements for which the original gives NaN.
  bool is_undefined = false;
  /// They begin to differ at a quantizer.
  bool is_at_quantizer = false;
};

class ModelPair {
 public:
  /// Throws Error if the original is no model.
  ModelPair(const Path& original, const Path& candidate, const VerifyOptions& options);

  /// Set if there is nothing to compare, as one of them does not load.
  const std::optional<Verification>& early_verdict() const { return early_verdict_; }
  const std::vector<std::string>& notes() const { return notes_; }
  const Model& original() const { return original_.model; }
  const Model& candidate() const { return candidate_.model; }

  /// `generator` is for the sizes of `inputs`.
  Trial compare_on(const NamedTensors& inputs, const InputGenerator& generator);

 private:
  struct Side {
    Model model;
    /// The model is no longer what the file holds.
    bool altered = false;
    std::optional<Session> session;

    void open();
  };
  NamedTensors run(Side& side, const NamedTensors& inputs) const;
  Trial outputs_on(const NamedTensors& inputs, NamedTensors& expected);
  bool is_unstable(const Trial& trial, const NamedTensors& inputs, const NamedTensors& expected,
                   const InputGenerator& generator);
  void explain(Trial& trial, const NamedTensors& inputs, const NamedTensors& expected, const InputGenerator& generator);

  Side original_, candidate_;
  double slack_;
  bool is_random_ = false, has_loops_ = false;
  std::optional<Verification> early_verdict_;
  std::vector<std::string> notes_;
};

}  // namespace onnxfit
