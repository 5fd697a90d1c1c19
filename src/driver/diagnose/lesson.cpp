#include "driver/diagnose/lesson.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "driver/diagnose/batch.hpp"
#include "driver/diagnose/variants.hpp"
#include "driver/diagnose/witness.hpp"
#include "support/error.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"
#include "verify/confirm.hpp"

namespace onnxfit {
namespace {

using Verdict = Confirmation::Verdict;

/// Each variant of a stall may cost the whole time limit.
constexpr size_t most_variants_of_a_stall = 4;

/// The last node, and those that are tied to it by tensors.
std::vector<const Node*> connected_to_last(const std::vector<const Node*>& nodes) {
  const auto share_a_tensor = [](const Node* a, const Node* b) {
    return std::ranges::any_of(a->inputs(), [&](const Value* operand) {
      return operand != nullptr && (operand->producer() == b || std::ranges::contains(b->inputs(), operand));
    });
  };
  std::vector<const Node*> reached{nodes.back()};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const Node* node : nodes) {
      const bool is_tied = share_a_tensor(node, reached[next]) || share_a_tensor(reached[next], node);
      if (is_tied && !std::ranges::contains(reached, node)) reached.push_back(node);
    }
  }
  return nodes | std::views::filter([&](const Node* node) { return std::ranges::contains(reached, node); }) |
         std::ranges::to<std::vector>();
}

std::vector<const Node*> culprits_in(const Model& model) {
  std::vector<const Node*> nodes;
  for (const Node& node : model.graph->nodes()) {
    if (!is_plain_neighbour(node)) nodes.push_back(&node);
  }
  return connected_to_last(nodes);
}

std::string id_for(const Observations& seen, const Form& form) {
  constexpr size_t most_named = 3;
  const auto ops = seen.culprits | std::views::take(most_named) | std::views::transform(&Node::op);
  return lowercase(fmt::format("{}-{:04x}", fmt::join(ops, "-"), std::hash<std::string>()(form.text()) & 0xffffU));
}

/// The experiments on one failing piece.
class Study {
 public:
  Study(Example piece, Reducer& reducer, Compiler& compiler, const Target& target)
      : compiler_(compiler), target_(target), symptom_(reducer.symptom()), near_misses_(reducer.take_accepted()) {
    failing_.push_back(std::move(piece));
  }

  const Example& smallest() const { return failing_.front(); }

  /// A node at the edge may matter only by being there, as when a fault shows on any computed operand.
  void replace_mere_neighbours() {
    for (size_t position = 0; position < smallest().model.graph->nodes().size(); ++position) {
      if (culprits_in(smallest().model).size() == 1) return;
      auto plainer = with_plain_neighbour(smallest(), position);
      if (plainer && try_out(std::move(*plainer))) std::swap(failing_.front(), failing_.back());
    }
  }

  void vary(size_t most) {
    std::vector<Example> variants = variants_of(smallest(), most);
    Progress progress("varying the nodes at fault", variants.size());
    for (Example& variant : variants) {
      try_out(std::move(variant));
      progress.advance();
    }
  }

  Observations observations(std::span<const Model> accepted, Verdict verdict) const {
    Observations seen{culprits_in(smallest().model), smallest().model.opset};
    for (const Example& example : failing_) seen.failing.push_back(&example.model);
    for (const Model& model : near_misses_) seen.near_misses.push_back(&model);
    for (const Model& model : accepted) {
      for (const Node& node : model.graph->nodes()) {
        // Later nodes may have hidden a wrong result.
        const bool was_seen = verdict != Verdict::miscomputed || node.output()->is_output();
        if (was_seen && !node.output()->is_constant()) seen.taken.emplace_back(&node, model.opset);
      }
    }
    return seen;
  }

  std::vector<std::string> failing_siblings(const Node& culprit, Verdict verdict) {
    std::vector<std::string> ops, failed;
    std::vector<Example> examples;
    for (auto& [op, example] : with_sibling_operators(smallest(), culprit)) {
      if (is_foreseen(example, target_)) continue;
      ops.push_back(op);
      examples.push_back(std::move(example));
    }
    ask_in_batches(compiler_, target_, examples, [&](size_t position, const Confirmation& answer) {
      if (answer.verdict == verdict) failed.push_back(ops[position]);
    });
    return failed;
  }

