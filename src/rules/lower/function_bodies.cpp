#include "rules/lower/function_bodies.hpp"

#include <algorithm>
#include <set>

#include "io/onnx/onnx_io.hpp"
#include "ops/schema.hpp"

namespace onnxfit {
namespace {

ValueRefs as_function_body(const Node& node, Builder& b) {
  const std::unique_ptr<Graph> body = function_body(node);
  require(body != nullptr, "ONNX defines it for other types or attributes only");
  return b.inline_graph(*body, b.all_inputs());
}

}  // namespace

Rule function_body_rule(const Rules& written) {
  std::set<std::string_view> covered;
  for (const Rule& rule : written) covered.insert(rule.ops.begin(), rule.ops.end());
  std::vector<std::string_view> ops;
  for (const Schema& schema : all_schemas()) {
    // The definition of Range is a Loop, which is harder on any target than a Range.
    if (schema.has_function_body && schema.op != "Range" && covered.insert(schema.op).second) ops.push_back(schema.op);
  }
  return {"function-body", ops, Exactness::rounding, "ONNX's own definition of it", as_function_body};
}

}  // namespace onnxfit
