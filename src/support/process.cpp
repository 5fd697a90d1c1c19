#include "support/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "support/error.hpp"

#ifdef __linux__
#include <sys/prctl.h>
#endif

namespace onnxfit {
namespace {

using Clock = std::chrono::steady_clock;

std::array<std::atomic<int>, 64> running_groups;

void replace_group(int from, int to) {
  for (std::atomic<int>& slot : running_groups) {
    if (int expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!changes.contains(std::string(*entry, std::strcspn(*entry, "=")))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) entries.push_back(name + "=" + value);
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

/// Runs between fork() and exec(), where nothing may allocate. A failure is written to `report`.
[[noreturn]] void become(char** words, char** environment, int input, const Path& log, int report) {
  setpgid(0, 0);
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  // A background group that writes to the terminal may be stopped for it.
  std::signal(SIGTTOU, SIG_IGN);
  const int output = log.empty() ? STDERR_FILENO : open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0) {
    environ = environment;
    execvp(words[0], words);
  }
  const int cause = errno;
  std::ignore = write(report, &cause, sizeof cause);
  _exit(127);
}

std::array<int, 2> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error(fmt::format("no process could be started: {}", std::strerror(errno)));
  }
  return ends;
}

}  // namespace

std::string Ending::text() const {
  return signal != 0 ? fmt::format("signal {} ({})", signal, strsignal(signal)) : fmt::format("exit code {}", code);
}

Process::Process(const Invocation& command) {
  if (command.words.empty()) throw Error("the command is empty");
  std::vector<std::string> words = command.words, environment = environment_with(command.environment);
  std::vector<char*> word_pointers = pointers_to(words), environment_pointers = pointers_to(environment);
  const auto channel = socket_pair(), report = socket_pair();
  id_ = fork();
  if (id_ == 0) become(word_pointers.data(), environment_pointers.data(), channel[1], command.log, report[1]);
  int cause = id_ < 0 ? errno : 0;
  if (id_ > 0) replace_group(0, id_);
  close(channel[1]);
  close(report[1]);
  while (id_ > 0 && read(report[0], &cause, sizeof cause) < 0 && errno == EINTR) {
  }
  close(report[0]);
  socket_ = channel[0];
  if (cause == 0) return;
  close(socket_);
  if (id_ > 0) {
    replace_group(id_, 0);
    waitpid(id_, nullptr, 0);
  }
  throw Error(fmt::format("'{}' could not be started: {}", words[0], std::strerror(cause)),
              "check its name, and that it is installed and may be run");
}

Process::~Process() {
  // The leader has not been reaped, so its number cannot have gone to another group.
  kill(-id_, SIGKILL);
  replace_group(id_, 0);
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
  close(socket_);
}

void Process::send(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;  // it has gone, as receive() will say
    bytes = bytes.subspan(std::max<ssize_t>(sent, 0));
  }
}

void Process::send_line(std::string_view line) const { send(as_bytes(std::string(line) + '\n')); }

std::optional<std::string> Process::receive(size_t count, Seconds limit) {
  const auto start = Clock::now();
  std::string received(count, '\0');
  for (size_t filled = 0; filled < count;) {
    if (Clock::now() - start >= limit) return std::nullopt;
    pollfd readable{.fd = socket_, .events = POLLIN};
    if (poll(&readable, 1, 50) <= 0) continue;
    const ssize_t got = read(socket_, received.data() + filled, count - filled);
    if (got <= 0) return std::nullopt;
    filled += got;
  }
  return received;
}

std::optional<std::string> Process::receive_line(Seconds limit) {
  const auto start = Clock::now();
  std::string line;
  while (const auto letter = receive(1, limit - (Clock::now() - start))) {
    if (*letter == "\n") return line;
    line += *letter;
  }
  return std::nullopt;
}

std::optional<Ending> Process::wait(Seconds limit) const {
  shutdown(socket_, SHUT_WR);
  const auto start = Clock::now();
  for (Seconds pause(0.0005);; pause = std::min(pause * 1.5, Seconds(0.05))) {
    siginfo_t state{};
    waitid(P_PID, id_, &state, WEXITED | WNOHANG | WNOWAIT);
    if (state.si_pid != 0) return state.si_code == CLD_EXITED ? Ending{state.si_status} : Ending{0, state.si_status};
    if (Clock::now() - start >= limit) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
}

std::vector<std::string> split_command(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    const char letter = line[i];
    if (quote == 0 && (letter == ' ' || letter == '\t' || letter == '\n')) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (letter == '\\' && i + 1 < line.size() &&
        (quote == 0 || (quote == '"' && (line[i + 1] == '"' || line[i + 1] == '\\')))) {
      words.back() += line[++i];
    } else if (quote == 0 && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (letter == quote) {
      quote = 0;
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) throw Error(fmt::format("the command has a {} that is never closed: {}", quote, line));
  return words;
}

void end_child_processes() {
  for (const std::atomic<int>& group : running_groups) {
    if (const int id = group; id != 0) kill(-id, SIGKILL);
  }
}

}  // namespace onnxfit
