// Reads a Reshape's numbers as sizes.
//
// Lay the input's and the result's axes along the running product of their traced sizes. A moving axis then overlaps
// one or more axes of the result, and one of these takes its change:
//
//   [1, h=12, w=20, 10] -> [1, 3,4, 5,4, 10]     h gives (h/4, 4) or (3, h/3);  w gives (w/4, 4) or (5, w/5)
#include <algorithm>
#include <numeric>

#include "passes/resize/operators.hpp"
#include "rewrite/idioms.hpp"

namespace onnxfit::resizing {
namespace {

/// An axis of the result that may take the change of a moving factor of the input.
struct Place {
  int64_t axis;
  int penalty;
};

/// The running products before each axis, and after the last.
Dims edges_of(const Dims& sizes) {
  Dims edges{1};
  for (const int64_t size : sizes) edges.push_back(edges.back() * size);
  return edges;
}

/// The axes of size 1 at this point of the running product.
Dims units_at(const Dims& edges, int64_t at) {
  Dims units = sequence(0, std::ssize(edges) - 1);
  std::erase_if(units, [&](int64_t axis) { return edges[axis] != at || edges[axis + 1] != at; });
  return units;
}

/// Both shapes, laid along the running product of their traced sizes.
struct Layout {
  std::vector<Composition> factors;
  Dims given_edges, edges;
  /// As written, with any 0 and -1.
  Shape operand;
  /// The result has the input's sizes in another order, as in x.view(w, h).
  bool is_permuted = false;
};

/// An axis that was traced at 1 covers nothing. It goes into an axis of size 1 at its place, or joins a neighbour.
std::vector<Place> places_of_unit(const Site& site, const Layout& layout, int64_t factor) {
  const int64_t at = layout.given_edges[factor];
  const Dims given = units_at(layout.given_edges, at), units = units_at(layout.edges, at);
  const int64_t in_order = std::min(factor - given[0], std::ssize(units) - 1);
  std::vector<Place> places;
  for (int64_t i = 0; i < std::ssize(units); ++i) places.push_back({units[i], i == in_order ? 0 : 1});
  for (int64_t axis = 0; axis < layout.operand.rank(); ++axis) {
    const int64_t begin = layout.edges[axis], end = layout.edges[axis + 1];
    if (begin == end || at < begin || at > end) continue;
    places.push_back({axis, (at == end && layout.operand[axis] != -1 ? 1 : 0) + (units.empty() ? 0 : 2)});
  }
  // Axes of size 1 keep their order where all of them stay. Else the penalties only guess, which runs have to confirm.
  if (given.size() != units.size() && !site.is_batch(layout.factors[factor].size)) {
    for (Place& place : places) place.penalty = 0;
  }
  return places;
}

std::vector<Place> places_of(const Layout& layout, int64_t factor) {
  const int64_t begin = layout.given_edges[factor], end = layout.given_edges[factor + 1];
  const Dims units = units_at(layout.edges, begin);
  const bool has_new_unit = units.size() > units_at(layout.given_edges, begin).size();
  const auto cuts_across = [&](int64_t edge) {
    return (edge % begin != 0 && begin % edge != 0) || (edge % end != 0 && end % edge != 0);
  };
  const bool is_scrambled = layout.is_permuted || std::ranges::any_of(layout.edges, cuts_across);
  std::vector<Place> places;
  for (int64_t axis = 0; axis < layout.operand.rank(); ++axis) {
    const int64_t first = layout.edges[axis], last = layout.edges[axis + 1];
    if (std::max(begin, first) < std::min(end, last) || (is_scrambled && last / first % (end / begin) == 0)) {
      places.push_back({axis, 0});
    } else if (std::ranges::contains(units, axis)) {
      // One window across an axis is traced as [1, 7]. A leading 1 is far more often a batch.
      places.push_back({axis, has_new_unit && axis == units.back() && axis > 0 ? 0 : 1});
    }
  }
  // A -1 stands for what varies.
  const auto is_inferred = [&](const Place& place) { return place.penalty == 0 && layout.operand[place.axis] == -1; };
  if (std::ranges::any_of(places, is_inferred)) {
    for (Place& place : places) place.penalty = is_inferred(place) ? 0 : 1;
  }
  return places;
}

/// 0, 1, 2, ... laid out in this shape.
Edit positions_edit(const Site& site, const Shape& sizes) {
  const Type type = site.fact(1).type;
  const auto build = [=](Builder& b, const Binding& bind) {
    return reshape(b.iota(type, bind(sizes.count())), bound(sizes, bind));
  };
  return {1, Fact::of(type, sizes), build, "positions", site.shape(1), sizes};
}

using MakeEdit = std::function<Edit(const Shape& sizes)>;

/// None if it contradicts a size that the model computes at run time.
std::optional<Reading> reading_for(const Site& site, const std::vector<Composition>& moving,
                                   const std::vector<Place>& places, const Dims& result, const Shape& operand,
                                   const MakeEdit& make_edit) {
  Reading reading;
  Shape sizes;
  bool is_needed = false;
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    Expr product = 1;
    int64_t traced = 1;
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i].axis != axis) continue;
      product = product * moving[i].size;
      traced *= moving[i].traced;
      reading.penalty += places[i].penalty;
    }
    const int64_t common = std::gcd(traced, result[axis]), divisor = traced / common;
    const Expr size = floor_div(product, divisor) * (result[axis] / common);
    if (floor_div(product, divisor) * divisor != product)
      reading.demands.push_back({&site.node, Demand::Kind::multiple, product, divisor, "entries along an axis"});
    sizes.push_back(size);

    const Expr& written = operand[axis] == 0 && axis < site.shape(0).rank() ? site.shape(0)[axis] : operand[axis];
    if (!written.is_number() && site.sizes.wanted(written) != site.sizes.wanted(size)) return std::nullopt;
    is_needed |= written.is_number() && written != -1 && written != size;
  }
  if (is_needed) reading.edits.push_back(make_edit(sizes));
  return reading;
}

