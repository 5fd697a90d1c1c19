// The commands that describe the others: shell completion, and the reference pages.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/command.hpp"
#include "cli/report/manual_views.hpp"
#include "onnxfit/targets.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

std::vector<std::string_view> flags_of(const Options& options) {
  std::vector<std::string_view> flags;
  for (const Option& option : options) {
    if (option.names.starts_with('-')) flags.append_range(split_at(option.names, ','));
  }
  return flags;
}

std::string target_words() {
  std::vector<std::string> words = {"all"};
  for (const TargetDescription& target : list_targets()) {
    words.push_back(target.name);
    words.append_range(target.aliases);
  }
  return fmt::format("{}", fmt::join(words, " "));
}

std::string bash_completion() {
  std::string names, cases;
  Console console;
  for (const Command& command : all_commands()) {
    const Options options = command.options + common_options(command, console);
    names += command.name + " ";
    cases += fmt::format("      {}) words='{} --help' ;;\n", command.name, fmt::join(flags_of(options), " "));
  }
  return fmt::format(R"(_onnxfit() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}} words=
  if [[ $COMP_CWORD == 1 ]]; then
    words='{}--help --version'
  elif [[ $before == -t || $before == --target || $before == targets || $before == install ]]; then
    words='{}'
  elif [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _onnxfit onnxfit
)",
                     names, target_words(), cases);
}

std::string fish_completion() {
  std::string script = fmt::format("complete -c onnxfit -s t -l target -ra '{}'\n", target_words());
  Console console;
  for (const Command& command : all_commands()) {
    script += fmt::format("complete -c onnxfit -f -n __fish_use_subcommand -a {} -d {}\n", command.name,
                          shell_word(command.summary));
    const Options options = command.options + common_options(command, console);
    for (const std::string_view flag : flags_of(options)) {
      if (flag.starts_with("--"))
        script += fmt::format("complete -c onnxfit -n '__fish_seen_subcommand_from {}' -l {}\n", command.name,
                              flag.substr(2));
    }
  }
  return script;
}

std::string table_of(const Options& options) {
  std::string table = "| Argument | Meaning |\n|---|---|\n";
  for (const Option& option : options) {
    const std::string usage = fmt::format("{} {}", fmt::join(split_at(option.names, ','), ", "), option.value_name);
    table += fmt::format("| `{}` | {} |\n", trimmed(usage), table_cell(option.help));
  }
  return table;
}

std::string commands_page() {
  Console console;
  std::string page = fmt::format(R"(# Commands

`onnxfit manual commands` prints this page. Results go to standard output; progress and errors go to standard error.
Colour shows only on a terminal, and `NO_COLOR` turns it off.

| Exit code | Meaning |
|---|---|
| 0 | Yes: it fits, it was written, they are equal |
| 1 | No: blockers remain, the results differ or could not be compared |
| 2 | Bad usage or a broken file |
| 3 | A fault in onnxfit, or no memory left |

Every command takes these, and `check`, `fix` and `split` also take `--report FILE.html`:

{})",
                                 table_of(common_options({}, console)));
  for (const Command& command : all_commands()) {
    page += fmt::format("\n## {}\n\n{}.\n\n```\n{}\n```\n\n{}", command.name, command.summary,
                        fmt::join(command.examples, "\n"), table_of(command.options));
  }
  return page;
}

using Printers = std::vector<std::pair<std::string, std::string (*)()>>;

/// A command that prints one of several texts.
Command printer(Command command, const std::string& argument, const Printers& printers) {
  const auto choice = std::make_shared<std::string>();
  const std::string choices = fmt::format("{}", fmt::join(printers | std::views::keys, ", "));
  command.options = {{argument, "", "One of: " + choices, choice.get(), true}};
  command.run = [=](const Console& console) {
    const auto found = std::ranges::find(printers, *choice, &Printers::value_type::first);
    if (found == printers.end()) throw Error(fmt::format("there is none for '{}'", *choice), "give one of: " + choices);
    console.show_text(found->second());
    return exit_yes;
  };
  return command;
}

}  // namespace

Command completion_command() {
  const auto zsh_completion = [] { return "autoload -U +X bashcompinit && bashcompinit\n" + bash_completion(); };
  return printer(
      {"completion", "Print a script that teaches a shell these commands", {"source <(onnxfit completion bash)"}},
      "SHELL", {{"bash", bash_completion}, {"zsh", zsh_completion}, {"fish", fish_completion}});
}

Command manual_command() {
  return printer(
      {"manual", "Print a page of the reference, as Markdown", {"onnxfit manual rules"}}, "PAGE",
      {{"commands", commands_page}, {"codes", codes_page}, {"rules", rules_page}, {"targets", targets_page}});
}

}  // namespace onnxfit
