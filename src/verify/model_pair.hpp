#pragma once

#include <optional>
#include <string>

#include "verify/oracle.hpp"
#include "verify/verify.hpp"

namespace onnxfit {

/// An original and a candidate in ONNX Runtime, compared on one input set at a time.
class ModelPair {
 public:
  ModelPair(const Path& original, Chain candidate, const VerifyOptions& options);

  /// Loads both. Gives the verdict if that leaves nothing to compare.
  std::optional<Verification> load();
  /// Lowers a verdict to what it says about the user's file, if something else had to run in its place.
  void qualify(Verification& verdict) const;
  /// Lets go of the weights that running this variant has brought into memory.
  void release(const BucketSizes& variant);

  const Model& original() const { return original_.model; }
  const Chain& candidate() const { return candidate_; }

  /// Throws ReferenceError.
  NamedTensors run_original(const NamedTensors& inputs) const { return original_.session->run(inputs, run_options_); }
  /// What the original gives, and what the candidate will. `inputs` must outlive that. Throws ReferenceError.
  std::pair<NamedTensors, std::future<NamedTensors>> run_both(const NamedTensors& inputs) const;
  /// Throws ReferenceExhausted.
  Trial compare_on(const NamedTensors& inputs, const NamedTensors& expected, std::future<NamedTensors> candidate);
  /// The first tensor on the way to `output` that both have and that differs.
  std::string first_differing(const NamedTensors& inputs, const std::string& output);

 private:
  std::optional<Verification> load_original();

  Runnable original_;
  Chain candidate_;
  const VerifyOptions& options_;
  double slack_;
  RunOptions run_options_;
  std::optional<Oracle> oracle_;
  /// What ran in place of the user's file, and whether that leaves part of it unchecked.
  std::string substitute_;
  bool has_gap_ = false;
  /// The original is quantized, and the candidate may round to other levels.
  bool has_levels_ = false;
  /// The candidate runs in a process of its own, while the original does.
  bool is_aside_ = false;
};

}  // namespace onnxfit
