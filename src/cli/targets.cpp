#include "cli/command.hpp"
#include "report/fit_views.hpp"

namespace onnxfit {

Command targets_command() {
  const auto target = std::make_shared<std::string>();
  return {"targets",
          "List the targets, or describe one",
          {"onnxfit targets", "onnxfit targets myriad"},
          {{"TARGET", "", "A name, an alias or the path of a target file", target.get()}},
          [target](const Console& console) {
            target->empty() ? console.show(list_targets()) : console.show(describe_target(*target));
            return exit_yes;
          }};
}

}  // namespace onnxfit