Readings all_readings(const Site& site, const Shape& given, const Dims& result, const Shape& operand,
                      const MakeEdit& make_edit) {
  Layout layout{.factors = site.sizes.factors(given), .edges = edges_of(result), .operand = operand};
  Dims traced, reordered = result;
  for (const Composition& factor : layout.factors) traced.push_back(factor.traced);
  layout.given_edges = edges_of(traced);
  std::erase(traced, 1);
  std::erase(reordered, 1);
  layout.is_permuted = traced != reordered && std::ranges::is_permutation(traced, reordered);

  std::vector<Composition> moving;
  std::vector<std::vector<Place>> places;
  for (int64_t i = 0; i < std::ssize(layout.factors); ++i) {
    if (layout.factors[i].size.is_number()) continue;
    moving.push_back(layout.factors[i]);
    places.push_back(moving.back().traced == 1 ? places_of_unit(site, layout, i) : places_of(layout, i));
  }
  Readings readings;
  for (const std::vector<Place>& pick : combinations(places)) {
    if (auto reading = reading_for(site, moving, pick, result, operand, make_edit))
      readings.push_back(std::move(*reading));
  }
  return readings;
}

}  // namespace

Readings reshape_readings(const Site& site) {
  const auto operand = site.elements(1);
  const Fact& traced = site.traced.output()->fact;
  if (!operand || !site.is_known(0) || !traced.is_static() || traced.rank() != operand->rank()) return {};
  const Expr count = site.shape(0).count();
  if (!site.sizes.moves(count) || traced.shape->count() != site.sizes.traced(count)) return {};
  const Dims result = traced.shape->dims();
  Readings readings = all_readings(site, site.shape(0), result, *operand,
                                   [&](const Shape& sizes) { return sizes_edit(site, 1, "shape", result, sizes); });
  // With a -1, it may run as written too: [-1, 8] on 8 elements and then on 16. That is a rival where the whole file
  // runs so. Where it does not, sizes are plainly baked in, and this 8 is taken for one.
  const auto is_as_written = [](const Reading& reading) { return reading.edits.empty() && reading.penalty == 0; };
  if (std::ranges::contains(*operand, Expr(-1)) && std::ranges::none_of(readings, is_as_written))
    readings.push_back({.penalty = site.sizes.change().runs_as_written && !site.is_batch(count) ? 0 : 3});
  return readings;
}

Readings regrouping_readings(const Site& site, const Expr& size) {
  const Dims result = site.shape(1).dims();
  return all_readings(site, {size}, result, result, [&](const Shape& sizes) { return positions_edit(site, sizes); });
}

}  // namespace onnxfit::resizing
