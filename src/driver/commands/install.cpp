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
  std::optional<Recipe> recipe = recipe_of(target);
  if (recipe && !recipe->comes_with_device()) return std::move(*recipe);
  if (recipe) {
    throw Error(fmt::format("there is no compiler to install for {}", target.name),
                fmt::format("--confirm uses the one that you have: {}", recipe->description));
  }
  std::vector<std::string> names;
  for (const Recipe& other : builtin_recipes()) {
    if (other.has_packages()) names.push_back(other.name);
  }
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
