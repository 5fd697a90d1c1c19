#include <fmt/format.h>

#include "runtime/compilers/drivers.hpp"
#include "runtime/compilers/messages.hpp"
#include "support/error.hpp"
#include "support/reservation.hpp"

namespace onnxfit {
namespace {

using Verdict = Confirmation::Verdict;

constexpr std::string_view model_slot = "{}", output_slot = "{out}";
/// A shell, or a script's loader, answers with these when a program or a library is missing.
constexpr int cannot_run = 126, not_found = 127;
/// A shell passes on a signal as this plus its number.
constexpr int signalled = 128;

/// In one pass, so that braces in a path stay as they are.
std::string filled_in(std::string_view word, const Path& model, const Path& output) {
  std::string filled;
  while (!word.empty()) {
    const bool is_model = word.starts_with(model_slot), is_output = word.starts_with(output_slot);
    filled += is_model ? model.string() : is_output ? output.string() : std::string(1, word[0]);
    word.remove_prefix(is_model ? model_slot.size() : is_output ? output_slot.size() : 1);
  }
  return filled;
}

class CommandCompiler : public Compiler {
 public:
  CommandCompiler(const std::string& line, Seconds limit) : line_(line), words_(split_command(line)), limit_(limit) {
    for (const std::string& word : words_) Reservation::require_readable(word);  // its script, or its settings
  }

  std::string name() const override { return line_; }
  std::string extension() const override { return std::string(line_.contains(output_slot) ? command_extension : ""); }
  bool runs_models() const override { return false; }
  bool reads_inputs() const override { return false; }

  CompileResult compile(const CompileJob& job) override {
    const TemporaryFolder folder;
    Invocation command{.log = folder / "log.txt"};
    for (const std::string& word : words_) {
      command.words.push_back(filled_in(word, job.model, job.compiled.empty() ? folder / "compiled" : job.compiled));
    }
    turn_off_telemetry(command, folder.path());
    const std::optional<Ending> ending = Process(command).wait(limit_);
    Confirmation answer{.log = read_log(command.log)};
    if (!ending) {
      answer.verdict = Verdict::stalled;
      answer.message = stall_message(limit_);
    } else if (ending->code == cannot_run || ending->code == not_found) {
      throw Error(fmt::format("the compiler command does not run: {}", complaint_in(answer.log)), "check --compiler");
    } else if (ending->signal != 0 || (ending->code > signalled && ending->code < signalled + 32)) {
      answer.verdict = Verdict::crashed;
      answer.message =
          crash_message(Ending{0, ending->signal != 0 ? ending->signal : ending->code - signalled}.text(), answer.log);
    } else if (!ending->succeeded()) {
      answer.verdict = Verdict::refused;
      answer.message = answer.log.empty() ? ending->text() : complaint_in(answer.log);
    }
    return {answer};
  }

 private:
  std::string line_;
  std::vector<std::string> words_;
  Seconds limit_;
};

}  // namespace

std::unique_ptr<Compiler> command_compiler(const std::string& line, Seconds limit) {
  return std::make_unique<CommandCompiler>(line, limit);
}

}  // namespace onnxfit
