// A small model with data to run it on, which is what a compiler is asked about.
#pragma once

#include <optional>
#include <vector>

#include "runtime/compilers/compiler.hpp"

namespace onnxfit {

struct Example {
  /// Inferred, and spelled as its file would be.
  Model model;
  std::vector<NamedTensors> samples;

  /// The model as it reads back once it is saved, whatever was done to it. The samples are cut or repeated to the
  /// sizes of its inputs, and what they lack is generated. None if ONNX Runtime does not run it.
  static std::optional<Example> of(Model model, const std::vector<NamedTensors>& samples = {});

  Example clone() const { return {model.clone(), samples}; }
};

/// With `measures`, for its figures.
Confirmation ask(Compiler& compiler, const Example& example, bool measures = false);

/// Whether `check` would refuse it or warn of it, or FP16 alone would spoil its results on this target.
bool is_foreseen(const Example& example, const Target& target);

/// The same, for one way of failing.
bool is_foreseen_as(Effect effect, const Example& example, const Target& target);

/// `tensor`'s elements, cut or repeated to fill `dims`.
Tensor refilled(const Tensor& tensor, const Dims& dims);

/// Makes the input at this position a constant.
void store_input(Model& model, size_t position, const Tensor& value);
/// Makes a constant an input of that name.
void feed_constant(Model& model, const Value& constant, const std::string& name);

}  // namespace onnxfit
