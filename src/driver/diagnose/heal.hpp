#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver/fit/source_model.hpp"
#include "runtime/compilers/compiler.hpp"

namespace onnxfit {

/// Puts fitted models to the compiler, and teaches the target what that fails on.
class Healer {
 public:
  /// Makes the result anew for a target that has learned something, and says whether that fits.
  using Refit = std::function<bool(const Target& wiser)>;
  enum class Outcome : uint8_t { accepted, refitted, stuck };

  Healer(Target& target, Compiler& compiler) : target_(target), compiler_(compiler) {}

  /// If the compiler fails on the model, finds the nodes at fault, adds their form to the target as a constraint, and
  /// calls `refit`. The model is not used after that. `compiled` is where the compiled file goes, and may be empty.
  Outcome put(const Model& model, const std::vector<NamedTensors>& samples, const Path& compiled, const Refit& refit);

  /// The compiler's answer for the last model that it was given.
  Confirmation answer;
  /// What the target file lacked, each a [[refuses]] table.
  std::vector<std::string> learned;
  /// Why it is stuck.
  std::string dead_end;

 private:
  Outcome give_up(std::string reason);

  Target& target_;
  Compiler& compiler_;
};

/// Puts the user's file to the compiler: the file itself or, if the options pin anything, a copy with that done.
Confirmation confirm_original(const SourceModel& source, Compiler& compiler);

}  // namespace onnxfit
