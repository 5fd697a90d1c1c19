#include "driver/split/partition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "driver/fit/pipeline.hpp"
#include "driver/fit/verified_fit.hpp"
#include "ops/traits.hpp"
#include "passes/buckets/buckets.hpp"
#include "passes/legalize/interface.hpp"
#include "passes/partition/cutter.hpp"
#include "passes/precision/class_offsets.hpp"
#include "support/error.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

/// The host is taken to be this much slower than the target, and a further stage to cost this share of the model.
constexpr double host_slowness = 6, stage_price = 0.05;
/// A rewrite that adds more than this share of the whole model's work is better left undone, with the node on the host.
constexpr double dear_rewrite = 0.5;
/// Each pass moves the nodes that a stage could not fit to the host, which changes the stages.
constexpr int most_passes = 16;

const Node* outermost(const Node* node) {
  while (node->graph()->parent() != nullptr) node = node->graph()->parent();
  return node;
}

void require_known(const Model& original, const Cuts& cuts) {
  std::vector<std::string> nodes, tensors;
  for (const Node* node : original.graph->all_nodes()) {
    nodes.insert(nodes.end(), {node->label(), node->origin ? node->origin->op : node->op});
    for (const Value* output : node->outputs()) tensors.push_back(output->name);
  }
  const auto require_among = [&](const std::string& name, const std::vector<std::string>& known,
                                 std::string_view what) {
    if (std::ranges::contains(known, name)) return;
    const auto close = nearest(name, known);
    throw Error(fmt::format("{} has no {} called '{}'", original.path.string(), what, name),
                close ? fmt::format("did you mean '{}'?", *close) : "look the name up in a viewer such as Netron");
  };
  for (const std::string& name : cuts.host_nodes) require_among(name, nodes, "node or operator");
  for (const std::string& name : cuts.tensors) require_among(name, tensors, "computed tensor");
}

/// The user's nodes that their flags send to the host. Those are found in the original, where no name is lost yet.
std::unordered_map<const Origin*, std::string> chosen_by_user(const Model& original, const Cuts& cuts) {
  std::unordered_map<const Origin*, std::string> chosen;
  std::unordered_map<const Value*, std::string> behind_cut;
  for (const Node& node : original.graph->nodes()) {
    for (const Value* operand : operands_of(node)) {
      const auto found = behind_cut.find(operand);
      if (found == behind_cut.end()) continue;
      const std::string tensor = found->second;
      chosen.emplace(node.origin.get(), "it comes after --cut " + tensor);
      for (const Value* output : node.outputs()) behind_cut.emplace(output, tensor);
    }
    for (const Value* output : node.outputs()) {
      if (std::ranges::contains(cuts.tensors, output->name)) behind_cut.emplace(output, output->name);
    }
  }
  for (const Node* node : original.graph->all_nodes()) {
    for (const std::string& name : cuts.host_nodes) {
      if (name == node->label() || (node->origin && name == node->origin->op))
        chosen.emplace(node->origin.get(), "--host " + name);
    }
  }
  return chosen;
}

/// A flag may name what exists and still move nothing: an output that no node reads, or a node that folding removes.
void require_effect(const SourceModel& source, const Cuts& cuts) {
  const auto require_nodes = [&](const Cuts& one, const std::string& flag) {
    const auto chosen = chosen_by_user(source.original(), one);
    const auto is_chosen = [&](const Node* node) { return chosen.contains(node->origin.get()); };
    if (std::ranges::any_of(source.canonical().graph->all_nodes(), is_chosen)) return;
    throw Error(fmt::format("{} moves no node of {} to the host, once constants are folded and no-ops removed", flag,
                            source.original().path.string()),
                "leave it out, or name what comes earlier in the main graph");
  };
  for (const std::string& name : cuts.host_nodes) require_nodes({.host_nodes = {name}}, "--host " + name);
  for (const std::string& name : cuts.tensors) require_nodes({.tensors = {name}}, "--cut " + name);
}

/// Cuts one model, padded or not.
class Partitioner {
 public:
  Partitioner(const SourceModel& source, const Model& canonical, const Target& target, Padding padding,
              const std::unordered_map<const Origin*, std::string>& chosen)
      : source_(source), target_(target), has_buckets_(padding == Padding::from_inputs) {
    Fit made_static = make_static(canonical, target, source.options(), padding);
    whole_ = std::move(made_static.model);
    padding_ = std::move(made_static.padding);
    padding_.assumptions = made_static.log.assumptions;
    give_outputs_their_own_nodes(whole_);
    // Padding makes many nodes of one, and each of them is placed by itself.
    for (Node* node : whole_.graph->all_nodes()) {
      if (const auto found = chosen.find(node->origin.get()); found != chosen.end()) {
        host_.emplace(outermost(node), found->second);
        chosen_left_.insert(found->first);
      }
      node->origin = std::make_shared<Origin>(node->origin ? *node->origin : Origin());
      by_origin_[node->origin.get()] = outermost(node);
    }
    if (target.half_floats) {
      for (const Node* node : far_moved_boxes(*whole_.graph) | std::views::join)
        host_.emplace(node, "it has boxes that are moved apart by class, past what FP16 holds to a pixel");
    }
    total_work_ = target.costs.of(*(has_buckets_ ? whole_ : canonical).graph);
  }

