#include "driver/diagnose/variants.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "driver/diagnose/piece.hpp"
#include "io/onnx/onnx_io.hpp"
#include "ops/definition.hpp"
#include "rewrite/canonicalize.hpp"
#include "rewrite/materialization.hpp"
#include "rules/types/types.hpp"

namespace onnxfit {
namespace {

/// It is applied to a copy, so it knows nodes and values by their positions.
using Change = std::function<void(Example&)>;
using Changes = std::vector<Change>;

constexpr std::string_view neighbour_name = "plain_neighbour";

Node& node_at(const Model& model, size_t position) { return *std::next(model.graph->nodes().begin(), position); }

std::optional<Example> changed(const Example& example, const Change& change) {
  Example copy = example.clone();
  change(copy);
  remove_dead_code(*copy.model.graph);
  for (size_t position = copy.model.inputs.size(); position-- > 0;) {
    if (copy.model.graph->inputs()[position]->uses().empty()) store_input(copy.model, position, Tensor::list({}));
  }
  copy.model.graph->sweep();
  return Example::of(std::move(copy.model), copy.samples);
}

/// A node that every compiler takes, and none removes.
Value* plain_node(Graph& graph, Value* operand, Node* before) {
  const Type type = operand->fact.type;
  const bool is_real = is_float(type);
  Node& node = is_integer(type) ? graph.add("Min", {operand, operand}, 1, {}, before)
                                : graph.add(is_real ? "Sigmoid" : "Not", {operand}, 1, {}, before);
  node.name = neighbour_name;
  return node.output();
}

void for_stored_operands(const Model& model, const std::function<void(Node&, size_t, const Tensor&)>& visit) {
  for (Node& node : model.graph->nodes()) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value* operand = node.input(i);
      if (operand != nullptr && operand->is_stored() && is_numeric(operand->fact.type))
        visit(node, i, Tensor(*operand->fact.constant));
    }
  }
}

void set_operand(Node& node, size_t position, Tensor tensor) {
  node.set_input(position, node.graph()->add_constant(std::move(tensor)));
}

/// Axes of one size tend to belong together, so all of them change: 8 -> 5 turns Reshape to [2,24] into one to [2,15].
void replace_size(Model& model, int64_t from, int64_t to) {
  for (Value* input : model.graph->inputs()) {
    if (input->fact.shape) std::ranges::replace(*input->fact.shape, Expr(from), Expr(to));
  }
  for_stored_operands(model, [&](Node& node, size_t position, const Tensor& tensor) {
    if (node.attr<int64_t>("group", 1) == from) node.attributes.set("group", to);
    Dims numbers = role_of(node, position) == OperandRole::sizes ? tensor.ints() : tensor.dims();
    if (role_of(node, position) == OperandRole::sizes) {
      auto merged = std::ranges::find_if(numbers, [&](int64_t size) { return size > 0 && size % from == 0; });
      if (!std::ranges::contains(numbers, from) && merged != numbers.end()) *merged = *merged / from * to;
      std::ranges::replace(numbers, from, to);
      set_operand(node, position, Tensor::list(numbers));
    } else if (!is_shape_operand(node, position)) {
      std::ranges::replace(numbers, from, to);
      set_operand(node, position, refilled(tensor, numbers));
    }
  });
}

Changes other_sizes(const Model& model) {
  Changes changes;
  std::set<int64_t> seen;
  for (const auto [position, input] : std::views::enumerate(model.graph->inputs())) {
    for (int64_t axis = 0; axis < input->fact.rank(); ++axis) {
      const Expr size = (*input->fact.shape)[axis];
      if (!size.is_number() || size == 1) {
        changes.emplace_back([=](Example& e) {
          const Tensor& sample = e.samples[0].at(e.model.inputs[position].name);
          (*e.model.graph->inputs()[position]->fact.shape)[axis] = size == 1 ? 2 : sample.dims()[axis];
        });
      } else if (const int64_t from = size.number(); from > 1 && seen.insert(from).second) {
        for (const int64_t to : {int64_t{1}, from > 6 ? from / 4 + 1 : from + 4})
          changes.emplace_back([=](Example& e) { replace_size(e.model, from, to); });
      }
    }
  }
  return changes;
}

