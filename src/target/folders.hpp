// Where targets lie on the disk. A vendor's folder has target files, compilers.toml, errors.toml and Python workers.
#pragma once

#include <string_view>
#include <vector>

#include "support/files.hpp"

namespace onnxfit {

inline constexpr std::string_view compilers_file = "compilers.toml", errors_file = "errors.toml";

/// What all targets may use: fragments, the meanings of errors, and the Python that starts a worker.
Path common_folder();
/// The vendors' folders that come with onnxfit, sorted.
std::vector<Path> builtin_folders();
/// The folder's .toml files other than the two above, sorted.
std::vector<Path> target_files_in(const Path& folder);

/// The files of this name that exist in `folders` and then in the built-in ones, each once.
std::vector<Path> files_named(std::string_view name, std::vector<Path> folders);

}  // namespace onnxfit
