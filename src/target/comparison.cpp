// The condition `compare`, which holds one measure of a node against another: "input1.shape > input0.shape".
#include <fmt/format.h>

#include "support/text.hpp"
#include "target/condition_table.hpp"

namespace onnxfit::conditions {
namespace {

using Measure = std::function<Seen(const ExportedNode&, Match&)>;
using Relation = bool (*)(const Items&, const Items&);

template <class Subject>
auto measure_among(const std::vector<Key<Subject>>& keys, std::string_view name, const Entry& entry) {
  std::vector<std::string> known;
  for (const Key<Subject>& key : keys) {
    if (key.measure == nullptr) continue;
    if (key.name == name) return key.measure;
    known.push_back(key.name);
  }
  entry.fail_unknown("measure", name, known);
}

/// "axis_sizes" is a measure of the node, and "input0.shape" one of an operand.
Measure parse_measure(std::string_view path, const Entry& entry) {
  const size_t dot = path.find('.');
  if (path.starts_with("attr."))
    return [name = std::string(path.substr(dot + 1))](const ExportedNode& node, Match&) {
      return attribute_of(node, name);
    };
  const auto operand = dot == std::string_view::npos ? std::nullopt : Operand::named(path.substr(0, dot));
  if (!operand) return measure_among(node_keys(), path, entry);
  return [operand = *operand, measure = measure_among(tensor_keys(), path.substr(dot + 1), entry)](
             const ExportedNode& node, Match& match) {
    const Value* value = operand.of(node);
    return value != nullptr ? measure(*value, match) : Seen();
  };
}

/// [2,9] > [4,4], since the lists are equally long and some pair of numbers is in that order.
template <class Order>
bool some_pair(const Items& left, const Items& right) {
  const auto is_out_of_order = [](const Item& a, const Item& b) {
    return !a.number || !b.number || !Order()(*a.number, *b.number);
  };
  return left.size() == right.size() && !std::ranges::equal(left, right, is_out_of_order);
}

template <bool wanted>
bool some_is_member(const Items& left, const Items& right) {
  return std::ranges::all_of(right, &Item::is_known) && std::ranges::any_of(left, [&](const Item& item) {
           return item.is_known() && std::ranges::contains(right, item) == wanted;
         });
}

/// A sign comes before those that are a part of it.
constexpr std::pair<std::string_view, Relation> relations[] = {
    {"<=", some_pair<std::less_equal<>>},   {">=", some_pair<std::greater_equal<>>}, {"==", some_pair<std::equal_to<>>},
    {"!=", some_pair<std::not_equal_to<>>}, {"<", some_pair<std::less<>>},           {">", some_pair<std::greater<>>},
    {" not in ", some_is_member<false>},    {" in ", some_is_member<true>},
};

}  // namespace

NodeCondition parse_comparison(const Entry& entry) {
  const std::string_view text = entry.text();
  for (const auto& [sign, relation] : relations) {
    const size_t at = text.find(sign);
    if (at == std::string_view::npos) continue;
    return [left = parse_measure(trimmed(text.substr(0, at)), entry),
            right = parse_measure(trimmed(text.substr(at + sign.size())), entry),
            holds = relation](const ExportedNode& node, Match& match) {
      const Seen a = left(node, match), b = right(node, match);
      return a && b && holds(*a, *b);
    };
  }
  entry.fail(fmt::format("'{}' compares nothing", printable(text)),
             "put one of <, <=, ==, !=, >=, >, in and not in between two measures");
}

}  // namespace onnxfit::conditions

std::optional<onnxfit::Items> onnxfit::measured(const std::string& key, const ExportedNode& node,
                                                const Setting& setting) {
  Match match{setting, &node.node};
  return conditions::parse_measure(key, {})(node, match);
}
