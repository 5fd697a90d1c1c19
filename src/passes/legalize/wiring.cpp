#include "passes/legalize/wiring.hpp"

#include <algorithm>

#include "rewrite/idioms.hpp"
#include "target/constraints.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view pass_name = "tie-loose-ports";
constexpr size_t small_constant_bytes = 1024;

// No value is less than itself, not even NaN, so this is zero for any input.
ValueRef zero_from(ValueRef input, Type type) {
  const ValueRef first = cast(slice(reshape(input, {1, input.count()}), 1, 0, 1), Type::f32);
  return cast(less(first, first), type);
}

ValueRef tied(ValueRef output, ValueRef input) {
  const ValueRef row = reshape(output, {1, output.count()});
  const ValueRef zero = zero_from(input, output.type());
  // An Or would be folded away where the output is all true.
  return reshape(output.type() == Type::boolean ? binary("Xor", row, zero) : row + zero, output.shape());
}

bool can_be_tied(const Value* value) {
  return value->fact.is_static() && is_numeric(value->fact.type) && value->fact.shape->count() != 0;
}

void tie(Graph& graph, size_t output, Value* input, const RewriteOptions& rewrite_options) {
  Builder b(Builder::InPlace(), graph.terminator(), rewrite_options, pass_name);
  graph.terminator().set_input(output, tied(b.ref(graph.outputs()[output]), b.ref(input)).value());
}

}  // namespace

bool tie_loose_ports(Model& model, const Target& target, const RewriteOptions& rewrite_options) {
  if (rewrite_options.bans(pass_name)) return false;
  Graph& graph = *model.graph;
  const auto first_input = std::ranges::find_if(graph.inputs(), can_be_tied);
  const size_t first_output = std::ranges::find_if(graph.outputs(), can_be_tied) - graph.outputs().begin();
  if (first_input == graph.inputs().end() || first_output == graph.outputs().size()) return false;

  // A bare value of the same type and shape has all the same causes, but for those in its wiring.
  const auto is_loose = [&](const Value& port, auto found) {
    const Value bare(Fact::of(port.fact.type, *port.fact.shape));
    return (target.*found)(port).size() > (target.*found)(bare).size();
  };
  bool has_tied = false;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value* output = graph.outputs()[i];
    if (output->is_constant() && can_be_tied(output) && is_loose(*output, &Target::output_causes)) {
      tie(graph, i, *first_input, rewrite_options);
      has_tied = true;
    }
  }
  for (Value* input : graph.inputs()) {
    if (input->uses().empty() && can_be_tied(input) && is_loose(*input, &Target::input_causes)) {
      tie(graph, first_output, input, rewrite_options);
      has_tied = true;
    }
  }
  return has_tied;
}

void give_nodes_their_own_constants(Model& model, const Target& target) {
  if (!target.constraints->own_constants) return;
  for (Node* node : model.graph->all_nodes()) {
    const bool minds_sharing = !target.causes(*node, {.opset = model.opset, .as_written = true}).empty();
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const Value* operand = node->input(i);
      if (operand == nullptr || !operand->is_stored() || operand->uses().size() < 2) continue;
      if (minds_sharing || operand->fact.constant->bytes().size() <= small_constant_bytes) {
        node->set_input(i, node->graph()->add_constant(*operand->fact.constant, operand->name));
      }
    }
  }
}

}  // namespace onnxfit
