#include "passes/resize/sites.hpp"

#include <algorithm>
#include <unordered_map>

#include "ops/traits.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit::resizing {
namespace {

/// An operand, with guesses for each of its numbers.
struct Guessed {
  int operand;
  std::string_view what;
  Shape written;
  std::vector<Guesses> guesses;

  Guessed(int position, std::string_view name, Shape elements)
      : operand(position), what(name), written(std::move(elements)) {
    for (const Expr& element : written) guesses.push_back({{element}});
  }
};

/// Of guesses that come to the same number, only the likeliest counts.
void drop_alike(const Site& site, Guesses& guesses) {
  std::ranges::stable_sort(guesses, {}, &Guess::oddness);
  Dims seen;
  std::erase_if(guesses, [&](const Guess& guess) {
    if (!site.sizing.is_known(guess.size) || std::ranges::contains(seen, site.sizing.wanted(guess.size))) return true;
    seen.push_back(site.sizing.wanted(guess.size));
    return false;
  });
}

Options all_combinations(const Site& site, std::vector<Guessed> operands) {
  std::vector<size_t> counts;
  for (Guessed& operand : operands) {
    for (Guesses& guesses : operand.guesses) {
      drop_alike(site, guesses);
      counts.push_back(guesses.size());
    }
  }
  Options options;
  for_each_choice(counts, [&](const std::vector<size_t>& choice) {
    Option& option = options.emplace_back();
    auto next = choice.begin();
    for (const Guessed& operand : operands) {
      Shape before, after;
      for (size_t i = 0; i < operand.guesses.size(); ++i) {
        const Guess& guess = operand.guesses[i][*next++];
        before.push_back(site.sizing.traced(operand.written[i]));
        after.push_back(guess.size);
        option.oddness += guess.oddness;
        option.changes += site.sizing.wanted(guess.size) != site.sizing.wanted(operand.written[i]) ? 1 : 0;
      }
      if (after != operand.written)
        option.edits.push_back(sizes_edit(site, operand.operand, operand.what, before, after));
    }
  });
  return options;
}

Expr in_proportion(const Site& site, const Expr& size, int64_t part) {
  return floor_div(size * part, site.sizing.traced(size));
}

/// Where an axis that was joined from parts has a seam at this traced position.
std::optional<Expr> seam_at(const Site& site, const Expr& size, int64_t position) {
  const Makeup whole = site.sizing.makeup(size);
  Expr seam = 0;
  for (const Makeup& part : whole.parts) {
    seam = seam + part.size;
    if (whole.kind == Makeup::Kind::sum && site.sizing.traced(seam) == position) return seam;
  }
  return std::nullopt;
}

/// Earlier sizes that a number may stand for: first those that lay along the same axis.
void add_sightings(const Site& site, Guesses& guesses, int64_t number, int64_t axis, const Expr& related, int oddness) {
  bool is_first = true;
  for (const auto& seen : site.sizing.sightings(number)) {
    if (!related.is_number() && !share_a_symbol(seen.size, related)) continue;
    const bool is_aligned = seen.axis == axis || !related.is_number();
    guesses.push_back({seen.size, oddness + (!is_aligned ? 2 : std::exchange(is_first, false) ? 0 : 1)});
  }
}

/// A position along a moving axis counts from the start, unless it marks the end, a seam or an earlier size.
Guesses position_guesses(const Site& site, const Expr& size, int64_t position, bool is_end) {
  const int64_t traced = site.sizing.traced(size), from_end = traced - position;
  if (from_end == 0) return {{size}, {position, 1}};
  if (const auto seam = seam_at(site, size, position)) return {{*seam}, {position, 1}};
  Guesses guesses;
  if (is_end && from_end < position) add_sightings(site, guesses, position, 0, size, 0);
  std::erase_if(guesses, [&](const Guess& guess) { return site.sizing.wanted(guess.size) > site.sizing.wanted(size); });
  const bool crops = !guesses.empty(), is_near_end = from_end * 4 <= traced || (from_end == 1 && traced > 2);
  guesses.push_back({position, crops || is_near_end ? 1 : 0});
  guesses.push_back({size - from_end, !crops && is_near_end ? 0 : 1});
  guesses.push_back({in_proportion(site, size, position), 1});
  return guesses;
}

Options slice_options(const Site& site) {
  const auto starts = site.elements(1), ends = site.elements(2);
  if (!starts || !ends || !site.fact(0).shape || starts->size() != ends->size()) return {};
  const auto axes = site.node.input(3) != nullptr ? site.elements(3) : Shape(sequence(0, starts->rank()));
  if (!axes || !axes->is_static() || axes->size() != starts->size()) return {};
  std::vector<Guessed> operands{{1, "starts", *starts}, {2, "ends", *ends}};
  for (Guessed& bounds : operands) {
    for (size_t i = 0; i < axes->size(); ++i) {
      const Expr &size = site.shape(0)[floor_mod((*axes)[i], site.fact(0).rank()).number()],
                 &position = bounds.written[i];
      if (!site.sizing.moves(size) || !position.is_number()) continue;
      if (position.number() <= 0 || position.number() > site.sizing.traced(size)) continue;
      bounds.guesses[i] = position_guesses(site, size, position.number(), bounds.operand == 2);
    }
  }
  return all_combinations(site, std::move(operands));
}

Options split_options(const Site& site) {
  const auto lengths = site.elements(1);
  if (!lengths || !lengths->is_static() || !site.fact(0).shape) return {};
  const Expr& size = site.shape(0)[site.traced.attr<int64_t>("axis")];
  if (!site.sizing.moves(size)) return {};
  Options options;
  const auto add = [&](const Shape& parts, int oddness) {
    Option& option =
        options.emplace_back(Option{.edits = {sizes_edit(site, 1, "lengths", *lengths, parts)}, .oddness = oddness});
    for (size_t i = 0; i < parts.size(); ++i) option.changes += site.sizing.wanted(parts[i]) != (*lengths)[i] ? 1 : 0;
  };
  const Dims written = lengths->dims();
  Shape by_seams, shares;
  int64_t position = 0;
  Expr last_seam = 0;
  for (const int64_t length : written) {
    shares.push_back(in_proportion(site, size, length));
    if (const auto seam = seam_at(site, size, position += length))
      by_seams.push_back(*seam - std::exchange(last_seam, *seam));
  }
  if (by_seams.size() == written.size()) {
    add(by_seams, 0);
    return options;
  }
  const bool is_even = std::ranges::min(written) == std::ranges::max(written);
  add(shares, is_even ? 0 : 1);
  for (size_t i = 0; i < written.size() && written.size() <= 4; ++i) {
    add(lengths->with(i, size - (position - written[i])), !is_even && written[i] == std::ranges::max(written) ? 0 : 1);
  }
  return options;
}

/// Expand, Tile and ConstantOfShape. Where they repeat one entry, only later nodes can tell that the count must move.
Options repeat_options(const Site& site) {
  const bool has_data = !site.node.is("ConstantOfShape");
  const int operand = has_data ? 1 : 0;
  const auto written = site.elements(operand);
  if (!written || !site.fact(0).shape || (site.is_fixed(0) && site.is_fixed(operand))) return {};
  Guessed sizes(operand, "sizes", *written);
  for (int64_t i = 0; i < written->rank(); ++i) {
    const int64_t axis = i - written->rank();
    const Expr given = has_data && site.fact(0).rank() + axis >= 0 ? site.shape(0)[site.fact(0).rank() + axis] : 1;
    const Expr& count = (*written)[i];
    if (!count.is_number() || count.number() <= 1) continue;
    if (site.node.is("Expand") && site.sizing.moves(given) && site.sizing.traced(given) == count)
      sizes.guesses[i] = {{given}};
    if (given == 1) add_sightings(site, sizes.guesses[i], count.number(), axis, given, 1);
  }
  return all_combinations(site, {sizes});
}

Options resize_options(const Site& site) {
  const auto written = site.elements(3);
  if (!written || !site.is_known(0)) return {};
  const int64_t rank = site.fact(0).rank();
  const Dims axes = site.node.attr<Dims>("axes", sequence(0, rank));
  if (axes.size() != written->size()) return {};
  Guessed sizes(3, "sizes", *written);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!(*written)[i].is_number()) continue;
    const int64_t axis = axes[i] < 0 ? axes[i] + rank : axes[i], target = (*written)[i].number();
    const Expr& size = site.shape(0)[axis];
    const int64_t traced = site.sizing.traced(size);
    Guesses& guesses = sizes.guesses[i];
    if (!site.sizing.moves(size)) {
      if (traced != target) add_sightings(site, guesses, target, axis - rank, size, 1);
    } else if (traced == target) {
      guesses = {{size}};
      if (axis >= 2) guesses.push_back({target, 1});
    } else {
      guesses.clear();
      add_sightings(site, guesses, target, axis - rank, size, 0);
      const bool is_seen = !guesses.empty(),
                 is_whole_ratio = target > 1 && (target % traced == 0 || traced % target == 0);
      guesses.push_back({in_proportion(site, size, target), !is_seen && is_whole_ratio ? 0 : 1});
      guesses.push_back({target, is_seen || is_whole_ratio ? 2 : 0});
    }
  }
  return all_combinations(site, {sizes});
}

