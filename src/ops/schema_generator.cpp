// A program that the build runs: it writes libonnx's operator definitions as the tables of ops/schema.hpp.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

/// Declares each distinct array once.
class Arrays {
 public:
  /// An expression that converts to a span of the rows.
  std::string span_of(const std::string& type, const std::vector<std::string>& rows) {
    if (rows.empty()) return "{}";
    const auto [entry, is_new] =
        names_.try_emplace(fmt::format("{}", fmt::join(rows, ", ")), fmt::format("list{}", names_.size()));
    if (is_new) declarations_ += fmt::format("constexpr {} {}[] = {{{}}};\n", type, entry->second, entry->first);
    return entry->second;
  }
  const std::string& declarations() const { return declarations_; }

 private:
  std::map<std::string, std::string> names_;
  std::string declarations_;
};

/// "seq(tensor(float))" -> the bit of float. Maps have none.
uint32_t element_bit(const std::string& type) {
  const size_t begin = type.rfind('(') + 1;
  std::string element = type.substr(begin, type.find(')') - begin);
  std::ranges::transform(element, element.begin(), [](unsigned char letter) { return std::toupper(letter); });
  onnx::TensorProto::DataType number{};
  return onnx::TensorProto::DataType_Parse(element, &number) ? 1U << static_cast<unsigned>(number) : 0;
}

std::vector<std::string> rows_of(const std::vector<OpSchema::FormalParameter>& parameters) {
  std::vector<std::string> rows;
  for (const auto& parameter : parameters) {
    uint32_t tensors = 0;
    uint32_t sequences = 0;
    uint32_t optionals = 0;
    for (const std::string* type : parameter.GetTypes()) {
      (type->starts_with("seq")        ? sequences
       : type->starts_with("optional") ? optionals
                                       : tensors) |= element_bit(*type);
    }
    const char* arity = parameter.GetOption() == OpSchema::Single     ? "single"
                        : parameter.GetOption() == OpSchema::Optional ? "optional"
                                                                      : "variadic";
    rows.push_back(fmt::format("{{{:?}, Arity::{}, {:?}, {}U, {}U, {}U}}", parameter.GetName(), arity,
                               parameter.GetTypeStr(), tensors, sequences, optionals));
  }
  return rows;
}

std::string row_of(const OpSchema::Attribute& attribute) {
  static const std::map<int, std::string> kinds{
      {AttributeProto::INT, "integer"},   {AttributeProto::FLOAT, "real"},   {AttributeProto::STRING, "string"},
      {AttributeProto::INTS, "integers"}, {AttributeProto::FLOATS, "reals"}, {AttributeProto::STRINGS, "strings"},
      {AttributeProto::TENSOR, "tensor"}, {AttributeProto::GRAPH, "graph"}};
  const AttributeProto& value = attribute.default_value;
  const std::string text = fmt::format("{}{}{}{}", value.s(), fmt::join(value.ints(), ","),
                                       fmt::join(value.floats(), ","), fmt::join(value.strings(), ","));
  return fmt::format("{{{:?}, AttributeKind::{}, {}, {}, {}, {:a}F, {:?}}}", attribute.name,
                     kinds.contains(attribute.type) ? kinds.at(attribute.type) : "other", attribute.required,
                     value.type() != AttributeProto::UNDEFINED, value.i(), value.f(), text);
}

std::string row_of(const OpSchema& schema, Arrays& arrays) {
  const std::map<std::string, OpSchema::Attribute> sorted(schema.attributes().begin(), schema.attributes().end());
  std::vector<std::string> attributes;
  attributes.reserve(sorted.size());
  for (const auto& [name, attribute] : sorted) attributes.push_back(row_of(attribute));
  const std::string inputs = arrays.span_of("Parameter", rows_of(schema.inputs()));
  const std::string outputs = arrays.span_of("Parameter", rows_of(schema.outputs()));
  return fmt::format("{{{:?}, {}, {}, {}, {}, {}, {}, {}, {}}},\n", schema.Name(), schema.since_version(),
                     schema.deprecated(), schema.HasFunction() || schema.HasContextDependentFunction(),
                     schema.min_input(), schema.min_output(), inputs, outputs,
                     arrays.span_of("AttributeSchema", attributes));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: schema_generator OUTPUT.cpp\n";
    return 2;
  }
  std::vector<OpSchema> schemas = onnx::OpSchemaRegistry::get_all_schemas_with_history();
  std::map<std::pair<std::string, int>, const OpSchema*> sorted;
  for (const OpSchema& schema : schemas) {
    if (schema.domain().empty()) sorted[{schema.Name(), schema.since_version()}] = &schema;
  }
  Arrays arrays;
  std::string rows;
  for (const auto& [key, schema] : sorted) rows += row_of(*schema, arrays);

  std::ofstream file(argv[1]);
  file << "// Written by schema_generator.\n#include \"ops/schema.hpp\"\n\nnamespace onnxfit {\nnamespace {\n"
       << arrays.declarations() << "constexpr Schema schemas[] = {\n"
       << rows << "};\n}  // namespace\n\n"
       << "std::span<const Schema> all_schemas() { return schemas; }\n}  // namespace onnxfit\n";
  file.close();
  return file ? 0 : 1;
}
