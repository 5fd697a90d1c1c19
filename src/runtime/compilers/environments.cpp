#include "runtime/compilers/environments.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/compilers/messages.hpp"
#include "support/error.hpp"
#include "target/folders.hpp"

namespace onnxfit {
namespace {

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

/// Stands beside an environment until it is complete.
Path unfinished_mark(const Recipe& recipe) { return prefix_of(recipe) += ".unfinished"; }

}  // namespace

Path cache_folder() {
  if (const Path cache = variable("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "onnxfit";
  if (variable("HOME").empty()) throw Error("there is no folder for onnxfit's cache", "set HOME or XDG_CACHE_HOME");
  return Path(variable("HOME")) / ".cache" / "onnxfit";
}

Path prefix_of(const Recipe& recipe) {
  if (!recipe.has_packages()) return recipe.folder;
  const Path chosen = variable("ONNXFIT_COMPILERS");
  const Path compilers = chosen.empty() ? cache_folder() / "compilers" : absolute(chosen);
  if (recipe.is_builtin()) return compilers / recipe.name;
  // A user's recipe may have the name of another one, and its packages may be edited at any time.
  const std::string packages = fmt::format("{} {} {}", recipe.conda, recipe.pip, recipe.pip_no_deps);
  return compilers / fmt::format("{}-{:08x}", recipe.name, static_cast<uint32_t>(std::hash<std::string>()(packages)));
}

bool is_installed(const Recipe& recipe) {
  if (!recipe.has_packages()) return true;
  std::error_code unreadable;
  return exists(prefix_of(recipe) / "bin/python", unreadable) && !exists(unfinished_mark(recipe), unreadable);
}

void install(const Recipe& recipe, bool quiet) {
  if (!recipe.has_packages()) return;
  const TemporaryFolder scratch;
  Invocation command{
      .words = {"python3", "-B", common_folder() / "install.py", "--prefix=" + prefix_of(recipe).string(),
                "--mark=" + unfinished_mark(recipe).string(), "--cache=" + cache_folder().string()},
      .log = quiet ? scratch / "log.txt" : Path()};
  const auto add = [&](const std::string& option, const std::vector<std::string>& packages) {
    for (const std::string& package : packages) {
      command.words.push_back(option + filled_in(package, {{"{folder}", recipe.folder}}));
    }
  };
  add("--conda=", recipe.conda);
  add("--pip=", recipe.pip);
  add("--pip-no-deps=", recipe.pip_no_deps);
  if (Process(command).wait()->succeeded()) return;
  const std::string cause = quiet ? complaint_in(read_log(command.log)) : "the cause is above";
  throw Error(fmt::format("{} could not be installed: {}", recipe.description, cause),
              "run the command again once that is mended, or give --compiler a Python that has the vendor's package");
}

std::map<std::string, std::string> variables_for(const Recipe& recipe, const Path& prefix) {
  std::map<std::string, std::string> variables = {{"ORT_DISABLE_TELEMETRY", "1"}};
  if (recipe.has_packages() && prefix == prefix_of(recipe)) {
    variables.insert({{"PYTHONPATH", ""}, {"PYTHONNOUSERSITE", "1"}});
  }
  const auto search_first = [&](const std::string& name, const std::string& folder) {
    std::string& path = variables.try_emplace(name, variable(name)).first->second;
    path = path.empty() ? folder : folder + ":" + path;
  };
  if (!recipe.command.empty() && !prefix.empty()) search_first("PATH", prefix / "bin");
  for (const auto& [name, text] : recipe.environment) {
    const std::string value = filled_in(text, {{"{prefix}", prefix}, {"{folder}", recipe.folder}});
    // An environment that was given with --compiler need not have all that ours has.
    std::error_code absent;
    if (text.starts_with("{prefix}") && (prefix.empty() || !std::filesystem::exists(value, absent))) continue;
    if (name.ends_with("PATH")) {
      search_first(name, value);
    } else {
      variables[name] = value;
    }
  }
  search_first("PYTHONPATH", common_folder() / "no_telemetry");
  return variables;
}

std::string filled_in(std::string_view text, const std::map<std::string_view, Path>& slots) {
  std::string filled;
  while (!text.empty()) {
    const auto slot = std::ranges::find_if(slots, [&](const auto& each) { return text.starts_with(each.first); });
    filled += slot != slots.end() ? slot->second.string() : std::string(1, text[0]);
    text.remove_prefix(slot != slots.end() ? slot->first.size() : 1);
  }
  return filled;
}

}  // namespace onnxfit
