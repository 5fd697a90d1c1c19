#include "cli/command.hpp"
#include "cli/report/compiler_views.hpp"
#include "cli/report/manual_views.hpp"
#include "support/error.hpp"
#include "support/platform/terminal.hpp"

namespace onnxfit {
namespace {

struct Arguments {
  ExplainRequest request;
  Path log;
};

int run(Arguments& arguments, const Console& console) {
  if (arguments.request.target.empty()) {
    if (!arguments.log.empty() || std::filesystem::is_regular_file(arguments.request.model)) {
      throw Error("a vendor's error is explained for a target", "name it with --target");
    }
    console.show(explain_code(arguments.request.model.string()));
    return exit_yes;
  }
  if (arguments.log.empty() && is_terminal(stdin)) {
    throw Error("there is no error text to explain", "give its file after MODEL, pipe it in, or give - and paste it");
  }
  const Path log = arguments.log.empty() || arguments.log == "-" ? "/dev/stdin" : arguments.log;
  arguments.request.log = read_file(log);
  if (arguments.request.log.substr(0, 4).contains('\0')) {
    throw Error(log.string() + " is not UTF-8 text", "save it as UTF-8; in PowerShell, with `Out-File -Encoding utf8`");
  }
  const ExplainResult result = explain(arguments.request);
  console.show(result);
  return result.explained ? exit_yes : exit_no;
}

}  // namespace

Command explain_command() {
  const auto arguments = std::make_shared<Arguments>();
  ExplainRequest& request = arguments->request;
  Option target = target_option(request.target);
  target.required = false;
  return {
      "explain",
      "Turn a vendor's error text into the node, the cause and the fix, or say what a diagnostic code means",
      {"onnxfit explain model.onnx -t myriad error.txt", "onnxfit explain data-dependent-shape"},
      Options{{"MODEL", "", "An ONNX file, or a diagnostic code", &request.model, true},
              {"LOG", "", "A file with what the vendor's tool printed; standard input if left out", &arguments->log},
              target} +
          input_options(request.options),
      [arguments](const Console& console) { return run(*arguments, console); },
      false,
      [arguments]() -> std::optional<Needless> {
        if (!arguments->request.target.empty()) return std::nullopt;
        return Needless{names_of(input_options(arguments->request.options)), "without --target"};
      }};
}

}  // namespace onnxfit
