#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/tensor/tensor.hpp"

namespace onnxfit {

/// An attribute of a kind that onnxfit only passes on, as its encoded AttributeProto.
struct EncodedAttribute {
  std::string bytes;
  bool operator==(const EncodedAttribute&) const = default;
};

using AttributeValue = std::variant<int64_t, float, std::string, Dims, std::vector<float>, std::vector<std::string>,
                                    Tensor, EncodedAttribute>;

struct Attribute {
  std::string name;
  AttributeValue value;
  bool operator==(const Attribute&) const = default;
};

/// A node's attributes other than subgraphs, sorted by name.
class Attributes {
 public:
  Attributes();
  Attributes(std::initializer_list<Attribute> attributes);
  // Out of line, as the variant's code is slow to compile.
  Attributes(const Attributes& other);
  Attributes(Attributes&& other) noexcept;
  Attributes& operator=(const Attributes& other);
  Attributes& operator=(Attributes&& other) noexcept;
  ~Attributes();

  const AttributeValue* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  /// Throws Error if it is absent or of another kind.
  template <class T>
  const T& get(std::string_view name) const;
  template <class T>
  T get(std::string_view name, const T& fallback) const {
    return has(name) ? get<T>(name) : fallback;
  }

  void set(std::string_view name, AttributeValue value);
  void erase(std::string_view name);
  /// A copy with `changes` set.
  Attributes with(std::initializer_list<Attribute> changes) const;

  auto begin() const { return sorted_.begin(); }
  auto end() const { return sorted_.end(); }
  bool empty() const { return sorted_.empty(); }
  size_t hash() const;
  bool operator==(const Attributes& other) const;

 private:
  std::vector<Attribute> sorted_;
};

/// As ONNX's text format has it: 1, 0.5, "edge", [1,2].
std::string text_of(const AttributeValue& value);

}  // namespace onnxfit
