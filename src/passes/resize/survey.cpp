// The sizes that each input axis may have: in the file as it is, and with its baked sizes repaired.
#include <fmt/format.h>

#include <algorithm>

#include "passes/resize/explain.hpp"
#include "support/text.hpp"

namespace onnxfit {
namespace {

using namespace resizing;

struct Axis {
  std::string input;
  int64_t position;
  Expr declared;
  std::string symbol;
};

class Survey {
 public:
  Survey(const Model& model, const ResizeOptions& options)
      : model_(model.clone()), options_{.allow_approximate = options.allow_approximate} {
    name_axes();
    Model inferred = model.clone();
    infer(*inferred.graph);
    result_.notes.append_range(blind_spots(inferred));
    const Demands declared_demands = demands_of(*inferred.graph);
    Sizes wish;
    for (const Axis& axis : axes_) {
      if (!axis.declared.is_number()) wish.emplace(axis.symbol, sample_size);
    }
    const auto found = sizes_near(declared_demands, wish);
    if (!found) result_.notes.emplace_back("no sizes of the open axes were found at which the model runs");
    runs_ = found.has_value();
    base_.merge(Sizes(found.value_or(wish)));
  }

  ShapesResult run() {
    std::map<std::string, AxisSizes> by_symbol;
    for (const Axis& axis : axes_) {
      if (!by_symbol.contains(axis.symbol)) by_symbol[axis.symbol] = sizes_of(axis);
      AxisSizes& sizes = result_.axes.emplace_back(by_symbol[axis.symbol]);
      sizes.input = axis.input;
      sizes.axis = axis.position;
      sizes.declared = axis.declared.text();
    }
    if (runs_) add_couplings();
    return std::move(result_);
  }

 private:
  /// Equal sizes at the same place in several inputs are taken to be one axis, as a batch or a length is.
  void name_axes() {
    for (size_t i = 0; i < model_.inputs.size(); ++i) {
      auto& shape = model_.graph->inputs()[i]->fact.shape;
      if (!shape) result_.notes.push_back(fmt::format("input '{}' declares no shape", model_.inputs[i].name));
      for (int64_t position = 0; shape && position < shape->rank(); ++position) {
        Expr& size = (*shape)[position];
        if (size == 0) continue;
        const auto twin = std::ranges::find_if(
            axes_, [&](const Axis& other) { return other.position == position && other.declared == size; });
        const std::string symbol = !size.is_number()     ? size.text()
                                   : twin != axes_.end() ? twin->symbol
                                                         : axis_name(model_.inputs[i], position);
        if (size.is_number()) base_[symbol] = size.number();
        axes_.push_back({model_.inputs[i].name, position, size, symbol});
        size = Expr::symbol(symbol);
      }
    }
  }

  /// The model with only these axes as symbols, and the others at their base sizes.
  Model with_symbols(const std::vector<std::string>& symbols) const {
    Sizes others = base_;
    for (const std::string& symbol : symbols) others.erase(symbol);
    Model model = model_.clone();
    bind_inputs(model, binding_to(others));
    return model;
  }

  /// What refuses the nearest size that is not in the set, a larger one first.
  std::optional<SizeLimit> limit_on(const Demands& demands, const std::string& symbol, const SizeSet& set) const {
    Sizes sizes = base_;
    int64_t& size = sizes[symbol];
    const int64_t base = size;
    while (size <= set.tried_up_to && set.contains(size)) ++size;
    if (size > set.tried_up_to) size = std::min(base, set.tried_up_to);
    while (size > 0 && set.contains(size)) --size;
    const std::vector<SizeLimit> limits = size > 0 ? limits_at(demands, sizes) : std::vector<SizeLimit>();
    if (limits.empty()) return std::nullopt;
    SizeLimit limit = limits[0];
    limit.problem = fmt::format("at {}, {}", size, limit.problem);
    return limit;
  }

