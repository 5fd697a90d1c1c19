#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnxfit {

/// One value of a TOML file. It knows where it stands, so every accessor can throw an Error that points at it.
struct Entry {
  enum class Kind : uint8_t { flag, number, text, array, table };

  Kind kind = Kind::table;
  /// An element of an array has the array's key.
  std::string key;
  std::shared_ptr<const std::string> file;
  int line = 0;
  double stored_number = 0;
  std::string stored_text;
  std::vector<Entry> children;

  static Entry parse(std::string_view toml, const std::string& file);
  /// The one `key = value` of the text, as if it stood where this entry does.
  Entry parse_in_place(std::string_view toml) const;

  bool flag() const;
  double number() const;
  int integer() const;
  const std::string& text() const;
  /// The elements of an array; anything else is a list of itself.
  std::span<const Entry> elements() const;
  std::vector<std::string> texts() const;
  /// The position of this text among `choices`.
  size_t choice(const std::vector<std::string>& choices) const;

  const std::vector<Entry>& fields() const;
  const Entry* find(std::string_view field) const;
  /// The text, or the texts, of a field that may be absent.
  std::string text_of(std::string_view field, const std::string& fallback = {}) const;
  std::vector<std::string> texts_of(std::string_view field) const;
  void allow_only(const std::vector<std::string>& known_keys) const;

  [[noreturn]] void fail(const std::string& cause, const std::string& next_step = {}) const;
  /// "unknown key 'efect'", with the nearest of `known`.
  [[noreturn]] void fail_unknown(std::string_view noun, std::string_view word,
                                 const std::vector<std::string>& known) const;
};

}  // namespace onnxfit
