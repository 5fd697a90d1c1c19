#pragma once

#include "runtime/compilers/compiler.hpp"
#include "verify/inputs.hpp"

namespace onnxfit {

struct ConfirmOptions {
  InputShapes shapes;
  /// Used instead of generated inputs, as far as the model takes them.
  std::vector<NamedTensors> samples;
  Path compiled;
  int generated_sets = 3;
};

/// Compiles the file and, where the target runs on this machine, compares its results with ONNX Runtime's.
Confirmation confirm(Compiler& compiler, const Path& model, const ConfirmOptions& options = {});

}  // namespace onnxfit
