#include <fmt/format.h>

#include <algorithm>

#include "ops/schema.hpp"
#include "support/text.hpp"
#include "target/constraints.hpp"
#include "target/embedded.hpp"

namespace onnxfit {
namespace {

/// The lines of runtime_kernels.txt by "Operator-version". Each has the types of one kernel: "T=float,double
/// Tind=int32".
const std::multimap<std::string_view, std::string_view>& kernels() {
  static const auto table = [] {
    std::multimap<std::string_view, std::string_view> rows;
    const auto file = std::ranges::find(embedded_files(), "runtime_kernels.txt", &EmbeddedFile::name);
    for (const std::string_view line : split_at(file->text, '\n')) {
      if (line.empty() || line.starts_with('#')) continue;
      const size_t space = std::min(line.find(' '), line.size());
      rows.emplace(line.substr(0, space), trimmed(line.substr(space)));
    }
    return rows;
  }();
  return table;
}

bool kernel_takes(std::string_view kernel, const Parameter* parameter, const Value* operand) {
  if (!parameter || !operand || operand->fact.container != Container::tensor) return true;
  const Type type = operand->fact.type;
  for (const std::string_view variable : split_at(kernel, ' ')) {
    const size_t equals = variable.find('=');
    if (type == Type::unknown || variable.substr(0, equals) != parameter->type_variable) continue;
    const auto types = split_at(variable.substr(equals + 1), ',');
    // ONNX Runtime puts casts around a float kernel where it has none for float16.
    return std::ranges::contains(types, name_of(type)) || (type == Type::f16 && std::ranges::contains(types, "float"));
  }
  return true;
}

}  // namespace

bool has_runtime_kernel(const ExportedNode& exported, int opset) {
  const Schema* schema = exported.onnx_node.domain.empty() ? schema_at(exported.onnx_node.op, opset) : nullptr;
  if (!schema) return true;
  const auto [first, last] = kernels().equal_range(fmt::format("{}-{}", schema->op, schema->since));
  if (first == last) return schema->has_function_body;
  return std::any_of(first, last, [&](const auto& row) {
    for (size_t i = 0; i < exported.onnx_node.inputs.size(); ++i) {
      if (!kernel_takes(row.second, schema->input(i), exported.input(i))) return false;
    }
    return kernel_takes(row.second, schema->output(0), exported.output(0));
  });
}

}  // namespace onnxfit
