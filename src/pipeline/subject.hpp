#pragma once

#include <optional>

#include "ir/model.hpp"
#include "onnxfit/options.hpp"
#include "rewrite/tidy.hpp"
#include "verify/verify.hpp"

namespace onnxfit {

/// The user's model, and what they have said about its inputs. It serves any number of targets.
class Subject {
 public:
  /// Loads the model, applies the options and infers. Throws Error.
  Subject(const Path& path, ModelOptions options);

  /// No node of it has been rewritten.
  const Model& original() const { return original_; }
  /// Folded and cleaned up, for no target yet.
  const Model& tidied() const;

  const ModelOptions& options() const { return options_; }
  /// The same facts, for comparing a rewritten model with the file.
  const VerifyOptions& verify_options() const { return verify_options_; }

 private:
  void bind_shapes();
  void bind_values();

  Model original_;
  ModelOptions options_;
  VerifyOptions verify_options_;
  mutable std::optional<Model> tidied_;
};

/// How a model is tidied on its way to a target.
TidyOptions tidying(const Latitude& latitude);

}  // namespace onnxfit
