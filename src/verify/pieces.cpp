#include "verify/pieces.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "ops/infer.hpp"

namespace onnxfit {
namespace {

/// Asks ONNX Runtime once for each operator and list of types.
class Repertoire {
 public:
  explicit Repertoire(const Model& model) : model_(model) {}

  bool lacks(const Node& node) {
    const auto lacks_part_of = [&](const Subgraph& body) {
      return std::ranges::any_of(body.graph->nodes(), [&](const Node& inner) { return lacks(inner); });
    };
    if (!node.subgraphs().empty()) return std::ranges::any_of(node.subgraphs(), lacks_part_of);
    std::string signature = node.full_name();
    for (const Value* input : node.inputs())
      signature += fmt::format(" {}", input != nullptr ? input->fact.type : Type());
    const auto [answer, is_new] = lacking_.try_emplace(signature);
    return is_new ? answer->second = !loads_alone(node) : answer->second;
  }

 private:
  bool loads_alone(const Node& node) const {
    Model alone{.opset = model_.opset, .other_opsets = model_.other_opsets, .ir_version = model_.ir_version};
    ValueMap map;
    for (const Value* input : node.inputs()) {
      if (input == nullptr || input->is_stored() || map.contains(input)) continue;
      // An operand of unknown type comes from a node that is cut out, and says nothing about this one.
      if (input->fact.type == Type::unknown && node.domain.empty()) return true;
      const Type type = input->fact.type != Type::unknown ? input->fact.type : Type::f32;
      map[input] = alone.add_input(fmt::format("x{}", map.size()), {.type = type, .container = input->fact.container});
    }
    alone.add_output("y", alone.graph->add_copy(node, map).output());
    try {
      Session::of(alone);
      return true;
    } catch (const ReferenceError&) {
      return false;
    }
  }

  const Model& model_;
  std::map<std::string, bool> lacking_;
};

bool is_same_operation(const Node& a, const Node& b) {
  return a.is(b.full_name()) && a.attributes == b.attributes && a.inputs().size() == b.inputs().size() &&
         a.outputs().size() == b.outputs().size() && a.subgraphs().empty();
}

/// Takes out the nodes that nothing reads.
void prune(Model& model) {
  for (Node* node : model.graph->all_nodes() | std::views::reverse) {
    if (node->graph() == model.graph.get() && !node->is_used()) model.graph->erase(*node);
  }
  model.graph->sweep();
}

/// Takes out the outputs that depend on these inputs, and the inputs.
void drop_all_behind(Model& model, std::set<std::string>& names) {
  std::unordered_set<const Value*> behind;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (names.contains(model.inputs[i].name)) behind.insert(model.graph->inputs()[i]);
  }
  const auto is_behind = [&](const Value* value) { return behind.contains(value); };
  for (const Node& node : model.graph->nodes()) {
    if (std::ranges::any_of(node.inputs(), is_behind) || std::ranges::any_of(node.captures(), is_behind)) {
      behind.insert_range(node.outputs());
    }
  }
  std::vector<Value*> kept;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    Value* output = model.graph->outputs()[i];
    is_behind(output) ? void(names.insert(model.outputs[i].name)) : kept.push_back(output);
  }
  model.graph->terminator().set_inputs(kept);
  prune(model);
  for (Value* input : std::vector(model.graph->inputs())) {
    if (is_behind(input)) model.graph->remove_input(input);
  }
  for (std::vector<Port>* ports : {&model.inputs, &model.outputs}) {
    std::erase_if(*ports, [&](const Port& port) { return names.contains(port.name); });
  }
}

class Cutter {
 public:
  Cutter(Model& original, Chain& candidate) : original_(original), candidate_(candidate) {}

