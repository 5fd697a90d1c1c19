// From what the user typed to a target: a built-in file, an alias, a later release, opset-N or their own file or
// folder.
#include "target/lookup.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <ranges>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "target/folders.hpp"
#include "target/target_file.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view extension = ".toml";
constexpr int usual_opset = 17, longest_chain = 16;

Target find_from(const std::string& typed, const Path& folder, int depth);

std::string stem_of(const Path& file) {
  return (lowercase(file.extension().string()) == extension ? file.stem() : file.filename()).string();
}

void require_no_circle(const Entry& link, int depth) {
  if (depth <= longest_chain) return;
  link.fail("target files build on each other in a circle", fmt::format("remove one '{}'", link.key));
}

/// A name stands for a file in the common folder. A path starts in `folder`.
Path fragment_named(const Entry& name, const Path& folder) {
  const bool is_path = names_target_file(name.text());
  const Path file = is_path ? folder / name.text() : common_folder() / (name.text() + std::string(extension));
  if (std::error_code absent; is_regular_file(file, absent)) return file;
  if (is_path) name.fail(fmt::format("there is no file {}", printable(file.string())), "check the path in 'include'");
  std::vector<std::string> known;
  for (const Path& fragment : target_files_in(common_folder())) known.push_back(stem_of(fragment));
  name.fail_unknown("fragment", name.text(), known);
}

/// `base`, then the fragments that the file includes, then the file itself.
Target with_file(Target base, const Entry& file, int depth) {
  if (const Entry* include = file.find("include")) {
    require_no_circle(*include, depth);
    for (const Entry& name : include->elements()) {
      const Path path = fragment_named(name, Path(*file.file).parent_path());
      const Entry fragment = parse_target_file(read_file(path), path.string());
      if (const Entry* extends = fragment.find("extends")) {
        extends->fail("a fragment cannot extend a target", "move 'extends' to the file that includes this one");
      }
      base = with_file(std::move(base), fragment, depth + 1);
    }
  }
  return overlay(std::move(base), file);
}

Target read_target(std::string_view toml, const Path& path, int depth) {
  const Entry file = parse_target_file(toml, path.string());
  Target base{.lowest_opset = 1, .preferred_opset = usual_opset};
  if (const Entry* extends = file.find("extends")) {
    require_no_circle(*extends, depth);
    const std::string& parent = extends->text();
    try {
      base = find_from(parent, path.parent_path(), depth + 1);
    } catch (const Error& error) {
      if (depth > 0) throw;
      extends->fail(fmt::format("in 'extends': {}", error.what()), error.next_step());
    }
  }
  base.name = stem_of(path);
  base.description.clear();
  base.aliases.clear();
  base.file.clear();
  return with_file(std::move(base), file, depth);
}

Target load_target(const Path& file, int depth) {
  const std::string text = read_file(file);
  if (trimmed(text).empty()) throw Error(file.string() + " is empty", "start it with extends = \"opset-17\"");
  Target target = read_target(text, file, depth);
  target.file = file;
  target.folders.insert(target.folders.begin(), absolute(file).parent_path());
  return target;
}

/// A folder stands for its only target file, or else for the one that has the folder's name.
Path target_file_of(const Path& folder) {
  const std::vector<Path> files = target_files_in(folder);
  if (files.empty()) throw Error(folder.string() + " has no target file", "put a NAME.toml with its constraints there");
  if (files.size() == 1) return files.front();
  const auto namesake = std::ranges::find(files, canonical(folder).filename().string(), stem_of);
  if (namesake != files.end()) return *namesake;
  throw Error(fmt::format("{} has {} target files", folder.string(), files.size()),
              fmt::format("name one of them, such as {}", files.front().string()));
}

std::vector<Path> builtin_files() {
  std::vector<Path> files;
  for (const Path& folder : builtin_folders()) files.append_range(target_files_in(folder));
  if (!files.empty()) return files;
  throw Error(fmt::format("onnxfit's own targets are missing from {}", common_folder().parent_path().string()),
              "install onnxfit again, and keep its bin, lib and share folders together");
}

/// Parses only the keys above the first table, so that looking for an alias takes little time.
std::vector<std::string> aliases_of(const Path& file) {
  const std::string text = read_file(file);
  return Entry::parse(text.substr(0, text.find("\n[")), file.string()).texts_of("aliases");
}

std::optional<Path> builtin_named(const std::string& name) {
  const auto files = builtin_files();
  auto found = std::ranges::find(files, name, stem_of);
  if (found == files.end()) {
    found =
        std::ranges::find_if(files, [&](const Path& file) { return std::ranges::contains(aliases_of(file), name); });
  }
  return found == files.end() ? std::nullopt : std::optional(*found);
}

/// "acme-2.1" is the family "acme" and the numbers 2 and 1.
struct Release {
  std::string family;
  std::vector<int> numbers;

