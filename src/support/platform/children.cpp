#include "support/platform/children.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <utility>

#include "support/error.hpp"

#ifdef __linux__
#include <sys/prctl.h>
#endif

namespace onnxfit {
namespace {

std::array<std::atomic<int>, 64> running_groups;

void replace_group(int from, int to) {
  for (std::atomic<int>& slot : running_groups) {
    if (int expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

}  // namespace

std::string Ending::text() const {
  return signal != 0 ? fmt::format("signal {} ({})", signal, strsignal(signal)) : fmt::format("exit code {}", code);
}

void end_child_processes() {
  for (const std::atomic<int>& group : running_groups) {
    if (const int leader = group; leader != 0) kill(-leader, SIGKILL);
  }
}

namespace platform {

std::map<std::string, std::string> environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (const char* sign = std::strchr(*entry, '=')) variables.emplace(std::string(*entry, sign - *entry), sign + 1);
  }
  return variables;
}

void become(const char* const* words) {
  setpgid(0, 0);
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  // A background group that writes to the terminal may be stopped for it.
  std::signal(SIGTTOU, SIG_IGN);
  const int report = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (dup2(STDOUT_FILENO, STDERR_FILENO) >= 0) execvp(words[0], const_cast<char* const*>(words));
  const int cause = errno;
  std::ignore = write(report, &cause, sizeof cause);
  _exit(127);
}

Group::Group(int leader) : leader_(leader) { replace_group(0, leader_); }

Group::~Group() {
  kill(-leader_, SIGKILL);
  replace_group(leader_, 0);
}

std::optional<Ending> Group::ending() const {
  siginfo_t state{};
  waitid(P_PID, leader_, &state, WEXITED | WNOHANG | WNOWAIT);
  if (state.si_pid == 0) return std::nullopt;
  return state.si_code == CLD_EXITED ? Ending{state.si_status} : Ending{0, state.si_status};
}

Channel::Channel() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error(fmt::format("no process could be started: {}", std::strerror(errno)));
  }
  near_ = ends[0];
  far_ = ends[1];
}

Channel::~Channel() {
  close(near_);
  close_far_end();
}

void Channel::close_far_end() {
  if (far_ >= 0) close(std::exchange(far_, -1));
}

void Channel::send(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(near_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    bytes = bytes.subspan(std::max<ssize_t>(sent, 0));
  }
}

void Channel::stop_sending() const { shutdown(near_, SHUT_WR); }

std::optional<size_t> Channel::receive_some(std::span<char> room) const {
  pollfd readable{.fd = near_, .events = POLLIN};
  if (poll(&readable, 1, 50) <= 0) return 0;
  const ssize_t count = read(near_, room.data(), room.size());
  return count > 0 ? std::optional<size_t>(count) : std::nullopt;
}

}  // namespace platform
}  // namespace onnxfit
