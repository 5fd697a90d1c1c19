#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "cli/command.hpp"
#include "support/process.hpp"
#include "support/progress.hpp"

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
  std::signal(SIGXFSZ, SIG_IGN);  // a write past the limit on file sizes then fails like one to a full disk
}

bool is_terminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

auto writer_to(std::FILE* stream) {
  return [stream](std::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stream);
    std::fflush(stream);
  };
}

}  // namespace

int main(int count, char** words) {
  clean_up_on_interrupt();
  onnxfit::show_progress(is_terminal(STDERR_FILENO));
  const char* no_colour = std::getenv("NO_COLOR");
  return onnxfit::run_command_line(
      {words + 1, words + count}, {.colour = is_terminal(STDOUT_FILENO) && (no_colour == nullptr || *no_colour == '\0'),
                                   .out = writer_to(stdout),
                                   .err = writer_to(stderr)});
}
