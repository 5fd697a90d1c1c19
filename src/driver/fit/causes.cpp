#include "driver/fit/causes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_set>

#include "driver/fit/examples.hpp"
#include "driver/fit/sketch.hpp"
#include "ops/traits.hpp"
#include "passes/pad/regions.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

using Group = std::vector<const Blocker*>;

const Origin* origin_of(const Blocker& blocker) {
  return blocker.node != nullptr ? blocker.node->origin.get() : nullptr;
}

/// "rule, other-rule: reason", one line for each reason. Those that name a condition come first.
std::vector<std::string> lines_of(std::vector<Refusal> refusals) {
  // A rule for any operator, such as a change of rank, that changes nothing here is not worth a line.
  std::erase_if(refusals, [](const Refusal& refusal) { return refusal.is_refused_too && refusal.rule->ops.empty(); });
  std::ranges::stable_sort(refusals, {}, &Refusal::is_refused_too);
  std::vector<std::string> lines;
  while (!refusals.empty()) {
    const std::string reason = refusals.front().reason;
    const auto alike =
        std::ranges::stable_partition(refusals, [&](const Refusal& one) { return one.reason != reason; });
    const auto names = alike | std::views::transform([](const Refusal& one) { return one.rule->name; });
    lines.push_back(fmt::format("{}: {}", fmt::join(names, ", "), reason));
    refusals.erase(alike.begin(), alike.end());
  }
  return lines;
}

class CauseFinder {
 public:
  CauseFinder(const SourceModel& source, const Target& target, const Fit& fit) : source_(source), fit_(fit) {
    for (const Blocker& blocker : fit.legalization.blockers) {
      if (blocker.node != nullptr) remaining_.emplace(origin_of(blocker), &blocker);
      if (blocker.node == nullptr) remaining_ids_.insert(blocker.cause.id);
      needs_shapes_ = needs_shapes_ || blocker.cause.code == Code::open_shape;
    }
    for (const DynamicSource& source : fit.padding.sources) dynamic_[source.origin.get()] = &source;
    for (const Node* node : fit.model.graph->all_nodes()) descendants_[node->origin.get()].push_back(node);
    total_work_ = std::max(target.costs.of(*source.canonical().graph), 1.0);
  }

  std::vector<Cause> causes(const std::vector<Blocker>& blockers) const {
    std::vector<const Blocker*> all;
    std::unordered_set<const Origin*> blamed;
    std::unordered_set<std::string> blamed_ids;
    for (const Blocker& blocker : blockers) {
      // One entry for a source of dynamism says it all.
      const bool is_repeat = !blamed.insert(origin_of(blocker)).second &&
                             (dynamic_.contains(origin_of(blocker)) || is_padded_selection(blocker.node));
      if (!is_repeat) all.push_back(&blocker);
      blamed_ids.insert(blocker.cause.id);
    }
    for (const Blocker& blocker : fit_.legalization.blockers) {
      const bool is_new = origin_of(blocker) != nullptr ? blamed.insert(origin_of(blocker)).second
                                                        : !blamed_ids.contains(blocker.cause.id);
      if (is_new) all.push_back(&blocker);
    }
    std::vector<Cause> causes;
    for (const Group& group : grouped(all)) add(causes, describe(group));
    return causes;
  }

 private:
  /// Groups that would read the same become one.
  static void add(std::vector<Cause>& causes, Cause cause) {
    const auto words = [](const Cause& one) { return std::tie(one.constraint, one.op, one.summary, one.remedy); };
    const auto same = std::ranges::find(causes, words(cause), words);
    if (same == causes.end() || cause.nodes.empty()) return causes.push_back(std::move(cause));
    same->nodes.append_range(cause.nodes);
    same->downstream_nodes += cause.downstream_nodes;
    same->extra_work += cause.extra_work;
  }

  std::vector<Group> grouped(const std::vector<const Blocker*>& all) const {
    std::vector<Group> groups;
    std::unordered_map<std::string, size_t> by_key;
    for (const Blocker* blocker : all) {
      const Node* node = blocker->node;
      std::string key = blocker->cause.id + "\n" + (node != nullptr ? node->op : blocker->cause.why);
      // Exporters repeat NonZero for each use of one mask.
      if (node != nullptr && is_selection(*blocker)) key += fmt::format("\n{}", fmt::ptr(mask_behind(*node)));
      const auto [entry, is_new] = by_key.emplace(key, groups.size());
      (is_new ? groups.emplace_back() : groups[entry->second]).push_back(blocker);
    }
    return groups;
  }

