// Reads the numbers that mark a place along a moving axis. Traced at length 8, the 6 of x[:, 2:6] may be 6, n - 2 or
// 3*n/4.
#include <algorithm>

#include "ops/traits.hpp"
#include "passes/resize/operators.hpp"
#include "support/integers.hpp"

namespace onnxfit::resizing {
namespace {

/// What a position is measured from.
enum class Anchor : uint8_t {
  start,
  end,
  fraction,
  /// The whole axis, a seam of a Concat, or an earlier size.
  landmark,
};

struct Position {
  Expr at;
  Anchor anchor = Anchor::start;
  int penalty = 0;
  bool needs_consent = false;
};

/// Where an axis that was joined from parts has a seam at this traced position.
std::optional<Expr> seam_at(const Site& site, const Expr& size, int64_t position) {
  const Composition whole = site.sizes.composition(size);
  Expr seam = 0;
  for (const Composition& part : whole.parts) {
    seam = seam + part.size;
    if (whole.kind == Composition::Kind::sum && site.sizes.traced(seam) == position) return seam;
  }
  return std::nullopt;
}

/// The half, third or quarter of `size` that came to `position`.
std::optional<Expr> simple_fraction(const Site& site, const Expr& size, int64_t position) {
  const int64_t traced = site.sizes.traced(size);
  if (position * 4 % traced == 0 || position * 3 % traced == 0) return in_proportion(site, size, position);
  for (const Expr& part : {floor_div(size, 2), ceil_div(size, 2), floor_div(size, 3), floor_div(size * 2, 3),
                           floor_div(size, 4), floor_div(size * 3, 4)}) {
    if (site.sizes.traced(part) == position) return part;
  }
  return std::nullopt;
}

std::vector<Position> positions_from_start(const Site& site, const Expr& size, int64_t position) {
  const int64_t traced = site.sizes.traced(size), wanted = site.sizes.wanted(size), to_end = traced - position;
  if (position == 0 || to_end < 0) return {{position}};
  const Position as_written{position, Anchor::start, site.is_batch(size) ? 1 : 0};
  if (to_end == 0) return {{size, Anchor::landmark}, as_written};
  if (const auto seam = seam_at(site, size, position)) return {{*seam, Anchor::landmark}, as_written};
  if (is_near_start(position, traced)) return {{position}, {in_proportion(site, size, position), Anchor::fraction, 1}};

  std::vector<Position> found;
  for (const Expr& earlier : site.sizes_traced_as(position, size)) found.push_back({earlier, Anchor::landmark});
  // Where the written position is off the new axis, the model may simply not be meant for so short a one.
  const bool is_off_axis = position >= wanted;
  const auto fraction = simple_fraction(site, size, position);
  found.push_back(as_written);
  found.push_back({size - to_end, Anchor::end, 0, is_off_axis && to_end > 1});
  found.push_back(
      {fraction.value_or(in_proportion(site, size, position)), Anchor::fraction, fraction ? 0 : 1, is_off_axis});
  std::erase_if(found, [&](const Position& each) {
    return each.anchor != Anchor::start && (site.sizes.wanted(each.at) < 0 || site.sizes.wanted(each.at) > wanted);
  });
  return found;
}

std::vector<Position> positions(const Site& site, const Expr& size, const Expr& written) {
  if (!written.is_number() || !site.sizes.moves(size)) return {{written}};
  const int64_t position = written.number(), traced = site.sizes.traced(size);
  if (position >= 0) return positions_from_start(site, size, position);
  // A reversal ends one before the start.
  if (position == -traced - 1) return {{-size - 1, Anchor::landmark}, {written}};
  if (position < -traced || position == -1) return {{written}};
  std::vector<Position> found = positions_from_start(site, size, -position);
  std::erase_if(found, [&](const Position& each) { return site.sizes.wanted(each.at) == 0; });
  for (Position& each : found) each.at = -each.at;
  return found;
}

Candidates candidates_of(const std::vector<Position>& found) {
  Candidates candidates;
  for (const Position& each : found) candidates.push_back({{each.at}, each.penalty, each.needs_consent});
  return candidates;
}

/// Pairs of a start and an end that someone could have written together.
Candidates bounds_along(const Site& site, const Expr& size, const Expr& start, const Expr& end) {
  const std::vector<Position> starts = positions(site, size, start), ends = positions(site, size, end);
  const auto is_settled = [](const std::vector<Position>& all) {
    return std::ranges::count(all, 0, &Position::penalty) == 1;
  };
  // Slice clamps its bounds, so that two pairs can differ and yet select the same.
  std::vector<Dims> selected;
  Candidates pairs;
  const auto add = [&](const Position& first, const Position& last) {
    const int64_t limit = site.sizes.moves(size) ? site.sizes.wanted(size) : Expr::unbounded;
    const Dims clamped{std::min(site.sizes.wanted(first.at), limit), std::min(site.sizes.wanted(last.at), limit)};
    if (std::ranges::contains(selected, clamped)) return;
    if (first.penalty + last.penalty == 0) selected.push_back(clamped);
    pairs.push_back({{first.at, last.at}, first.penalty + last.penalty, first.needs_consent || last.needs_consent});
  };
  for (const Position& first : starts) {
    for (const Position& last : ends) {
      if (first.anchor == last.anchor || first.anchor == Anchor::landmark || last.anchor == Anchor::landmark ||
          (first.anchor == Anchor::start && last.anchor == Anchor::end) || is_settled(starts) || is_settled(ends))
        add(first, last);
    }
  }
  if (!is_settled(starts) && start.low() > 0 && end.low() > start.high() && end == site.sizes.traced(size) - start) {
    const Expr centred = floor_div(size - (end - start), 2);
    if (site.sizes.wanted(centred) >= 0) add({centred}, {centred + (end - start)});
  }
  return pairs;
}

/// Null unless the axis that the node's attribute names moves.
const Expr* moving_axis(const Site& site) {
  const Expr* size = site.fact(0).shape ? &site.shape(0)[site.traced.attr<int64_t>("axis")] : nullptr;
  return size != nullptr && site.sizes.moves(*size) ? size : nullptr;
}

/// A table of indices that reaches far into an axis may have been made for its size, by a formula that is lost.
bool reaches_far(const Site& site, const Expr& size) {
  const double farthest = std::min(site.traced.input(1)->fact.range().magnitude(), 0x1p62);
  return !is_near_start(static_cast<int64_t>(farthest), site.sizes.traced(size));
}

/// The size of the windows into which a later node cuts a padded axis of this length.
std::optional<int64_t> window_size(const Value& padded, int64_t length) {
  for (const Use use : uses_downstream(padded)) {
    if (!only_reshapes(*use.node) || !use.node->input(0)->fact.is_static() || !use.node->output()->fact.is_static())
      continue;
    const Dims given = use.node->input(0)->fact.shape->dims(), cut = use.node->output()->fact.shape->dims();
    const Dims given_strides = strides_of(given), cut_strides = strides_of(cut);
    for (size_t axis = 0; axis < given.size(); ++axis) {
      for (size_t i = 1; given[axis] == length && i < cut.size(); ++i) {
        if (cut_strides[i] == given_strides[axis] && cut[i - 1] > 1 && cut[i - 1] * cut[i] == length) return cut[i];
      }
    }
  }
  return std::nullopt;
}

/// Padding at the end alone may fill the axis up to a multiple of something, or to a fixed length.
Candidates end_padding(const Site& site, const Expr& size, int64_t padding) {
  const int64_t length = site.sizes.traced(size) + padding;
  const auto up_to_multiple = [&](int64_t step) { return Shape{ceil_div(size, step) * step - size}; };
  Candidates candidates{{.numbers = {padding}}};
  if (const auto window = window_size(*site.traced.output(), length);
      window && *window > std::max<int64_t>(padding, 1)) {
    candidates.push_back({up_to_multiple(*window), 0, padding == 0});
    return candidates;
  }
  for (int64_t step = 4; padding > 0 && length % step == 0; step *= 2) {
    if (step > padding) candidates.push_back({up_to_multiple(step)});
  }
  if (padding > 1 && site.sizes.wanted(size) <= length) candidates.push_back({.numbers = {length - size}});
  return candidates;
}

}  // namespace

Readings slice_readings(const Site& site) {
  const auto starts = site.elements(1), ends = site.elements(2);
  if (!starts || !ends || !site.fact(0).shape || starts->size() != ends->size()) return {};
  const auto axes = site.node.input(3) != nullptr ? site.elements(3) : Shape(sequence(0, starts->rank()));
  if (!axes || !axes->is_static() || axes->size() != starts->size()) return {};
  std::vector<Candidates> lists;
  for (size_t i = 0; i < axes->size(); ++i) {
    const Expr& size = site.shape(0)[floor_mod((*axes)[i].number(), site.fact(0).rank())];
    lists.push_back(bounds_along(site, size, (*starts)[i], (*ends)[i]));
  }
  return readings_from(site, std::move(lists), {{1, "starts"}, {2, "ends"}});
}

Readings split_readings(const Site& site) {
  const auto lengths = site.elements(1);
  const Expr* size = moving_axis(site);
  if (!lengths || !lengths->is_static() || size == nullptr) return {};
  const Dims written = lengths->dims();
  const int64_t traced = site.sizes.traced(*size), count = std::ssize(written);
  Shape by_seams, shares, chunks(count, ceil_div(*size, count));
  chunks.back() = *size - chunks[0] * (count - 1);
  int64_t position = 0;
  Expr last_seam = 0;
  for (const int64_t length : written) {
    shares.push_back(in_proportion(site, *size, length));
    if (const auto seam = seam_at(site, *size, position += length))
      by_seams.push_back(*seam - std::exchange(last_seam, *seam));
  }
  if (by_seams.rank() == count) return readings_from(site, {Candidates{{by_seams}}}, {{1, "lengths"}});

  // Many parts of length 1 come from a loop that the trace has unrolled, which no other lengths can mend.
  if (count > 2 && count == traced) return {};
  const bool is_chunked = bound(chunks, binding_to(site.sizes.change().from)) == *lengths;
  Candidates candidates{{shares, is_chunked || !is_near_start(std::ranges::min(written), traced) ? 0 : 1}};
  if (is_chunked) candidates.push_back({chunks});
  for (int64_t i = 0; i < count; ++i) {
    if (!is_near_start(written[i], traced)) candidates.push_back({lengths->with(i, *size - (traced - written[i]))});
  }
  return readings_from(site, {candidates}, {{1, "lengths"}});
}

Readings gather_readings(const Site& site) {
  const Expr* size = moving_axis(site);
  if (size == nullptr || !site.is_fixed(1) || !site.fact(1).is_static()) return {};
  const int64_t traced = site.sizes.traced(*size), count = site.shape(1).count().number();
  if (count == 1) {
    return readings_of_each(site, 1, "index", [&](int64_t, int64_t index) {
      Candidates candidates = candidates_of(positions(site, *size, index));
      if (traced == 1 && index == 0 && !site.is_batch(*size)) candidates.push_back({.numbers = {*size - 1}});
      return candidates;
    });
  }
  const auto& table = site.traced.input(1)->fact.constant;
  const bool takes_all = table && count == traced && table->ints() == sequence(0, count);
  Readings readings = takes_all ? regrouping_readings(site, *size) : Readings();
  readings.push_back({.penalty = takes_all && site.is_batch(*size) ? 1 : 0, .needs_consent = reaches_far(site, *size)});
  return readings;
}

Readings element_index_readings(const Site& site) {
  if (!site.is_fixed(1) || !site.fact(0).shape || !site.fact(1).is_static()) return {};
  for (int64_t axis = 0; axis < site.fact(0).rank(); ++axis) {
    const Expr& size = site.shape(0)[axis];
    if (!site.sizes.moves(size) || site.is_batch(size)) continue;
    // Along the other axes, indices that are too short leave the rest of the data out without a fault.
    const bool is_indexed = axis == site.traced.attr<int64_t>("axis");
    if (is_indexed ? reaches_far(site, size) : site.shape(1)[axis] == site.sizes.traced(size))
      return {{.needs_consent = true}};
  }
  return {};
}

Readings top_k_readings(const Site& site) {
  const Expr* size = moving_axis(site);
  if (size == nullptr) return {};
  return readings_of_each(site, 1, "k", [&](int64_t, int64_t k) { return candidates_of(positions(site, *size, k)); });
}

Readings pad_readings(const Site& site) {
  const auto pads = site.elements(1);
  if (!pads || !site.fact(0).shape) return {};
  const int64_t rank = site.fact(0).rank();
  const auto axes = site.node.input(3) != nullptr ? site.elements(3) : Shape(sequence(0, rank));
  if (!axes || !axes->is_static() || axes->size() * 2 != pads->size()) return {};
  return readings_of_each(site, 1, "pads", [&](int64_t index, int64_t padding) {
    const int64_t i = index - axes->rank();
    if (i < 0 || (*pads)[i] != 0 || padding < 0) return Candidates{{.numbers = {padding}}};
    const Expr& size = site.shape(0)[floor_mod((*axes)[i].number(), rank)];
    return site.sizes.moves(size) && !site.is_batch(size) ? end_padding(site, size, padding)
                                                          : Candidates{{.numbers = {padding}}};
  });
}

}  // namespace onnxfit::resizing
