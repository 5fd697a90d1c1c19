#include "passes/resize/sizing.hpp"

#include <algorithm>
#include <ranges>

namespace onnxfit::resizing {

bool share_a_symbol(const Expr& a, const Expr& b) {
  const std::vector<Expr> others = b.symbols();
  return std::ranges::any_of(a.symbols(), [&](const Expr& symbol) { return std::ranges::contains(others, symbol); });
}

bool Sizing::is_known(const Fact& fact) const {
  return fact.shape &&
         std::ranges::all_of(*fact.shape, [&](const Expr& size) { return is_known(size) && traced(size) > 0; });
}

bool Sizing::moves(const Expr& size) const {
  return !size.is_number() && is_known(size) && std::ranges::any_of(size.symbols(), [&](const Expr& symbol) {
    return !std::ranges::contains(move_.always_open, symbol.text());
  });
}

bool Sizing::holds_batch(const Expr& size) const {
  return std::ranges::any_of(size.symbols(),
                             [&](const Expr& symbol) { return std::ranges::contains(move_.batches, symbol.text()); });
}

Makeup Sizing::makeup(const Expr& size) const {
  if (!size.is_number()) {
    for (const Makeup& known : makeups_ | std::views::reverse) {
      if (known.size == size) return known;
    }
  }
  return {size, traced(size)};
}

std::vector<Makeup> Sizing::factors(const Shape& shape) const {
  std::vector<Makeup> all;
  for (const Expr& size : shape) {
    Makeup whole = makeup(size);
    if (whole.kind == Makeup::Kind::product) {
      all.append_range(whole.parts);
    } else {
      all.push_back(std::move(whole));
    }
  }
  return all;
}

std::vector<Sizing::Sighting> Sizing::sightings(int64_t traced_size) const {
  std::vector<Sighting> found;
  std::ranges::copy_if(sightings_, std::back_inserter(found),
                       [&](const Sighting& seen) { return traced(seen.size) == traced_size; });
  return found;
}

void Sizing::observe(const Node& node) {
  if (node.is("Concat") && is_known(node.output()->fact)) observe_join(node);
  for (const auto values : {node.inputs(), node.outputs()}) {
    for (const Value* value : values) {
      for (int64_t axis = 0; value != nullptr && axis < value->fact.rank(); ++axis) {
        const Sighting seen{(*value->fact.shape)[axis], axis - value->fact.rank()};
        const auto is_same = [&](const Sighting& other) { return other.axis == seen.axis && other.size == seen.size; };
        if (!seen.size.is_number() && std::ranges::none_of(sightings_, is_same) && moves(seen.size))
          sightings_.push_back(seen);
      }
    }
  }
  if ((node.is("Reshape") || node.is("Flatten")) && is_known(node.input(0)->fact) && is_known(node.output()->fact)) {
    observe_merges(*node.input(0)->fact.shape, *node.output()->fact.shape);
  }
}

// Lay both shapes along the running product of their traced sizes: each new axis then covers some of the old factors.
void Sizing::observe_merges(const Shape& from, const Shape& to) {
  const std::vector<Makeup> given = factors(from);
  int64_t axis_begin = 1;
  for (const Expr& size : to) {
    const int64_t axis_end = axis_begin * traced(size);
    Makeup merged{size, traced(size), Makeup::Kind::product};
    Expr product = 1;
    int64_t begin = 1;
    for (const Makeup& factor : given) {
      const int64_t end = begin * factor.traced, low = std::max(begin, axis_begin), high = std::min(end, axis_end);
      begin = end;
      const bool follows = share_a_symbol(factor.size, size);
      if (high < low || high % low != 0 || (high == low && !(follows && factor.traced == 1))) continue;
      const int64_t share = high / low;
      merged.parts.push_back(!follows                 ? Makeup{share, share}
                             : share == factor.traced ? factor
                                                      : Makeup{floor_div(factor.size * share, factor.traced), share});
      product = product * merged.parts.back().size;
    }
    axis_begin = axis_end;
    const bool adds_up = is_known(product) && traced(product) == merged.traced && wanted(product) == wanted(size);
    if (!size.is_number() && merged.parts.size() > 1 && adds_up) makeups_.push_back(std::move(merged));
  }
}

void Sizing::observe_join(const Node& concat) {
  const auto axis = concat.attr<int64_t>("axis");
  const Expr& size = (*concat.output()->fact.shape)[axis];
  if (size.is_number() || concat.inputs().size() < 2) return;
  Makeup joined{size, traced(size), Makeup::Kind::sum};
  for (const Value* part : concat.inputs()) {
    if (!is_known(part->fact)) return;
    joined.parts.push_back(makeup((*part->fact.shape)[axis]));
  }
  // Cutting an axis up and joining it again, as a roll does, says nothing new of its size.
  if (!std::ranges::contains(sightings_, size, &Sighting::size)) makeups_.push_back(std::move(joined));
}

void Sizing::rewind(Mark mark) {
  makeups_.resize(mark.makeups);
  sightings_.resize(mark.sightings);
}

}  // namespace onnxfit::resizing
