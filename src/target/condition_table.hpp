// The machinery that node conditions and tensor conditions share: a table of keys, and `any`, `all` and `not`.
#pragma once

#include <algorithm>

#include "target/conditions.hpp"
#include "target/matcher.hpp"

namespace onnxfit::conditions {

/// What a key looks at. None if that is unknown or absent, which fails every test.
using Seen = std::optional<Items>;

inline Item item(const Expr& size) { return size.is_number() ? Item{.number = size.number()} : Item{}; }
inline Item item(double number) { return {.number = number}; }
inline Item item(int64_t number) { return {.number = number}; }
inline Item item(std::string_view word) { return {.word = std::string(word)}; }
Seen one(const auto& thing) { return Items{item(thing)}; }
inline Seen count(int64_t number) { return number < 0 ? Seen() : one(number); }
Seen list(const auto& things) {
  Items items;
  for (const auto& thing : things) items.push_back(item(thing));
  return items;
}

template <class SourceModel>
using Condition = std::function<bool(const SourceModel&, Match&)>;

/// A row of a table of keys. Keys are asked in the order of their rows, which puts the cheap ones first.
template <class SourceModel>
struct Key {
  std::string name;
  std::function<Condition<SourceModel>(const Entry&)> parse;

  /// A key that puts a test to what `look` sees.
  Key(const char* key, Seen (*look)(const SourceModel&, Match&)) : name(key) {
    parse = [look](const Entry& entry) {
      return [look, test = parse_matcher(entry)](const SourceModel& subject, Match& match) {
        const Seen seen = look(subject, match);
        return seen && test(*seen);
      };
    };
  }
  /// A key that is true or false.
  Key(const char* key, bool (*holds)(const SourceModel&, Match&)) : name(key) {
    parse = [holds](const Entry& entry) {
      return [holds, wanted = entry.flag()](const SourceModel& subject, Match& match) {
        return holds(subject, match) == wanted;
      };
    };
  }
  Key(const char* key, Condition<SourceModel> (*parser)(const Entry&)) : name(key), parse(parser) {}
};

/// Asks `condition`, and forgets the neighbours that it matched unless it holds.
template <class SourceModel>
bool attempt(const Condition<SourceModel>& condition, const SourceModel& subject, Match& match) {
  const size_t before = match.matched_nodes.size();
  if (condition(subject, match)) return true;
  match.matched_nodes.resize(before);
  return false;
}

/// The conjunction of a table's keys. `parse_other` reads a key that has no row, or returns nothing if it knows none.
template <class SourceModel>
Condition<SourceModel> parse_table(const Entry& entry, const std::vector<Key<SourceModel>>& keys,
                                   const std::function<Condition<SourceModel>(const Entry&)>& parse_other,
                                   const std::function<Condition<SourceModel>(const Entry&)>& parse_nested) {
  std::vector<std::pair<size_t, Condition<SourceModel>>> parts;
  for (const Entry& field : entry.fields()) {
    const auto row = std::ranges::find(keys, field.key, &Key<SourceModel>::name);
    const size_t order = row - keys.begin();
    if (row != keys.end()) {
      parts.emplace_back(order, row->parse(field));
    } else if (field.key == "all") {
      for (const Entry& element : field.elements()) parts.emplace_back(order, parse_nested(element));
    } else if (field.key == "any") {
      std::vector<Condition<SourceModel>> options;
      for (const Entry& element : field.elements()) options.push_back(parse_nested(element));
      parts.emplace_back(order, [options = std::move(options)](const SourceModel& subject, Match& match) {
        return std::ranges::any_of(options, [&](const auto& option) { return attempt(option, subject, match); });
      });
    } else if (field.key == "not") {
      parts.emplace_back(order, [inner = parse_nested(field)](const SourceModel& subject, Match& match) {
        return !attempt(inner, subject, match);
      });
    } else if (auto other = parse_other ? parse_other(field) : nullptr) {
      parts.emplace_back(order, std::move(other));
    } else {
      std::vector<std::string> known = {"all", "any", "not"};
      if (parse_other) known.insert(known.end(), {"attr", "input0", "input1", "output0"});
      for (const auto& key : keys) known.push_back(key.name);
      field.fail_unknown("condition", field.key, known);
    }
  }
  std::ranges::stable_sort(parts, {}, [](const auto& part) { return part.first; });
  return [parts = std::move(parts)](const SourceModel& subject, Match& match) {
    return std::ranges::all_of(parts, [&](const auto& part) { return part.second(subject, match); });
  };
}

}  // namespace onnxfit::conditions