/// A pool that gives `counts` results along its spatial axes whatever comes in, as an adaptive pool does.
ValueRef adaptive_pool(Builder& b, const Shape& given, const Dims& counts, const std::vector<bool>& materializes) {
  const Node& node = b.anchor();
  const bool is_global = std::ranges::all_of(materializes, std::identity()) && std::ranges::max(counts) == 1;
  if (is_global && !node.is("LpPool")) return b.op("Global" + node.op, {b.input(0)});
  Dims kernel = node.attr<Dims>("kernel_shape"), strides = node.attr<Dims>("strides");
  for (size_t i = 0; i < kernel.size(); ++i) {
    if (!materializes[i]) continue;
    require(given[i + 2].is_number(), "its window would have to follow an open axis");
    kernel[i] = strides[i] = given[i + 2].number() / counts[i];
  }
  return b.op(node.op, {b.input(0)}, node.attributes.with({{"kernel_shape", kernel}, {"strides", strides}}));
}

Options pool_options(const Site& site) {
  const Node& node = site.traced;
  if (!site.is_known(0) || !node.output()->fact.is_static() || site.node.is_used(1)) return {};
  const Dims kernel = node.attr<Dims>("kernel_shape"), strides = node.attr<Dims>("strides", Dims(kernel.size(), 1));
  const Dims pads = node.attr<Dims>("pads", {});
  if (std::ranges::any_of(pads, std::identity()) || node.attr<std::string>("auto_pad", "").starts_with("SAME"))
    return {};
  const Shape& given = site.shape(0);
  const Dims counts = node.output()->fact.shape->part(2, given.rank()).dims();
  Option option;
  Shape result = given.part(0, 2), window;
  std::vector<bool> materializes;
  bool any_moves = false;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const Expr& size = given[i + 2];
    materializes.push_back(kernel[i] * counts[i] == site.sizing.traced(size) &&
                           (counts[i] == 1 || strides[i] == kernel[i]));
    if (!size.is_number() && !materializes[i]) return {};
    result.push_back(counts[i]);
    window.push_back(size.is_number() ? Expr(kernel[i]) : floor_div(size, counts[i]));
    if (!site.sizing.moves(size)) continue;
    any_moves = true;
    // Halving is what a plain pool does; any other average that tiles its input may have been an adaptive one.
    if (counts[i] > 1 && (!node.is("AveragePool") || kernel[i] == 2)) return {};
    if (counts[i] > 1) option.oddness = 1;
    if (counts[i] > 1)
      option.demands.push_back({&site.node, Demand::Kind::multiple, size, counts[i], "entries to pool"});
    option.changes += site.sizing.wanted(window[i]) != kernel[i] ? 1 : 0;
  }
  if (!any_moves) return {};
  option.edits.push_back(
      {.fact = Fact::of(site.fact(0).type, result),
       .build = [=](Builder& b,
                    const Binding& bind) { return adaptive_pool(b, bound(given, bind), counts, materializes); },
       .what = "window",
       .before = kernel,
       .after = window});
  return {option, {.oddness = 1 - option.oddness}};
}

