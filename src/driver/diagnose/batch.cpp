#include "driver/diagnose/batch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "driver/fit/blockers.hpp"
#include "ops/infer.hpp"

namespace onnxfit {
namespace {

using Positions = std::vector<size_t>;

/// Below this it is not worth looking for the member on which a stand-in has failed.
constexpr size_t fewest_worth_running = 5;

std::string prefix_of(size_t position) { return fmt::format("member{}_", position); }

Example side_by_side(std::span<const Example> examples, const Positions& members) {
  Example all{{.opset = examples[members[0]].model.opset}};
  all.samples.resize(
      std::ranges::max(members | std::views::transform([&](size_t i) { return examples[i].samples.size(); })));
  for (const size_t member : members) {
    const auto& [model, samples] = examples[member];
    const std::string prefix = prefix_of(member);
    all.model.ir_version = std::max(all.model.ir_version, model.ir_version);
    all.model.other_opsets.insert_range(model.other_opsets);
    ValueMap map;
    for (const Port& port : model.inputs) {
      Fact fact = port.declared;
      for (Expr& size : fact.shape ? std::span(*fact.shape) : std::span<Expr>())
        size = size.is_number() ? size : Expr::symbol(prefix + size.text());
      map[model.graph->inputs()[&port - model.inputs.data()]] = all.model.add_input(prefix + port.name, fact);
      for (const auto [set, sample] : std::views::enumerate(all.samples))
        sample[prefix + port.name] = samples[set % samples.size()].at(port.name);
    }
    for (const Value& constant : model.graph->constants())
      map[&constant] = all.model.graph->add_constant(*constant.fact.constant, prefix + constant.name);
    for (const Node& node : model.graph->nodes()) {
      Node& copy = all.model.graph->add_copy(node, map);
      copy.name.insert(0, prefix);
      for (Value* output : copy.outputs()) output->name.insert(0, prefix);
    }
    for (const auto [port, value] : std::views::zip(model.outputs, model.graph->outputs()))
      all.model.add_output(prefix + port.name, map.at(value));
  }
  forget(*all.model.graph);
  infer(*all.model.graph);
  return all;
}

}  // namespace

void ask_in_batches(Compiler& compiler, const Target& target, std::span<const Example> examples,
                    const std::function<void(size_t position, const Confirmation& answer)>& report) {
  std::vector<Positions> waiting{std::views::iota(size_t{0}, examples.size()) | std::ranges::to<Positions>()};
  while (!waiting.empty()) {
    Positions members = std::move(waiting.back());
    waiting.pop_back();
    std::erase_if(members,
                  [&](size_t member) { return !causes_and_hazards_in(examples[member].model, target).empty(); });
    if (members.size() == 1) report(members[0], ask(compiler, examples[members[0]]));
    if (members.size() <= 1) continue;

    const Example all = side_by_side(examples, members);
    const auto answer = blockers_in(all.model, target).empty() ? std::optional(ask(compiler, all)) : std::nullopt;
    const bool is_unseen = answer && compiler.runs_models() && answer->input_sets == 0;
    if (answer && answer->accepted() && (!is_unseen || members.size() < fewest_worth_running)) {
      for (const size_t member : members) report(member, *answer);
      continue;
    }
    // The one that the message names goes first and alone. Without a name, the first half does.
    const auto is_named = [&](size_t member) { return answer && answer->message.contains(prefix_of(member)); };
    const auto named = std::ranges::find_if(members, is_named);
    const size_t first_count = named != members.end() ? 1 : members.size() / 2;
    if (named != members.end()) std::swap(*named, members.front());
    waiting.emplace_back(members.begin() + first_count, members.end());
    waiting.emplace_back(members.begin(), members.begin() + first_count);
  }
}

}  // namespace onnxfit
