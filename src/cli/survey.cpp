#include "cli/command.hpp"
#include "cli/report/compiler_views.hpp"

namespace onnxfit {

Command survey_command() {
  const auto request = std::make_shared<SurveyRequest>();
  const auto costs = std::make_shared<bool>();
  return {
      "survey",
      "Search for graphs that the real compiler fails on, and write a constraint for each kind",
      {"onnxfit survey -t opencv-4 -o found.toml", "onnxfit survey -t opset-13 --compiler 'mycc {}' -o mychip.toml"},
      Options{
          target_option(request->target),
          {"-o,--output", "FILE.toml", "The target file to write, or that of a survey to go on with", &request->output,
           true},
          {"--model", "FILE", "Also try blocks that are cut out of these models", &request->models, false, true},
          {"--patience", "N", "Stop once this many graphs in a row show nothing new (default 1000)",
           &request->patience},
          {"--graphs", "N", "Stop once this many graphs have been tried in all", &request->graphs},
          {"--seed", "N", "Draw other graphs", &request->seed},
          {"--costs", "", "Look for no faults; fit a cost table to the compiler's figures for 300 graphs, or --graphs",
           costs.get()}} +
          compiler_options(request->compiler),
      [request, costs](const Console& console) {
        *costs ? console.show(survey_costs(*request)) : console.show(survey(*request));
        return exit_yes;
      }};
}

}  // namespace onnxfit
