#pragma once

#include <optional>

#include "ir/model.hpp"
#include "onnxfit/options.hpp"
#include "onnxfit/shapes.hpp"
#include "rewrite/tidy.hpp"
#include "verify/verify.hpp"

namespace onnxfit {

/// The user's model, and what they have said about its inputs. It serves any number of targets.
class Subject {
 public:
  /// Loads the model, applies the options and infers. Throws Error.
  /// Sizes that the file has baked in are repaired and, with `verify`, checked. Throws SizeRefusal if they cannot be.
  Subject(const Path& path, ModelOptions options, bool verify = true);

  /// No node of it has been rewritten, other than to repair baked sizes.
  const Model& original() const { return original_; }
  /// For a caller that needs neither it nor tidied() again.
  Model take_original() { return std::move(original_); }
  /// Folded and cleaned up, for no target yet.
  const Model& tidied() const;

  const std::optional<Resizing>& resizing() const { return resizing_; }
  /// What a rewritten model is compared with: the user's file, or a resized copy of it.
  Path reference_file() const { return resized_folder_ ? *resized_folder_ / "resized.onnx" : path_; }

  const ModelOptions& options() const { return options_; }
  /// The same facts, for comparing a rewritten model with the file.
  const VerifyOptions& verify_options() const { return verify_options_; }

 private:
  void adopt_resized();

  Path path_;
  Model original_;
  ModelOptions options_;
  VerifyOptions verify_options_;
  std::optional<Resizing> resizing_;
  std::unique_ptr<TemporaryFolder> resized_folder_;
  mutable std::optional<Model> tidied_;
};

/// Gives the model's inputs the shapes, ranges and values that the user has asked for, and says the same for
/// verification.
VerifyOptions bind_options(Model& model, const ModelOptions& options);

/// Throws Error, which names `source`, if an array would go unused or does not suit its input.
void add_sample(const NamedTensors& arrays, const std::string& source, const Model& model, VerifyOptions& verifying);

/// How a model is tidied on its way to a target.
TidyOptions tidying(const Latitude& latitude);

}  // namespace onnxfit
