#include "target/folders.hpp"

#include <algorithm>

#include "support/platform/installation.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

Path targets_folder() { return installation_folder() / "share/onnxfit/targets"; }

/// Without hidden ones, such as the ._chip.toml that macOS puts into archives.
std::vector<Path> entries_of(const Path& folder) {
  std::vector<Path> entries;
  std::error_code absent;
  for (const Path& entry : std::filesystem::directory_iterator(folder, absent)) {
    if (!entry.filename().string().starts_with('.')) entries.push_back(entry);
  }
  std::ranges::sort(entries);
  return entries;
}

}  // namespace

Path common_folder() { return targets_folder() / "common"; }

std::vector<Path> builtin_folders() {
  std::vector<Path> folders = entries_of(targets_folder());
  std::erase_if(folders, [](const Path& entry) { return entry == common_folder() || !is_directory(entry); });
  return folders;
}

std::vector<Path> target_files_in(const Path& folder) {
  std::vector<Path> files = entries_of(folder);
  std::erase_if(files, [](const Path& file) {
    const std::string name = lowercase(file.filename().string());
    return !name.ends_with(".toml") || name == compilers_file || name == errors_file;
  });
  return files;
}

std::vector<Path> files_named(std::string_view name, std::vector<Path> folders) {
  folders.append_range(builtin_folders());
  std::vector<Path> files;
  for (const Path& folder : folders) {
    std::error_code absent;
    if (is_regular_file(folder / name, absent) && !std::ranges::contains(files, folder / name)) {
      files.push_back(folder / name);
    }
  }
  return files;
}

}  // namespace onnxfit
