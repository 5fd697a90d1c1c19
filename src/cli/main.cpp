#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>
#include <system_error>
#include <thread>

#include "cli/command.hpp"
#include "cli/failure.hpp"
#include "support/error.hpp"
#include "support/process.hpp"
#include "support/progress.hpp"
#include "support/reservation.hpp"

namespace {

/// A signal handler may do next to nothing, so a thread of its own waits for the signal, removes the files that were
/// under way, and lets the signal take its course.
void clean_up_on_interrupt() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int number = 0;
    sigwait(&signals, &number);
    onnxfit::end_child_processes();
    onnxfit::remove_temporaries();
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    std::raise(number);
  }).detach();
  // A write past the limit on file sizes, or to a pipe that nobody reads, then fails like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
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
  onnxfit::end_child_processes();
  onnxfit::remove_temporaries();
  std::_Exit(onnxfit::exit_fault);
}

}  // namespace

int main(int count, char** words) {
  std::set_terminate(end_on_stray_exception);
  clean_up_on_interrupt();
  const onnxfit::Reservation redirected("/dev/stdout", "what is printed");
  onnxfit::show_progress(is_terminal(STDERR_FILENO));
  const char* no_colour = std::getenv("NO_COLOR");
  return onnxfit::run_command_line(
      {words + 1, words + count}, {.colour = is_terminal(STDOUT_FILENO) && (no_colour == nullptr || *no_colour == '\0'),
                                   .out = print_result,
                                   .err = print_error});
}
