#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnxfit {

/// The members of a sequence `s` go by "s[0]", "s[1]", ...; an empty optional has no entry.
using NamedTensors = std::map<std::string, Tensor>;

/// The newest that ONNX Runtime reads.
inline constexpr int reference_opset = 25, reference_ir_version = 13;

/// ONNX Runtime would not load or run a model.
class ReferenceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class LoadedModel;  // reference/runtime.hpp

/// A model in ONNX Runtime, with its optimiser off. The library is loaded on first use. Throws ReferenceError.
///
/// A model that is too new for the library is given an older opset in which its operators mean the same. As a last
/// resort, operators that the library lacks are replaced by ONNX's definitions of them.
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
  /// Fails after `limit`. For models with loops, which some inputs keep going for ever.
  NamedTensors run(const NamedTensors& inputs, std::chrono::seconds limit) const;

  /// If it took the last resort, ONNX Runtime's objection to the model itself.
  const std::string& objection() const { return objection_; }

 private:
  Session(std::unique_ptr<LoadedModel> loaded, std::string objection = {});
  static Session of_stand_in(const Model& model, const std::string& objection);

  std::unique_ptr<LoadedModel> loaded_;
  std::string objection_;
};

/// Runs `nodes`, which are in order, as one model. They read only constants, each other, and `given` values. A result
/// for which ONNX Runtime fails is missing from the answer.
std::map<const Value*, Tensor> run_constant_nodes(const std::vector<const Node*>& nodes,
                                                  const std::vector<const Value*>& wanted, int opset,
                                                  const std::map<const Value*, Tensor>& given = {});

/// Whether run_constant_nodes() stands a chance with this node.
bool reference_can_run(const Node& node, int opset);

}  // namespace onnxfit
