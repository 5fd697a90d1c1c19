// A depth-first search over the steps of a graph, which branches where a node has several readings. Two branches whose
// live tensors have the same shapes have the same future, so that is memoised: n like blocks cost n, not 2^n.
//
// The search never picks among ordinary readings that run. It tells whether they differ by a fingerprint of what the
// rest of the graph computes, and if they do, it leaves a question for the user.
#include "passes/resize/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "onnxfit/shapes.hpp"
#include "ops/traits.hpp"
#include "passes/resize/steps.hpp"
#include "support/integers.hpp"

namespace onnxfit::resizing {
namespace {

/// Of some consecutive steps.
struct Outcome {
  bool works = true;
  /// If they do not work: the step that failed.
  size_t reached = 0;
  /// How many nodes compute across the entries of the batch.
  int mixes = 0;
  int penalty = 0;
  size_t fingerprint = 0;

  Outcome then(const Outcome& rest) const {
    return {rest.works, rest.reached, mixes + rest.mixes, penalty + rest.penalty, fingerprint + rest.fingerprint};
  }
  /// Less is better.
  auto rank() const { return std::tuple(!works, works ? 0 : -static_cast<int64_t>(reached), mixes, penalty); }
};

/// Whether an elementwise node pairs the same elements however its result is shaped: each operand is repeated whole.
bool ignores_layout(const Node& node) {
  const auto& result = node.output()->fact.shape;
  return is_elementwise(node) && result && std::ranges::all_of(node.inputs(), [&](const Value* input) {
           if (input == nullptr) return true;
           if (!input->fact.shape) return false;
           Shape shape = *input->fact.shape;
           shape.erase(shape.begin(), std::ranges::find_if(shape, [](const Expr& size) { return size != 1; }));
           return shape == result->part(result->rank() - shape.rank(), result->rank());
         });
}

class Search {
 public:
  Search(const Model& model, const SizeChange& change, const SearchOptions& options, bool tries_fallbacks)
      : model_(model.clone()),
        traced_(std::make_shared<Model>(model.clone())),
        sizes_(change),
        options_(options),
        tries_fallbacks_(tries_fallbacks),
        compared_at_(change.to) {
    if (change.runs_decide_batch) compared_at_[change.batch] = change.from.at(change.batch);
    bind_inputs(*traced_, binding_to(change.from));
    infer(*traced_->graph);
    bind_inputs(model_, std::identity());
    sizes_.track_sizes(model_.graph->inputs());
    const std::vector<Step> traced_steps = steps_of(*traced_->graph);
    std::unordered_map<const Node*, size_t> positions;
    for (const Step& step : steps_of(*model_.graph)) {
      const size_t position = visits_.size();
      Node& node = *step.node;
      visits_.push_back({step, traced_steps[position].node, {node.inputs().begin(), node.inputs().end()}, step.end});
      for (const Value* input : node.inputs()) {
        if (input != nullptr && input->producer() != nullptr) visits_[positions[input->producer()]].last_use = position;
      }
      if (node.is_terminator() && node.graph()->parent() != nullptr) {
        visits_.back().last_use = visits_[positions[node.graph()->parent()]].step.end;
        ran_when_traced_[node.graph()] = can_run(*visits_.back().traced->graph());
      }
      positions[&node] = position;
    }
    steps_left_ = 50'000 + 100 * std::ssize(visits_);
  }

  /// Walks the graph once, and looks ahead wherever there is a choice.
  std::pair<Solution, Outcome> run() {
    Solution solution{.works = true, .traced = traced_};
    Outcome total;
    std::map<std::string, int> name_counts;
    for (size_t position = 0; position < visits_.size(); ++position) {
      const Visit& visit = visits_[position];
      std::string key = visit.step.node->label();
      const int count = visit.step.kind == Step::Kind::leave ? 0 : ++name_counts[key];
      if (count > 1) key += fmt::format("#{}", count);

      const Readings readings = readings_for(position);
      Reading reading;
      if (!readings.empty()) {
        const bool is_plain = readings.size() == 1 && !readings[0].needs_consent;
        reading = is_plain ? readings[0] : answer({key, visit.traced, choose(position, readings, 0).best}, solution);
      }
      total = total.then(take(position, reading, &solution));
      solution.works &= total.works;
      if (!reading.edits.empty()) solution.readings[position] = std::move(reading);
    }
    drop_repeats(solution.demands);
    for (const Value* output : model_.graph->outputs()) solution.outputs.push_back(output->fact.shape);
    return {std::move(solution), total};
  }

