// The vendors' compilers that onnxfit can install and drive.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "support/process.hpp"

namespace onnxfit {

struct Recipe {
  /// What a target file's `compiler` key says.
  std::string_view name;
  std::string_view description;
  /// On the disk, once installed.
  int megabytes;
  /// Packages, with spaces between: from conda-forge, from PyPI, and from PyPI without their dependencies.
  std::string_view conda, pip, pip_alone;
  /// The function in workers/ that drives it, and the module to import once for all models.
  std::string_view worker, preload;
  /// Of the compiled file. Empty if there is none.
  std::string_view extension;
  /// What computes results on this machine: "itself", a stand-in, or nothing.
  std::string_view runs_on;
  /// Its wheel needs libraries of the environment that it does not say where to find.
  bool needs_library_path = false;
  /// It looks for a USB device for five seconds before each compile.
  bool waits_for_device = false;
};

const std::vector<Recipe>& recipes();
/// Null if there is none.
const Recipe* recipe_named(std::string_view name);

/// Of what a user's own command writes to {out}.
inline constexpr std::string_view command_extension = ".compiled";
/// That, and those of the recipes.
std::set<std::string_view> compiled_extensions();

/// $XDG_CACHE_HOME/onnxfit, or ~/.cache/onnxfit.
Path cache_folder();
/// Where the recipe is installed: under $ONNXFIT_COMPILERS, or else in the cache folder.
Path prefix_of(const Recipe& recipe);
bool is_installed(const Recipe& recipe);

/// Prints its progress to stderr, unless `quiet`. Needs Python 3 and the network. Throws Error.
void install(const Recipe& recipe, bool quiet);

/// Writes the files of workers/ into `folder`.
void unpack_workers(const Path& folder);

/// Variables for a worker that runs in the environment at `prefix`.
std::map<std::string, std::string> environment_for(const Recipe& recipe, const Path& prefix);

/// For the command and any Python that it starts. `scratch` must outlast it.
void turn_off_telemetry(Invocation& command, const Path& scratch);

}  // namespace onnxfit
