#include "verify/mismatch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "verify/compare.hpp"
#include "verify/interface.hpp"
#include "verify/observe.hpp"

namespace onnxfit {
namespace {

using Cause = Divergence::Cause;
using Values = std::vector<const Value*>;
/// From a value of the original to the candidate's value of the same name.
using Counterparts = std::unordered_map<const Value*, const Value*>;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::contains(ops, node.op);
}

bool reads_floats(const Node& node) {
  return node.input(0) != nullptr && (is_float(node.input(0)->fact.type) || node.input(0)->fact.type == Type::unknown);
}

bool quantizes(const Node& node) {
  return node.op.starts_with("QLinear") || node.op.starts_with("DynamicQuantize") ||
         is_one_of(node, {"QuantizeLinear", "QGemm"});
}

/// Its result jumps, and is decided by its operands exactly.
bool is_plain_step(const Node& node) {
  if (node.is("Cast"))
    return reads_floats(node) && bits_of(node.output()->fact.type) > 0 && node.output()->fact.type != Type::f32 &&
           node.output()->fact.type != Type::f64;
  if (node.is("MaxPool")) return node.is_used(1);
  return reads_floats(node) && is_one_of(node, {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal", "ArgMax",
                                                "ArgMin", "TopK", "Floor", "Ceil", "Round", "Sign", "NonZero", "Unique",
                                                "Hardmax", "FlatHardmax", "ThresholdedRelu", "Shrink"});
}

/// Its result jumps at a value that it computes itself.
bool is_hidden_step(const Node& node) {
  if (quantizes(node)) return true;
  if (node.is("GridSample")) return node.attr<std::string>("mode", "") == "nearest";
  const auto steps = [](const Node* inner) { return is_plain_step(*inner) || is_hidden_step(*inner); };
  return (reads_floats(node) && is_one_of(node, {"Mod", "NonMaxSuppression", "RoiAlign", "MaxRoiPool", "Range"})) ||
         std::ranges::any_of(node.subgraphs(),
                             [&](const Subgraph& body) { return std::ranges::any_of(body.graph->all_nodes(), steps); });
}

/// Its float result may be rounded differently by another way of computing it.
bool rounds(const Node& node) {
  if (!is_float(node.output()->fact.type) || is_plain_step(node) || node.output()->is_constant()) return false;
  return !is_one_of(node,
                    {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Transpose", "Slice", "Split", "Concat",
                     "Gather", "GatherElements", "GatherND", "Expand", "Tile", "Cast", "Compress", "Neg", "Where"});
}

Values operands_of(const Node& node) {
  Values operands(node.inputs().begin(), node.inputs().end());
  std::erase(operands, nullptr);
  std::ranges::copy(node.captures(), std::back_inserter(operands));
  return operands;
}

/// The nodes that compute a value from the nearest values that both models have.
struct Region {
  std::vector<const Node*> nodes;
  Values frontier;
};

Region region_behind(const Value* value, const Counterparts& stops) {
  Region region;
  std::unordered_set<const Node*> members;
  std::unordered_set<const Value*> seen;
  for (Values pending{value}; !pending.empty();) {
    const Value* next = pending.back();
    pending.pop_back();
    if (next->is_stored() || !seen.insert(next).second) continue;
    if (next->is_input() || (next->producer() != value->producer() && stops.contains(next))) {
      region.frontier.push_back(next);
    } else if (members.insert(next->producer()).second) {
      std::ranges::copy(operands_of(*next->producer()), std::back_inserter(pending));
    }
  }
  for (const Node& node : value->graph()->nodes()) {
    if (members.contains(&node)) region.nodes.push_back(&node);
  }
  return region;
}

const Value* output_named(const Model& model, const std::string& name) {
  const auto port = std::ranges::find(model.outputs, name, &Port::name);
  return port == model.outputs.end() ? nullptr : model.graph->outputs()[port - model.outputs.begin()];
}

class Investigation {
 public:
  Investigation(const Run& original, const Run& candidate, double slack)
      : original_(original), candidate_(candidate), slack_(slack) {
    std::unordered_map<std::string_view, const Value*> by_name;
    for (const Value* value : computed_tensors(*candidate.model.graph)) by_name[value->name] = value;
    for (const Value* value : computed_tensors(*original.model.graph)) {
      // Inside a padded region a name goes on, but its rows are not the same rows.
      const bool padded = value->fact.shape && value->fact.shape->depends_on(Source::data);
      const auto found = by_name.find(value->name);
      if (found == by_name.end() || value->name.empty()) continue;
      const auto& shape = found->second->fact.shape;
      if (!padded || !shape || shape->depends_on(Source::data)) shared_[value] = found->second;
    }
  }