/// A table of positions that reaches the end of an axis was made for its size, by a formula that is lost.
Options table_options(const Site& site, const Expr& size) {
  const Range positions = site.traced.input(1)->fact.range();
  const int64_t traced = site.sizing.traced(size);
  if (traced <= 2 || positions.high < traced - 2 || site.shape(1).count() == 1) return {};
  return {{.demands = {{&site.node, Demand::Kind::equal, size, traced, "entries along an axis", 1}}}};
}

Options gather_options(const Site& site) {
  if (!site.is_fixed(1) || !site.fact(0).shape || !site.fact(1).is_static()) return {};
  const Expr& size = site.shape(0)[site.traced.attr<int64_t>("axis")];
  if (!site.sizing.moves(size)) return {};
  const auto& table = site.traced.input(1)->fact.constant;
  if (site.node.is("Gather") && table && table->count() > 1 && table->count() == site.sizing.traced(size) &&
      table->ints() == sequence(0, table->count())) {
    return regrouping_options(site, size);
  }
  const auto index = site.elements(1);
  const int64_t last = site.sizing.traced(size) - 1;
  if (!index || *index != Shape{last} || last < 2 || !site.node.is("Gather")) return table_options(site, size);
  Guessed position(1, "index", *index);
  position.guesses[0] = {{size - 1}, {last, 1}};
  return all_combinations(site, {position});
}