/// The rules that repeat an operator at another rank know what that does to its axes.
Changes other_ranks(const Model& model) {
  static const Rules rules = rank_rules();
  Changes changes;
  for (const Rule& rule : rules) {
    if (!rule.changes_only_rank || model.graph->nodes().size() > 1) continue;
    changes.emplace_back([&rule](Example& e) {
      auto patch = try_rule(rule, node_at(e.model, 0), {});
      if (!patch) return;
      std::vector<const Node*> made = patch->commit() | std::ranges::to<std::vector<const Node*>>();
      std::erase_if(made, [](const Node* node) { return node->is_erased() || materializes(*node); });
      for (auto [position, node] : std::views::enumerate(e.model.graph->nodes()))
        node.output()->name = fmt::format("ranked{}", position);
      if (auto piece = PieceCutter(e.model).cut(made)) e.model = std::move(*piece);
    });
  }
  return changes;
}

Changes other_types(const Model& model) {
  Changes changes;
  for (const auto& [from, to] :
       {std::pair(Type::i64, Type::f32), {Type::i32, Type::f32}, {Type::boolean, Type::f32}, {Type::i64, Type::i32}}) {
    if (!std::ranges::contains(model.inputs, from, [](const Port& port) { return port.declared.type; })) continue;
    changes.emplace_back([=](Example& e) {
      for (Value* input : e.model.graph->inputs()) input->fact.type = input->fact.type == from ? to : input->fact.type;
      for_stored_operands(e.model, [&](Node& node, size_t position, const Tensor& tensor) {
        if (tensor.type() == from && is_data_operand(node, position)) set_operand(node, position, tensor.cast(to));
      });
    });
  }
  return changes;
}

Changes other_attributes(const Model& model) {
  Changes changes;
  for (const auto [position, node] : std::views::enumerate(model.graph->nodes())) {
    for (const auto& [name, value] : node.attributes) {
      const auto set_to = [&](const AttributeValue& other) {
        if (other != value)
          changes.emplace_back([=](Example& e) { node_at(e.model, position).attributes.set(name, other); });
      };
      const Schema* schema = definition_of(node).schema;
      const AttributeSchema* declared = schema != nullptr ? schema->attribute(name) : nullptr;
      const auto* number = std::get_if<int64_t>(&value);
      const auto* list = std::get_if<Dims>(&value);
      if (name == "axis") {
        for (const int64_t axis : std::set<int64_t>{0, 1, rank_for_axes(node) - 1}) set_to(axis);
      } else if (number != nullptr && (*number == 0 || *number == 1)) {
        set_to(1 - *number);
      } else if (list != nullptr) {
        set_to(name == "perm" ? *list | std::views::reverse | std::ranges::to<Dims>()
                              : Dims(list->size(), name.contains("pad") ? 0 : 1));
      } else if (declared != nullptr && declared->has_default) {
        set_to(*declared->default_value());
      }
    }
  }
  return changes;
}

Changes other_constants(const Model& model) {
  Changes changes;
  for_stored_operands(model, [&](Node& node, size_t operand, const Tensor& tensor) {
    const size_t position = std::ranges::distance(
        model.graph->nodes() | std::views::take_while([&](const Node& other) { return &other != &node; }));
    const auto set_to = [&](const auto& map) {
      const Tensor other = Tensor::from_doubles(
          tensor.type(), tensor.dims(), tensor.doubles() | std::views::transform(map) | std::ranges::to<std::vector>());
      changes.emplace_back([=](Example& e) { set_operand(node_at(e.model, position), operand, other); });
    };
    const OperandRole role = role_of(node, operand);
    if (role == OperandRole::axes || role == OperandRole::axis) {
      const auto rank = static_cast<double>(rank_for_axes(node));
      for (const double step : {1.0, rank - 1})
        set_to([&](double axis) { return std::fmod(axis + rank + step, rank); });
    } else if (role != OperandRole::data && role != OperandRole::sizes && tensor.range().low < 0) {
      set_to([](double number) { return std::max(number, 0.0); });
    } else if (role == OperandRole::data && tensor.count() == 1) {
      set_to([](double number) { return std::abs(number) > 100 ? 1 : number + 1.25; });
    }
    if (is_shape_operand(node, operand)) return;
    changes.emplace_back([=](Example& e) {
      for (NamedTensors& sample : e.samples) sample["fed"] = tensor;
      feed_constant(e.model, *node_at(e.model, position).input(operand), "fed");
    });
    if (node.input(operand)->uses().size() > 1) set_to(std::identity());
  });
  return changes;
}

