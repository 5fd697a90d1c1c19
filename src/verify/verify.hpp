#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnxfit/verification.hpp"
#include "reference/reference.hpp"
#include "verify/npz.hpp"

namespace onnxfit {

struct VerifyOptions {
  /// Sizes for inputs with open axes. Axes that the candidate pins need no entry; the rest are tried at several sizes.
  std::map<std::string, Dims> shapes;
  /// The user's own data, tried before generated inputs.
  std::vector<NamedTensors> samples;
  /// Compare on `samples` alone.
  bool samples_only = false;
  /// Inputs of the original that the candidate has as constants.
  NamedTensors pinned;
  /// Bounds that the user promises for an input's values.
  std::map<std::string, Range> ranges;
  /// Round every float tensor of the candidate to float16, as an FP16 device would.
  bool half = false;
  /// A quantizer may round another way on a few ordinary inputs, and so move the results past the tolerance.
  bool allow_quantizer_steps = false;
  /// Multiplies the tolerance.
  double slack = 1;
  uint64_t seed = 0;
};

/// Runs both files in ONNX Runtime. Follows the changes of interface that `fix` may make. A candidate that does not
/// load or run, where the original does, is `different`. Throws Error if the original is no model.
Verification verify_files(const Path& original, const Path& candidate, const VerifyOptions& options = {});

}  // namespace onnxfit