  Divergence explain(const std::string& output_name) {
    const Value* output = output_named(original_.model, output_name);
    if (output == nullptr || output->producer() == nullptr) return {};
    const Value* first = first_differing(output);
    Divergence divergence{.tensor = first != nullptr ? first->name : output_name};
    const Region region = region_behind(first != nullptr ? first : output, shared_);
    const auto step = std::ranges::find_if(
        region.nodes, [](const Node* node) { return is_plain_step(*node) || is_hidden_step(*node); });
    if (step != region.nodes.end()) divergence.step = fmt::format("{} '{}'", (*step)->op, (*step)->label());
    divergence.is_quantizer = step != region.nodes.end() && quantizes(**step);

    Values wanted = region.frontier;
    std::erase_if(wanted, [](const Value* value) { return value->is_input(); });
    if (first != nullptr) wanted.push_back(first);
    look_at(wanted);
    divergence.cause = reads_nan(region)         ? Cause::nan_operand
                       : divergence.step.empty() ? Cause::arithmetic
                                                 : cause_at_step(region, first);
    return divergence;
  }

 private:
  void look_at(const Values& values) {
    Values counterparts;
    for (const Value* value : values) counterparts.push_back(shared_.at(value));
    ours_.clear();
    theirs_.clear();
    ours_ = observe(original_.model, values, original_.inputs);
    const Observed found = observe(candidate_.model, counterparts, candidate_.inputs);
    for (const auto& [value, tensor] : ours_) {
      if (found.contains(shared_[value])) theirs_[value] = found.at(shared_[value]);
    }
  }

  const Value* first_differing(const Value* output) {
    Values ancestors;
    for (const Node* node : region_behind(output, {}).nodes) {
      std::ranges::copy_if(node->outputs(), std::back_inserter(ancestors),
                           [&](const Value* value) { return shared_.contains(value); });
    }
    for (const Values& batch : in_batches(ancestors)) {
      look_at(batch);
      for (const Value* value : batch) {
        if (!theirs_.contains(value)) continue;
        const Tensor &want = ours_[value], &got = theirs_[value];
        // Between the inputs and the outputs, a rewrite may merge axes.
        const bool same_count = want.count() == got.count() && !value->is_output();
        if (!compare(want, same_count ? got.reshaped(want.dims()) : got, slack_).agrees()) return value;
      }
    }
    return nullptr;
  }

  /// Where and IsNaN are how a model gets rid of a NaN on purpose.
  bool reads_nan(const Region& region) const {
    const auto handles_nan = [](const Node* node) { return is_one_of(*node, {"Where", "IsNaN", "IsInf"}); };
    return std::ranges::none_of(region.nodes, handles_nan) &&
           std::ranges::any_of(region.frontier,
                               [&](const Value* value) { return ours_.contains(value) && has_nan(ours_.at(value)); });
  }

  /// The frontier as the candidate computed it, in the original's types and shapes.
  Observed candidate_frontier(const Region& region) const {
    Observed given;
    for (const Value* value : region.frontier) {
      if (value->is_input() && original_.inputs.contains(value->name)) given[value] = original_.inputs.at(value->name);
      if (!theirs_.contains(value)) continue;
      const Tensor& ours = ours_.at(value);
      given[value] = conformed(theirs_.at(value).reshaped(ours.dims()), Fact::of(ours));
    }
    return given;
  }

  Cause cause_at_step(const Region& region, const Value* first) const {
    const Observed given = candidate_frontier(region);
    const bool frontier_moved = std::ranges::any_of(
        given, [&](const auto& entry) { return ours_.contains(entry.first) && ours_.at(entry.first) != entry.second; });
    if (first != nullptr) {
      const Observed replayed = run_constant_nodes(region.nodes, {first}, original_.model.opset, given);
      const Comparison gap =
          compare(replayed.contains(first) ? replayed.at(first) : ours_.at(first), theirs_.at(first), slack_);
      if (gap.agrees()) return Cause::rounding;
      const bool few = gap.wrong * 100 <= ours_.at(first).count();
      if (quantizes(*first->producer()) && is_integer(first->fact.type) && gap.largest_error <= 1 && few)
        return Cause::rounding;
    } else if (frontier_moved) {
      return Cause::hidden_step;
    }
    const auto hides = [](const Node* node) { return is_hidden_step(*node) || rounds(*node); };
    return std::ranges::any_of(region.nodes, hides) ? Cause::hidden_step : Cause::computation;
  }

  Run original_, candidate_;
  double slack_;
  Counterparts shared_;
  /// What look_at() last saw, both by the original's values.
  Observed ours_, theirs_;
};

}  // namespace

Divergence find_divergence(const Run& original, const Run& candidate, const std::string& output, double slack) {
  try {
    return Investigation(original, candidate, slack).explain(output);
  } catch (const ReferenceError&) {
    return {};
  }
}

}  // namespace onnxfit
