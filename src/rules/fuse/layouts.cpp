// Transposes and reshapes that meet across elementwise operators, as converters from channels-last frameworks leave
// them.
#include <algorithm>
#include <map>

#include "ops/traits.hpp"
#include "rewrite/idioms.hpp"
#include "rewrite/match.hpp"
#include "rewrite/materialization.hpp"
#include "rules/fuse/fusions.hpp"

namespace onnxfit {
namespace {

/// The elementwise nodes whose results go nowhere but into one value, in the end.
class Region {
 public:
  explicit Region(Value* result) {
    // A value joins once all its readers have, so each reader comes before what it reads.
    std::map<const Value*, size_t> uses_inside{{result, 1}};
    std::vector<Value*> ready{result};
    for (size_t next = 0; next < ready.size() && nodes_.size() < most_nodes; ++next) {
      const Node* node = ready[next]->producer();
      if (node == nullptr || !is_elementwise(*node) || node->graph() != result->graph()) continue;
      nodes_.push_back(node);
      for (Value* input : node->inputs()) {
        if (input != nullptr && ++uses_inside[input] == input->uses().size()) ready.push_back(input);
      }
    }
    for (const Node* node : nodes_) {
      for (Value* input : node->inputs()) {
        const bool is_outer = input != nullptr && !std::ranges::contains(nodes_, input->producer());
        if (is_outer && !is_single(*input) && !std::ranges::contains(sources_, input)) sources_.push_back(input);
      }
    }
  }

  /// What it reads, apart from constants with one element.
  const std::vector<Value*>& sources() const { return sources_; }

  /// The same nodes on `move(source)` for each source.
  ValueRef repeat(Builder& b, const std::function<ValueRef(ValueRef)>& move) const {
    std::map<const Value*, ValueRef> moved;
    for (Value* source : sources_) moved[source] = move(b.ref(source));
    for (const Node* node : nodes_ | std::views::reverse) {
      ValueRefs operands;
      for (Value* input : node->inputs()) {
        operands.push_back(input == nullptr    ? ValueRef()
                           : is_single(*input) ? reshape(b.ref(input), {})
                                               : moved[input]);
      }
      moved[node->output()] = b.repeat(*node, operands)[0];
    }
    return moved[nodes_.front()->output()];
  }

 private:
  static constexpr size_t most_nodes = 16;
  static bool is_single(const Value& value) { return value.is_constant() && value.fact.constant->count() == 1; }

  std::vector<const Node*> nodes_;
  std::vector<Value*> sources_;
};

bool follows_elementwise(const Node& node) {
  const Node* producer = node.input(0)->producer();
  return producer != nullptr && is_elementwise(*producer) && node.input(0)->uses().size() == 1 &&
         producer->graph() == node.graph() && node.output()->fact.shape;
}

// Transpose(Relu(Transpose(x, p) + c), inverse of p)  ->  Relu(x + c'), with the constant transposed instead
ValueRefs cancel_transposes(const Node& node, Builder& b) {
  if (!follows_elementwise(node) || !node.attributes.has("perm")) return {};
  const Dims& order = node.attr<Dims>("perm");
  const Region region(node.input(0));
  // Each source either undoes the Transpose, or is constant, or (one at most) has a Transpose that can take it in.
  int variables = 0, left_over = 0;
  for (const Value* source : region.sources()) {
    if (source->is_constant()) continue;
    const Node* earlier = source->produced_by("Transpose");
    if (earlier == nullptr || source->fact.rank() != std::ssize(order)) return {};
    const bool cancels = earlier->attr<Dims>("perm", {}) == inverse_of(order);
    if (!cancels && !has_one_reader(source)) return {};
    ++variables;
    left_over += cancels ? 0 : 1;
  }
  if (variables == 0 || left_over > 1) return {};
  return {region.repeat(b, [&](ValueRef source) {
    const ValueRef moved = transpose(with_rank(source, std::ssize(order)), order);
    require(moved.is_constant() || !source.is_constant(), "needs constants that fold");
    return moved;
  })};
}

// Reshape(Relu(Reshape(x, a)), b)  ->  Relu(Reshape(x, b))
ValueRefs cancel_reshapes(const Node& node, Builder& b) {
  if (!follows_elementwise(node)) return {};
  const Region region(node.input(0));
  if (region.sources().size() != 1) return {};
  const Value* source = region.sources()[0];
  const Node* earlier = source->producer();
  if (earlier == nullptr || !only_reshapes(*earlier) || !has_one_reader(source)) return {};
  const Shape& shape = *node.output()->fact.shape;
  if (earlier->input(0)->fact.shape == shape)
    return {region.repeat(b, [&](ValueRef) { return b.ref(earlier->input(0)); })};
  if (!constant_reshape_operand(earlier->input(0)->fact, shape)) return {};
  return {region.repeat(b, [&](ValueRef) { return reshape(b.ref(earlier->input(0)), shape); })};
}

}  // namespace

const Rules& layout_fusions() {
  static const Rules fusions = {
      {"cancel-transposes",
       {"Transpose"},
       Exactness::exact,
       "the operators between the two, on the first one's operand",
       cancel_transposes},
      {"cancel-reshapes",
       {"Reshape", "Flatten", "Squeeze", "Unsqueeze"},
       Exactness::exact,
       "the operators between the two, on the first one's operand",
       cancel_reshapes},
  };
  return fusions;
}

}  // namespace onnxfit
