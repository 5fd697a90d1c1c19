#include "cli/command.hpp"
#include "cli/report/compiler_views.hpp"

namespace onnxfit {

Command reduce_command() {
  const auto request = std::make_shared<ReduceRequest>();
  return {"reduce",
          "Cut a model down to the few nodes on which the real compiler fails",
          {"onnxfit reduce model.onnx -t qnn-htp -o piece.onnx --anonymize",
           "onnxfit reduce model.onnx -t tensorrt-8.6 -o piece.onnx --compiler 'trtexec --onnx={}'"},
          Options{{"MODEL", "", "An ONNX file", &request->model, true},
                  target_option(request->target),
                  {"-o,--output", "FILE", "Where to write the piece", &request->output, true},
                  {"--anonymize", "", "Give it neutral names too", &request->anonymize},
                  {"--keep-weights", "", "Give it the model's real weights, not random ones", &request->keep_weights}} +
              input_options(request->options) + compiler_options(request->compiler),
          [request](const Console& console) {
            const ReduceResult result = reduce(*request);
            console.show(result);
            return result.output.empty() ? exit_no : exit_yes;
          }};
}

}  // namespace onnxfit
