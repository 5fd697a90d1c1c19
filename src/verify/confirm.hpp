#pragma once

#include "runtime/compilers/compiler.hpp"
#include "verify/inputs.hpp"

namespace onnxfit {

struct ConfirmOptions {
  InputShapes shapes;
  /// Used instead of generated inputs, as far as the model takes them.
  std::vector<NamedTensors> samples;
  /// The compiled files are kept under this path, with their extensions added.
  Path compiled;
  int generated_sets = 3;
  /// Also try wide values, ties and negative indices, which show the faults that depend on the data.
  bool is_searching = false;
  /// Ask for the compiler's figures, and compare no results.
  bool measures = false;
};

/// The inputs on which confirm() would compare the model's results. Throws Error if a sample does not suit it.
std::vector<NamedTensors> inputs_to_confirm(const Model& model, const std::vector<NamedTensors>& samples);

/// The floats as a device that holds FP16 gets them.
NamedTensors rounded_to_half(NamedTensors tensors);

/// Compiles the file and, where the target runs on this machine, compares its results with ONNX Runtime's.
Confirmation confirm(Compiler& compiler, const Path& model, const ConfirmOptions& options = {});

}  // namespace onnxfit
