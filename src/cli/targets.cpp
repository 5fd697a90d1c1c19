#include <fmt/format.h>

#include "cli/command.hpp"
#include "cli/report/compiler_views.hpp"
#include "cli/report/fit_views.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

struct Arguments {
  std::string target, to_install;
  bool force = false;
};

void install(const Arguments& arguments, const Console& console) {
  if (arguments.to_install.empty())
    throw Error("`targets install` was given no target", "name one, as in `onnxfit targets install myriad-2021.4`");
  const InstalledCompiler compiler = compiler_of(arguments.to_install);
  if (compiler.is_installed && !arguments.force) return console.show(compiler);
  if (!console.quiet) {
    console.err(fmt::format(
        "Installing {} in {}{}\n", printable(compiler.description), compiler.folder.string(),
        compiler.megabytes > 0 ? fmt::format(": about {} MB, from conda-forge and PyPI", compiler.megabytes) : ""));
  }
  console.show(install_compiler(arguments.to_install, console.quiet));
}

int run(const Arguments& arguments, const Console& console) {
  if (arguments.target == "install") {
    install(arguments, console);
  } else if (!arguments.to_install.empty()) {
    throw Error(fmt::format("'{}' was not expected", arguments.to_install),
                "give one target, or `install` and a target");
  } else if (arguments.target.empty()) {
    console.show(list_targets());
  } else {
    console.show(describe_target(arguments.target));
  }
  return exit_yes;
}

}  // namespace

Command targets_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"targets",
          "List the targets, describe one, or install its real compiler",
          {"onnxfit targets", "onnxfit targets myriad", "onnxfit targets install myriad-2021.4"},
          {{"TARGET", "", "A name, an alias or the path of a target file or folder; or the word `install`",
            &arguments->target},
           {"TO_INSTALL", "", "After `install`, the target whose compiler to get", &arguments->to_install},
           {"--force", "", "Install it afresh if it is there", &arguments->force}},
          [arguments](const Console& console) { return run(*arguments, console); },
          false,
          [arguments] {
            return arguments->target == "install" ? std::nullopt
                                                  : std::optional<Needless>({{"--force"}, "without `install`"});
          }};
}

}  // namespace onnxfit
