#include "driver/commands/description.hpp"

#include <algorithm>

#include "ops/family.hpp"

namespace onnxfit {
namespace {

/// As the file has it.
std::string operator_of(const Node& node) { return node.origin != nullptr ? node.origin->op : node.full_name(); }

/// A size that does not follow from those of the inputs has no name in the file.
std::string named_form_of(Fact fact) {
  for (int64_t axis = 0; axis < fact.rank(); ++axis) {
    Expr& size = (*fact.shape)[axis];
    if (size.depends_on(Source::data) || size.depends_on(Source::analysis)) size = Expr::symbol("?");
  }
  return fact.text();
}

int64_t bytes_of(const Value& value, const Target* target) {
  if (!is_numeric(value.fact.type)) return 0;
  const int bits =
      target != nullptr && target->half_floats && value.fact.type == Type::f32 ? 16 : bits_of(value.fact.type);
  return std::llround(
      std::ceil(ops::typical_count(&value) * std::max(bits, value.fact.type == Type::boolean ? 8 : 0) / 8));
}

void count_weights(const Graph& graph, const Target* target, InfoResult& result) {
  for (const Value& stored : graph.constants()) {
    result.parameters += stored.fact.constant->count();
    result.weight_bytes += bytes_of(stored, target);
  }
}

int64_t peak_bytes_of(const Graph& graph, const Target* target) {
  std::unordered_map<const Value*, size_t> reads;
  int64_t live = 0;
  for (const Value* input : graph.inputs()) live += bytes_of(*input, target);
  int64_t peak = live;
  for (const Node* node : graph.all_nodes()) {
    for (const Value* output : node->outputs())
      live += output->is_constant() || output->uses().empty() ? 0 : bytes_of(*output, target);
    peak = std::max(peak, live);
    for (const Value* input : node->inputs()) {
      if (input != nullptr && !input->is_constant() && ++reads[input] == input->uses().size())
        live -= bytes_of(*input, target);
    }
  }
  return peak;
}

}  // namespace

InfoResult::Tensor described(const std::string& name, const Value& value) {
  const Node* node = value.producer();
  if (node == nullptr) return {name, named_form_of(value.fact), value.is_input() ? "input" : "weight"};
  return {name, named_form_of(value.fact), operator_of(*node), node->name};
}

InfoResult described(std::span<const Model* const> stages, const Target* target) {
  InfoResult result{.opset = stages.front()->opset, .ir_version = stages.front()->ir_version, .is_static = true};
  std::map<std::string, InfoResult::Operator> by_name;
  double total_work = 0;
  for (const Model* model : stages) {
    const Graph& graph = *model->graph;
    for (const auto [port, input] : std::views::zip(model->inputs, graph.inputs()))
      result.inputs.push_back(described(port.name, *input));
    for (const auto [port, output] : std::views::zip(model->outputs, graph.outputs())) {
      result.outputs.push_back(described(port.name, *output));
      if (!output->fact.shape) result.outputs.back().form = port.declared.text();
    }
    count_weights(graph, target, result);
    result.peak_bytes = std::max(result.peak_bytes, peak_bytes_of(graph, target));
    for (const Node* node : graph.all_nodes()) {
      const bool is_folded = std::ranges::all_of(node->outputs(), &Value::is_constant);
      const double work = is_folded ? 0 : target != nullptr ? target->costs.of(*node) : work_of(*node);
      InfoResult::Operator& entry = by_name[operator_of(*node)];
      ++entry.nodes;
      ++result.nodes;
      entry.work += work;
      total_work += work;
      result.multiply_adds += multiply_adds(*node);
      result.is_static &= std::ranges::all_of(
          node->outputs(), [](const Value* output) { return output->uses().empty() || output->fact.is_static(); });
      for (const Subgraph& subgraph : node->subgraphs()) count_weights(*subgraph.graph, target, result);
    }
  }
  for (const auto& [op, entry] : by_name)
    result.operators.push_back({op, entry.nodes, entry.work / std::max(total_work, 1.0)});
  std::ranges::stable_sort(result.operators, std::greater(), &InfoResult::Operator::work);
  return result;
}

}  // namespace onnxfit