  /// Its one operand is its own mask, as NonZero's is.
  static bool selects_by_itself(const Node& node) { return onnxfit::is_selection(node) && node.inputs().size() == 1; }

  static bool is_selection(const Blocker& blocker) {
    return std::ranges::any_of(blocker.node->outputs(), [&](const Value* output) {
      return output->fact.shape && output->fact.shape->depends_on(Source::data) &&
             (blocker.cause.code == Code::data_dependent_shape || selects_by_itself(*blocker.node));
    });
  }

  bool is_padded_selection(const Node* node) const { return is_padded(node) && onnxfit::is_selection(*node); }

  /// Whether padding has rebuilt this node of the user's file.
  bool is_padded(const Node* node) const {
    return node != nullptr && node->made_by.empty() && !fit_.padding.sources.empty() &&
           std::ranges::all_of(fit_.padding.sources, &DynamicSource::padded) && touches_dynamic_sizes(*node);
  }

  static const void* mask_behind(const Node& node) {
    return selects_by_itself(node) ? static_cast<const void*>(node.input(0)) : &node;
  }

  Cause describe(const Group& group) const {
    const TargetCause& found = group.front()->cause;
    Cause cause{.code = std::string(name_of(found.code)),
                .constraint = found.id,
                .summary = found.why,
                .effect = std::string(name_of(found.effect)),
                .compiler_says = found.says,
                .evidence = std::string(name_of(found.evidence))};
    const Node* first = group.front()->node;
    if (first == nullptr) {
      describe_for_model(cause, found);
      return cause;
    }
    cause.op = first->origin && first->made_by.empty() ? first->origin->op : first->op;
    for (const Blocker* blocker : group) cause.nodes.push_back(blocker->node->label());
    if (first->origin) cause.source = source_of(*first->origin);
    cause.before = sketch_of({first});

    const auto is_left = [&](const Blocker* blocker) { return remaining_.contains(origin_of(*blocker)); };
    const auto left = std::ranges::find_if(group, is_left);
    cause.fixable = left == group.end();
    if (cause.fixable) {
      describe_fix(cause, group);
    } else {
      describe_failure(cause, *remaining_.at(origin_of(**left)));
    }
    for (const Blocker* blocker : group) {
      if (const auto found = dynamic_.find(origin_of(*blocker)); found != dynamic_.end())
        describe_dynamism(cause, *found->second);
    }
    return cause;
  }

  void describe_for_model(Cause& cause, const TargetCause& found) const {
    cause.fixable = !remaining_ids_.contains(found.id);
    if (found.code == Code::open_shape) {
      cause.remedy = fmt::format("give the sizes that you will use, as in --shape {}",
                                 fmt::join(example_shapes(source_) | std::views::transform(shell_word), " --shape "));
    } else if (found.code == Code::unsupported_type) {
      cause.remedy = "`onnxfit quantize` fits it, and calibrates it on a folder of your inputs";
    } else if (found.code == Code::compiler_stall && !cause.fixable) {
      cause.remedy = "none, since the fitted model would have that many; each stage of a split has fewer";
    } else if (!cause.fixable) {
      cause.remedy = found.code == Code::interface ? "its values are not known to fit any type that the target takes; "
                                                     "--assume NAME:LOW..HIGH bounds an input"
                                                   : "export the model in another form";
    } else if (found.code == Code::interface) {
      cause.remedy = "it gets a type and rank that the target takes";
    } else {
      cause.remedy = fmt::format("the model is saved again, at opset {}", fit_.model.opset);
    }
  }