  /// Puts the smallest graph into the lesson, and tries whether its text alone fails too.
  void write_down(Lesson& lesson) {
    try {
      lesson.graph = witness_text(smallest().model);
      const TemporaryFolder folder;
      write_file(folder / "witness.onnx", encode_witness(lesson.graph));
      lesson.is_witnessed = symptom_.shown_by(confirm(compiler_, folder / "witness.onnx", {.is_searching = true}));
    } catch (const Error&) {
      lesson.graph.clear();
    }
  }

 private:
  /// Whether it fails in the same way.
  bool try_out(Example example) {
    if (is_foreseen(example, target_)) return false;
    const Confirmation answer = ask(compiler_, example);
    if (answer.accepted()) near_misses_.push_back(std::move(example.model));
    if (answer.accepted() || !symptom_.shown_by(answer)) return false;
    failing_.push_back(std::move(example));
    return true;
  }

  Compiler& compiler_;
  const Target& target_;
  const Symptom& symptom_;
  /// The first is the one that is varied.
  std::deque<Example> failing_;
  std::vector<Model> near_misses_;
};

}  // namespace

std::string Lesson::text(const Form& form) const {
  std::string text = fmt::format("[[refuses]]\nid = {}\n{}", toml_string(id), form.text());
  if (answer.verdict != Verdict::refused) text += fmt::format("effect = \"{}\"\n", name_of(effect_of(answer.verdict)));
  const bool has_own_words = answer.verdict == Verdict::refused || answer.verdict == Verdict::fallback;
  if (has_own_words && !says.empty()) text += fmt::format("says = {}\n", toml_string(says));
  if (!is_witnessed && answer.verdict == Verdict::miscomputed) text += "only_if = \"the data brings it out\"\n";
  text += "evidence = \"measured\"\n";
  if (is_witnessed) return text + fmt::format("witness = '''{}'''\n", graph);
  const std::string note =
      fmt::format("With other weights or inputs, this failed: {}\n{}", printable(answer.message), graph);
  if (!graph.empty()) text += fmt::format("# {}\n", fmt::join(split_at(note, '\n'), "\n# "));
  return text;
}

std::optional<Lesson> learn_from(const Example& example, const Confirmation& failure, Compiler& compiler,
                                 const Target& target, std::span<const Model> accepted, size_t most_variants) {
  // A piece has inputs and outputs of its own, so it may meet a known cause that the whole does not.
  const auto is_known = [&](const Model& piece, const std::vector<NamedTensors>& samples) {
    const auto part = Example::of(piece.clone(), samples);
    return part && is_foreseen_as(effect_of(failure.verdict), *part, target);
  };
  const bool is_new = !is_foreseen_as(effect_of(failure.verdict), example, target);
  Reducer reducer(example.model, compiler, failure, example.samples, is_new ? Reducer::Excuse(is_known) : nullptr);
  auto piece = reducer.reduce(nodes_named_in(failure.message, *example.model.graph));
  if (!piece) return std::nullopt;
  Lesson lesson{.answer = piece->answer, .says = reducer.symptom().fragment_of(piece->answer.message)};

  // One that ONNX Runtime does not run cannot be varied, since nothing would tell a valid variant from a broken one.
  auto runnable = Example::of(piece->model.clone(), piece->samples);
  Study study({std::move(piece->model), runnable ? runnable->samples : piece->samples}, reducer, compiler, target);
  if (runnable) {
    study.replace_mere_neighbours();
    study.vary(failure.verdict == Verdict::stalled ? most_variants_of_a_stall : most_variants);
  }
  const Observations seen = study.observations(accepted, failure.verdict);
  lesson.widest = widest_form(seen);
  lesson.narrowest = narrowest_form(seen, lesson.widest);
  // A fault of an operator in any form is its own. One of a rank or a type may be its siblings' too.
  if (runnable && seen.culprits.size() == 1 && !lesson.widest.clauses.empty() && !accepted.empty())
    lesson.widest.ops.append_range(study.failing_siblings(*seen.culprits[0], failure.verdict));
  lesson.id = id_for(seen, lesson.widest);
  study.write_down(lesson);
  return lesson;
}

Effect effect_of(Verdict verdict) {
  return verdict == Verdict::fallback      ? Effect::fallback
         : verdict == Verdict::miscomputed ? Effect::wrong
         : verdict == Verdict::crashed     ? Effect::crashes
         : verdict == Verdict::stalled     ? Effect::stalls
                                           : Effect::refused;
}

}  // namespace onnxfit
