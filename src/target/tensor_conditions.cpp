#include <unordered_set>

#include "ops/quantized.hpp"
#include "ops/traits.hpp"
#include "target/condition_table.hpp"
#include "target/pattern.hpp"

namespace onnxfit {
namespace {

using namespace conditions;

bool neighbour_matches(Node* neighbour, const NodeCondition& condition, Match& match) {
  if (!neighbour || neighbour->is_terminator()) return false;
  const auto exported = ExportedNode::of(*neighbour, match.setting);
  if (!exported || !attempt(condition, *exported, match)) return false;
  match.matched_nodes.push_back(neighbour);
  return true;
}

template <std::vector<Node*> (*neighbours)(const Value&, const Setting&)>
TensorCondition some_neighbour(const Entry& entry) {
  return [condition = parse_node_condition(entry)](const Value& value, Match& match) {
    return std::ranges::any_of(neighbours(value, match.setting),
                               [&](Node* neighbour) { return neighbour_matches(neighbour, condition, match); });
  };
}

TensorCondition every_consumer(const Entry& entry) {
  return [condition = parse_node_condition(entry)](const Value& value, Match& match) {
    const auto readers = readers_of(value, match.setting);
    return !readers.empty() &&
           std::ranges::all_of(readers, [&](Node* reader) { return neighbour_matches(reader, condition, match); });
  };
}

std::vector<Node*> producer_of(const Value& value, const Setting&) { return {value.producer()}; }

std::vector<Node*> source_of(const Value& value, const Setting&) {
  Node* node = value.producer();
  while (node != nullptr && only_reshapes(*node)) node = node->input(0)->producer();
  return {node};
}

/// The nodes that it passes are not offered for rewriting, since they may lie far from the one that is asked about.
TensorCondition upstream(const Entry& entry) {
  entry.allow_only({"node", "through"});
  if (!entry.find("node") || !entry.find("through")) entry.fail("'upstream' needs a 'node' and a 'through'");
  return [wanted = parse_node_condition(*entry.find("node")), passable = parse_node_condition(*entry.find("through"))](
             const Value& value, Match& match) {
    // Without a limit, each question could walk the whole graph.
    constexpr size_t most_values = 256;
    Match aside = match;
    std::vector<const Value*> reached{&value};
    std::unordered_set<const Node*> seen{nullptr};
    for (size_t next = 0; next < std::min(reached.size(), most_values); ++next) {
      Node* node = reached[next]->producer();
      if (!seen.insert(node).second) continue;
      if (neighbour_matches(node, wanted, aside)) return true;
      if (!neighbour_matches(node, passable, aside)) continue;
      std::ranges::copy_if(node->inputs(), std::back_inserter(reached),
                           [](const Value* input) { return input != nullptr && !input->is_constant(); });
    }
    return false;
  };
}

Seen long_axes_of(const Value& value, Match&) {
  return value.fact.shape ? count(value.fact.rank() - std::ranges::count(*value.fact.shape, Expr(1))) : Seen();
}

Seen rows_of(const Value& value, Match&) {
  if (!value.fact.shape) return {};
  return one(value.fact.shape->part(0, std::max<int64_t>(value.fact.rank() - 1, 0)).count());
}

bool holds_numbers(const Value& value) { return value.is_constant() && is_numeric(value.fact.type); }

/// Only `compare` needs them as a list. A test reads them where they are.
Key<Value> values_key() {
  Key<Value> key{"values",
                 [](const Value& v, Match&) { return holds_numbers(v) ? list(v.fact.constant->doubles()) : Seen(); }};
  key.parse = [](const Entry& entry) {
    return [test = parse_elements_matcher(entry)](const Value& value, Match&) {
      return holds_numbers(value) && test(*value.fact.constant);
    };
  };
  return key;
}

bool feeds_shape(const Value& value, Match& match) {
  if (!match.setting.feeds_shape || !match.subject) return false;
  return value.producer() == match.subject || !has_trait(*match.subject, Trait::measures);
}

bool is_unread(const Value& value, Match&) {
  const auto reads_only_sizes = [](const Use& use) { return has_trait(*use.node, Trait::ignores_values); };
  return value.graph() != nullptr && std::ranges::all_of(value.uses(), reads_only_sizes);
}

Seen bits_as_written(const Value& value, Match& match) {
  if (value.quantization) return count(value.quantization->bits());
  const Node* reader = match.subject;
  const int bits = value.is_constant() && reader != nullptr && is_written_anew(*reader) ? quantized_bits(*reader) : 0;
  const bool is_bias =
      bits > 0 && reader->input(2) == &value && quantized_operand(*reader, 2).kind == QuantizedOperand::Kind::bias;
  return count(is_bias ? bits_of(Type::i32) : bits);
}

Seen possible_values(const Value& value, Match&) {
  const Range range = value.fact.range();
  return range.whole ? one(range.high - range.low + 1) : Seen();
}

}  // namespace

const std::vector<Key<Value>>& conditions::tensor_keys() {
  static const std::vector<Key<Value>> keys = {
      {"type", parse_type_condition},
      {"rank", [](const Value& v, Match&) { return count(v.fact.rank()); }},
      {"name", [](const Value& v, Match&) { return one(v.name); }},
      {"static", [](const Value& v, Match&) { return v.fact.is_static(); }},
      {"initializer", [](const Value& v, Match&) { return v.is_stored(); }},
      {"bits", bits_as_written},
      {"per_channel", [](const Value& v, Match&) { return v.quantization && v.quantization->is_per_channel(); }},
      {"graph_input", [](const Value& v, Match&) { return v.is_input() && !(v.graph() && v.graph()->parent()); }},
      {"only_input",
       [](const Value& v, Match&) { return v.is_input() && v.graph() && v.graph()->inputs().size() == 1; }},
      {"feeds_shape", feeds_shape},
      {"data_dependent", [](const Value& v, Match&) { return has_data_dependent_size(v); }},
      {"elements", [](const Value& v, Match&) { return v.fact.shape ? one(v.fact.shape->count()) : Seen(); }},
      {"shape", [](const Value& v, Match&) { return v.fact.shape ? list(*v.fact.shape) : Seen(); }},
      {"rows", rows_of},
      {"plane",
       [](const Value& v, Match&) {
         return v.fact.rank() > 1 ? one(v.fact.shape->part(v.fact.rank() - 2, v.fact.rank()).count()) : Seen();
       }},
      {"channels", [](const Value& v, Match&) { return v.fact.rank() > 1 ? one((*v.fact.shape)[1]) : Seen(); }},
      {"long_axes", long_axes_of},
      {"constant", [](const Value& v, Match&) { return is_known_early(v); }},
      {"graph_output", [](const Value& v, Match& m) { return is_model_output(v, m.setting); }},
      {"uses", [](const Value& v, Match& m) { return count(std::ssize(readers_of(v, m.setting))); }},
      {"shared", [](const Value& v, Match& m) { return m.setting.as_written && v.is_stored() && v.uses().size() > 1; }},
      {"unread", is_unread},
      {"may_be_negative", [](const Value& v, Match&) { return v.fact.range().low < 0; }},
      {"whole", [](const Value& v, Match&) { return v.fact.range().whole; }},
      {"magnitude", [](const Value& v, Match&) { return one(v.fact.range().magnitude()); }},
      {"lowest", [](const Value& v, Match&) { return one(v.fact.range().low); }},
      {"highest", [](const Value& v, Match&) { return one(v.fact.range().high); }},
      {"possible_values", possible_values},
      values_key(),
      {"producer", some_neighbour<producer_of>},
      {"source", some_neighbour<source_of>},
      {"upstream", upstream},
      {"consumer", some_neighbour<readers_of>},
      {"sink", some_neighbour<sinks_of>},
      {"sinks", [](const Value& v, Match& m) { return count(std::ssize(sinks_of(v, m.setting))); }},
      {"every_consumer", every_consumer},
      {"size_reaches", some_neighbour<reached_by_size>},
      {"size_reaches_output",
       [](const Value& v, Match& m) {
         return std::ranges::any_of(reached_by_size(v, m.setting), &Node::is_terminator);
       }},
      {"mixes_batch", [](const Value& v, Match&) { return mixes_batch(v); }},
  };
  return keys;
}

TensorCondition parse_type_condition(const Entry& entry) {
  return [types = TypeSet::parse(entry)](const Value& value, Match&) { return types.has(value.fact); };
}

TensorCondition parse_tensor_condition(const Entry& entry) {
  return parse_table<Value>(entry, tensor_keys(), {}, nullptr, parse_tensor_condition);
}

}  // namespace onnxfit
