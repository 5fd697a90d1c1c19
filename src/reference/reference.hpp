#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

using NamedTensors = std::map<std::string, Tensor>;

/// ONNX Runtime would not load or run a model.
class ReferenceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A model in ONNX Runtime, with its optimiser off. The library is loaded on first use. Throws ReferenceError.
class Session {
 public:
  static Session open(const Path& path);
  static Session of(const Model& model);
  static Session of_encoded(const std::string& bytes);
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// All outputs. Entries of `inputs` that the model does not take are ignored.
  NamedTensors run(const NamedTensors& inputs) const;

 private:
  struct State;
  explicit Session(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

/// Runs `nodes`, which are in order and read only constants and each other, as one model. A result for which ONNX
/// Runtime fails is missing from the answer.
std::map<const Value*, Tensor> run_constant_nodes(const std::vector<const Node*>& nodes,
                                                  const std::vector<const Value*>& wanted, int opset);

/// Whether run_constant_nodes() stands a chance with this node.
bool reference_can_run(const Node& node, int opset);

}  // namespace onnxfit
