// From what the user typed to a target: a built-in file, an alias, a later release, opset-N or a file of their own.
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
#include "target/embedded.hpp"
#include "target/target_file.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view extension = ".toml";
constexpr int usual_opset = 17, longest_chain = 16;

Target find_from(const std::string& typed, const Path& folder, int depth);

Target read_target(std::string_view toml, const Path& path, int depth) {
  const Entry file = Entry::parse(toml, path.string());
  Target base{.lowest_opset = 1, .preferred_opset = usual_opset};
  if (const Entry* extends = file.find("extends")) {
    if (depth > longest_chain) extends->fail("target files extend each other in a circle", "remove one 'extends'");
    const std::string& parent = extends->text();
    try {
      base = find_from(parent, path.parent_path(), depth + 1);
    } catch (const Error& error) {
      if (depth > 0) throw;
      extends->fail(fmt::format("in 'extends': {}", error.what()), error.next_step());
    }
  }
  base.name = lowercase(path.extension().string()) == extension ? path.stem().string() : path.filename().string();
  base.description.clear();
  base.aliases.clear();
  // A built-in target that extends another is another product.
  if (std::ranges::contains(embedded_files(), toml, &EmbeddedFile::text)) base.compiler.clear();
  return overlay(std::move(base), file);
}

std::string_view stem_of(const EmbeddedFile& file) { return file.name.substr(0, file.name.size() - extension.size()); }

std::vector<EmbeddedFile> builtin_files() {
  std::vector<EmbeddedFile> files;
  std::ranges::copy_if(embedded_files(), std::back_inserter(files),
                       [](const EmbeddedFile& file) { return file.name.ends_with(extension); });
  return files;
}

/// Reads only the keys above the first table, so that looking for an alias does not parse every file.
std::vector<std::string> aliases_of(const EmbeddedFile& file) {
  const Entry head = Entry::parse(file.text.substr(0, file.text.find("\n[")), std::string(file.name));
  return head.find("aliases") ? head.find("aliases")->texts() : std::vector<std::string>{};
}

std::optional<EmbeddedFile> builtin_named(const std::string& name) {
  const auto files = builtin_files();
  auto found = std::ranges::find(files, name, stem_of);
  if (found == files.end()) {
    found =
        std::ranges::find_if(files, [&](const auto& file) { return std::ranges::contains(aliases_of(file), name); });
  }
  return found == files.end() ? std::nullopt : std::optional(*found);
}

/// "openvino-2021.4" is the family "openvino" and the numbers 2021 and 4.
struct Release {
  std::string_view family;
  std::vector<int> numbers;

  static std::optional<Release> of(std::string_view name) {
    const size_t dash = name.rfind('-');
    if (dash == std::string_view::npos) return std::nullopt;
    Release release{name.substr(0, dash)};
    for (const std::string_view part : split_at(name.substr(dash + 1), '.')) {
      const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), release.numbers.emplace_back());
      if (error != std::errc() || end != part.data() + part.size()) return std::nullopt;
    }
    return release.numbers.empty() ? std::nullopt : std::optional(release);
  }
};

/// Compilers learn more than they forget, so a file also serves the later releases of its major version. It says
/// nothing of an earlier one, or of another major version. Throws Error for those, if it knows the family.
std::optional<EmbeddedFile> file_serving(const Release& wanted, const std::string& typed) {
  std::map<std::vector<int>, EmbeddedFile> family;
  for (const EmbeddedFile& file : builtin_files()) {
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
  std::vector<std::string> known = builtin_target_names();
  for (const EmbeddedFile& file : builtin_files()) std::ranges::copy(aliases_of(file), std::back_inserter(known));
  known.push_back(fmt::format("opset-{}", usual_opset));
  const auto meant = nearest(lowercase(typed), known);
  throw Error(fmt::format("unknown target '{}'", printable(typed)),
              meant ? fmt::format("did you mean '{}'? `onnxfit targets` lists them all", *meant)
                    : fmt::format("use one of {}, opset-N, or the path of a .toml file",
                                  fmt::join(builtin_target_names(), ", ")));
}

Target find_from(const std::string& typed, const Path& folder, int depth) {
  const std::string name = lowercase(trimmed(typed));
  if (names_target_file(typed)) {
    const std::string text = read_file(folder / typed);
    if (trimmed(text).empty())
      throw Error(fmt::format("{} is empty", (folder / typed).string()), "start it with extends = \"opset-17\"");
    return read_target(text, folder / typed, depth);
  }
  if (const auto file = builtin_named(name)) return read_target(file->text, file->name, depth);
  const auto release = Release::of(name);
  if (release && release->family == "opset" && release->numbers.size() == 1) return plain_opset(release->numbers[0]);
  const auto file = release ? file_serving(*release, typed) : std::nullopt;
  if (!file) fail_unknown_target(typed);
  Target target = read_target(file->text, file->name, depth);
  target.warning = fmt::format("there is no target file for {}; using the nearest, {}", name, target.name);
  return target;
}

}  // namespace

bool names_target_file(std::string_view typed) {
  return lowercase(trimmed(typed)).ends_with(extension) || typed.contains('/');
}

Target find_target(const std::string& name_or_path) { return find_from(name_or_path, {}, 0); }

Target parse_target(std::string_view toml, const std::string& label) { return read_target(toml, label, 0); }

Target extend_target(const Target& base, std::string_view toml, const std::string& label) {
  return overlay(base, Entry::parse(toml, label));
}

std::vector<std::string> builtin_target_names() {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : builtin_files()) names.emplace_back(stem_of(file));
  std::ranges::sort(names);
  return names;
}

}  // namespace onnxfit