 private:
  struct Visit {
    Step step;
    const Node* traced;
    /// As the file has them.
    std::vector<Value*> inputs;
    /// The last step that depends on it.
    size_t last_use = 0;
    /// Inputs of the graph that take the place of edited operands.
    std::map<int, Value*> stand_ins;

    void restore() const {
      for (const auto& [operand, stand_in] : stand_ins) step.node->set_input(operand, inputs[operand]);
    }
    bool is_edited() const {
      return std::ranges::any_of(stand_ins, [&](auto entry) { return step.node->input(entry.first) == entry.second; });
    }
  };
  struct Choices {
    /// Those of the best rank that differ from each other.
    std::vector<Question::Choice> best;
    Outcome outcome;
  };

  Reading answer(const Question& question, Solution& solution) const {
    const Reading& first = question.choices[0].reading;
    if (question.choices.size() == 1 && !first.needs_consent) return first;
    solution.questions.push_back(question);
    const auto given = options_.answers.find(question.key);
    const bool is_valid = given != options_.answers.end() && given->second <= std::ssize(question.choices);
    return is_valid ? question.choices[given->second - 1].reading : first;
  }

  bool is_fixed(const Value* value) const { return value == nullptr || value->is_constant() || fixed_.contains(value); }

  bool is_reached(const Node& node) const {
    const Graph& graph = *node.graph();
    return graph.parent() == nullptr ||
           (is_reached(*graph.parent()) && must_run(graph, ran_when_traced_.at(&graph), sizes_.change()));
  }

  Readings readings_for(size_t position) {
    const Visit& visit = visits_[position];
    Node& node = *visit.step.node;
    visit.restore();
    if (visit.step.kind == Step::Kind::leave || !is_reached(node)) return {};
    if (node.graph()->parent() != nullptr && !ran_when_traced_.at(node.graph())) return {};
    const auto is_fixed_operand = [&](size_t operand) { return is_fixed(node.input(operand)); };
    Readings readings =
        readings_at({node, *visit.traced, sizes_, is_fixed_operand, options_.allow_approximate, model_.opset});
    while (!tries_fallbacks_ && !readings.empty() && readings.back().penalty > readings[0].penalty) readings.pop_back();
    return readings;
  }

  /// Infers one node under one reading.
  Outcome take(size_t position, const Reading& reading, Solution* record = nullptr) {
    if (--steps_left_ < 0) give_up();
    Visit& visit = visits_[position];
    Node& node = *visit.step.node;
    for (size_t i = position; i <= std::max(position, visit.step.end); ++i) visits_[i].restore();
    for (const Edit& edit : reading.edits) {
      Value*& stand_in = visit.stand_ins[edit.operand];
      if (stand_in == nullptr) stand_in = model_.graph->add_input("", {});
      stand_in->fact = edit.fact;
      node.set_input(edit.operand, stand_in);
    }
    if (!is_reached(node)) return {};

    Outcome outcome{.reached = position, .penalty = reading.penalty};
    Demands demands = reading.demands;
    try {
      if (visit.step.kind == Step::Kind::leave) leave(position, demands);
      if (visit.step.kind != Step::Kind::leave) infer_step(visit.step, *visit.traced, &demands);
      if (const auto track = resizable(node).track) (sizes_.*track)(node);
      if (visit.step.kind != Step::Kind::enter) sizes_.track_sizes(node.outputs());
      outcome.fingerprint = fingerprint(position, reading);
      outcome.mixes = mixes_batch(node) ? 1 : 0;
    } catch (const Error& error) {
      outcome.works = false;
      if (record != nullptr && record->works) record->fault = error.what();
    }
    for (Demand& demand : demands) {
      // Axes that were equal in the trace are meant to match, even where one of them has become 1.
      const Sizes& from = sizes_.change().from;
      if (demand.kind == Demand::Kind::broadcast && value_at(demand.found, from) == value_at(demand.wanted, from))
        demand.kind = Demand::Kind::equal;
      outcome.works &= is_met(demand, sizes_.change().to);
      demand.node = visit.traced;
    }
    if (record != nullptr) record->demands.append_range(demands);
    if (record != nullptr && outcome.mixes > 0 && record->mixes_batch == nullptr) record->mixes_batch = visit.traced;

    const bool stays = node.subgraphs().empty() && !is_unpredictable(node) &&
                       std::ranges::all_of(node.inputs(), [&](const Value* input) { return is_fixed(input); });
    for (const Value* output : node.outputs()) {
      if (stays) fixed_.insert(output);
      if (!stays) fixed_.erase(output);
    }
    return outcome;
  }

