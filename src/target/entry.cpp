#include "target/entry.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

// toml++ asserts things that broken text such as `a = [}` makes false, and under NDEBUG lets the compiler assume them.
// With neither, it goes on to report the error.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>

#include "support/error.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

constexpr const char* see_format = "docs/reference/target-files.md describes the format";

Entry entry_of(const toml::node& node, std::string_view key, const std::shared_ptr<const std::string>& file) {
  Entry entry{.key = std::string(key), .file = file, .line = static_cast<int>(node.source().begin.line)};
  if (const auto* table = node.as_table()) {
    for (const auto& [name, field] : *table) entry.children.push_back(entry_of(field, name.str(), file));
  } else if (const auto* array = node.as_array()) {
    entry.kind = Entry::Kind::array;
    for (const auto& element : *array) entry.children.push_back(entry_of(element, key, file));
  } else if (const auto* text = node.as_string()) {
    entry.kind = Entry::Kind::text;
    entry.stored_text = text->get();
  } else if (const auto* flag = node.as_boolean()) {
    entry.kind = Entry::Kind::flag;
    entry.stored_number = flag->get() ? 1 : 0;
  } else if (node.is_number()) {
    entry.kind = Entry::Kind::number;
    entry.stored_number = node.is_integer() ? static_cast<double>(node.as_integer()->get()) : node.value_or(0.0);
  } else {
    entry.fail(fmt::format("'{}' cannot be a date or a time", printable(key)), "put it in quotes");
  }
  return entry;
}

void move_to(Entry& entry, const Entry& place) {
  entry.file = place.file;
  entry.line = place.line;
  for (Entry& child : entry.children) move_to(child, place);
}

void expect(const Entry& entry, bool is_so, std::string_view wanted) {
  if (!is_so) entry.fail(fmt::format("'{}' must be {}", printable(entry.key), wanted));
}

}  // namespace

Entry Entry::parse(std::string_view toml, const std::string& file) {
  try {
    return entry_of(toml::parse(toml), "", std::make_shared<const std::string>(file));
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("{}:{}: not valid TOML: {}", printable(file), error.source().begin.line,
                            printable(error.description())),
                see_format);
  }
}

Entry Entry::parse_in_place(std::string_view toml) const {
  try {
    Entry parsed = entry_of(toml::parse(toml), "", file).children.at(0);
    move_to(parsed, *this);
    return parsed;
  } catch (const toml::parse_error& error) {
    fail(fmt::format("'{}' cannot be read: {}", printable(key), printable(error.description())));
  }
}

bool Entry::flag() const {
  expect(*this, kind == Kind::flag, "true or false");
  return stored_number != 0;
}

double Entry::number() const {
  expect(*this, kind == Kind::number, "a number");
  return stored_number;
}

int Entry::integer() const {
  expect(*this, number() >= 0 && number() < 1e9 && number() == std::floor(number()), "a whole number from 0 up");
  return static_cast<int>(number());
}

const std::string& Entry::text() const {
  expect(*this, kind == Kind::text, "text in quotes");
  return stored_text;
}

std::span<const Entry> Entry::elements() const { return kind == Kind::array ? children : std::span(this, 1); }

std::vector<std::string> Entry::texts() const {
  std::vector<std::string> all;
  for (const Entry& element : elements()) all.push_back(element.text());
  return all;
}

size_t Entry::choice(const std::vector<std::string>& choices) const {
  const auto found = std::ranges::find(choices, text());
  if (found == choices.end()) fail_unknown(key, text(), choices);
  return found - choices.begin();
}

const std::vector<Entry>& Entry::fields() const {
  expect(*this, kind == Kind::table, "a table, { key = value }");
  return children;
}

const Entry* Entry::find(std::string_view field) const {
  const auto found = std::ranges::find(fields(), field, &Entry::key);
  return found == children.end() ? nullptr : &*found;
}

std::string Entry::text_of(std::string_view field, const std::string& fallback) const {
  return find(field) != nullptr ? find(field)->text() : fallback;
}

std::vector<std::string> Entry::texts_of(std::string_view field) const {
  return find(field) != nullptr ? find(field)->texts() : std::vector<std::string>();
}

void Entry::allow_only(const std::vector<std::string>& known_keys) const {
  for (const Entry& field : fields()) {
    if (!std::ranges::contains(known_keys, field.key)) field.fail_unknown("key", field.key, known_keys);
  }
}

void Entry::fail(const std::string& cause, const std::string& next_step) const {
  throw Error(fmt::format("{}:{}: {}", printable(*file), line, cause), next_step.empty() ? see_format : next_step);
}

void Entry::fail_unknown(std::string_view noun, std::string_view word, const std::vector<std::string>& known) const {
  const std::string cause = fmt::format("unknown {} '{}'", noun, printable(word));
  if (const auto meant = nearest(word, known)) fail(cause, fmt::format("did you mean '{}'?", *meant));
  fail(cause, known.empty() || known.size() > 12 ? "" : fmt::format("use one of: {}", fmt::join(known, ", ")));
}

}  // namespace onnxfit