  /// False if the candidate has nothing that stands for the node's results.
  bool cut(Node& node) {
    const Place twin = twin_of(node);
    is_unchanged_ = is_unchanged_ && twin.value != nullptr;
    const std::string label = fmt::format("{} {}", node.op, ++cuts_);
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.input(i) == nullptr) continue;
      const Place theirs = twin.value != nullptr ? Place{twin.model, twin.value->producer()->input(i)}
                                                 : computed_as(node.input(i)->name);
      if (theirs.value == nullptr) continue;
      const std::string name = fmt::format("operand {} of {}", i, label);
      original_.add_output(name, node.input(i));
      theirs.model->add_output(name, theirs.value);
    }
    for (Value* result : node.outputs()) {
      if (result->uses().empty()) continue;
      const Place theirs = twin.value != nullptr ? Place{twin.model, twin.value->producer()->output(result->position())}
                                                 : computed_as(result->name);
      if (theirs.value == nullptr) return false;
      const std::string name = fmt::format("result {} of {}", result->position(), label);
      const Fact fact = likely_fact(*result, name);
      result->replace_uses_with(original_.add_input(name, fact));
      const Fact& own = theirs.value->fact;
      theirs.value->replace_uses_with(
          theirs.model->add_input(name, own.is_static() ? Fact::of(own.type, *own.shape) : fact));
    }
    return true;
  }

  bool is_unchanged() const { return is_unchanged_; }
  /// The new inputs whose shapes the file does not give.
  const std::set<std::string>& guessed() const { return guessed_; }

 private:
  struct Place {
    Model* model = nullptr;
    Value* value = nullptr;
  };

  template <class Test>
  Place find(Test test) const {
    for (Runnable& stage : candidate_.stages) {
      for (const Node& node : stage.model.graph->nodes()) {
        if (const auto found = std::ranges::find_if(node.outputs(), test); found != node.outputs().end()) {
          return {&stage.model, *found};
        }
      }
    }
    return {};
  }

  Place computed_as(const std::string& name) const {
    return find([&](const Value* value) { return !name.empty() && value->name == name; });
  }

  /// The first result of the candidate's node that is the same: by name, or else the first that is not yet cut out.
  Place twin_of(const Node& node) const {
    const Place named = computed_as(node.output()->name);
    if (named.value != nullptr && is_same_operation(node, *named.value->producer())) return named;
    return find([&](const Value* value) {
      return value->producer()->is_used() && is_same_operation(node, *value->producer());
    });
  }

  /// What the file does not declare is taken to be as in the first operand.
  Fact likely_fact(const Value& result, const std::string& name) {
    const Value* first = result.producer()->input(0);
    Fact fact{.type = result.fact.type, .container = result.fact.container, .shape = result.fact.shape};
    if (fact.type == Type::unknown || !fact.shape) guessed_.insert(name);
    if (fact.type == Type::unknown)
      fact.type = first != nullptr && first->fact.type != Type::unknown ? first->fact.type : Type::f32;
    if (!fact.shape && first != nullptr) fact.shape = first->fact.shape;
    return fact;
  }

  Model& original_;
  Chain& candidate_;
  int cuts_ = 0;
  bool is_unchanged_ = true;
  std::set<std::string> guessed_;
};

}  // namespace

std::optional<Pieces> cut_around_unknown_nodes(Runnable& original, Chain& candidate) {
  Model& model = original.model;
  infer_what_can_be(*model.graph);
  Repertoire repertoire(model);
  std::vector<Node*> unknown;
  for (Node& node : model.graph->nodes()) {
    if (repertoire.lacks(node)) unknown.push_back(&node);
  }
  if (unknown.empty()) return Pieces();

  for (Runnable& stage : candidate.stages) infer_what_can_be(*stage.model.graph);
  Cutter cutter(model, candidate);
  std::set<std::string> operators;
  for (Node* node : unknown) {
    operators.insert(node->full_name());
    if (!cutter.cut(*node)) return std::nullopt;
  }
  prune(model);
  // A guess that the nodes behind it reject leaves only those before it to compare.
  std::set<std::string> dropped = infer_what_can_be(*model.graph).empty() ? std::set<std::string>() : cutter.guessed();
  const Pieces pieces{fmt::format("{}", fmt::join(operators, ", ")), cutter.is_unchanged() && dropped.empty()};
  std::set<std::string> dropped_too = dropped;
  drop_all_behind(model, dropped);
  original.is_file = false;
  for (Runnable& stage : candidate.stages) {
    drop_all_behind(stage.model, dropped_too);
    stage.is_file = false;
  }
  std::erase_if(candidate.stages, [](const Runnable& stage) { return stage.model.outputs.empty(); });
  return model.graph->nodes().empty() ? std::nullopt : std::optional(pieces);
}

}  // namespace onnxfit