  /// Infers a node from its edited subgraphs. Their facts stay as they are, for the search may come back into them.
  void leave(size_t position, Demands& demands) {
    const Visit& visit = visits_[position];
    Node& node = *visit.step.node;
    std::vector<std::pair<Value*, Fact>> kept;
    bool is_edited = false;
    for (size_t i = position - 1; visits_[i].step.node != &node; --i) {
      const Node& inner = *visits_[i].step.node;
      is_edited |= visits_[i].is_edited();
      for (Value* value : inner.is_terminator() ? std::span(inner.graph()->inputs()) : inner.outputs())
        kept.emplace_back(value, value->fact);
    }
    infer_step(visit.step, *visit.traced, &demands);
    const bool is_unsteady = is_edited && has_unsteady_state(node, *visit.traced);
    for (auto& [value, fact] : kept) value->fact = std::move(fact);
    if (is_unsteady) throw ShapeError(node, "a value that it carries would change its shape from round to round");
    const Graph* branch = branch_always_taken(node, sizes_.change());
    for (size_t i = 0; branch != nullptr && i < node.outputs().size(); ++i)
      node.output(i)->fact = branch->outputs()[i]->fact;
  }

  bool mixes_batch(const Node& node) const {
    return !sizes_.change().batch.empty() && std::ranges::any_of(combined_axes(node), [&](int64_t axis) {
      return sizes_.holds_batch((*node.input(0)->fact.shape)[axis]);
    });
  }

  /// Two solutions compute the same if each node that depends on its operands' layout has the same shapes and edits.
  /// Where separate runs decide, readings that differ only in the batch count as one.
  size_t fingerprint(size_t position, const Reading& reading) const {
    const Node& node = *visits_[position].step.node;
    if (!node.is_terminator() && only_reshapes(node)) return 0;
    const Sizes& at = node.graph()->parent() == nullptr ? compared_at_ : sizes_.change().to;
    size_t hash = position;
    const auto add = [&](const Expr& size) { hash = hash_combine(hash, value_at(size, at).value_or(-1)); };
    const bool counts_only = !node.is_terminator() && ignores_layout(node);
    for (const Value* input : node.inputs()) {
      if (input == nullptr || !input->fact.shape) continue;
      std::ranges::for_each(counts_only ? Shape{input->fact.shape->count()} : *input->fact.shape, add);
    }
    for (const Edit& edit : reading.edits) {
      if (!edit.is_needed(binding_to(at))) continue;
      hash = hash_combine(hash, std::hash<std::string>()(edit.what));
      std::ranges::for_each(edit.after, add);
    }
    // Fingerprints are added up, so a change in one must not be able to cancel a change in the next.
    return hash_combine(hash ^ (hash >> 29U), position);
  }

