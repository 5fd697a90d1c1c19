// The search walks the nodes in order and branches where one has several options. Two branches that have the same sizes
// on all live tensors have the same future, so that is worked out once: a network of n like blocks costs n, not 2^n.
#include "passes/resize/reading.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/traits.hpp"
#include "support/integers.hpp"

namespace onnxfit::resizing {
namespace {

/// Of the rest of the graph, from some node on.
struct Outcome {
  bool works = true;
  /// If it does not: the node at which it failed.
  size_t reached = 0;
  /// Nodes that compute across the entries of a batch.
  int mixes = 0;
  int oddness = 0, changes = 0;

  Outcome then(const Outcome& rest) const {
    return {rest.works, rest.reached, mixes + rest.mixes, oddness + rest.oddness, changes + rest.changes};
  }
  /// Less is better.
  auto rank() const { return std::tuple(!works, works ? 0 : -static_cast<int64_t>(reached), mixes, oddness, changes); }
};

/// The axes of input 0 along which a node combines elements.
Dims combined_axes(const Node& node) {
  const int64_t rank = node.inputs().empty() || node.input(0) == nullptr ? -1 : node.input(0)->fact.rank();
  if (rank <= 0) return {};
  const auto axis = [&] { return floor_mod(node.attr<int64_t>("axis", -1), rank); };
  if (is_reduction(node)) return reduced_axes(node).value_or(Dims{});
  if (node.is("MatMul")) return {rank - 1};
  if (node.op.starts_with("Flat") && node.domain == internal_domain) return sequence(axis(), rank);
  if (node.is("LayerNormalization") || node.is("RMSNormalization")) return sequence(axis(), rank);
  if (node.is("Softmax") || node.is("LogSoftmax") || node.is("TopK") || node.is("ArgMax")) return {axis()};
  if (node.op.contains("Conv") || node.op.ends_with("Pool") || node.is("InstanceNormalization"))
    return sequence(2, rank);
  return node.is("LSTM") || node.is("GRU") || node.is("RNN") ? Dims{0} : Dims{};
}

class Search {
 public:
  Search(const Model& model, const Move& move, const ReadingOptions& options)
      : model_(model.clone()), traced_(std::make_shared<Model>(model.clone())), sizing_(move), options_(options) {
    bind_inputs(*traced_, binding_to(move.from));
    infer(*traced_->graph);
    bind_inputs(model_, std::identity());
    std::unordered_map<const Node*, size_t> positions;
    auto twin = traced_->graph->nodes().begin();
    for (Node& node : model_.graph->nodes()) {
      for (const Value* input : node.inputs()) {
        if (input != nullptr && input->producer() != nullptr)
          stops_[positions[input->producer()]].last_use = stops_.size();
      }
      positions[&node] = stops_.size();
      stops_.push_back({&node, &*twin++, {node.inputs().begin(), node.inputs().end()}});
    }
    steps_left_ = budget_ = 20'000 + 40 * std::ssize(stops_);
  }

  Reading run() {
    Reading reading{.works = true, .traced = traced_};
    for (size_t position = 0; position < stops_.size(); ++position) {
      const Options options = options_for(position);
      Decision decision{position};
      if (!options.empty()) {
        const std::vector<size_t> best =
            options.size() == 1 ? std::vector<size_t>{0} : choose(position, options, 0).best;
        decision.option = options[best[0]];
        for (size_t i = 0; best.size() > 1 && i < best.size(); ++i) decision.tied.push_back(options[best[i]]);
        settle_tie(decision, reading);
      }
      reading.works &= step(position, decision.option, &reading).works;
      if (!decision.option.edits.empty() || !decision.tied.empty()) reading.decisions.push_back(std::move(decision));
    }
    drop_repeats(reading.demands);
    for (const Value* output : model_.graph->outputs()) reading.outputs.push_back(output->fact.shape);
    return reading;
  }

 private:
  struct Stop {
    Node* node;
    const Node* traced;
    std::vector<Value*> inputs;
    size_t last_use = 0;
    /// Inputs of the graph that take the place of edited operands.
    std::map<int, Value*> stand_ins;
  };
  struct Choice {
    std::vector<size_t> best;
    Outcome outcome;
  };

