// What --confirm adds to check and fix.
#pragma once

#include <memory>
#include <string>

#include "compilers/compiler.hpp"
#include "onnxfit/fix.hpp"
#include "pipeline/fit.hpp"

namespace onnxfit {

/// Asks the compiler about the user's file, and lets its answer overrule the target file's.
void confirm_check(CheckResult& result, const CheckRequest& request, const Subject& subject, Compiler& compiler);

class FixConfirmer {
 public:
  /// Throws Error if the compiler is missing, before any work is done.
  FixConfirmer(const FixRequest& request, const Target& target);

  /// Compiles a whole, verified fit. If the compiler teaches `target` something, `fit` is replaced and verified anew.
  void confirm(FixResult& result, const Subject& subject, Target& target, Fit& fit);
  /// Puts the compiled file beside the model, once that has been saved.
  void keep_compiled_file(FixResult& result) const;

 private:
  const FixRequest& request_;
  std::unique_ptr<Compiler> compiler_;
  TemporaryFolder scratch_;
};

}  // namespace onnxfit
