#pragma once

#include <string>
#include <vector>

#include "driver/fit/fit.hpp"
#include "runtime/compilers/compiler.hpp"

namespace onnxfit {

struct Healing {
  /// The compiler's answer for the last model that it was given.
  Confirmation confirmation;
  /// What the target file lacked, each a [[refuses]] table.
  std::vector<std::string> learned;
  /// Why it went no further, if the compiler is still not content.
  std::string dead_end;
};

/// Puts a whole fit to the compiler. While that fails, finds the nodes at fault, adds their form to `target` as a
/// constraint, and replaces `fit` by a new one. `compiled` is where the compiled file goes, and may be empty.
Healing confirm_and_heal(const SourceModel& source, Target& target, Fit& fit, Compiler& compiler, const Path& compiled);

/// Puts the user's file to the compiler: the file itself or, if the options pin anything, a copy with that done.
Confirmation confirm_original(const SourceModel& source, Compiler& compiler);

}  // namespace onnxfit