  void settle_tie(Decision& decision, Reading& reading) const {
    const std::string label = stops_[decision.position].node->label();
    const auto chosen = options_.chosen.find(label);
    if (chosen == options_.chosen.end() || decision.tied.empty()) return;
    if (chosen->second < 1 || chosen->second > std::ssize(decision.tied)) {
      throw Error(fmt::format("--reading {}:{} names no reading of that node", label, chosen->second),
                  fmt::format("give a number from 1 to {}", decision.tied.size()));
    }
    decision.option = decision.tied[chosen->second - 1];
    decision.tied.clear();
    reading.settled.insert(label);
  }

  bool is_fixed(const Value* value) const { return value == nullptr || value->is_constant() || fixed_.contains(value); }

  void restore(Stop& stop) {
    for (const auto& [operand, stand_in] : stop.stand_ins) stop.node->set_input(operand, stop.inputs[operand]);
  }

  Options options_for(size_t position) {
    Stop& stop = stops_[position];
    restore(stop);
    const auto is_fixed_operand = [&](size_t operand) { return is_fixed(stop.node->input(operand)); };
    return options_at({*stop.node, *stop.traced, sizing_, is_fixed_operand, options_.allow_approximate, model_.opset});
  }

  /// Infers one node as the option reads it.
  Outcome step(size_t position, const Option& option, Reading* record = nullptr) {
    if (--steps_left_ < -budget_) {
      throw Error(model_.path.string() + ": its baked sizes can be read in too many ways to try them all",
                  "export it again at the new size");
    }
    Stop& stop = stops_[position];
    Node& node = *stop.node;
    restore(stop);
    const Edit* replacement = nullptr;
    for (const Edit& edit : option.edits) {
      if (edit.operand == Edit::whole_node) {
        replacement = &edit;
        continue;
      }
      Value*& stand_in = stop.stand_ins[edit.operand];
      if (stand_in == nullptr) stand_in = model_.graph->add_input("", {});
      stand_in->fact = edit.fact;
      node.set_input(edit.operand, stand_in);
    }

    Outcome outcome{.reached = position, .oddness = option.oddness, .changes = option.changes};
    Demands demands = option.demands;
    forget(node);
    try {
      if (replacement != nullptr) node.output()->fact = replacement->fact;
      if (replacement == nullptr) infer(node, demands);
      sizing_.observe(node);
      outcome.mixes = mixes_batch(node) ? 1 : 0;
    } catch (const Error& error) {
      outcome.works = false;
      if (record != nullptr && record->works) record->fault = error.what();
    }
    for (Demand& demand : demands) {
      // Axes that were equal in the trace are meant to match, even where one of them has become 1.
      const auto traced = value_at(demand.found, sizing_.move().from);
      if (demand.kind == Demand::Kind::broadcast && traced == value_at(demand.wanted, sizing_.move().from)) {
        demand.kind = Demand::Kind::equal;
      }
      outcome.works &= is_met(demand, sizing_.move().to);
      demand.node = stop.traced;
      if (record != nullptr) record->demands.push_back(demand);
    }
    const bool stays = node.subgraphs().empty() && !is_unpredictable(node) &&
                       std::ranges::all_of(node.inputs(), [&](const Value* input) { return is_fixed(input); });
    for (const Value* output : node.outputs()) {
      if (stays) fixed_.insert(output);
      if (!stays) fixed_.erase(output);
    }
    return outcome;
  }

  bool mixes_batch(const Node& node) const {
    if (sizing_.move().batches.empty()) return false;
    return std::ranges::any_of(combined_axes(node),
                               [&](int64_t axis) { return sizing_.holds_batch((*node.input(0)->fact.shape)[axis]); });
  }

