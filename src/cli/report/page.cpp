#include "cli/report/page.hpp"

#include <algorithm>
#include <array>

#include "support/text.hpp"

namespace onnxfit {
namespace {

size_t width_of(std::string_view text) {
  return std::ranges::count_if(printable(text), [](unsigned char byte) { return (byte & 0xc0U) != 0x80; });
}

}  // namespace

Page& Page::add(std::string_view text, Tone tone) {
  constexpr std::array<std::string_view, 6> codes = {"",           "\x1b[1m",    "\x1b[2m",
                                                     "\x1b[1;32m", "\x1b[1;31m", "\x1b[1;33m"};
  const bool is_coloured = style_.colour && tone != Tone::plain;
  if (is_coloured) text_ += codes[static_cast<size_t>(tone)];
  text_ += printable(text);
  if (is_coloured) text_ += "\x1b[0m";
  return *this;
}

Page& Page::line(std::string_view text, Tone tone) {
  add(text, tone).text_ += '\n';
  return *this;
}

Page& Page::gap() { return text_.empty() || text_.ends_with("\n\n") ? *this : line(); }

Page& Page::table(const std::vector<std::vector<Cell>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i].text));
  }
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      add(row[i].text, row[i].tone);
      if (i + 1 < row.size()) text_.append(widths[i] - width_of(row[i].text) + 2, ' ');
    }
    text_.erase(text_.find_last_not_of(' ') + 1);
    line();
  }
  return *this;
}

}  // namespace onnxfit
