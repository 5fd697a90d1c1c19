#include "passes/optimize/transposes.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/family.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit {
namespace {

const Dims* order_of(const Node* node) {
  const bool is_transpose = node != nullptr && has_trait(*node, Trait::permutes_axes) && node->attributes.has("perm");
  return is_transpose ? &node->attr<Dims>("perm") : nullptr;
}

bool is_data(const Node& node, size_t position) {
  return node.input(position) != nullptr && role_of(node, position) == OperandRole::data;
}

/// Whether it does the same to transposed operands of this rank, once its axes are renumbered.
bool takes_any_order(const Node& node, int64_t rank) {
  if (node.is_terminator() || !node.domain.empty()) return false;
  const bool has_axes = has_trait(node, Trait::joins | Trait::reduces | Trait::normalizes_exponentials) ||
                        (has_trait(node, Trait::takes_slices) && role_of(node, 1) != OperandRole::indices);
  if (!is_elementwise(node) && !(has_axes && named_axes(node))) return false;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    if (is_data(node, i) && !node.input(i)->is_constant() && node.input(i)->fact.rank() != rank) return false;
  }
  return std::ranges::all_of(node.outputs(), [&](const Value* output) { return output->fact.rank() == rank; });
}

/// The nodes that can be reached from a Transpose's result through such nodes, along the data and against it.
class Region {
 public:
  explicit Region(const Node& transpose) : order_(*order_of(&transpose)), back_(inverse_of(order_)) {
    add(transpose.output());
    for (size_t next = 0; next < values_.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
      consider(values_[next]->producer(), *transpose.graph());
      for (const Use& use : values_[next]->uses()) consider(use.node, *transpose.graph());
    }
  }

  const std::unordered_set<const Node*>& nodes() const { return nodes_; }

  /// A Transpose of another order only changes, so it counts neither way.
  bool gains() const {
    double count = 0, elements = 0;
    for (const Value* value : values_) {
      const auto is_outer = [&](const Use& use) { return !nodes_.contains(use.node) && order_of(use.node) == nullptr; };
      const bool stays = std::ranges::any_of(value->uses(), is_outer);
      const Dims* made_by = order_of(value->producer());
      int change = nodes_.contains(value->producer()) ? int{stays}
                   : made_by == nullptr               ? 1
                   : *made_by == order_               ? int{stays} - 1
                                                      : int{stays};
      for (const Use& use : value->uses())
        change -= order_of(use.node) != nullptr && *order_of(use.node) == back_ ? 1 : 0;
      count += change;
      elements += change * ops::typical_count(value);
    }
    return count <= 0 && elements < 0;
  }

  /// node(x)  ->  Transpose(node(Transpose(x, back)), order)
  void turn(Node& node, const RewriteOptions& options) const {
    Builder b(node, options, "remove-transposes");
    ValueRefs operands = b.all_inputs();
    Attributes attributes = node.attributes;
    Dims axes = is_elementwise(node) ? Dims() : *named_axes(node);
    for (int64_t& axis : axes) axis = order_[axis];
    if (attributes.has("axis") && !axes.empty()) attributes.set("axis", axes.front());
    for (size_t i = 0; i < operands.size(); ++i) {
      const bool is_single = operands[i] && operands[i].is_constant() && operands[i].count() == 1;
      if (is_data(node, i) && !is_single) operands[i] = transpose(with_rank(operands[i], std::ssize(order_)), back_);
    }
    for (const OperandDefinition& operand : definition_of(node).operands) {
      if (operand.role != OperandRole::axes) continue;
      operands.resize(std::max(operands.size(), operand.position + 1));
      operands[operand.position] = b.ints(axes);
    }
    ValueRefs results = b.op_with_outputs(node.outputs().size(), node.op, operands, attributes);
    for (ValueRef& result : results) result = transpose(result, order_);
    b.finish(results).commit();
  }

 private:
  void add(const Value* value) {
    if (!value->is_constant() && known_.insert(value).second) values_.push_back(value);
  }

  void consider(const Node* node, const Graph& graph) {
    if (node == nullptr || node->graph() != &graph || nodes_.contains(node) ||
        !takes_any_order(*node, std::ssize(order_)))
      return;
    nodes_.insert(node);
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      if (is_data(*node, i)) add(node->input(i));
    }
    for (const Value* output : node->outputs()) add(output);
  }

  Dims order_, back_;
  std::unordered_set<const Node*> nodes_;
  std::unordered_set<const Value*> known_;
  std::vector<const Value*> values_;
};

}  // namespace

bool remove_transposes(Graph& graph, const RewriteOptions& options) {
  // Each node is in one region at most, which keeps this linear and the regions apart.
  std::unordered_set<const Node*> seen;
  std::unordered_map<const Node*, std::shared_ptr<const Region>> to_turn;
  const std::vector<Node*> nodes = graph.all_nodes();
  for (const Node* node : nodes) {
    const auto is_seen = [&](const Use& use) { return seen.contains(use.node); };
    if (order_of(node) == nullptr || !node->output()->fact.shape ||
        std::ranges::any_of(node->output()->uses(), is_seen))
      continue;
    const auto region = std::make_shared<const Region>(*node);
    seen.insert_range(region->nodes());
    if (!region->gains()) continue;
    for (const Node* member : region->nodes()) to_turn[member] = region;
  }
  for (Node* node : nodes) {
    try {
      if (to_turn.contains(node) && !node->is_erased()) to_turn[node]->turn(*node, options);
    } catch (const Declined&) {
      continue;  // it stays between two Transposes
    }
  }
  return !to_turn.empty();
}

}  // namespace onnxfit
