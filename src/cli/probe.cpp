#include "cli/command.hpp"
#include "cli/report/compiler_views.hpp"

namespace onnxfit {

Command probe_command() {
  const auto request = std::make_shared<ProbeRequest>();
  return {"probe",
          "Measure the real compiler against the target file, or write a first one",
          {"onnxfit probe -t opencv-4 --op Resize", "onnxfit probe -t opset-13 --compiler 'mycc {}' -o mychip.toml"},
          Options{target_option(request->target),
                  {"-o,--output", "FILE.toml", "Write a target file from the compiler's answers", &request->output},
                  {"--op", "OPERATOR", "Try only this operator", &request->ops},
                  {"--witnesses", "", "Try only the witnesses of the target file's constraints",
                   &request->witnesses_only}} +
              compiler_options(request->compiler),
          [request](const Console& console) {
            const ProbeResult result = probe(*request);
            console.show(result);
            return result.disagreements.empty() || !result.output.empty() ? exit_yes : exit_no;
          }};
}

}  // namespace onnxfit
