#include <algorithm>

#include "cli/command.hpp"
#include "cli/report/fit_views.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

struct Arguments {
  std::vector<Path> models;
  std::string target;
  ModelOptions options;
  ConfirmArguments confirm;
};

/// None for "all".
std::vector<std::string> targets_in(const std::string& list) {
  if (lowercase(trimmed(list)) == "all") return {};
  if (std::filesystem::exists(list)) return {list};
  std::vector<std::string> names;
  for (const std::string_view name : split_at(list, ',')) names.emplace_back(trimmed(name));
  return names;
}

int run(const Arguments& arguments, const Console& console) {
  const std::vector<std::string> targets = targets_in(arguments.target);
  if (arguments.models.size() == 1 && targets.size() == 1) {
    const CheckResult result = check({arguments.models[0], targets[0], arguments.options, arguments.confirm.choice()});
    console.show(result);
    return result.fits ? exit_yes : exit_no;
  }
  const CheckTable table = check_all(arguments.models, targets, arguments.options, arguments.confirm.choice());
  console.show(table);
  return std::ranges::all_of(table.results | std::views::join, &CheckResult::fits) ? exit_yes : exit_no;
}

}  // namespace

Command check_command() {
  const auto arguments = std::make_shared<Arguments>();
  Option target = target_option(arguments->target);
  target.help += "; `all`, or several with commas between, gives a table, which for one model also has its costs";
  return {"check",
          "List every reason for which a target refuses a model",
          {"onnxfit check model.onnx -t myriad", "onnxfit check a.onnx b.onnx -t all",
           "onnxfit check model.onnx -t qnn-htp --shape image:1,3,224,224"},
          Options{{"MODEL", "", "One or more ONNX files", &arguments->models, true}, target} +
              model_options(arguments->options) + Options{bits_option(arguments->options)} +
              arguments->confirm.options(),
          [arguments](const Console& console) { return run(*arguments, console); },
          true,
          [arguments] { return arguments->confirm.needless(); }};
}

}  // namespace onnxfit
