// The two kinds of Compiler.
#pragma once

#include "runtime/compilers/compiler.hpp"
#include "runtime/compilers/environments.hpp"
#include "support/process.hpp"

namespace onnxfit {

/// A vendor's Python package, driven by the recipe's worker. The worker stays up from model to model.
std::unique_ptr<Compiler> python_compiler(const Recipe& recipe, const Path& python, Seconds limit);

/// Any command that exits with 0 for a model that it takes. `prefix` is its environment, and may be empty.
std::unique_ptr<Compiler> command_compiler(const Recipe& recipe, const Path& prefix, Seconds limit);

}  // namespace onnxfit
