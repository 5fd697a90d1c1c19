#pragma once

#include <string>
#include <vector>

#include "driver/diagnose/probe_models.hpp"
#include "runtime/compilers/compiler.hpp"

namespace onnxfit {

struct ProbeAnswer {
  const ProbeModel* probe;
  Confirmation answer;
  /// An interrupted run had it already.
  bool resumed = false;
};

/// Puts each model to the compiler. Answers are noted in `journal` as they come, so that a run that is interrupted can
/// go on where it stopped; one that ends removes the file.
std::vector<ProbeAnswer> ask_about(const std::vector<ProbeModel>& probes, Compiler& compiler, const Path& journal);

/// A first target file for the compiler that gave these answers. `basis` gives the opsets.
std::string draft_target(const std::vector<ProbeAnswer>& answers, const Target& basis);

}  // namespace onnxfit
