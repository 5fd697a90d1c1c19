#include "driver/commands/diagnosis.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "driver/fit/arguments.hpp"
#include "driver/fit/blockers.hpp"
#include "driver/fit/causes.hpp"
#include "driver/fit/premises.hpp"
#include "passes/precision/hazards.hpp"
#include "support/text.hpp"
#include "target/lookup.hpp"

namespace onnxfit {
namespace {

Cause cause_of(const Resizing& resizing) {
  Cause cause{.code = "baked-size",
              .summary = "the file is made for other input sizes than those of --shape",
              .effect = "refused",
              .fixable = true,
              .remedy = fmt::format("the inputs get the new sizes, and {} with them",
                                    counted(std::ssize(resizing.repairs), "constant"))};
  for (const SizeRepair& repair : resizing.repairs) cause.nodes.push_back(repair.node);
  return cause;
}

Cause cause_of(const UserFunction& function) {
  return {.code = std::string(name_of(Code::unsupported_op)),
          .summary = function.op + ", which --define replaces",
          .effect = "refused",
          .fixable = true,
          .remedy = "it becomes its function from " + function.file.string()};
}

/// "onnxfit split m.onnx -t npu -o m.npu.stages"
std::string command_start(std::string_view verb, const Path& model, const std::string& typed_target) {
  const std::string suffix = short_name_of_target(typed_target);
  const Path output = Path(model).replace_extension(suffix + (verb == "fix" ? ".onnx" : ".stages"));
  return fmt::format("onnxfit {} {} -t {} -o {}", verb, path_word(model), path_word(typed_target), path_word(output));
}

}  // namespace

CheckResult diagnosis(const SourceModel& source, const Target& target, const std::string& typed_target,
                      const std::vector<Blocker>& blockers, const Fit* fit) {
  CheckResult result{.model = source.original().path.string(),
                     .target = target.name,
                     .fits = blockers.empty() && !source.resizing() && source.defined().empty(),
                     .fixable = fit == nullptr || fit->is_whole(),
                     .warnings = warnings_about(source.original(), target)};
  if (target.half_floats)
    result.warnings.append_range(half_hazards(source.original(), source.verify_options().samples));
  if (fit != nullptr) result.causes = causes_of(source, target, blockers, *fit);
  for (const UserFunction& function : source.defined()) result.causes.insert(result.causes.begin(), cause_of(function));
  if (source.resizing()) result.causes.insert(result.causes.begin(), cause_of(*source.resizing()));
  if (std::ranges::contains(result.causes, name_of(Code::open_shape), &Cause::code)) {
    result.next_step = CheckResult::NextStep::fix;
    result.next_command = command_line_with_shapes("fix", source, typed_target);
  } else if (!result.causes.empty()) {
    result.next_step = result.fixable ? CheckResult::NextStep::fix : CheckResult::NextStep::split;
    result.next_command = command_line(result.fixable ? "fix" : "split", source, typed_target);
  }
  return result;
}

void offer_premises(CheckResult& result, const SourceModel& source, const Target& target,
                    const std::string& typed_target, const Fit& fit) {
  if (result.next_command.empty() || result.next_step != CheckResult::NextStep::split) return;
  const std::optional<ModelOptions> options = options_that_fit(source, target, fit);
  if (!options) return;
  const std::string_view remedy = options->ranges != source.options().ranges
                                      ? "it fits if the inputs stay within bounds, which --assume promises"
                                      : "it fits with --allow-approximate, and may then give other results";
  for (Cause& cause : result.causes) {
    if (!cause.fixable) cause.remedy = fmt::format("none that is exact for every input; {}; or else use split", remedy);
  }
  result.next_step = CheckResult::NextStep::fix;
  result.next_command = command_start("fix", source.original().path, typed_target) + option_words(*options);
}

std::string command_line(std::string_view verb, const SourceModel& source, const std::string& typed_target) {
  return command_start(verb, source.original().path, typed_target) + option_words(source.options());
}

std::string command_line_with_shapes(std::string_view verb, const SourceModel& source,
                                     const std::string& typed_target) {
  const Model& model = source.original();
  ModelOptions options = source.options();
  // An input takes one --shape, so one that leaves an axis open gives way.
  std::erase_if(options.shapes, [&](const std::string& text) {
    return std::ranges::any_of(model.graph->inputs(), [&](const Value* input) {
      return !input->fact.is_static() && is_about(text, input->name);
    });
  });
  return fmt::format("{}{} {}", command_start(verb, model.path, typed_target), option_words(options),
                     fmt::join(shape_flags_to_add(model), " "));
}

std::string path_word(const Path& path) {
  return shell_word((path.string().starts_with('-') ? "." / path : path).string());
}

std::string option_words(const ModelOptions& options) {
  std::string line;
  for (const std::string& shape : options.shapes) line += " --shape " + shell_word(shape);
  for (const std::string& reading : options.readings) line += " --reading " + shell_word(reading);
  for (const std::string& constant : options.constants) line += " --set " + shell_word(constant);
  for (const std::string& range : options.ranges) line += " --assume " + shell_word(range);
  for (const Path& sample : options.samples) line += " --inputs " + path_word(sample);
  for (const Path& file : options.definitions) line += " --define " + path_word(file);
  if (options.max_rows) line += fmt::format(" --max-rows {}", *options.max_rows);
  if (options.allow_approximate) line += " --allow-approximate";
  return line;
}

}  // namespace onnxfit