  static std::optional<Release> of(std::string_view name) {
    const size_t dash = name.rfind('-');
    if (dash == std::string_view::npos) return std::nullopt;
    Release release{std::string(name.substr(0, dash))};
    for (const std::string_view part : split_at(name.substr(dash + 1), '.')) {
      const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), release.numbers.emplace_back());
      if (error != std::errc() || end != part.data() + part.size()) return std::nullopt;
    }
    return release.numbers.empty() ? std::nullopt : std::optional(release);
  }
};

/// Compilers learn more than they forget, so a file also serves the later releases of its major version. It says
/// nothing of an earlier one, or of another major version. Throws Error for those, if it knows the family.
std::optional<Path> file_serving(const Release& wanted, const std::string& typed) {
  std::map<std::vector<int>, Path> family;
  for (const Path& file : builtin_files()) {
    const auto release = Release::of(stem_of(file));
    if (release && release->family == wanted.family) family.emplace(release->numbers, file);
  }
  if (family.empty()) return std::nullopt;
  const auto later = family.upper_bound(wanted.numbers);
  if (later != family.begin() && std::prev(later)->first[0] == wanted.numbers[0]) return std::prev(later)->second;
  throw Error(fmt::format("there is no target file for {}, and other versions take other models", printable(typed)),
              fmt::format("use one of {}, or write a file for yours with `onnxfit probe`",
                          fmt::join(family | std::views::values | std::views::transform(stem_of), ", ")));
}

Target plain_opset(int opset) {
  if (opset < oldest_opset || opset > newest_opset) {
    throw Error(fmt::format("onnxfit cannot write opset {}", opset),
                fmt::format("use opset-{} to opset-{}", oldest_opset, newest_opset));
  }
  constexpr auto text = R"(
    description = "Any runtime that reads ONNX opset {0}"
    model = {{ opset = {{ min = {0}, max = {0} }}, ir_version = {1}, local_functions = {2} }}
    operators.takes = ["*", "*.*"])";
  const int ir_version = ir_version_of(opset);
  return read_target(fmt::format(text, opset, ir_version, ir_version >= 8), fmt::format("opset-{}", opset), 0);
}

[[noreturn]] void fail_unknown_target(const std::string& typed) {
  const std::string cause = fmt::format("unknown target '{}'", printable(typed));
  if (std::error_code absent; !typed.empty() && std::filesystem::is_directory(typed, absent)) {
    throw Error(cause, fmt::format("for the folder of that name, write ./{}", printable(typed)));
  }
  std::vector<std::string> known = builtin_target_names();
  for (const Path& file : builtin_files()) std::ranges::copy(aliases_of(file), std::back_inserter(known));
  known.push_back(fmt::format("opset-{}", usual_opset));
  const auto meant = nearest(lowercase(typed), known);
  throw Error(cause, meant ? fmt::format("did you mean '{}'? `onnxfit targets` lists them all", *meant)
                           : fmt::format("use one of {}, opset-N, or the path of a target file or folder",
                                         fmt::join(builtin_target_names(), ", ")));
}

Target find_from(const std::string& typed, const Path& folder, int depth) {
  const std::string name = lowercase(trimmed(typed));
  if (names_target_file(typed)) {
    std::error_code absent;
    return load_target(is_directory(folder / typed, absent) ? target_file_of(folder / typed) : folder / typed, depth);
  }
  const auto release = Release::of(name);
  if (release && release->family == "opset" && release->numbers.size() == 1) return plain_opset(release->numbers[0]);
  if (const auto file = builtin_named(name)) return load_target(*file, depth);
  const auto file = release ? file_serving(*release, typed) : std::nullopt;
  if (!file) fail_unknown_target(typed);
  Target target = load_target(*file, depth);
  target.warning = fmt::format("there is no target file for {}; using the nearest, {}", name, target.name);
  return target;
}

}  // namespace

bool names_target_file(std::string_view typed) {
  return lowercase(trimmed(typed)).ends_with(extension) || typed.contains('/') || typed == ".";
}

std::string short_name_of_target(const std::string& typed) {
  if (!names_target_file(typed)) return typed;
  std::error_code absent;
  return stem_of(std::filesystem::is_directory(typed, absent) ? target_file_of(typed) : Path(typed));
}

Target find_target(const std::string& name_or_path) { return find_from(name_or_path, {}, 0); }

Target parse_target(std::string_view toml, const std::string& label) { return read_target(toml, label, 0); }

Target extend_target(const Target& base, std::string_view toml, const std::string& label) {
  return with_file(base, parse_target_file(toml, label), 0);
}

std::vector<std::string> builtin_target_names() {
  std::vector<std::string> names;
  for (const Path& file : builtin_files()) names.emplace_back(stem_of(file));
  std::ranges::sort(names);
  return names;
}

}  // namespace onnxfit
