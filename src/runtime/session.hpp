#pragma once

#include <chrono>
#include <future>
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
  /// The same in a second process, so that it loads and runs beside other sessions. It returns at once, and
  /// await_loading() throws what open() would.
  static Session open_aside(const Path& path);
  void await_loading() const;
  /// The model as it would be saved.
  static Session of(const Model& model);
  static Session of_encoded(const std::string& bytes);

  /// All outputs. Entries of `inputs` that the model does not take are ignored.
  NamedTensors run(const NamedTensors& inputs, const RunOptions& options = {}) const;
  /// The same, while the caller goes on. Until it takes the result, it may use only sessions of the other process.
  std::future<NamedTensors> start(const NamedTensors& inputs, const RunOptions& options) const;

 private:
  struct Loaded;
  Session(const Path& path, std::unique_ptr<TemporaryFolder> scratch, bool is_aside = false);

  std::shared_ptr<const Loaded> loaded_;
};

/// Runs constant nodes in ONNX Runtime, as many in one model as it will.
extern const Evaluator reference_evaluator;

}  // namespace onnxfit
