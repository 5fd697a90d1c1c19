// Reads a Reshape's numbers as sizes.
//
// Lay the input's and the result's axes along the running product of their traced sizes. A moving axis then overlaps
// one or more axes of the result, and one of these takes its change:
//
//   [1, h=12, w=20, 10] -> [1, 3,4, 5,4, 10]     h gives (h/4, 4) or (3, h/3);  w gives (w/4, 4) or (5, w/5)
#include <algorithm>
#include <numeric>

#include "passes/resize/sites.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit::resizing {
namespace {

struct Place {
  int64_t axis;
  int oddness;
};

struct Mover {
  Makeup factor;
  std::vector<Place> places;
};

/// The running products before each axis, and after the last.
Dims edges_of(const Dims& sizes) {
  Dims edges{1};
  for (const int64_t size : sizes) edges.push_back(edges.back() * size);
  return edges;
}

/// An axis that was traced at 1 covers nothing. It goes into an axis of size 1 at its place, if there is one, and else
/// joins a neighbour. `earlier_units` axes of size 1 come just before it in the input.
std::vector<Place> places_of_unit(int64_t at, int64_t earlier_units, const Dims& edges, const Shape& operand) {
  Dims units;
  std::vector<Place> neighbours, places;
  for (int64_t axis = 0; axis + 1 < std::ssize(edges); ++axis) {
    const int64_t begin = edges[axis], end = edges[axis + 1];
    if (begin == at && end == at) units.push_back(axis);
    if (begin != end && begin <= at && at <= end)
      neighbours.push_back({axis, at == end && operand[axis] != -1 ? 1 : 0});
  }
  for (int64_t i = 0; i < std::ssize(units); ++i) {
    places.push_back({units[i], i == std::min(earlier_units, std::ssize(units) - 1) ? 0 : 1});
  }
  for (const Place& place : neighbours) places.push_back({place.axis, place.oddness + (units.empty() ? 0 : 2)});
  return places;
}

std::vector<Mover> movers_of(const Site& site, const Shape& given, const Dims& result, const Shape& operand) {
  const Dims edges = edges_of(result);
  std::vector<Mover> movers;
  int64_t begin = 1, units = 0;
  for (const Makeup& factor : site.sizing.factors(given)) {
    const int64_t end = begin * factor.traced;
    if (!factor.size.is_number()) {
      Mover& mover = movers.emplace_back(factor);
      if (begin == end) mover.places = places_of_unit(begin, units, edges, operand);
      for (int64_t axis = 0; begin != end && axis < std::ssize(result); ++axis) {
        const bool overlaps = std::max(begin, edges[axis]) < std::min(end, edges[axis + 1]);
        // One window across an axis is traced as [1, 7].
        const bool counts_windows = result[axis] == 1 && edges[axis] == begin;
        if (overlaps || counts_windows) mover.places.push_back({axis, overlaps ? 0 : 1});
      }
    }
    units = begin == end ? units + 1 : 0;
    begin = end;
  }
  return movers;
}

/// 0, 1, 2, ... laid out in this shape.
Edit positions_edit(const Site& site, const Shape& sizes) {
  const Type type = site.fact(1).type;
  const auto build = [=](Builder& b, const Binding& bind) {
    return reshape(b.iota(type, bind(sizes.count())), bound(sizes, bind));
  };
  return {1, Fact::of(type, sizes), build, "positions", site.shape(1), sizes};
}

/// None if it contradicts a size that the model computes at run time.
std::optional<Option> option_for(const Site& site, const std::vector<Mover>& movers, const std::vector<size_t>& choice,
                                 const Dims& result, const Shape& operand) {
  Option option;
  Shape sizes;
  bool is_needed = false;
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    Expr moving = 1;
    int64_t traced = 1;
    for (size_t i = 0; i < movers.size(); ++i) {
      const Place& place = movers[i].places[choice[i]];
      if (place.axis != axis) continue;
      moving = moving * movers[i].factor.size;
      traced *= movers[i].factor.traced;
      option.oddness += place.oddness;
    }
    const int64_t common = std::gcd(traced, result[axis]), divisor = traced / common;
    const Expr size = floor_div(moving, divisor) * (result[axis] / common);
    if (floor_div(moving, divisor) * divisor != moving) {
      option.demands.push_back({&site.node, Demand::Kind::multiple, moving, divisor, "entries along an axis"});
    }
    sizes.push_back(size);

    const Expr& written = operand[axis] == 0 && axis < site.shape(0).rank() ? site.shape(0)[axis] : operand[axis];
    const bool differs = written != -1 && site.sizing.wanted(written) != site.sizing.wanted(size);
    if (differs && !written.is_number()) return std::nullopt;
    option.changes += differs ? 1 : 0;
    is_needed |= written.is_number() && written != -1 && written != size;
  }
  if (is_needed)
    option.edits.push_back(site.node.is("Reshape") ? sizes_edit(site, 1, "shape", result, sizes)
                                                   : positions_edit(site, sizes));
  return option;
}

Options all_options(const Site& site, const Shape& given, const Dims& result, const Shape& operand) {
  const std::vector<Mover> movers = movers_of(site, given, result, operand);
  std::vector<size_t> counts;
  for (const Mover& mover : movers) counts.push_back(mover.places.size());
  Options options;
  for_each_choice(counts, [&](const std::vector<size_t>& choice) {
    if (auto option = option_for(site, movers, choice, result, operand)) options.push_back(std::move(*option));
  });
  return options;
}

}  // namespace

Options reshape_options(const Site& site) {
  const auto operand = site.elements(1);
  const Fact& traced = site.traced.output()->fact;
  if (!operand || !site.is_known(0) || !traced.is_static() || traced.rank() != operand->rank()) return {};
  if (std::ranges::none_of(site.shape(0), [&](const Expr& size) { return site.sizing.moves(size); })) return {};
  const Dims result = traced.shape->dims();
  if (site.sizing.traced(site.shape(0).count()) != element_count(result)) return {};

  return all_options(site, site.shape(0), result, *operand);
}

Options regrouping_options(const Site& site, const Expr& size) {
  const Dims result = site.shape(1).dims();
  return all_options(site, {size}, result, result);
}

}  // namespace onnxfit::resizing