  void describe_fix(Cause& cause, const Group& group) const {
    Exactness exactness = Exactness::exact;
    std::set<Assumption> assumptions;
    std::vector<std::string_view> becomes;
    for (const Blocker* blocker : group) {
      const auto found = fit_.legalization.rewrites.find(origin_of(*blocker));
      if (found == fit_.legalization.rewrites.end()) continue;
      const Rewrite& rewrite = found->second;
      exactness = std::max(exactness, rewrite.exactness);
      assumptions.insert_range(rewrite.assumptions);
      cause.extra_work += rewrite.added_work / total_work_;
      // Padding makes helper nodes under the same origin, and their fate says nothing of this operator's.
      const Rule& first = *rewrite.rules.front();
      const bool is_own = !is_padded(blocker->node) || std::ranges::contains(first.ops, blocker->node->full_name());
      if (is_own && !std::ranges::contains(becomes, first.becomes)) becomes.push_back(first.becomes);
      for (const Rule* rule : rewrite.rules) {
        if (!std::ranges::contains(cause.rules, rule->name)) cause.rules.emplace_back(rule->name);
      }
    }
    const auto made = descendants_.find(origin_of(*group.front()));
    if (made != descendants_.end()) cause.after = sketch_of(made->second);

    if (!becomes.empty()) {
      cause.remedy = fmt::format("{} becomes {}", group.size() > 1 ? "each" : "it", fmt::join(becomes, ", or "));
    } else if (std::ranges::any_of(group, [&](const Blocker* blocker) { return is_padded(blocker->node); })) {
      cause.remedy = "it is rebuilt on the padded rows, in a form that the target takes";
    } else if (made == descendants_.end()) {
      cause.remedy = "it is folded away, or becomes part of a neighbour";
    } else {
      cause.remedy = fmt::format(
          "the target takes it once its neighbours are rewritten and the model is saved at opset {}", fit_.model.opset);
    }
    // A condition is named if it had to be assumed; otherwise value ranges have settled it.
    if (exactness == Exactness::conditional)
      exactness = computes_with_floats(group) ? Exactness::rounding : Exactness::exact;
    cause.exactness = name_of(exactness);
    if (!assumptions.empty()) {
      cause.exactness += fmt::format(
          ", if {}", fmt::join(assumptions | std::views::transform([](Assumption a) { return text_of(a); }), " and "));
    }
  }

  /// Whether anything that these nodes have become can round.
  bool computes_with_floats(const Group& group) const {
    const auto can_round = [](const Node* node) {
      return is_float(node->output()->fact.type) && !node->is_materialization && !only_moves(*node);
    };
    return std::ranges::any_of(group, [&](const Blocker* blocker) {
      const auto found = descendants_.find(origin_of(*blocker));
      return found != descendants_.end() && std::ranges::any_of(found->second, can_round);
    });
  }

  void describe_failure(Cause& cause, const Blocker& blocker) const {
    cause.declined = lines_of(blocker.failure.refusals);
    const auto is_unpadded = [](const DynamicSource& source) { return !source.padded; };
    const bool follows_unpadded = !dynamic_.contains(origin_of(blocker)) && touches_dynamic_sizes(*blocker.node) &&
                                  std::ranges::any_of(fit_.padding.sources, is_unpadded);
    const bool follows_open = needs_shapes_ && !blocker.failure.refusals.empty();
    cause.awaits_sizes = follows_open || follows_unpadded;
    if (follows_open) {
      cause.remedy = "none while input sizes are open; give --shape and check again";
    } else if (blocker.cause.code == Code::quantized_index) {
      cause.remedy = "none; `onnxfit quantize` on the float model leaves such numbers unquantized";
    } else if (follows_unpadded) {
      cause.remedy = "none while an earlier node's size has no bound";
    } else if (blocker.cause.id != cause.constraint) {
      cause.remedy = "none, since what it becomes is refused too: " + blocker.cause.why;
    } else {
      cause.remedy = cause.declined.empty() ? "none, since onnxfit has no rule for it; --define can give it one"
                                            : "none, since no rule applies:";
    }
  }

  static void describe_dynamism(Cause& cause, const DynamicSource& source) {
    cause.downstream_nodes = std::max(cause.downstream_nodes, source.downstream_nodes);
    if (!source.gives.empty()) {
      cause.code = name_of(Code::data_dependent_shape);
      cause.summary = fmt::format("{} gives {}", cause.op, source.gives);
    }
    if (cause.fixable != source.padded) return;
    cause.remedy = source.remedy_or_reason;
    cause.declined.clear();
  }

  const SourceModel& source_;
  const Fit& fit_;
  std::unordered_map<const Origin*, const Blocker*> remaining_;
  std::unordered_set<std::string> remaining_ids_;
  std::unordered_map<const Origin*, const DynamicSource*> dynamic_;
  std::unordered_map<const Origin*, std::vector<const Node*>> descendants_;
  bool needs_shapes_ = false;
  double total_work_ = 1;
};

}  // namespace

std::vector<Cause> causes_of(const SourceModel& source, const Target& target, const std::vector<Blocker>& blockers,
                             const Fit& fit) {
  if (blockers.empty() && fit.is_whole()) return {};
  return CauseFinder(source, target, fit).causes(blockers);
}

}  // namespace onnxfit
