#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.hpp"

namespace onnxfit {

using Seconds = std::chrono::duration<double>;

/// A program and its arguments. No shell sees them.
struct Invocation {
  std::vector<std::string> words;
  /// Added to this process's own.
  std::map<std::string, std::string> environment;
  /// Gets stdout and stderr. If empty, both go to this process's stderr.
  Path log;
};

/// How a process ended: by exit() or by a signal.
struct Ending {
  int code = 0, signal = 0;

  bool succeeded() const { return code == 0 && signal == 0; }
  /// "exit code 3", "signal 11 (Segmentation fault)"
  std::string text() const;
};

/// A child process in a group of its own. Destroying this ends the whole group, so nothing that it started stays
/// behind.
class Process {
 public:
  /// Throws Error if the program cannot be started.
  explicit Process(const Invocation& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Its stdin is a socket, on which it can also reply.
  void send(Bytes bytes) const;
  void send_line(std::string_view line) const;
  /// These give none after `limit`, or if it has closed the socket.
  std::optional<std::string> receive(size_t count, Seconds limit);
  std::optional<std::string> receive_line(Seconds limit);

  /// Closes its stdin and waits. None if it is still running after `limit`.
  std::optional<Ending> wait(Seconds limit = Seconds::max()) const;

 private:
  struct Child;
  std::unique_ptr<Child> child_;
};

/// Splits a command line at spaces, minding quotes and backslashes as a shell does, and expanding nothing.
/// Throws Error for a quote that is not closed.
std::vector<std::string> split_command(std::string_view line);

/// Ends every running Process. For a program that was interrupted and is about to exit; safe in a signal handler.
void end_child_processes();

}  // namespace onnxfit
