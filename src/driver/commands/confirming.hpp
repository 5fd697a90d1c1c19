// What --confirm adds to check and fix.
#pragma once

#include <memory>
#include <string>

#include "driver/fit/fit.hpp"
#include "onnxfit/fix.hpp"
#include "runtime/compilers/compiler.hpp"

namespace onnxfit {

/// Asks the compiler about the user's file, and lets its answer overrule the target file's.
void confirm_check(CheckResult& result, const CheckRequest& request, const SourceModel& source, Compiler& compiler);

class FixConfirmer {
 public:
  /// Throws Error if the compiler is missing, before any work is done.
  FixConfirmer(const FixRequest& request, const Target& target);

  /// Compiles a whole, verified fit. If the compiler teaches `target` something, `fit` is replaced and verified anew.
  void confirm(FixResult& result, const SourceModel& source, Target& target, Fit& fit);
  /// Of the compiler's files. Empty if it writes none.
  std::string extension() const { return compiler_->extension(); }
  /// What it made of the model that it accepted. Empty if there is nothing.
  Path compiled_file() const;

 private:
  const FixRequest& request_;
  std::unique_ptr<Compiler> compiler_;
  TemporaryFolder scratch_;
};

}  // namespace onnxfit
