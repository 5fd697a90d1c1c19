// Where two models that disagree on an input begin to, and whether rounding alone is the cause.
#pragma once

#include <string>

#include "reference/reference.hpp"

namespace onnxfit {

/// One of the two, inferred, with its inputs.
struct Run {
  const Model& model;
  const NamedTensors& inputs;
};

struct Divergence {
  enum class Cause : uint8_t {
    /// From the same values, the two compute something else.
    computation,
    /// A threshold, a tie or a quantisation step: the original decides as the candidate did when it is given the
    /// candidate's values, or the two are one step apart in a few elements.
    rounding,
    /// It starts at a step whose operands are hidden inside a node or a rewrite. If rounding is the cause, the two
    /// agree on a slightly different input.
    hidden_step,
    /// It starts where no step is. If rounding is the cause, the original is as sensitive to its own input.
    arithmetic,
    /// A NaN reaches a node whose result is then not defined.
    nan_operand,
  };
  Cause cause = Cause::computation;
  /// The first tensor on the way to the output that both models have and that differs. Empty if none was found.
  std::string tensor;
  /// The node of the original that takes the step: "Greater '/head/keep'".
  std::string step;
  bool is_quantizer = false;
};

Divergence find_divergence(const Run& original, const Run& candidate, const std::string& output, double slack);

}  // namespace onnxfit