  bool has_padded() const { return std::ranges::any_of(padding_.sources, &DynamicSource::padded); }

  /// How many of the nodes that the user wants on the host are still there. Padding can dissolve them.
  size_t chosen_left() const { return chosen_left_.size(); }

  std::optional<Partition> run() {
    for (int pass = 0; pass < most_passes; ++pass) {
      HostNodes host = host_;
      const std::vector<Slot> slots = place(*whole_.graph, host, target_);
      if (std::ranges::none_of(slots, &Slot::on_target)) return std::nullopt;
      const size_t known = host_.size();
      auto attempt = cut(slots, host);
      if (host_.size() == known) return attempt;
    }
    return std::nullopt;
  }

 private:
  /// Adds to host_ what a stage could not fit; the result then is of no use.
  std::optional<Partition> cut(const std::vector<Slot>& slots, const HostNodes& host) {
    Partition result{.padded_outputs = padding_.padded_outputs, .assumptions = padding_.assumptions};
    Cutter cutter(whole_, slots);
    Progress progress("fitting stages", slots.size());
    for (size_t i = 0; i < slots.size(); ++i, progress.advance()) {
      Model piece = cutter.cut(i);
      Stage stage{.on_target = slots[i].on_target};
      if (stage.on_target) {
        Fit fitted = fit(piece, target_, source_.options(),
                         {.pad = false, .padded_outputs = padded_within(piece), .guesses = guesses_});
        note_misfits(slots[i], piece, fitted);
        if (fitted.is_whole()) cutter.note_outputs(fitted.model);
        result.assumptions.merge(fitted.log.assumptions);
        stage.model = std::move(fitted.model);
      } else {
        auto exported = for_host(std::move(piece));
        if (!exported) return std::nullopt;
        stage.model = std::move(*exported);
        stage.host_nodes = reasons_in(slots[i], host);
      }
      stage.work = target_.costs.of(*stage.model.graph);
      result.stages.push_back(std::move(stage));
    }
    return result;
  }

  std::vector<std::string> padded_within(const Model& piece) const {
    std::vector<std::string> names = padding_.padded_outputs;
    std::erase_if(names, [&](const std::string& name) {
      return !std::ranges::contains(piece.outputs, name + "_shape", &Port::name);
    });
    return names;
  }

  void note_misfits(const Slot& slot, const Model& piece, const Fit& fitted) {
    const size_t known = host_.size();
    const auto send = [&](const Origin* origin, const std::string& why) {
      if (const auto found = by_origin_.find(origin); found != by_origin_.end()) host_.emplace(found->second, why);
    };
    // Buckets are asked for so that the layers run on the target.
    const auto is_kept = [&](const Origin* origin) {
      return has_buckets_ && multiply_adds(*by_origin_.at(origin)) > 0;
    };
    for (const Blocker& blocker : fitted.legalization.blockers) {
      if (blocker.node != nullptr) send(blocker.node->origin.get(), "the target refuses it: " + blocker.cause.why);
    }
    for (const auto& [origin, rewrite] : fitted.legalization.rewrites) {
      if (rewrite.added_work > dear_rewrite * total_work_ && by_origin_.contains(origin) && !is_kept(origin) &&
          rewrite.added_work > host_slowness * target_.costs.of(*by_origin_.at(origin))) {
        send(origin, "its rewrite for the target would cost far more than running it on the host");
      }
    }
    note_refused_ports(piece, fitted.model, send);
    if (fitted.is_whole() || host_.size() > known) return;
    for (const Node* node : slot.nodes) {
      host_.emplace(node, "the target refuses its stage: " + fitted.legalization.blockers.front().cause.why);
    }
  }

