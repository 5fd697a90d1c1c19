#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnxfit {

struct TextStyle {
  bool colour = false;
  bool verbose = false;
};

enum class Tone : uint8_t { plain, strong, faint, good, bad, wary };

/// Text for a terminal. All that is added goes through printable(), so a name from a model stays text.
class Page {
 public:
  explicit Page(const TextStyle& style) : style_(style) {}

  Page& add(std::string_view text, Tone tone = Tone::plain);
  /// Adds the text and ends the line.
  Page& line(std::string_view text = {}, Tone tone = Tone::plain);
  /// One empty line, unless there is one already.
  Page& gap();

  struct Cell {
    std::string text;
    Tone tone = Tone::plain;
  };
  /// Columns as wide as their widest cell.
  Page& table(const std::vector<std::vector<Cell>>& rows);

  bool is_verbose() const { return style_.verbose; }
  const std::string& text() const { return text_; }

 private:
  TextStyle style_;
  std::string text_;
};

}  // namespace onnxfit