  AxisSizes sizes_of(const Axis& axis) {
    const int64_t limit = limit_for(base_.at(axis.symbol));
    const Model model = with_symbols({axis.symbol});
    const Demands demands = demands_of(*model.graph);
    const SizeSet as_is = sizes_along(demands, axis.symbol, base_, limit);
    AxisSizes sizes{
        .as_is = as_is.text(), .tried_up_to = as_is.tried_up_to, .limit = limit_on(demands, axis.symbol, as_is)};
    if (!runs_ || as_is.is_everything() || (!axis.declared.is_number() && as_is.is_endless())) return sizes;

    SizeChange change{.from = base_, .to = base_};
    change.runs_decide_batch = axis.position == 0 && base_.at(axis.symbol) == 1;
    if (change.runs_decide_batch) change.batch = axis.symbol;
    const Solution solution = general_solution(model, change, {axis.symbol}, options_);
    const SizeSet repaired = sizes_along(solution.demands, axis.symbol, base_, limit);
    const auto is_new = [&](int64_t size) { return !as_is.contains(size); };
    const auto after_repair = limit_on(solution.demands, axis.symbol, repaired);
    if (!solution.fault.empty()) return sizes;
    if (repaired.is_everything() || std::ranges::any_of(repaired.members, is_new)) {
      sizes.repaired = repaired.text();
      sizes.limit_after_repair = after_repair;
      if (sizes.limit) sizes.limit = as_baked(*sizes.limit);
    } else if (after_repair) {
      // The first Reshape only echoes the weight behind it.
      sizes.limit = after_repair;
    }
    if (!repaired.is_endless()) held_.push_back(axis.symbol);
    return sizes;
  }

  /// Two axes that are each held to a few sizes may be held only by their product.
  void add_couplings() {
    if (held_.size() < 2) return;
    const Model model = with_symbols(held_);
    SizeChange change{.from = base_, .to = base_};
    for (const std::string& symbol : held_) change.to[symbol] *= 2;
    const Solution solution = solve(model, change, options_);
    for (const Demand& demand : solution.demands) {
      const std::vector<std::string> symbols = symbols_of(demand);
      const auto is_held = [&](const std::string& symbol) { return std::ranges::contains(held_, symbol); };
      if (demand.kind != Demand::Kind::equal || symbols.size() != 2 || !std::ranges::all_of(symbols, is_held)) continue;
      if (!demand.found.is_number() && !demand.wanted.is_number() && demand.found.symbols().size() == 2) continue;
      SizeCoupling coupling{fmt::format("{} = {}", demand.found, demand.wanted), limit_of(demand, {}),
                            examples(solution.demands, symbols[0], symbols[1])};
      if (coupling.examples.empty()) continue;
      result_.couplings.push_back(std::move(coupling));
      return;
    }
  }

  /// Other pairs that work, at simple ratios to the base size.
  std::vector<std::string> examples(const Demands& demands, const std::string& first, const std::string& second) const {
    std::vector<std::string> found;
    for (const auto& [above, below] : {std::pair(1, 2), {2, 3}, {3, 2}, {2, 1}, {1, 3}, {3, 1}}) {
      Sizes sizes = base_;
      sizes[first] = base_.at(first) * above / below;
      const int64_t wish = base_.at(second) * below / above;
      sizes.erase(second);
      const auto pair =
          sizes[first] > 0 && found.size() < 4 ? sizes_near(demands, {{second, wish}}, sizes) : std::nullopt;
      if (pair) found.push_back(fmt::format("{}={} {}={}", first, sizes[first], second, pair->at(second)));
    }
    return found;
  }

  Model model_;
  SearchOptions options_;
  std::vector<Axis> axes_;
  /// Sizes at which the model runs.
  Sizes base_;
  bool runs_ = false;
  std::vector<std::string> held_;
  ShapesResult result_;
};

}  // namespace

std::vector<std::string> blind_spots(const Model& model, bool counts_subgraphs) {
  std::vector<const Node*> nested, unknown;
  const auto is_vague = [](const Value* value) {
    return value != nullptr && value->fact.container == Container::tensor &&
           (!value->fact.shape || value->fact.shape->depends_on(Source::analysis));
  };
  for (const Node& node : model.graph->nodes()) {
    if (counts_subgraphs && !node.subgraphs().empty()) nested.push_back(&node);
    if (node.is_used(0) && is_vague(node.output()) && std::ranges::none_of(node.inputs(), is_vague))
      unknown.push_back(&node);
  }
  std::vector<std::string> notes;
  const auto add = [&](const std::vector<const Node*>& nodes, std::string_view where) {
    if (nodes.empty()) return;
    notes.push_back(fmt::format("sizes are not followed {} {}, first {} '{}'", where,
                                counted(std::ssize(nodes), "node"), nodes[0]->op, nodes[0]->label()));
  };
  add(nested, "into the subgraphs of");
  add(unknown, "past");
  return notes;
}

ShapesResult survey_sizes(const Model& model, const ResizeOptions& options) { return Survey(model, options).run(); }

}  // namespace onnxfit
