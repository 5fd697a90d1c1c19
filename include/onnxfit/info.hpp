#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "onnxfit/options.hpp"

namespace onnxfit {

struct InfoRequest {
  std::filesystem::path model;
  /// Patterns as in a shell, such as "/head/*". Without them, no tensors are listed.
  std::vector<std::string> tensors;
  /// Of these, `shapes` and `constants` settle sizes.
  ModelOptions options;
};

struct InfoResult {
  struct Tensor {
    std::string name;
    /// "float[batch,3,224,224]"
    std::string form;
    /// What gives it: an operator, "input" or "weight".
    std::string source;
    /// The name of that node.
    std::string node;
  };
  struct Operator {
    std::string op;
    int64_t nodes = 0;
    /// An estimate of their share of the model's work.
    double work = 0;
  };
  std::string model;
  int opset = 0, ir_version = 0;
  std::vector<Tensor> inputs, outputs;
  /// With those of subgraphs and of inlined functions.
  int64_t nodes = 0;
  /// The costliest first.
  std::vector<Operator> operators;
  /// Of all stored tensors.
  int64_t parameters = 0, weight_bytes = 0;
  /// The most that the inputs and the computed tensors take at one time, if the nodes run in the file's order.
  int64_t peak_bytes = 0;
  /// For one run, with each loop's body counted once.
  double multiply_adds = 0;
  /// No size was open. Otherwise the work is that at a typical size.
  bool is_static = false;
  /// Those that a pattern matches, in the order in which they are computed.
  std::vector<Tensor> tensors;
  std::vector<std::string> notes;
};

/// Describes a model as it is. Throws Error.
InfoResult info(const InfoRequest& request);

}  // namespace onnxfit
