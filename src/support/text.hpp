#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnxfit {

/// The candidate that `typed` is most likely a slip for, if any is close.
std::optional<std::string> nearest(std::string_view typed, std::span<const std::string> candidates);

/// Valid UTF-8 with no control characters, so that a name from a model cannot steer a terminal: "a\nb" -> "a\x0ab".
std::string printable(std::string_view text);

/// One word for a POSIX shell, quoted only if it has to be.
std::string shell_word(std::string_view text);

/// counted(1, "node") is "1 node"; counted(1200, "node") is "1,200 nodes".
std::string counted(int64_t count, std::string_view noun);

/// 1536 is "1.5 KB".
std::string byte_size(uint64_t bytes);

std::string lowercase(std::string_view text);
std::string_view trimmed(std::string_view text);
std::vector<std::string_view> split_at(std::string_view text, char separator);

}  // namespace onnxfit
