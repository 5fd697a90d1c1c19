// The machinery that node conditions and tensor conditions share: a table of keys, `any`, `all`, `not` and `why`.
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

template <class Subject>
using Condition = std::function<bool(const Subject&, Match&)>;

/// A row of a table of keys. Keys are asked in the order of their rows, which puts the cheap ones first.
template <class Subject>
struct Key {
  std::string name;
  std::function<Condition<Subject>(const Entry&)> parse;
  /// Set for a key that measures something, which `compare` can then name.
  Seen (*measure)(const Subject&, Match&) = nullptr;

  /// A key that puts a test to what `look` sees.
  Key(const char* key, Seen (*look)(const Subject&, Match&)) : name(key), measure(look) {
    parse = [look](const Entry& entry) {
      return [look, test = parse_matcher(entry)](const Subject& subject, Match& match) {
        const Seen seen = look(subject, match);
        return seen && test(*seen);
      };
    };
  }
  /// A key that is true or false.
  Key(const char* key, bool (*holds)(const Subject&, Match&)) : name(key) {
    parse = [holds](const Entry& entry) {
      return [holds, wanted = entry.flag()](const Subject& subject, Match& match) {
        return holds(subject, match) == wanted;
      };
    };
  }
  Key(const char* key, Condition<Subject> (*parser)(const Entry&)) : name(key), parse(parser) {}

  /// For a key that walks the whole graph, and so must wait until the others have ruled most nodes out.
  Key asked_last() && {
    is_asked_last = true;
    return std::move(*this);
  }
  bool is_asked_last = false;
};

/// Asks `condition`, and forgets what it matched unless it holds.
template <class Subject>
bool attempt(const Condition<Subject>& condition, const Subject& subject, Match& match) {
  const size_t before = match.matched_nodes.size();
  const std::string_view why = match.why;
  if (condition(subject, match)) return true;
  match.why = why;
  match.matched_nodes.resize(before);
  return false;
}

/// The conjunction of a table's keys. `parse_other` reads a key that has no row, or returns nothing if it knows none.
/// `other_keys` are the ones to suggest for it.
template <class Subject>
Condition<Subject> parse_table(const Entry& entry, const std::vector<Key<Subject>>& keys,
                               const std::vector<std::string>& other_keys,
                               const std::function<Condition<Subject>(const Entry&)>& parse_other,
                               const std::function<Condition<Subject>(const Entry&)>& parse_nested) {
  std::vector<std::pair<size_t, Condition<Subject>>> parts;
  for (const Entry& field : entry.fields()) {
    const auto row = std::ranges::find(keys, field.key, &Key<Subject>::name);
    const size_t order = row - keys.begin();
    if (row != keys.end()) {
      parts.emplace_back(row->is_asked_last ? keys.size() + 1 : order, row->parse(field));
    } else if (field.key == "all") {
      for (const Entry& element : field.elements()) parts.emplace_back(order, parse_nested(element));
    } else if (field.key == "any") {
      std::vector<Condition<Subject>> options;
      for (const Entry& element : field.elements()) options.push_back(parse_nested(element));
      parts.emplace_back(order, [options = std::move(options)](const Subject& subject, Match& match) {
        return std::ranges::any_of(options, [&](const auto& option) { return attempt(option, subject, match); });
      });
    } else if (field.key == "not") {
      parts.emplace_back(order, [inner = parse_nested(field)](const Subject& subject, Match& match) {
        return !attempt(inner, subject, match);
      });
    } else if (field.key == "why") {
      parts.emplace_back(order, [why = field.text()](const Subject&, Match& match) {
        match.why = why;
        return true;
      });
    } else if (auto other = parse_other ? parse_other(field) : nullptr) {
      parts.emplace_back(order, std::move(other));
    } else {
      std::vector<std::string> known = {"all", "any", "not", "why"};
      known.append_range(other_keys);
      for (const auto& key : keys) known.push_back(key.name);
      field.fail_unknown("condition", field.key, known);
    }
  }
  std::ranges::stable_sort(parts, {}, [](const auto& part) { return part.first; });
  return [parts = std::move(parts)](const Subject& subject, Match& match) {
    return std::ranges::all_of(parts, [&](const auto& part) { return part.second(subject, match); });
  };
}

const std::vector<Key<ExportedNode>>& node_keys();
const std::vector<Key<Value>>& tensor_keys();

/// One of a node's tensors, as "input0" or "output2" names it.
struct Operand {
  static std::optional<Operand> named(std::string_view key);
  /// Null if the node leaves it out.
  const Value* of(const ExportedNode& node) const { return is_input ? node.input(position) : node.output(position); }

  bool is_input = true;
  size_t position = 0;
};

Seen attribute_of(const ExportedNode& node, const std::string& name);

/// From the value of a `compare` key.
NodeCondition parse_comparison(const Entry& entry);
/// From the value of a `pattern` or `only_in` key, and of the `where` beside it, which may be null.
NodeCondition parse_pattern(const Entry& entry, const Entry* where);

}  // namespace onnxfit::conditions
