#include "support/platform/terminal.hpp"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace onnxfit {

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

void handle_signals(void (*clean_up)()) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  // A signal handler may do next to nothing, so a thread of its own waits for the signal.
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals, clean_up] {
    int number = 0;
    sigwait(&signals, &number);
    clean_up();
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    std::raise(number);
  }).detach();
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
}

}  // namespace onnxfit
