#include <fmt/format.h>
#include <fmt/ranges.h>

#include "onnxfit/compilers.hpp"
#include "runtime/compilers/environments.hpp"
#include "support/error.hpp"
#include "target/target.hpp"

namespace onnxfit {
namespace {

Recipe recipe_for(const std::string& typed_target) {
  const Target target = find_target(typed_target);
  if (auto recipe = recipe_of(target)) return std::move(*recipe);
  std::vector<std::string> names;
  for (const Recipe& recipe : builtin_recipes()) names.push_back(recipe.name);
  throw Error(fmt::format("there is no compiler to install for {}", target.name),
              fmt::format("there are for {}; --compiler takes any command of your own", fmt::join(names, ", ")));
}

}  // namespace

InstalledCompiler compiler_of(const std::string& target) {
  const Recipe recipe = recipe_for(target);
  return {recipe.name, recipe.description, prefix_of(recipe), recipe.megabytes, is_installed(recipe)};
}

InstalledCompiler install_compiler(const std::string& target, bool quiet) {
  install(recipe_for(target), quiet);
  return compiler_of(target);
}

}  // namespace onnxfit
