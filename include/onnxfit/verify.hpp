#pragma once

#include <filesystem>

#include "onnxfit/options.hpp"
#include "onnxfit/verification.hpp"

namespace onnxfit {

struct VerifyRequest {
  std::filesystem::path original, candidate;
  ModelOptions options;
  /// Round the candidate's floats as an FP16 device would.
  bool half = false;
  int64_t seed = 0;
};

struct VerifyResult {
  std::string original, candidate;
  Verification verification;
};

/// Runs both in ONNX Runtime on the same inputs. Throws Error.
VerifyResult verify(const VerifyRequest& request);

}  // namespace onnxfit
