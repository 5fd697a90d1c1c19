#pragma once

#include <memory>
#include <string>
#include <vector>

#include "onnxfit/confirmation.hpp"
#include "target/target.hpp"

namespace onnxfit {

/// One model for a compiler.
struct CompileJob {
  Path model;
  std::vector<std::string> outputs;
  /// To run it on, where the target runs here. They also show the sizes of open axes.
  std::vector<NamedTensors> inputs;
  /// Where the compiled file should go. Empty if it is not wanted. Further files go beside it, by their extensions.
  Path compiled;
  /// In the model's order, for runtimes that take their inputs by position.
  std::vector<std::string> input_names;
  /// Its figures are wanted, in place of its results.
  bool measures = false;
};

struct CompileResult {
  Confirmation confirmation;
  /// For each input set, if it ran them.
  std::vector<NamedTensors> outputs;
};

/// A real compiler, in another process. Whatever it does with a model is a verdict; not being there is an Error.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// A recipe's name, or the user's command.
  virtual std::string name() const = 0;
  /// Of the files that it compiles to, if it writes any.
  virtual std::vector<std::string> extensions() const = 0;
  virtual bool runs_models() const = 0;
  /// The results that it gives are those of a device that holds FP16.
  virtual bool computes_in_half() const { return false; }
  virtual bool reads_inputs() const = 0;
  virtual CompileResult compile(const CompileJob& job) = 0;
};

/// Throws Error, with the command that installs it.
std::unique_ptr<Compiler> find_compiler(const Target& target, const CompilerChoice& choice);

}  // namespace onnxfit
