#include <fmt/format.h>
#include <fmt/ranges.h>

#include "onnxfit/compilers.hpp"
#include "runtime/compilers/recipes.hpp"
#include "support/error.hpp"
#include "target/target.hpp"

namespace onnxfit {
namespace {

const Recipe& recipe_for(const std::string& typed_target) {
  const Target target = find_target(typed_target);
  if (const Recipe* recipe = recipe_named(target.compiler)) return *recipe;
  std::vector<std::string_view> names;
  for (const Recipe& recipe : recipes()) names.push_back(recipe.name);
  throw Error(fmt::format("there is no compiler to install for {}", target.name),
              fmt::format("there are for {}; --compiler takes any command of your own", fmt::join(names, ", ")));
}

}  // namespace

InstalledCompiler compiler_of(const std::string& target) {
  const Recipe& recipe = recipe_for(target);
  return {std::string(recipe.name), std::string(recipe.description), prefix_of(recipe), recipe.megabytes,
          is_installed(recipe)};
}

InstalledCompiler install_compiler(const std::string& target, bool quiet) {
  install(recipe_for(target), quiet);
  return compiler_of(target);
}

}  // namespace onnxfit
