// From one model that a compiler fails on to a constraint for the whole kind.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "driver/diagnose/example.hpp"
#include "driver/diagnose/forms.hpp"
#include "driver/diagnose/reduce.hpp"

namespace onnxfit {

struct Lesson {
  /// The operators at fault and a hash: "transpose-softmax-3fa2".
  std::string id;
  /// All that is likely to fail, and little more than what did.
  Form widest, narrowest;
  /// For the smallest model that fails.
  Confirmation answer;
  /// The part of the compiler's message that names nothing of the model.
  std::string says;
  /// That model as ONNX text, without its weights. Empty if it has no such text.
  std::string graph;
  /// The failure shows on the text, and so without the model's own weights or data.
  bool is_witnessed = false;

  /// A [[refuses]] table.
  std::string text(const Form& form) const;
};

constexpr size_t usual_variants = 20;

/// Shrinks the example, which has failed with that answer, and varies what is left one property at a time. `accepted`
/// are any models that the compiler has taken. None if no part of the example fails in that way on its own.
std::optional<Lesson> learn_from(const Example& example, const Confirmation& failure, Compiler& compiler,
                                 const Target& target, std::span<const Model> accepted = {},
                                 size_t most_variants = usual_variants);

/// What a target file calls a failure.
Effect effect_of(Confirmation::Verdict verdict);

}  // namespace onnxfit
