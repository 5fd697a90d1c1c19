#include "driver/commands/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "driver/fit/blockers.hpp"
#include "driver/fit/causes.hpp"
#include "driver/fit/examples.hpp"
#include "driver/fit/premises.hpp"
#include "passes/precision/hazards.hpp"
#include "support/text.hpp"
#include "target/constraints.hpp"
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

std::string_view verb_of(CheckResult::NextStep step) {
  using enum CheckResult::NextStep;
  return step == fix ? "fix" : step == split ? "split" : "quantize";
}

/// "onnxfit split m.onnx -t npu -o m.npu.stages"
std::string command_start(std::string_view verb, const Path& model, const std::string& typed_target) {
  const std::string suffix = short_name_of_target(typed_target);
  const Path output = Path(model).replace_extension(suffix + (verb == "split" ? ".stages" : ".onnx"));
  return fmt::format("onnxfit {} {} -t {} -o {}", verb, path_word(model), path_word(typed_target), path_word(output));
}

/// Completes "it fits ...", by the last option that had to be added.
std::string_view condition_of(const ModelOptions& needed, const ModelOptions& given) {
  if (needed.ranges != given.ranges) return "if the inputs stay within bounds, which --assume promises";
  if (needed.allow_approximate != given.allow_approximate)
    return "with --allow-approximate, and may then give other results";
  return needed.constants != given.constants
             ? "once --set has given the inputs that decide sizes the values that you use"
             : "once --shape has given the inputs the sizes that you use";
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
  if (result.causes.empty()) return result;
  const bool needs_sizes = std::ranges::contains(result.causes, name_of(Code::open_shape), &Cause::code);
  ModelOptions options = needs_sizes ? with_example_shapes(source) : source.options();
  result.next_step = result.fixable ? CheckResult::NextStep::fix : CheckResult::NextStep::split;
  if (unquantized(source.original(), target, options.bits)) {
    result.next_step = CheckResult::NextStep::quantize;
    if (options.samples.empty()) options.samples = {"samples"};
    options.bits = target.constraints->quantized.most_bits();
  }
  result.next_command =
      command_start(verb_of(result.next_step), source.original().path, typed_target) + option_words(options);
  return result;
}

void offer_premises(CheckResult& result, const SourceModel& source, const Target& target,
                    const std::string& typed_target, const Fit& fit) {
  if (result.next_command.empty() || result.next_step != CheckResult::NextStep::split) return;
  const std::optional<ModelOptions> options = options_that_fit(source, target, fit);
  if (!options) return;
  for (Cause& cause : result.causes) {
    if (cause.fixable || cause.awaits_sizes || cause.code == name_of(Code::open_shape)) continue;
    cause.remedy = fmt::format("none that is exact for every input; it fits {}; or else use split",
                               condition_of(*options, source.options()));
  }
  result.next_step = CheckResult::NextStep::fix;
  result.next_command = command_start("fix", source.original().path, typed_target) + option_words(*options);
}

std::string command_line(std::string_view verb, const SourceModel& source, const std::string& typed_target) {
  return command_start(verb, source.original().path, typed_target) + option_words(source.options());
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
  for (const std::string& tensors : options.outputs) line += " --outputs " + shell_word(tensors);
  for (const std::string& names : options.renames) line += " --rename " + shell_word(names);
  for (const std::string& image : options.images) line += " --image " + shell_word(image);
  for (const std::string& mean : options.means) line += " --mean " + shell_word(mean);
  for (const std::string& scale : options.scales) line += " --scale " + shell_word(scale);
  if (options.noise_as_input) line += " --noise-as-input";
  if (options.max_rows) line += fmt::format(" --max-rows {}", *options.max_rows);
  if (options.bits) line += fmt::format(" --bits {}", *options.bits);
  if (options.allow_approximate) line += " --allow-approximate";
  return line;
}

}  // namespace onnxfit