  size_t state_before(size_t position) const {
    size_t hash = position;
    const auto add = [&](const Expr& size) {
      hash = hash_combine(hash, value_at(size, sizing_.move().to).value_or(-1) * 2 + (size.is_number() ? 1 : 0));
    };
    for (const Stop& stop : std::span(stops_).first(position)) {
      if (stop.last_use < position) continue;
      for (const Value* output : stop.node->outputs()) {
        if (output->fact.shape) std::ranges::for_each(*output->fact.shape, add);
        if (output->fact.contents) std::ranges::for_each(*output->fact.contents, add);
      }
    }
    return hash;
  }

  Outcome rest_from(size_t position, int depth) {
    constexpr int deepest = 1500;  // keeps within the stack
    Outcome so_far;
    for (; position < stops_.size() && so_far.works; ++position) {
      const Options options = options_for(position);
      if (options.size() > 1 && depth < deepest) {
        const size_t state = state_before(position);
        if (!known_.contains(state)) known_[state] = choose(position, options, depth + 1).outcome;
        return so_far.then(known_[state]);
      }
      so_far = so_far.then(step(position, options.empty() ? Option() : options[0]));
    }
    return so_far;
  }

  /// `options` come likeliest first. Of those that fail, only the likeliest are worth explaining.
  Choice choose(size_t position, const Options& options, int depth) {
    const Sizing::Mark mark = sizing_.mark();
    Choice choice;
    for (size_t i = 0; i < options.size(); ++i) {
      const bool is_odder = options[i].oddness > options[0].oddness;
      const bool cannot_win =
          choice.outcome.works && choice.outcome.mixes == 0 && options[i].oddness > choice.outcome.oddness;
      if (is_odder && (cannot_win || steps_left_ <= 0)) break;
      Outcome outcome = step(position, options[i]);
      if (outcome.works) outcome = outcome.then(rest_from(position + 1, depth));
      sizing_.rewind(mark);
      if (is_odder && !outcome.works) continue;
      if (i == 0 || outcome.rank() < choice.outcome.rank()) {
        choice = {{i}, outcome};
      } else if (outcome.works && outcome.rank() == choice.outcome.rank() && is_new(options, choice.best, i)) {
        choice.best.push_back(i);
      }
    }
    return choice;
  }

  /// Whether an option differs, at the wanted sizes, from each of the others.
  bool is_new(const Options& options, const std::vector<size_t>& others, size_t own) const {
    const auto numbers_of = [&](const Option& option) {
      Shape all;
      for (const Edit& edit : option.edits) {
        if (option.changes > 0) all.append_range(bound(edit.after, binding_to(sizing_.move().to)));
      }
      return all;
    };
    return std::ranges::none_of(others,
                                [&](size_t other) { return numbers_of(options[other]) == numbers_of(options[own]); });
  }

  Model model_;
  std::shared_ptr<Model> traced_;
  Sizing sizing_;
  const ReadingOptions& options_;
  std::vector<Stop> stops_;
  std::unordered_set<const Value*> fixed_;
  std::unordered_map<size_t, Outcome> known_;
  /// Once the budget is used up, odd options are no longer tried. At twice the budget, the search gives up.
  int64_t budget_ = 0, steps_left_ = 0;
};

}  // namespace

Binding binding_to(const Sizes& sizes) {
  return [sizes](const Expr& size) {
    return size.substitute([&](const Expr& symbol) {
      const auto found = sizes.find(symbol.text());
      return found == sizes.end() || !symbol.depends_on(Source::input) ? std::nullopt
                                                                       : std::optional<Expr>(found->second);
    });
  };
}

void bind_inputs(Model& model, const Binding& bind) {
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    auto& shape = model.graph->inputs()[i]->fact.shape;
    if (shape) model.inputs[i].declared.shape = shape = bound(*shape, bind);
  }
  for (Port& output : model.outputs) output.declared.shape.reset();
  forget(*model.graph);
  // What the file declares of an unknown operator's results holds only at the file's sizes.
  for (const Node* node : model.graph->all_nodes()) {
    for (Value* output : node->outputs()) output->fact.shape.reset();
  }
}

Reading best_reading(const Model& model, const Move& move, const ReadingOptions& options) {
  return Search(model, move, options).run();
}

}  // namespace onnxfit::resizing