Changes other_wiring(const Model& model) {
  Changes changes;
  for (size_t position = 0; position < model.inputs.size(); ++position) {
    changes.emplace_back([=](Example& e) {
      Value* input = e.model.graph->inputs()[position];
      const std::vector<Use> uses = input->uses();
      Value* computed = plain_node(*e.model.graph, input, &node_at(e.model, 0));
      for (const Use& use : uses) use.node->set_input(use.position, computed);
    });
    if (model.inputs.size() == 1) continue;
    changes.emplace_back(
        [=](Example& e) { store_input(e.model, position, e.samples[0].at(e.model.inputs[position].name)); });
  }
  changes.emplace_back([](Example& e) {
    Graph& graph = *e.model.graph;
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      graph.outputs()[i]->name.clear();
      graph.terminator().set_input(i, plain_node(graph, graph.outputs()[i], nullptr));
    }
  });
  return changes;
}

bool are_siblings(const OpDefinition& a, const OpDefinition& b) {
  if (&a == &b || a.schema == nullptr || b.schema == nullptr || a.old_meaning || b.old_meaning) return false;
  const auto names = [](const Schema* schema) {
    return schema->attributes | std::views::transform(&AttributeSchema::name);
  };
  const bool have_one_form = a.shape == b.shape && a.schema->inputs.size() == b.schema->inputs.size();
  const bool are_elementwise = (std::to_underlying(a.traits) & std::to_underlying(Trait::elementwise)) != 0;
  return have_one_form && a.axes == b.axes && (are_elementwise || std::ranges::equal(names(a.schema), names(b.schema)));
}

}  // namespace

std::vector<Example> variants_of(const Example& example, size_t most) {
  std::vector<Changes> kinds;
  for (const auto kind : {other_wiring, other_ranks, other_attributes, other_constants, other_sizes, other_types})
    kinds.push_back(kind(example.model));
  std::vector<Example> variants;
  std::set<std::string> seen{encode_model(example.model)};
  const size_t rounds = std::ranges::max(kinds | std::views::transform(&Changes::size));
  for (size_t round = 0; round < rounds; ++round) {
    for (const Changes& kind : kinds) {
      auto variant = round < kind.size() && variants.size() < most ? changed(example, kind[round]) : std::nullopt;
      if (variant && seen.insert(encode_model(variant->model)).second) variants.push_back(std::move(*variant));
    }
  }
  return variants;
}

std::optional<Example> with_plain_neighbour(const Example& example, size_t position) {
  const Node& node = node_at(example.model, position);
  const auto is_computed = [](const Value* value) { return value != nullptr && value->producer() != nullptr; };
  const auto is_read = [](const Use& use) { return !use.node->is_terminator(); };
  const auto link = std::ranges::find_if(node.inputs(), is_computed) - node.inputs().begin();
  const int64_t links = std::ranges::count_if(node.inputs(), is_computed);
  const bool is_first = links == 0 && std::ranges::all_of(node.output()->uses(), is_read);
  const bool is_last = links == 1 && std::ranges::none_of(node.output()->uses(), is_read);
  if (node.outputs().size() != 1 || (!is_first && !is_last) || !node.output()->fact.shape) return std::nullopt;
  return changed(example, [&](Example& e) {
    Node& old = node_at(e.model, position);
    const Fact& made = old.output()->fact;
    Value* operand = is_last ? old.input(link)
                             : e.model.add_input(fmt::format("before{}", position), Fact::of(made.type, *made.shape));
    old.output()->replace_uses_with(plain_node(*e.model.graph, operand, &old));
  });
}

bool is_plain_neighbour(const Node& node) { return node.name.starts_with(neighbour_name); }

std::vector<std::pair<std::string, Example>> with_sibling_operators(const Example& example, const Node& node) {
  std::vector<std::pair<std::string, Example>> siblings;
  for (const OpDefinition& other : all_definitions()) {
    if (!are_siblings(definition_of(node), other)) continue;
    auto sibling = changed(example, [&](Example& e) {
      Node& copy = *std::ranges::find(e.model.graph->nodes(), node.name, &Node::name);
      copy.op = other.name;
      copy.origin = nullptr;
      if (is_elementwise(node)) copy.attributes = {};
    });
    if (sibling) siblings.emplace_back(other.name, std::move(*sibling));
  }
  return siblings;
}

}  // namespace onnxfit
