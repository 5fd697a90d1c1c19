#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxfit/check.hpp"
#include "onnxfit/shapes.hpp"
#include "onnxfit/verification.hpp"

namespace onnxfit {

struct FixRequest {
  std::filesystem::path model;
  /// A name, an alias or the path of a .toml file.
  std::string target;
  /// May be `model`.
  std::filesystem::path output;
  ModelOptions options;
  bool verify = true;
  /// Write the model even if blockers remain. One that computes something else is never written.
  bool partial = false;
  /// Put the result to the real compiler, and work around what that refuses.
  std::optional<CompilerChoice> confirm;
};

struct FixResult {
  /// What stood in the original's way, and what was done about each.
  CheckResult original;
  /// No blocker remains, and verification found no difference.
  bool fits = false;
  /// Empty if nothing was written.
  std::string output;
  int opset = 0;
  int64_t nodes_before = 0, nodes_after = 0;
  /// The estimated cost of all rewrites, as a share of the original's.
  double extra_work = 0;
  /// None unless sizes that the file fixes were changed.
  std::optional<Resizing> resizing;
  std::vector<InterfaceChange> interface;
  std::vector<std::string> assumptions;
  std::vector<std::string> notes;
  /// None if it was turned off, or there was nothing to write.
  std::optional<Verification> verification;
  /// The real compiler's answer for the last model that it was given.
  std::optional<Confirmation> confirmation;
  /// A target file with the constraints that the compiler has taught. Empty if there are none.
  std::string learned;
  /// Where that was saved, beside the output. Empty if nothing was written.
  std::string learned_file;
};

/// Rewrites the model until the target takes it, verifies the result and saves it. Throws Error.
FixResult fix(const FixRequest& request);

}  // namespace onnxfit