  template <class Send>
  void note_refused_ports(const Model& piece, const Model& fitted, const Send& send) const {
    for (size_t i = 0; i < piece.inputs.size(); ++i) {
      for (const TargetCause& cause : target_.input_causes(*fitted.graph->inputs()[i])) {
        for (const Use& use : piece.graph->inputs()[i]->uses())
          send(use.node->origin.get(), "the target refuses its input: " + cause.why);
      }
    }
    for (size_t i = 0; i < piece.outputs.size(); ++i) {
      const Value &before = *piece.graph->outputs()[i], &after = *fitted.graph->outputs()[i];
      const Origin* origin = before.producer() != nullptr ? before.producer()->origin.get() : nullptr;
      for (const TargetCause& cause : target_.output_causes(after))
        send(origin, "the target refuses its output: " + cause.why);
      const std::string& name = piece.outputs[i].name;
      const bool is_described_elsewhere =
          std::ranges::contains(padding_.padded_outputs, name) && !std::ranges::contains(padded_within(piece), name);
      if (before.fact.rank() != after.fact.rank() && (is_described_elsewhere || !after.fact.is_static())) {
        send(origin, "its result would change its rank on the target");
      }
    }
  }

  /// Padding and clean-up leave nodes that the original's opset cannot spell.
  std::optional<Model> for_host(Model piece) const {
    if (can_be_saved(piece)) return piece;
    for (const int opset : {piece.opset, std::max(piece.opset, 18)}) {
      Fit lowered = fit(piece, find_target(fmt::format("opset-{}", std::max(opset, oldest_opset))), {}, {.pad = false});
      if (can_be_saved(lowered.model)) return std::move(lowered.model);
    }
    return std::nullopt;
  }

  static std::vector<StageDescription::HostNode> reasons_in(const Slot& slot, const HostNodes& host) {
    std::vector<StageDescription::HostNode> reasons;
    for (const Node* node : slot.nodes) {
      const auto found = host.find(node);
      reasons.push_back(
          {node->label(), node->op, found != host.end() ? found->second : "it makes a constant that this stage reads"});
    }
    return reasons;
  }

  const SourceModel& source_;
  const Target& target_;
  bool has_buckets_;
  Model whole_;
  PaddingReport padding_;
  HostNodes host_;
  std::unordered_map<const Origin*, const Node*> by_origin_;
  std::unordered_set<const Origin*> chosen_left_;
  double total_work_ = 0;
  std::shared_ptr<Search::Guesses> guesses_ = std::make_shared<Search::Guesses>();
};

double price_of(const Partition& partition, double total_work) {
  double price = 0;
  for (const Stage& stage : partition.stages)
    price += stage.work * (stage.on_target ? 1 : host_slowness) + stage_price * total_work;
  return price;
}

}  // namespace

std::optional<Partition> partition(const SourceModel& source, const Target& target, const Fit& whole,
                                   const Cuts& cuts) {
  require_known(source.original(), cuts);
  require_effect(source, cuts);
  const auto chosen = chosen_by_user(source.original(), cuts);
  const double total_work = target.costs.of(*source.canonical().graph);

  std::optional<Partition> best;
  const auto consider = [&](std::optional<Partition> candidate) {
    if (candidate && (!best || price_of(*candidate, total_work) < price_of(*best, total_work)))
      best = std::move(candidate);
  };
  if (whole.is_whole() && chosen.empty()) {
    best = Partition{.padded_outputs = whole.padding.padded_outputs, .assumptions = whole.log.assumptions};
    best->stages.push_back({whole.model.clone(), true, whole.work});
    if (whole.work <= (1 + dear_rewrite) * total_work) return best;
  }
  Partitioner plain(source, source.canonical(), target, Padding::none, chosen);
  consider(plain.run());
  const bool is_mostly_on_target = best && price_of(*best, total_work) < 2 * total_work;
  if (!is_mostly_on_target) {
    Partitioner padded(source, source.canonical(), target, Padding::everywhere, chosen);
    if (padded.has_padded() && padded.chosen_left() >= plain.chosen_left()) consider(padded.run());
  }
  return best;
}

std::optional<double> share_of_a_split(const SourceModel& source, const Target& target, const Fit& whole) {
  const auto parts = partition(source, target, whole, {});
  if (!parts || parts->stages.size() == 1) return std::nullopt;
  return price_of(*parts, target.costs.of(*source.canonical().graph)) / whole.work;
}

std::optional<Partition> partition(const SourceModel& source, const Target& target, const Buckets& buckets,
                                   const Cuts& cuts) {
  require_known(source.original(), cuts);
  require_effect(source, cuts);
  const auto chosen = chosen_by_user(source.original(), cuts);
  Target with_static_shapes = target;
  with_static_shapes.open_shapes = false;
  Partition all;
  for (const BucketSizes& capacities : buckets.variants()) {
    Model limited = source.canonical().clone();
    limit_axes(limited, buckets, capacities);
    canonicalize(limited, canonicalization({.evaluator = &reference_evaluator}));
    auto variant = Partitioner(source, limited, with_static_shapes, Padding::from_inputs, chosen).run();
    if (!variant) return std::nullopt;
    all.assumptions.merge(variant->assumptions);
    for (Stage& stage : variant->stages) all.stages.emplace_back(std::move(stage)).sizes = capacities;
  }
  return all;
}

}  // namespace onnxfit