  /// A hash of all that the steps from `position` on depend on.
  size_t memo_key(size_t position) const {
    size_t hash = position;
    const auto add = [&](const Expr& size) {
      if (size.is_number() || !sizes_.is_known(size)) {
        hash = hash_combine(hash, size.is_number() ? size.number() : -1);
        return;
      }
      hash = hash_combine(hash, size.hash());
      for (const Composition& part : sizes_.composition(size).parts) hash = hash_combine(hash, part.size.hash());
    };
    for (const Visit& visit : std::span(visits_).first(position)) {
      const Node& node = *visit.step.node;
      if (visit.last_use < position || !is_reached(node)) continue;
      const bool hands_on_inputs = visit.step.kind == Step::Kind::enter || node.is_terminator();
      for (const Value* value : hands_on_inputs ? node.inputs() : node.outputs()) {
        if (value != nullptr && value->fact.shape) std::ranges::for_each(*value->fact.shape, add);
        if (value != nullptr && value->fact.contents) std::ranges::for_each(*value->fact.contents, add);
      }
    }
    return hash;
  }

  Outcome rest_from(size_t position, int depth) {
    Outcome so_far;
    for (; position < visits_.size() && so_far.works; ++position) {
      const Readings readings = readings_for(position);
      if (readings.size() > 1) {
        const size_t key = memo_key(position);
        if (!memo_.contains(key)) memo_[key] = choose(position, readings, depth + 1).outcome;
        return so_far.then(memo_[key]);
      }
      so_far = so_far.then(take(position, readings.empty() ? Reading() : readings[0]));
    }
    return so_far;
  }

  Choices choose(size_t position, const Readings& readings, int depth) {
    constexpr int deepest = 1500;  // keeps within the stack
    if (depth > deepest) give_up();
    const SizeTracker::Mark mark = sizes_.mark();
    const Step& step = visits_[position].step;
    Choices choices;
    std::vector<size_t> fingerprints;
    for (const Reading& reading : readings) {
      Outcome& best = choices.outcome;
      if (!choices.best.empty() && best.works && best.mixes == 0 && reading.penalty > best.penalty) break;
      Outcome outcome = take(position, reading);
      const bool has_result = step.kind == Step::Kind::visit && !step.node->outputs().empty();
      const Question::Choice choice{reading, has_result ? step.node->output()->fact.shape : std::nullopt};
      if (outcome.works) outcome = outcome.then(rest_from(position + 1, depth));
      sizes_.rewind(mark);
      if (choices.best.empty() || outcome.rank() < best.rank()) {
        choices = {{choice}, outcome};
        fingerprints = {outcome.fingerprint};
      } else if (outcome.works && outcome.rank() == best.rank() &&
                 !std::ranges::contains(fingerprints, outcome.fingerprint)) {
        choices.best.push_back(choice);
        fingerprints.push_back(outcome.fingerprint);
      }
    }
    if (fingerprints.size() > 1) choices.outcome.fingerprint = std::ranges::fold_left(fingerprints, 0UZ, hash_combine);
    return choices;
  }

  [[noreturn]] void give_up() const {
    throw SizeRefusal(model_.path.string() + ": its baked sizes can be read in too many ways to try them all",
                      "export it again at the new size");
  }

  Model model_;
  std::shared_ptr<Model> traced_;
  SizeTracker sizes_;
  const SearchOptions& options_;
  bool tries_fallbacks_;
  /// The sizes at which fingerprints are taken.
  Sizes compared_at_;
  std::vector<Visit> visits_;
  std::unordered_map<const Graph*, bool> ran_when_traced_;
  std::unordered_set<const Value*> fixed_;
  std::unordered_map<size_t, Outcome> memo_;
  int64_t steps_left_ = 0;
};

bool runs_as_written(const Model& model, const Sizes& sizes) {
  Model pinned = model.clone();
  bind_inputs(pinned, binding_to(sizes));
  return infer_what_can_be(*pinned.graph).empty();
}

}  // namespace

Solution solve(const Model& model, SizeChange change, const SearchOptions& options) {
  change.runs_as_written = runs_as_written(model, change.to);
  const auto [ordinary, outcome] = Search(model, change, options, false).run();
  if (ordinary.works && outcome.mixes == 0 && outcome.penalty == 0) return ordinary;
  // Where nothing works, the ordinary readings explain it best.
  try {
    const Solution with_fallbacks = Search(model, change, options, true).run().first;
    return with_fallbacks.works ? with_fallbacks : ordinary;
  } catch (const SizeRefusal&) {
    if (ordinary.works) throw;
    return ordinary;
  }
}

}  // namespace onnxfit::resizing
