// The only file that includes CLI11, which is slow to compile.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "cli/command.hpp"
#include "cli/failure.hpp"
#include "support/error.hpp"
#include "support/progress.hpp"
#include "support/reservation.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

/// "--output", of "-o,--output"
std::string long_name(std::string_view names) {
  const std::vector<std::string_view> all = split_at(names, ',');
  return std::string(*std::ranges::find_if(all, [](std::string_view name) { return name.size() > 2; }));
}

CLI::Option* add_valued(CLI::App& app, const Option& option) {
  const auto store = [&option](const CLI::results_t& words) {
    const auto whole_number = [&] {
      const std::string_view word = trimmed(words.back());
      int64_t number = 0;
      if (std::from_chars(word.begin(), word.end(), number) == std::from_chars_result{word.end(), {}}) return number;
      throw Error(fmt::format("{} takes a whole number, not '{}'", long_name(option.names), word),
                  "write it in digits");
    };
    // An option that takes many words and got none shows as one empty word.
    if (auto* const* into = std::get_if<std::vector<std::string>*>(&option.into)) (*into)->append_range(words);
    if (auto* const* into = std::get_if<std::vector<Path>*>(&option.into)) (*into)->append_range(words);
    if (auto* const* into = std::get_if<std::string*>(&option.into)) **into = words.back();
    if (auto* const* into = std::get_if<Path*>(&option.into)) **into = words.back();
    if (auto* const* into = std::get_if<int64_t*>(&option.into)) **into = whole_number();
    if (auto* const* into = std::get_if<std::optional<int64_t>*>(&option.into)) **into = whole_number();
    return true;
  };
  CLI::Option* added = app.add_option(option.names, store, option.help)->type_name(option.value_name);
  const bool is_list = std::holds_alternative<std::vector<std::string>*>(option.into) ||
                       std::holds_alternative<std::vector<Path>*>(option.into);
  const bool is_positional = !option.names.starts_with('-');
  if (is_list) added->take_all();
  if (option.takes_many || (is_list && is_positional))
    added->expected(option.required ? 1 : 0, 4096)->allow_extra_args();
  return added;
}

void add(CLI::App& app, const Option& option) {
  bool* const* flag = std::get_if<bool*>(&option.into);
  (flag != nullptr ? app.add_flag(option.names, **flag, option.help) : add_valued(app, option))
      ->required(option.required);
}

std::string examples_of(const Command& command) {
  return command.examples.empty() ? "" : fmt::format("Examples:\n  {}", fmt::join(command.examples, "\n  "));
}

/// CLI11 would only say that the word was not expected.
void reject_unknown_command(const std::vector<std::string>& arguments, const std::vector<Command>& commands) {
  if (arguments.empty() || arguments[0].starts_with('-') ||
      std::ranges::contains(commands, arguments[0], &Command::name))
    return;
  std::vector<std::string> names;
  for (const Command& command : commands) names.push_back(command.name);
  const auto close = nearest(arguments[0], names);
  throw Error(fmt::format("there is no command '{}'", arguments[0]),
              close ? fmt::format("did you mean '{}'?", *close) : "`onnxfit --help` lists them");
}

/// Most likely a shell variable that is not set. Nothing takes an empty word, and CLI11 would read "--a= --b" as "--a
/// --b".
void reject_empty_values(const std::vector<std::string>& arguments) {
  std::string_view before = "onnxfit";
  for (const std::string_view word : arguments) {
    const bool lacks_value =
        word.starts_with("--") && word.contains('=') && trimmed(word.substr(word.find('=') + 1)).empty();
    if (lacks_value || trimmed(word).empty()) {
      throw Error(fmt::format("the value after '{}' is empty", lacks_value ? word : before),
                  "give a value, or leave it out");
    }
    before = word;
  }
}

void reject_needless_options(const Command& command, const CLI::App& parsed) {
  const auto needless = command.needless ? command.needless() : std::nullopt;
  if (!needless) return;
  for (const std::string& names : needless->options) {
    if (parsed.count(long_name(names)) == 0) continue;
    throw Error(fmt::format("{} has no effect {}", long_name(names), needless->when), "leave it out");
  }
}

int parse_and_run(std::vector<std::string> arguments, Console& console) {
  const std::vector<Command> commands = all_commands();
  reject_empty_values(arguments);
  reject_unknown_command(arguments, commands);
  Options common;  // the parser points into it

  CLI::App app("Fits an ONNX model to a chip's compiler: names every blocker, rewrites the graph, checks the result.",
               "onnxfit");
  app.set_version_flag("--version", "onnxfit " ONNXFIT_VERSION);
  app.get_formatter()->enable_footer_formatting(false);
  app.footer("Exit codes: 0 yes, 1 no, 2 bad usage or a broken file.\nStart with: onnxfit check model.onnx -t all");
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App& sub = *app.add_subcommand(command.name, command.summary)->footer(examples_of(command));
    if (arguments.empty() || arguments[0] != command.name) continue;
    for (const Option& option : command.options) add(sub, option);
    common = common_options(command, console);
    for (const Option& option : common) add(sub, option);
  }

  const std::string topic = arguments.empty() || arguments[0].starts_with('-') ? "onnxfit" : "onnxfit " + arguments[0];
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& asked) {
    std::ostringstream text;
    app.exit(asked, text, text);
    console.out(text.str());
    return exit_yes;
  } catch (const CLI::ParseError& error) {
    throw Error(error.what(), fmt::format("see `{} --help`", topic));
  }
  if (console.quiet && console.verbose) throw Error("--quiet and --verbose contradict each other", "give one of them");
  if (console.quiet) show_progress(false);
  for (const Command& command : commands) {
    if (!app.got_subcommand(command.name)) continue;
    reject_needless_options(command, *app.get_subcommand(command.name));
    const Reservation report(console.report, "the report");
    return command.run(console);
  }
  console.err(app.help());
  return exit_error;
}

}  // namespace

int run_command_line(std::vector<std::string> arguments, Console console) {
  console.json = std::ranges::contains(arguments, "--json");  // for an error in the other arguments
  try {
    return parse_and_run(arguments, console);
  } catch (const std::exception&) {
    return report_failure(std::current_exception(), console, arguments);
  }
}

}  // namespace onnxfit
