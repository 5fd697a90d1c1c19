#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>
#include <system_error>

#include "cli/command.hpp"
#include "cli/failure.hpp"
#include "support/error.hpp"
#include "support/platform/terminal.hpp"
#include "support/process.hpp"
#include "support/progress.hpp"
#include "support/reservation.hpp"

namespace {

void clean_up() {
  onnxfit::end_child_processes();
  onnxfit::remove_temporaries();
}

bool can_redraw(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return onnxfit::is_terminal(stream) && (kind == nullptr || std::string_view(kind) != "dumb");
}

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  throw onnxfit::Error("cannot write to standard output: " + std::generic_category().message(errno),
                       "send the result to a place that has room for it");
}

void print_error(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

/// For an exception that cannot reach main(), as when memory runs out in a destructor or on another thread.
[[noreturn]] void end_on_stray_exception() {
  std::set_terminate([] { std::_Exit(onnxfit::exit_fault); });  // what follows needs some memory too
  if (std::current_exception()) onnxfit::report_failure(std::current_exception(), {.err = print_error});
  clean_up();
  std::_Exit(onnxfit::exit_fault);
}

}  // namespace

int main(int count, char** words) {
  std::set_terminate(end_on_stray_exception);
  onnxfit::handle_signals(clean_up);
  const onnxfit::Reservation redirected("/dev/stdout", "what is printed");
  onnxfit::show_progress(can_redraw(stderr));
  const char* no_colour = std::getenv("NO_COLOR");
  return onnxfit::run_command_line({words + 1, words + count},
                                   {.colour = can_redraw(stdout) && (no_colour == nullptr || *no_colour == '\0'),
                                    .out = print_result,
                                    .err = print_error});
}
