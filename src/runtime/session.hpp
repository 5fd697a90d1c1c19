#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "ir/model.hpp"
#include "ops/evaluate.hpp"
#include "runtime/protocol.hpp"

namespace onnxfit {

/// ONNX Runtime would not load or run a model. It may have crashed over it.
class ReferenceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// It ran out of time or of memory, so that trying like inputs is of no use.
class ReferenceExhausted : public ReferenceError {
 public:
  using ReferenceError::ReferenceError;
};

/// A model in ONNX Runtime, with its optimiser off. The runtime is a child process, which is started on first use and
/// again after a crash. Throws ReferenceError.
class Session {
 public:
  /// The file as its bytes stand.
  static Session open(const Path& path);
  /// The model as it would be saved.
  static Session of(const Model& model);
  static Session of_encoded(const std::string& bytes);

  /// All outputs. Entries of `inputs` that the model does not take are ignored.
  NamedTensors run(const NamedTensors& inputs, const RunOptions& options = {}) const;

 private:
  struct Loaded;
  Session(const Path& path, std::unique_ptr<TemporaryFolder> scratch);

  std::shared_ptr<const Loaded> loaded_;
};

/// Runs constant nodes in ONNX Runtime, as many in one model as it will.
extern const Evaluator reference_evaluator;

}  // namespace onnxfit
