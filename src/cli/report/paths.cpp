#include "cli/report/paths.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

namespace onnxfit {
namespace {

constexpr std::string_view separators = "/\\", word_ends = " \t\n\"'`()[]<>,;:";
constexpr std::string_view usual_roots[] = {"/home/", "/Users/", "/mnt/", "/opt/", "/usr/", "/var/", "/workspace/"};
constexpr std::string_view extensions[] = {".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".log", ".onnx", ".py", ".so"};

bool starts_a_word(std::string_view text, size_t at) {
  const auto before = static_cast<unsigned char>(at > 0 ? text[at - 1] : ' ');
  const bool follows_flag = at >= 2 && text[at - 2] == '-' && (at == 2 || text[at - 3] == ' ');  // -o/tmp/out
  return follows_flag || (std::isalnum(before) == 0 && before < 0x80 && before != '.' && before != '_');
}

/// How much of `text` is a folder of this machine, whose name may have spaces.
size_t local_folder_in(std::string_view text) {
  size_t length = 0;
  for (size_t end = text.find('/', 1); end != text.npos && end > 1; end = text.find('/', end + 1)) {
    if (std::error_code failure; !std::filesystem::is_directory(text.substr(0, end), failure)) break;
    length = end + 1;
  }
  return length;
}

/// How much of `text` is the folders of an absolute path.
size_t folders_in(std::string_view text) {
  const bool has_drive = text.size() > 3 && std::isalpha(static_cast<unsigned char>(text[0])) != 0 && text[1] == ':' &&
                         separators.contains(text[2]) && text[3] != '/';
  if (!has_drive && (!text.starts_with('/') || text.starts_with("//"))) return 0;
  const size_t known = has_drive ? 3 : local_folder_in(text);
  const std::string_view path = text.substr(0, text.find_first_of(word_ends, known));
  const bool is_path = known > 0 ||
                       std::ranges::any_of(usual_roots, [&](auto root) { return path.starts_with(root); }) ||
                       std::ranges::any_of(extensions, [&](auto extension) { return path.ends_with(extension); });
  return is_path ? path.find_last_of(separators) + 1 : 0;
}

}  // namespace

std::string_view file_name_of(std::string_view path) { return path.substr(path.find_last_of(separators) + 1); }

std::string without_folders(std::string_view text) {
  std::string kept;
  for (size_t at = 0; at < text.size(); ++at) {
    if (starts_a_word(text, at)) at += folders_in(text.substr(at));
    if (at < text.size()) kept += text[at];
  }
  return kept;
}

}  // namespace onnxfit