Options gather_nd_options(const Site& site) {
  if (!site.is_fixed(1) || !site.is_known(0) || !site.fact(1).is_static() ||
      site.shape(1).count() == site.shape(1).back())
    return {};
  Option option;
  const int64_t first = site.node.attr<int64_t>("batch_dims", 0);
  for (const Expr& size : site.shape(0).part(0, first + site.shape(1).back().number())) {
    if (site.sizing.moves(size)) {
      option.demands.push_back(
          {&site.node, Demand::Kind::equal, size, site.sizing.traced(size), "entries along an axis", 1});
    }
  }
  return {option};
}

/// x.sum(axes) / 156 is a mean, if that is how many it sums.
Options mean_options(const Site& site) {
  const Node* sum = site.node.input(0)->produced_by("ReduceSum");
  const auto divisor = site.elements(1);
  const auto axes = sum != nullptr && site.sizing.is_known(sum->input(0)->fact) ? reduced_axes(*sum) : std::nullopt;
  if (!axes || !divisor || divisor->size() != 1) return stretch_options(site);
  Expr count = 1;
  for (const int64_t axis : *axes) count = count * (*sum->input(0)->fact.shape)[axis];
  if (!site.sizing.moves(count) || site.sizing.traced(count) != divisor->front()) return {};
  Guessed guessed(1, "count", *divisor);
  guessed.guesses[0] = {{count}};
  return all_combinations(site, {guessed});
}

}  // namespace

Shape bound(const Shape& sizes, const Binding& bind) {
  Shape result;
  for (const Expr& size : sizes) result.push_back(bind(size));
  return result;
}

std::optional<Shape> Site::elements(size_t operand) const {
  const auto contents = node.input(operand) != nullptr ? contents_of(fact(operand)) : std::nullopt;
  if (!contents || !std::ranges::all_of(*contents, [&](const Expr& element) { return sizing.is_known(element); }))
    return std::nullopt;
  return Shape(contents->begin(), contents->end());
}

void for_each_choice(const std::vector<size_t>& counts, const std::function<void(const std::vector<size_t>&)>& visit) {
  constexpr int most_choices = 256;
  if (std::ranges::contains(counts, 0)) return;
  std::vector<size_t> choice(counts.size(), 0);
  for (int made = 0; made < most_choices; ++made) {
    visit(choice);
    size_t position = counts.size();
    while (position > 0 && ++choice[position - 1] == counts[position - 1]) choice[--position] = 0;
    if (position == 0) return;
  }
}

Edit sizes_edit(const Site& site, int operand, std::string_view what, Shape before, Shape after) {
  const Type type = site.fact(operand).type;
  const Shape& shape = site.shape(operand);
  Fact fact = after.is_static() ? Fact::of(Tensor::from_ints(type, shape.dims(), after.dims())) : Fact::of(type, shape);
  if (!fact.constant) fact.contents = after;
  const auto build = [=](Builder& b, const Binding& bind) {
    return cast(reshape(b.sizes(bound(after, bind)), shape), type);
  };
  return {operand, std::move(fact), build, what, std::move(before), std::move(after)};
}

Options options_at(const Site& site) {
  static const std::unordered_map<std::string_view, Options (*)(const Site&)> by_op = {
      {"Reshape", reshape_options},    {"Slice", slice_options},
      {"Split", split_options},        {"Expand", repeat_options},
      {"Tile", repeat_options},        {"ConstantOfShape", repeat_options},
      {"Resize", resize_options},      {"AveragePool", pool_options},
      {"MaxPool", pool_options},       {"LpPool", pool_options},
      {"Gather", gather_options},      {"GatherElements", gather_options},
      {"GatherND", gather_nd_options}, {"ScatterElements", gather_options},
      {"Div", mean_options},
  };
  if (!site.node.domain.empty() || site.node.inputs().empty()) return {};
  // Every operand must have the rank that it had in the trace, against which the node has been checked.
  for (size_t i = 0; i < site.node.inputs().size(); ++i) {
    if (site.node.input(i) != nullptr && site.fact(i).rank() != site.traced.input(i)->fact.rank()) return {};
  }
  const auto found = by_op.find(site.node.op);
  Options options = found != by_op.end() ? found->second(site) : stretch_options(site);
  std::ranges::stable_sort(options, {}, &Option::oddness);
  return options;
}

}  // namespace onnxfit::resizing
