#include <fmt/format.h>

#include "io/onnx/graph_reader.hpp"
#include "io/onnx/limits.hpp"
#include "support/text.hpp"

namespace onnxfit::proto {
namespace {

/// Forty functions that each call the next one twice fit in a kilobyte, so count before inlining.
class ExpansionCounter {
 public:
  explicit ExpansionCounter(const ModelRecord& model) : model_(model) {}

  int64_t nodes_in(const GraphRecord& graph, int depth) {
    if (depth > limits::nesting) throw nested_too_deeply();
    int64_t count = 0;
    for (const NodeRecord& node : graph.nodes) {
      count += 1 + nodes_called_by(node, depth);
      for (const AttributeRecord& attribute : node.attributes) {
        if (attribute.graph) count += nodes_in(*attribute.graph, depth + 1);
      }
      if (count > limits::nodes) throw too_many_nodes();
    }
    return count;
  }

 private:
  int64_t nodes_called_by(const NodeRecord& node, int depth) {
    const auto function = model_.functions.find(node.callee());
    if (function == model_.functions.end()) return 0;
    const auto [entry, is_new] = counts_.try_emplace(&function->second);
    if (is_new) entry->second = nodes_in(function->second.body, depth + 1);
    if (!entry->second) throw invalid_model(fmt::format("function {} calls itself", in_quotes(node.op)));
    return *entry->second;
  }

  const ModelRecord& model_;
  /// Empty while the function is being counted.
  std::map<const FunctionRecord*, std::optional<int64_t>> counts_;
};

}  // namespace

void check_expansion(const ModelRecord& record) { ExpansionCounter(record).nodes_in(*record.graph, 0); }

Error too_many_nodes() {
  return Error(fmt::format("it has more than {} once its functions are inlined", counted(limits::nodes, "node")),
               "export it in parts, or keep repeated steps in a Loop");
}

}  // namespace onnxfit::proto
