#include <unistd.h>

#include "cli/command.hpp"
#include "report/compiler_views.hpp"
#include "support/error.hpp"

namespace onnxfit {
namespace {

struct Arguments {
  ExplainRequest request;
  Path log;
};

int run(Arguments& arguments, const Console& console) {
  if (arguments.log.empty() && isatty(STDIN_FILENO) != 0) {
    throw Error("there is no error text to explain", "give its file after MODEL, pipe it in, or give - and paste it");
  }
  arguments.request.log = read_file(arguments.log.empty() || arguments.log == "-" ? "/dev/stdin" : arguments.log);
  const ExplainResult result = explain(arguments.request);
  console.show(result);
  return result.explained ? exit_yes : exit_no;
}

}  // namespace

Command explain_command() {
  const auto arguments = std::make_shared<Arguments>();
  ExplainRequest& request = arguments->request;
  return {
      "explain",
      "Turn a vendor's error text into the node, the cause and the fix",
      {"onnxfit explain model.onnx -t myriad error.txt"},
      Options{{"MODEL", "", "An ONNX file", &request.model, true},
              {"LOG", "", "A file with what the vendor's tool printed; standard input if left out", &arguments->log},
              target_option(request.target)} +
          input_options(request.options),
      [arguments](const Console& console) { return run(*arguments, console); }};
}

}  // namespace onnxfit
