// What a child process needs and reproc does not offer: a process group, a two-way channel, and how it ended.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "support/process.hpp"

namespace onnxfit::platform {

std::map<std::string, std::string> environment();

/// For a child that was just forked. It leads a new process group, ends with the thread that started it, and becomes
/// the program, whose stderr joins its stdout. If that fails, errno is written to what was stderr, as an int.
[[noreturn]] void become(const char* const* words);

/// The group that a child leads. Destroying this kills every process in it. The child must not have been reaped until
/// then, or its number could have gone to another group.
class Group {
 public:
  explicit Group(int leader);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  /// None while the leader runs. It is not reaped.
  std::optional<Ending> ending() const;

 private:
  int leader_;
};

/// A pair of sockets. Unlike a pipe, it goes both ways, and a write raises no SIGPIPE in the program that hosts us.
class Channel {
 public:
  /// Throws Error.
  Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int far_end() const { return far_; }
  void close_far_end();

  /// What cannot be sent, since the other side has gone, is dropped.
  void send(Bytes bytes) const;
  void stop_sending() const;
  /// Waits a moment for bytes, and says how many came. None if the other side has gone.
  std::optional<size_t> receive_some(std::span<char> room) const;

 private:
  int near_, far_;
};

}  // namespace onnxfit::platform
