#include "runtime/compilers/messages.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "support/text.hpp"

namespace onnxfit {
namespace {

constexpr size_t most_log_bytes = size_t{1} << 20, most_lines = 4;

/// "\x1b[1;31m", "\x1b[?25l"
std::string without_colours(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("\x1b[")) {
      i = std::min(text.find_first_not_of("0123456789;:?", i + 2), text.size());
    } else {
      plain += text[i] == '\t' || text[i] == '\r' ? ' ' : text[i];
    }
  }
  return plain;
}

/// "/build/src/frontend.cpp:441"
bool is_source_place(std::string_view word) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{".cpp:", ".hpp:", ".cc:", ".h:"},
                             [&](std::string_view ending) { return word.contains(ending); });
}

bool is_traceback(std::string_view line) {
  return line.contains("Traceback (most recent call last)") || trimmed(line).starts_with("File \"");
}

}  // namespace

std::string read_log(const Path& path) {
  if (!exists(path)) return {};
  const auto file = MappedFile::open(path);
  return std::string(as_text(file->bytes().last(std::min(file->bytes().size(), most_log_bytes))));
}

std::string one_line(std::string_view text) {
  const std::string plain = without_colours(text);
  std::vector<std::string_view> words;
  for (const std::string_view line : split_at(plain, '\n')) {
    if (is_traceback(line)) continue;
    std::ranges::copy_if(split_at(line, ' '), std::back_inserter(words),
                         [](std::string_view word) { return !word.empty() && !is_source_place(word); });
  }
  return fmt::format("{}", fmt::join(words, " "));
}

std::string complaint_in(std::string_view log) {
  std::vector<std::string_view> lines = split_at(log, '\n'), errors;
  std::erase_if(lines, [](std::string_view line) { return trimmed(line).empty() || is_traceback(line); });
  for (const std::string_view line : lines) {
    const std::string lower = lowercase(line);
    if (errors.size() < most_lines && (lower.contains("error") || lower.contains("[e]"))) errors.push_back(line);
  }
  if (errors.empty()) errors.assign(lines.end() - std::min(lines.size(), most_lines), lines.end());
  return one_line(fmt::format("{}", fmt::join(errors, "\n")));
}

std::string stall_message(Seconds limit) { return fmt::format("no answer within {:g} s", limit.count()); }

std::string crash_message(std::string_view ending, std::string_view log) {
  const std::string_view text = trimmed(log);
  const std::string last_words = one_line(text.substr(text.rfind('\n') + 1));
  return last_words.empty() ? std::string(ending) : fmt::format("{}, after: {}", ending, last_words);
}

}  // namespace onnxfit
