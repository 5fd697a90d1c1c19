#include "ops/schema.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "support/text.hpp"

namespace onnxfit {
namespace {

const Parameter* parameter_at(std::span<const Parameter> parameters, size_t position) {
  if (position < parameters.size()) return &parameters[position];
  return !parameters.empty() && parameters.back().arity == Arity::variadic ? &parameters.back() : nullptr;
}

template <class T>
std::vector<T> list_from(std::string_view text, T (*parse)(const std::string&)) {
  std::vector<T> list;
  if (text.empty()) return list;
  for (const std::string_view item : split_at(text, ',')) list.push_back(parse(std::string(item)));
  return list;
}

}  // namespace

bool Parameter::allows(Type type, Container container) const {
  if (container == Container::other) return true;
  const uint32_t types = container == Container::tensor     ? tensors
                         : container == Container::sequence ? sequences
                                                            : optionals;
  if (type == Type::unknown) return container == Container::tensor || types != 0;
  return (types & (1U << static_cast<unsigned>(type))) != 0;
}

std::optional<AttributeValue> AttributeSchema::default_value() const {
  if (!has_default) return std::nullopt;
  switch (kind) {
    case AttributeKind::integer: return integer;
    case AttributeKind::real: return real;
    case AttributeKind::string: return std::string(text);
    case AttributeKind::integers:
      return list_from<int64_t>(text, [](const std::string& item) -> int64_t { return std::stoll(item); });
    case AttributeKind::reals: return list_from<float>(text, [](const std::string& item) { return std::stof(item); });
    case AttributeKind::strings: return list_from<std::string>(text, [](const std::string& item) { return item; });
    default: return std::nullopt;
  }
}

bool AttributeSchema::is_default(const AttributeValue& value) const { return default_value() == value; }

bool AttributeSchema::accepts(const AttributeValue& value) const {
  // AttributeKind lists the alternatives of AttributeValue in their order.
  return kind >= AttributeKind::graph ? std::holds_alternative<EncodedAttribute>(value)
                                      : value.index() == static_cast<size_t>(kind);
}

const Parameter* Schema::input(size_t position) const { return parameter_at(inputs, position); }
const Parameter* Schema::output(size_t position) const { return parameter_at(outputs, position); }

std::optional<size_t> Schema::input_named(std::string_view name) const {
  const auto found = std::ranges::find(inputs, name, &Parameter::name);
  return found == inputs.end() ? std::nullopt : std::optional<size_t>(found - inputs.begin());
}

const AttributeSchema* Schema::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &AttributeSchema::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::span<const Schema> versions_of(std::string_view op) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, std::span<const Schema>> table;
    for (const Schema& schema : all_schemas()) {
      auto& versions = table[schema.op];
      versions = {versions.empty() ? &schema : versions.data(), versions.size() + 1};
    }
    return table;
  }();
  const auto found = by_name.find(op);
  return found == by_name.end() ? std::span<const Schema>() : found->second;
}

const Schema* schema_at(std::string_view op, int opset) {
  for (const Schema& schema : versions_of(op) | std::views::reverse) {
    if (schema.since <= opset) return &schema;
  }
  return nullptr;
}

const Schema* newest_schema(std::string_view op) {
  const auto versions = versions_of(op);
  return versions.empty() ? nullptr : &versions.back();
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const Schema& schema : all_schemas()) {
    if (names.empty() || names.back() != schema.op) names.emplace_back(schema.op);
  }
  return names;
}

}  // namespace onnxfit
