// The environment that a recipe's packages are installed in, and the variables that its compiler runs with.
#pragma once

#include <map>
#include <string>

#include "runtime/compilers/recipes.hpp"

namespace onnxfit {

/// $XDG_CACHE_HOME/onnxfit, or ~/.cache/onnxfit.
Path cache_folder();
/// Where the recipe is installed: under $ONNXFIT_COMPILERS, or else in the cache folder. One with no packages is
/// complete in its own folder.
Path prefix_of(const Recipe& recipe);
bool is_installed(const Recipe& recipe);

/// Prints its progress to stderr, unless `quiet`. Needs Python 3 and the network. Throws Error.
void install(const Recipe& recipe, bool quiet);

/// The recipe's variables, and those that turn telemetry off. `prefix` is empty if it runs in no known environment.
std::map<std::string, std::string> variables_for(const Recipe& recipe, const Path& prefix);

/// Replaces each slot, such as "{prefix}", in one pass, so that braces in a path stay as they are.
std::string filled_in(std::string_view text, const std::map<std::string_view, Path>& slots);

}  // namespace onnxfit
