// A log reaches us through terminals, JSON, web pages and chat windows. These undo what they did to it.
#pragma once

#include <string>
#include <string_view>

namespace onnxfit {

/// Without the escapes of JSON, Python and HTML, typographic quotes, and the milliseconds of timestamps.
std::string unescaped(std::string_view log);

/// Reads every line break as a wrap that may have cut a word. What a line starts with in common with the one before,
/// numbers aside, is a timestamp, a tag or a quoting mark, and is left out.
std::string unwrapped(std::string_view log);

}  // namespace onnxfit
