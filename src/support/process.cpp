#include "support/process.hpp"

#include <fmt/format.h>
#include <reproc/reproc.h>

#include <algorithm>
#include <cstdio>
#include <thread>
#include <utility>

#include "support/error.hpp"
#include "support/platform/children.hpp"

namespace onnxfit {
namespace {

using Clock = std::chrono::steady_clock;

[[noreturn]] void fail_to_start(const Invocation& command, const std::error_code& cause) {
  throw Error(fmt::format("'{}' could not be started: {}", command.words[0], cause.message()),
              "check its name, and that it is installed and may be run");
}

std::vector<const char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace

/// The members end from the last to the first: the group is killed, and then reproc reaps its leader.
struct Process::Child {
  platform::Channel channel;
  /// The C interface, since that for C++ cannot fork in version 14.2.5.
  std::unique_ptr<reproc_t, decltype(&reproc_destroy)> process{reproc_new(), reproc_destroy};
  std::optional<platform::Group> group;
};

Process::Process(const Invocation& command) : child_(std::make_unique<Child>()) {
  if (command.words.empty()) throw Error("the command is empty");
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> log(
      command.log.empty() ? nullptr : std::fopen(command.log.c_str(), "a"), std::fclose);
  if (!command.log.empty() && !log) fail_to_start(command, {errno, std::generic_category()});
  std::map<std::string, std::string> variables = command.environment;
  variables.merge(platform::environment());

  std::vector<std::string> settings;
  for (const auto& [name, value] : variables) settings.push_back(fmt::format("{}={}", name, value));
  const auto words = c_strings(command.words), environment = c_strings(settings);

  reproc_options options{};
  options.env = {REPROC_ENV_EMPTY, environment.data()};
  options.redirect.in.handle = child_->channel.far_end();
  options.redirect.out.file = log ? log.get() : stderr;
  options.redirect.err.type = REPROC_REDIRECT_PIPE;
  options.stop.first = {REPROC_STOP_WAIT, REPROC_INFINITE};
  options.fork = true;
  reproc_t* process = child_->process.get();
  const int started = reproc_start(process, nullptr, options);
  if (started < 0) fail_to_start(command, {-started, std::generic_category()});
  if (started == 0) platform::become(words.data());

  child_->channel.close_far_end();
  child_->group.emplace(reproc_pid(process));
  int cause = 0;
  while (reproc_read(process, REPROC_STREAM_ERR, reinterpret_cast<uint8_t*>(&cause), sizeof cause) == -EINTR) {
  }
  if (cause != 0) fail_to_start(command, {cause, std::generic_category()});
}

Process::~Process() = default;

void Process::send(Bytes bytes) const { child_->channel.send(bytes); }

void Process::send_line(std::string_view line) const { send(as_bytes(std::string(line) + '\n')); }

std::optional<std::string> Process::receive(size_t count, Seconds limit) {
  const auto start = Clock::now();
  std::string received(count, '\0');
  for (size_t filled = 0; filled < count;) {
    if (Clock::now() - start >= limit) return std::nullopt;
    const auto arrived = child_->channel.receive_some(std::span(received).subspan(filled));
    if (!arrived) return std::nullopt;
    filled += *arrived;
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
  child_->channel.stop_sending();
  const auto start = Clock::now();
  for (Seconds pause(0.0005);; pause = std::min(pause * 1.5, Seconds(0.05))) {
    if (const auto ending = child_->group->ending()) return ending;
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

}  // namespace onnxfit
