#include "ir/attributes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/integers.hpp"

namespace onnxfit {

Attributes::Attributes() = default;
Attributes::Attributes(const Attributes& other) = default;
Attributes::Attributes(Attributes&& other) noexcept = default;
Attributes& Attributes::operator=(const Attributes& other) = default;
Attributes& Attributes::operator=(Attributes&& other) noexcept = default;
Attributes::~Attributes() = default;
bool Attributes::operator==(const Attributes& other) const = default;

Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  sorted_.reserve(attributes.size());
  for (const Attribute& attribute : attributes) set(attribute.name, attribute.value);
}

const AttributeValue* Attributes::find(std::string_view name) const {
  for (const Attribute& attribute : sorted_) {
    if (attribute.name == name) return &attribute.value;
  }
  return nullptr;
}

template <class T>
const T& Attributes::get(std::string_view name) const {
  const AttributeValue* value = find(name);
  if (const T* typed = std::get_if<T>(value)) return *typed;
  throw Error(fmt::format("a node's attribute '{}' is {}", name, value != nullptr ? "of the wrong kind" : "missing"),
              "check the model with onnx.checker, and export it again");
}
template const int64_t& Attributes::get(std::string_view) const;
template const float& Attributes::get(std::string_view) const;
template const std::string& Attributes::get(std::string_view) const;
template const Dims& Attributes::get(std::string_view) const;
template const std::vector<float>& Attributes::get(std::string_view) const;
template const std::vector<std::string>& Attributes::get(std::string_view) const;
template const Tensor& Attributes::get(std::string_view) const;
template const EncodedAttribute& Attributes::get(std::string_view) const;

void Attributes::set(std::string_view name, AttributeValue value) {
  auto place = sorted_.begin();
  while (place != sorted_.end() && place->name < name) ++place;
  if (place != sorted_.end() && place->name == name) {
    place->value = std::move(value);
  } else {
    sorted_.insert(place, {std::string(name), std::move(value)});
  }
}

void Attributes::erase(std::string_view name) {
  std::erase_if(sorted_, [&](const Attribute& attribute) { return attribute.name == name; });
}

Attributes Attributes::with(std::initializer_list<Attribute> changes) const {
  Attributes changed = *this;
  for (const Attribute& change : changes) changed.set(change.name, change.value);
  return changed;
}

size_t Attributes::hash() const {
  size_t hash = sorted_.size();
  for (const auto& [name, value] : sorted_) {
    if (const auto* number = std::get_if<int64_t>(&value)) hash = hash_combine(hash, *number);
    if (const auto* real = std::get_if<float>(&value)) hash = hash_combine(hash, std::hash<float>()(*real));
    if (const auto* text = std::get_if<std::string>(&value)) hash = hash_combine(hash, std::hash<std::string>()(*text));
    if (const auto* tensor = std::get_if<Tensor>(&value)) hash = hash_combine(hash, tensor->hash());
    if (const auto* numbers = std::get_if<Dims>(&value)) hash = std::ranges::fold_left(*numbers, hash, hash_combine);
  }
  return hash;
}

std::string text_of(const AttributeValue& value) {
  struct Printer {
    std::string operator()(int64_t number) const { return fmt::format("{}", number); }
    std::string operator()(float real) const { return fmt::format("{}", real); }
    std::string operator()(const std::string& text) const { return fmt::format("\"{}\"", text); }
    std::string operator()(const Dims& numbers) const { return fmt::format("[{}]", fmt::join(numbers, ",")); }
    std::string operator()(const std::vector<float>& reals) const { return fmt::format("[{}]", fmt::join(reals, ",")); }
    std::string operator()(const std::vector<std::string>& texts) const {
      return fmt::format("[\"{}\"]", fmt::join(texts, "\",\""));
    }
    std::string operator()(const EncodedAttribute&) const { return "..."; }
    std::string operator()(const Tensor& tensor) const {
      const bool is_short = is_numeric(tensor.type()) && tensor.count() <= 8;
      return fmt::format("{}[{}] {{{}}}", tensor.type(), fmt::join(tensor.dims(), ","),
                         is_short ? fmt::format("{}", fmt::join(tensor.doubles(), ",")) : "...");
    }
  };
  return std::visit(Printer(), value);
}

}  // namespace onnxfit
