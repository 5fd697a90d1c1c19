#include "runtime/compilers/compiler.hpp"

#include <fmt/format.h>

#include "runtime/compilers/drivers.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace onnxfit {

std::string_view name_of(Confirmation::Verdict verdict) {
  constexpr std::string_view names[] = {"accepted", "refused", "fallback", "miscomputed", "crashed", "stalled"};
  return names[static_cast<size_t>(verdict)];
}

std::unique_ptr<Compiler> find_compiler(const Target& target, const CompilerChoice& choice) {
  constexpr std::string_view any_command = "give --compiler a command, with {} for the model's path";
  if (choice.seconds < 1) throw Error("--time-limit must be at least 1", "give a number of seconds");
  const Seconds limit(static_cast<double>(choice.seconds));
  if (choice.compiler.contains("{}")) return command_compiler(choice.compiler, limit);
  const Recipe* recipe = recipe_named(target.compiler);
  if (recipe == nullptr) {
    throw Error(target.compiler.empty()
                    ? fmt::format("onnxfit has no compiler of its own for {}", target.name)
                    : fmt::format("{} names an unknown compiler, '{}'", target.name, target.compiler),
                std::string(any_command));
  }
  if (choice.compiler.empty()) {
    if (is_installed(*recipe)) return python_compiler(*recipe, prefix_of(*recipe) / "bin/python", limit);
    throw Error(fmt::format("the compiler for {} is not installed", target.name),
                fmt::format("run `onnxfit targets install {}` (about {} MB), or point --compiler at one that you have",
                            recipe->name, recipe->megabytes));
  }
  std::error_code unreadable;
  const Path given = choice.compiler, python = is_directory(given, unreadable) ? given / "bin/python" : given;
  if (!python.filename().string().starts_with("python") || (python.has_parent_path() && !exists(python, unreadable))) {
    throw Error(fmt::format("--compiler {} is no Python and no environment with one", shell_word(choice.compiler)),
                std::string(any_command));
  }
  return python_compiler(*recipe, python, limit);
}

}  // namespace onnxfit
