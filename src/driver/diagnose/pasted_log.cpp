#include "driver/diagnose/pasted_log.hpp"

#include <algorithm>
#include <cctype>

#include "runtime/compilers/messages.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

using OnnxNode = std::pair<std::string_view, std::string_view>;

/// After a backslash. Any other character there stands for itself.
constexpr OnnxNode escapes[] = {
    {"n", "\n"},     {"r", "\r"},     {"t", "\t"},     {"u001b", "\x1b"}, {"u001B", "\x1b"},
    {"x1b", "\x1b"}, {"x1B", "\x1b"}, {"033", "\x1b"}, {"u0022", "\""},   {"u0027", "'"},
    {"u0026", "&"},  {"u003c", "<"},  {"u003C", "<"},  {"u003e", ">"},    {"u003E", ">"},
};

constexpr OnnxNode stand_ins[] = {
    {"&quot;", "\""}, {"&#34;", "\""}, {"&#39;", "'"},  {"&#x27;", "'"},  {"&apos;", "'"},      {"&lt;", "<"},
    {"&gt;", ">"},    {"&amp;", "&"},  {"“", "\""},     {"”", "\""},      {"‘", "'"},           {"’", "'"},
    {"\u00a0", " "},  {"\ufeff", ""},  {{"\0", 1}, ""}, {"^[[", "\x1b["}, {"\ufffd[", "\x1b["},
};

/// If `text` starts with one of the spellings, moves what that stands for to `plain`.
bool translate(std::string_view& text, std::span<const OnnxNode> spellings, std::string& plain) {
  const auto found =
      std::ranges::find_if(spellings, [&](const OnnxNode& each) { return text.starts_with(each.first); });
  if (found == spellings.end()) return false;
  plain += found->second;
  text.remove_prefix(found->first.size());
  return true;
}

bool is_digit(char letter) { return std::isdigit(static_cast<unsigned char>(letter)) != 0; }

/// Whether the two are the same if all digits are.
bool are_alike(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](char x, char y) { return x == y || (is_digit(x) && is_digit(y)); });
}

/// In whole words. It does not end on an ordinary one, which two lines of a message may well start with.
size_t common_start(std::string_view a, std::string_view b) {
  size_t common = 0;
  for (size_t start = 0, end = 0; (end = a.find(' ', start)) < b.size(); start = end + 1) {
    const std::string_view word = a.substr(start, end - start);
    if (b[end] != ' ' || !are_alike(word, b.substr(start, word.size()))) break;
    if (!std::ranges::all_of(word, [](unsigned char letter) { return std::islower(letter) != 0; })) common = end + 1;
  }
  return common;
}

}  // namespace

std::string unescaped(std::string_view log) {
  constexpr std::string_view clock = "00:00:00,000";  // its last number could pass for a tensor's name
  std::string plain;
  while (!log.empty()) {
    if (log.starts_with('\\')) {
      // Each further round of escaping doubles the backslashes.
      log.remove_prefix(std::min(log.find_first_not_of('\\'), log.size()));
      translate(log, escapes, plain);
    } else if (are_alike(log.substr(0, clock.size()), clock)) {
      plain += log.substr(0, clock.find(','));
      log.remove_prefix(clock.size());
    } else if (!translate(log, stand_ins, plain)) {
      plain += log.front();
      log.remove_prefix(1);
    }
  }
  return plain;
}

std::string unwrapped(std::string_view log) {
  std::string joined, previous;
  for (const std::string_view raw : split_at(log, '\n')) {
    std::string line = one_line(raw);
    if (line.empty()) continue;
    joined += line.substr(common_start(line, previous));
    previous = std::move(line);
  }
  return joined;
}

}  // namespace onnxfit
