#include "commands/diagnosis.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "half/hazards.hpp"
#include "pipeline/causes.hpp"
#include "pipeline/objections.hpp"
#include "support/text.hpp"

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

}  // namespace

CheckResult diagnosis(const Subject& subject, const Target& target, const std::string& typed_target,
                      const std::vector<Blocker>& objections, const Fit* fit) {
  CheckResult result{.model = subject.original().path.string(),
                     .target = target.name,
                     .fits = objections.empty() && !subject.resizing(),
                     .fixable = fit == nullptr || fit->is_whole(),
                     .warnings = cautions_about(subject.original(), target)};
  if (target.half_floats)
    result.warnings.append_range(half_hazards(subject.original(), subject.verify_options().samples));
  if (fit != nullptr) result.causes = causes_of(subject, objections, *fit);
  if (subject.resizing()) result.causes.insert(result.causes.begin(), cause_of(*subject.resizing()));
  if (std::ranges::contains(result.causes, "open-shape", &Cause::code)) {
    result.next_command = command_line("fix", subject, typed_target) + shape_flags_of(subject);
  } else if (!result.causes.empty()) {
    result.next_command = command_line(result.fixable ? "fix" : "split", subject, typed_target);
  }
  return result;
}

std::string shape_flags_of(const Subject& subject) {
  return fmt::format(" {}", fmt::join(shape_flags_to_add(subject.original()), " "));
}

std::string command_line(std::string_view verb, const Subject& subject, const std::string& typed_target) {
  const Path& model = subject.original().path;
  const std::string suffix = typed_target.ends_with(".toml") ? Path(typed_target).stem().string() : typed_target;
  const Path output = Path(model).replace_extension(suffix + (verb == "fix" ? ".onnx" : ".stages"));
  const auto path_word = [](const Path& path) {
    return shell_word((path.string().starts_with('-') ? "." / path : path).string());
  };
  std::string line =
      fmt::format("onnxfit {} {} -t {} -o {}", verb, path_word(model), shell_word(typed_target), path_word(output));

  const ModelOptions& options = subject.options();
  for (const std::string& shape : options.shapes) line += " --shape " + shell_word(shape);
  for (const std::string& reading : options.readings) line += " --reading " + shell_word(reading);
  for (const std::string& constant : options.constants) line += " --set " + shell_word(constant);
  for (const std::string& range : options.ranges) line += " --assume " + shell_word(range);
  for (const Path& sample : options.samples) line += " --inputs " + path_word(sample);
  if (options.max_rows) line += fmt::format(" --max-rows {}", *options.max_rows);
  if (options.allow_approximate) line += " --allow-approximate";
  return line;
}

}  // namespace onnxfit
