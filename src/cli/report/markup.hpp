#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "onnxfit/cause.hpp"

namespace onnxfit {

/// HTML that is safe to write out. The only way to put other text into it is html(), which escapes that
/// and, since a page gets sent around, takes the folders out of its paths.
class Markup {
 public:
  Markup() = default;
  Markup& operator+=(const Markup& more) {
    text_ += more.text_;
    return *this;
  }
  const std::string& text() const { return text_; }

  /// html("<p>{}</p>", name)
  template <size_t N, class... Arguments>
  friend Markup html(const char (&pattern)[N], const Arguments&... arguments);

 private:
  explicit Markup(std::string text) : text_(std::move(text)) {}
  static std::string escaped(const Markup& markup) { return markup.text_; }
  static std::string escaped(std::string_view text);
  static std::string escaped(int64_t number) { return std::to_string(number); }

  std::string text_;
};

template <size_t N, class... Arguments>
Markup html(const char (&pattern)[N], const Arguments&... arguments) {
  return Markup(fmt::format(fmt::runtime(pattern), Markup::escaped(arguments)...));
}

/// An SVG of the boxes, in rows from the top, with an arrow from each source.
Markup drawing_of(const Sketch& sketch);

}  // namespace onnxfit
