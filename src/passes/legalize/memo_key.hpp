#pragma once

#include <span>

#include "target/target.hpp"

namespace onnxfit {

enum class Likeness : uint8_t {
  /// The nodes of a repeated block are alike, though their weights differ. Good for a guess that is checked.
  rough,
  /// All that is known of the operands counts.
  exact,
};

/// A hash of what rules and constraints read of a refused node, under which the search remembers its answers.
size_t memo_key_of(const Node& node, std::span<const TargetCause> causes, bool feeds_shape, Likeness likeness);

}  // namespace onnxfit
